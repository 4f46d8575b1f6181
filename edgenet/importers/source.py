"""A model as the user describes it, the source that this resolves to, and the network loaded from there."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from pydantic import ValidationError

from edgenet.bundle.card import ModelCard
from edgenet.bundle.preprocess import Preprocess, Resize
from edgenet.data.labels import read_labels, refuse_reordering
from edgenet.errors import EdgenetError, UsageError, list_problems

if TYPE_CHECKING:
    from torch import nn

    from edgenet.importers.checkpoint import Header
    from edgenet.importers.hub import Publication
    from edgenet.models.architecture import Architecture

FilePath = str | os.PathLike[str]


@dataclass
class Network:
    module: "nn.Module"
    """Takes normalised float NCHW in the card's colour order, and in eval mode returns what the card's task says."""
    card: ModelCard
    cfg: str | None = None
    """The text of the Darknet cfg that defines `module`, for checkpoints to carry."""

    def with_card(self, **changes: Any) -> "Network":
        return replace(self, card=self.card.model_copy(update=changes))


@dataclass(frozen=True, kw_only=True)
class ModelSource:
    arch: "FilePath | nn.Module | None" = None
    weights: FilePath | None = None
    imgsz: int | tuple[int, int] | None = None
    labels: FilePath | Sequence[str] | None = None
    mean: Sequence[float] | None = None
    std: Sequence[float] | None = None
    color: Literal["rgb", "bgr"] | None = None
    resize: Resize | None = None
    crop_fraction: float | None = None
    ema: bool = False
    """Take a checkpoint's averaged weights in place of its plain ones."""

    @property
    def name(self) -> str:
        """A short name for folders. A run's best checkpoint goes by the name of the run."""
        model = self.arch if self.arch is not None else self.weights
        name = Path(model).name if isinstance(model, str | os.PathLike) else type(model).__name__.lower()
        if name == "best.safetensors":
            name = Path(str(model)).resolve().parent.name
        return re.sub(r"^timm:|\.(cfg|onnx|safetensors)$", "", name, flags=re.IGNORECASE).replace(":", "-")

    def preprocess(self, default: Preprocess) -> Preprocess:
        """`default`, with whatever the user stated in its place."""
        size = (self.imgsz, self.imgsz) if isinstance(self.imgsz, int) else self.imgsz
        options = {name: getattr(self, name) for name in ("mean", "std", "color", "resize", "crop_fraction")}
        changes = {name: value for name, value in (options | {"size": size}).items() if value is not None}
        if any(abs(value) > 1 for value in self.mean or ()) or any(value > 2 for value in self.std or ()):
            raise UsageError("--mean and --std apply to pixels scaled to 0..1. Divide values for 0..255 by 255.")
        try:
            chosen = Preprocess.model_validate(default.model_dump() | changes)
        except ValidationError as error:
            raise UsageError(f"Invalid preprocessing: {list_problems(error)}.") from error
        if self.crop_fraction is not None and chosen.resize != "crop":
            raise UsageError(
                f"--crop-fraction has no effect on frames that are fitted by {chosen.resize}. "
                "Add --resize crop, or leave it out."
            )
        return chosen

    def require_normalisation(self, what: str) -> None:
        """Foreign weights do not say how their inputs were scaled, and a wrong guess fails silently."""
        if self.mean is None or self.std is None:
            raise EdgenetError(
                f"{what} does not record its preprocessing, so state it with --mean and --std. For ImageNet's: "
                "--mean 0.485,0.456,0.406 --std 0.229,0.224,0.225. For pixels from 0 to 1: --mean 0 --std 1."
            )

    def stated_labels(self) -> tuple[str, ...] | None:
        if isinstance(self.labels, str | os.PathLike):
            return read_labels(Path(self.labels))
        return None if self.labels is None else tuple(self.labels)

    def class_names(self, count: int, default: Sequence[str] = (), ids: Sequence[str] = ()) -> tuple[str, ...]:
        """The stated labels; else `default` if it fits; else the class numbers. `ids` are its second names."""
        if (labels := self.stated_labels()) is None:
            return tuple(default) if len(default) == count else tuple(map(str, range(count)))
        if len(labels) != count:
            raise EdgenetError(
                f"--labels names {len(labels)} classes, but the model has {count}. Give one name for each."
            )
        for own in (default, ids):
            refuse_reordering(labels, own)
        return labels

    def require_classes(self, card: ModelCard) -> None:
        if self.labels is not None and not card.labels:
            raise UsageError(f"--labels has no effect on {card.arch}, whose outputs are not classes. Leave it out.")


@dataclass(frozen=True)
class ResolvedSource:
    """What --arch and --weights turn out to be. `resolve` makes it."""

    options: ModelSource
    kind: Literal["onnx", "module", "checkpoint", "darknet", "state_dict", "hub", "random", "no_weights"]
    architecture: "Architecture | None" = None
    """The one that --arch names, or else the one that the weights record. ONNX files and modules have none."""
    file: Path | None = None
    header: "Header | None" = None
    published: "Publication | None" = None

    def require_torch_weights(self) -> None:
        if self.kind == "onnx":
            raise UsageError(f"{self.file} can be built, but this needs the PyTorch weights that it was exported from.")

    def require_architecture(self) -> "Architecture":
        self.require_torch_weights()
        if self.architecture is None:
            raise UsageError("A checkpoint holds no code, so this needs a network with a name or a cfg.")
        return self.architecture

    def card(self, labels: tuple[str, ...], origin: Any, weights: str) -> ModelCard:
        """For weights that bring no preprocessing, and so take the architecture's."""
        row = self.require_architecture()
        preprocess = self.options.preprocess(row.preprocess)
        return ModelCard(
            arch=row.name, task=row.task, preprocess=preprocess, labels=labels, origin=origin, weights=weights
        )
