"""`build --data` on classes that the network does not know trains it first."""

import logging
import os
import unicodedata
from dataclasses import fields, replace
from pathlib import Path

from edgenet.data.class_folders import find_split, list_classes
from edgenet.importers.source import ModelSource
from edgenet.pipeline.options import BuildOptions

log = logging.getLogger(__name__)


def trained_if_needed(options: BuildOptions) -> BuildOptions:
    """The options, changed to name the trained checkpoint if there had to be one."""
    if options.data is None or not _needs_training(options, Path(options.data)):
        return options
    from edgenet.train import train

    run = options.destination.with_name(f"{options.destination.resolve().name}-training")
    log.info("%s does not know the classes of %s, so it is trained first, in %s", options.arch, options.data, run)
    log.info("To choose the epochs or the recipe, run `edgenet train` and then build its checkpoint")
    source = {field.name: getattr(options, field.name) for field in fields(ModelSource)}
    checkpoint = train(data=options.data, output=run, **source).checkpoint
    defaults = {field.name: field.default for field in fields(ModelSource)}
    return replace(options, **defaults | {"weights": checkpoint, "output": options.destination})  # type: ignore[arg-type]


def _needs_training(options: BuildOptions, data: Path) -> bool:
    """A user's own weights or labels are never trained over: a mismatch there is a mistake to report."""
    if not isinstance(options.arch, str | os.PathLike) or options.labels or str(options.arch).lower().endswith(".onnx"):
        return False
    from edgenet.importers import hub
    from edgenet.importers.network import find_architecture

    weights = os.fspath(options.weights or "")
    if weights and (Path(weights).exists() or not hub.HUB_ID.fullmatch(weights)):
        return False
    hub_id = weights or find_architecture(os.fspath(options.arch)).hub_id
    if hub_id is None:
        return True
    published = hub.describe(hub_id)
    known = {unicodedata.normalize("NFC", name) for name in (*published.labels, *published.wordnet_ids)}
    return not known.issuperset(list_classes(find_split(data, "train") or find_split(data, "val") or data))
