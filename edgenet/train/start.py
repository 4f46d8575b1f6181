"""From the options of `edgenet train` to a finished run."""

import hashlib
import importlib
import os
from dataclasses import fields
from pathlib import Path
from typing import Any

import torch

from edgenet.errors import UsageError
from edgenet.importers.checkpoint import read_header
from edgenet.importers.network import find_architecture
from edgenet.importers.source import ModelSource
from edgenet.train.loop import TrainResult, fit, processes
from edgenet.train.recipes import Recipe
from edgenet.train.task import Request

PREPARERS = {"classify": "edgenet.train.classification.task", "detect": "edgenet.train.detection.task"}
SOURCE_OPTIONS = {field.name for field in fields(ModelSource)}


def train(
    *,
    data: str | os.PathLike[str],
    output: str | os.PathLike[str],
    recipe: str | None = None,
    teacher: str | os.PathLike[str] | None = None,
    seed: int = 0,
    overwrite: bool = False,
    **options: Any,
) -> TrainResult:
    """`options` are the fields of ModelSource (arch, weights, imgsz...) and of Recipe (epochs, batch, lr...)."""
    source = ModelSource(**{name: value for name, value in options.items() if name in SOURCE_OPTIONS})
    changes = {name: value for name, value in options.items() if name not in SOURCE_OPTIONS}
    request = Request(source, os.fspath(data), recipe, changes, os.fspath(teacher) if teacher else None)
    request.recipe_or(Recipe())  # Bad options fail before any weights are loaded.
    prepare = importlib.import_module(PREPARERS[_task_of(source)]).prepare
    # The first process of each machine fills the caches for the others.
    with processes().local_main_process_first(), torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        job = prepare(request)
    identity = " ".join(identity_of(given) for given in (source.arch, source.weights, teacher))
    return fit(job, Path(output).expanduser(), seed=seed, overwrite=overwrite, identity=identity)


def _task_of(source: ModelSource) -> str:
    if isinstance(source.arch, torch.nn.Module):
        raise UsageError("A checkpoint holds no code, so only networks with a name or a cfg can be trained.")
    if source.arch:
        return find_architecture(os.fspath(source.arch)).task
    if not source.weights:
        raise UsageError("Name a network with --arch (see `edgenet models`), or a checkpoint with --weights.")
    file = Path(source.weights).expanduser()
    header = read_header(file) if file.is_file() else None
    return header.card.task if header else "classify"


def identity_of(given: Any) -> str:
    """A file's hash, or else the name itself."""
    file = Path(given or "").expanduser()
    return hashlib.sha256(file.read_bytes()).hexdigest() if file.is_file() else str(given)
