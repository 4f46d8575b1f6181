"""The zoo as data: what each network costs, and what its paper reports."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from edgenet.bench.papers import find_paper_row
from edgenet.importers.architectures import find_architecture
from edgenet.importers.source import ModelSource
from edgenet.models import zoo
from edgenet.models.architecture import Architecture
from edgenet.models.complexity import count, count_architecture
from edgenet.models.inputs import explaining_size_errors


def list_models(
    names: Sequence[str] = (), task: str | None = None, size: tuple[int, int] | None = None
) -> list[dict[str, Any]]:
    """The whole zoo, or the named networks, which may also be timm's or Darknet cfg files."""
    found = [find_architecture(name) for name in names] or [zoo.find(name) for name in zoo.names()]
    return [_row(architecture, size, bool(names)) for architecture in found if task in (None, architecture.task)]


def _row(architecture: Architecture, size: tuple[int, int] | None, named: bool) -> dict[str, Any]:
    size = ModelSource(imgsz=size or architecture.hub_size).preprocess(architecture.preprocess).size
    with explaining_size_errors(architecture.name, size):
        # Other people's networks need not accept the empty batch that makes the zoo quick to count.
        cost = (
            count(architecture.create(architecture.classes), size) if named else count_architecture(architecture, size)
        )
    paper = find_paper_row(architecture.name, size[0]) if size[0] == size[1] else None
    return {
        "name": architecture.name,
        "task": architecture.task,
        "input_size": size,
        **asdict(cost),
        "bflops": cost.bflops,
        "weights": ("converted" if architecture.parent else "published") if architecture.hub_id else None,
        "reconstructed": architecture.reconstructed,
        "paper": paper and paper.model_dump(),
    }
