"""`compress`: cut a classifier until its INT8 engine is fast enough, then distil the original into it."""

import logging
import math
import os
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch

from edgenet.compress.distillation import RECIPE, Distillation, resized
from edgenet.compress.images import Material
from edgenet.compress.report import CompressResult, Step, plot
from edgenet.compress.speed import Stopwatch
from edgenet.compress.student import Student
from edgenet.errors import EdgenetError, UsageError
from edgenet.importers.network import load_network
from edgenet.importers.source import ModelSource, Network
from edgenet.train import fit
from edgenet.train.classification.scoring import score
from edgenet.train.task import Job

log = logging.getLogger(__name__)

MAX_SPEEDUP = 10
SPEEDUP_PER_ROUND = 1.22
LEAST_PER_ROUND = 1.03
MAX_ROUNDS = 24
INPUT_MULTIPLE = 32


def compress(
    *,
    data: str | os.PathLike[str],
    speedup: float,
    output: str | os.PathLike[str],
    shrink_input: bool = False,
    epochs: int = 10,
    backend: str | None = None,
    device: str | None = None,
    seed: int = 0,
    overwrite: bool = False,
    **model: Any,
) -> CompressResult:
    """`speedup` is over the original's own INT8 engine on this machine; `model` are the fields of ModelSource."""
    folder = Path(output).expanduser()
    if not 1 < speedup <= MAX_SPEEDUP:
        raise UsageError(f"--speedup must be over 1 and at most {MAX_SPEEDUP}, not {speedup}.")
    if folder.exists() and any(folder.iterdir()) and not overwrite:
        raise EdgenetError(f"{folder} is not empty. Choose another -o, or give --overwrite to replace an earlier run.")
    original = _classifier(ModelSource(**model))
    material = Material.open(Path(data).expanduser(), original.card)
    preprocess = original.card.preprocess
    if shrink_input:
        preprocess = preprocess.model_copy(update={"size": _smaller(preprocess.size, speedup)})
    facts = {"preprocess": preprocess, "origin": "user", "training_images": str(Path(data).expanduser().resolve())}
    with tempfile.TemporaryDirectory() as scratch, torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        student = Student(original.module, preprocess.size)
        candidate = Network(student.module, original.card.model_copy(update=facts))
        stopwatch = Stopwatch(original, Path(scratch), backend, device)
        steps = _cut(student, candidate, original, material, stopwatch, speedup)
    words = f"{original.card.weights}, compressed {steps[-1].speedup:.2f}x"
    candidate = replace(candidate, card=candidate.card.model_copy(update={"weights": words}))
    task = Distillation(
        student.teacher,
        student.kept,
        material.training.keys,
        material.held_out,
        original.card.preprocess,
        preprocess.size,
    )
    checkpoint = fit(
        Job(candidate, task, RECIPE.changed(epochs=epochs)), folder, seed=seed, overwrite=overwrite
    ).checkpoint
    best = load_network(ModelSource(weights=checkpoint))
    steps.append(replace(steps[-1], name="distilled", score=_score(best, original, material)))
    result = CompressResult(checkpoint, folder / "tradeoff.png", "top1" if material.validation else "agreement", steps)
    plot(result)
    return result


def _cut(
    student: Student, candidate: Network, original: Network, material: Material, stopwatch: Stopwatch, speedup: float
) -> list[Step]:
    steps: list[Step] = []
    reached = math.prod(original.card.preprocess.size) / math.prod(candidate.card.preprocess.size)
    for number in range(1, MAX_ROUNDS + 1):
        aim = min(SPEEDUP_PER_ROUND, max(LEAST_PER_ROUND, speedup / reached))
        if not student.shrink(aim, partial(material.batches, candidate.card.preprocess)):
            break
        before, after = stopwatch.compare(candidate)
        steps = steps or [Step("original", 1.0, before, _score(original, original, material))]
        reached = before / after
        steps.append(
            Step(f"round {number}", reached, steps[0].latency_ms / reached, _score(candidate, original, material))
        )
        log.info("Round %d: %.2fx as fast, scoring %.1f against %.1f", number, reached, steps[-1].score, steps[0].score)
        if reached >= speedup:
            return steps
    raise EdgenetError(
        f"{original.card.arch} could be made only {reached:.2f}x as fast. Ask for less, or add --shrink-input."
    )


def _classifier(source: ModelSource) -> Network:
    if isinstance(source.arch, torch.nn.Module):
        raise UsageError("A checkpoint holds no code, so only networks with a name can be compressed.")
    network = load_network(source)
    has_norms = any(isinstance(layer, torch.nn.BatchNorm2d) for layer in network.module.modules())
    if network.card.task != "classify" or network.card.origin == "random" or network.cfg or not has_norms:
        raise EdgenetError(
            "compress takes trained DenseNets, PeleeNets and residual classifiers, from the zoo or timm."
        )
    return network


def _smaller(size: tuple[int, int], speedup: float) -> tuple[int, int]:
    """The input gives about half of the speed-up."""
    height, width = (min(side, INPUT_MULTIPLE * max(2, round(side / speedup**0.25 / INPUT_MULTIPLE))) for side in size)
    return height, width


@torch.no_grad()
def _score(network: Network, original: Network, material: Material) -> float:
    module, card = network.module.cpu().eval(), network.card
    if material.validation:
        return score(module, material.validation, card.preprocess, card.labels)["top1"]
    agreed = (
        module(resized(batch, card.preprocess.size)).argmax(1) == original.module.cpu()(batch).argmax(1)
        for batch in material.held_out.split(RECIPE.batch)
    )
    return 100 * float(torch.cat(list(agreed)).float().mean())
