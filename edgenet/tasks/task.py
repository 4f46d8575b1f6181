"""What every task provides. The defaults suit outputs of which nothing is known."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple, Protocol

from numpy.typing import NDArray

from edgenet.bundle.card import ModelCard
from edgenet.bundle.preprocess import Image, Preprocess
from edgenet.data.images import list_images
from edgenet.errors import EdgenetError, UsageError
from edgenet.tasks.carrying import Carrier
from edgenet.tasks.output_error import output_error

Shape = tuple[int, ...]


class Inference(NamedTuple):
    """The graph's outputs for one frame, without the batch axis."""

    outputs: list[NDArray[Any]]
    frame_size: tuple[int, int]


@dataclass(frozen=True)
class Thresholds:
    confidence: float = 0.25
    iou: float | None = None
    """By default the model's own, or else the usual one."""
    classes: tuple[int, ...] | None = None
    """The only classes to report."""
    max_masks: int = 300
    """The most objects that a segmenter reports, since each costs time and memory."""

    def __post_init__(self) -> None:
        for name, value in (("confidence", self.confidence), ("iou", self.iou)):
            if value is not None and not 0 <= value <= 1:
                raise UsageError(f"{name} must be from 0 to 1, not {value}.")


DEFAULT_THRESHOLDS = Thresholds()
SCORING_THRESHOLDS = Thresholds(confidence=0.001, max_masks=100)
"""AP ranks results by confidence, so it needs the doubtful ones too. COCO scores 100 objects in an image."""


class Result(Protocol):
    def to_dict(self) -> dict[str, Any]:
        """As JSON data."""

    def answer(self) -> str:
        """A few words that stay the same while the scene does."""

    def details(self) -> str:
        """One line, with confidences."""

    def draw(self, canvas: Image, zoom: float) -> None:
        """Draw on a copy of the frame that is `zoom` times its size."""


@dataclass(frozen=True)
class LabelledSet:
    images: list[Path]
    summarise: Callable[[Path, Any], Any]
    """Keeps the little of an image's result that scoring needs."""
    score: Callable[[Mapping[Path, Any]], dict[str, float]]
    """Percentages, from the summaries of any of the images."""
    headline: str
    """The score that the accuracy budget refers to."""


class Difference(NamedTuple):
    """How an engine's result for one image differs from FP32's."""

    terms: Any
    """What the task's `estimate_drop` needs. By default, the points of accuracy that this image should lose."""
    agreed: int = 0
    answers: int = 0


class Task:
    name: str
    title = "Networks"
    output_names: tuple[str, ...] = ()
    """In the graph's order. An ONNX file whose outputs have these names and the right shapes is taken as it is."""
    output_description: str
    activation: str | None = None
    """The ONNX operator that turns its output into class probabilities, if it has such an output."""
    thresholds: tuple[str, ...] = ()
    """The fields of Thresholds that a caller may set."""
    takes_boxes = True
    """Whether it can be asked for a result for each box that a detector found."""
    candidate_outputs = 0
    """How many outputs, beginning with boxes and scores, have a row for each candidate. A GPU sends only the best."""
    carrier = Carrier
    """How an adaptive stream takes its results from one frame to the next."""
    least_spread = 1e-3
    """Outputs that vary less than this are taken to vary this much, so that near-silent ones do not magnify noise."""

    def count_classes(self, shapes: Sequence[Shape]) -> int | None:
        """The classes in outputs of these shapes, which is 0 for a task without any. None if they are not its own."""
        return 0

    def default_preprocess(self, size: tuple[int, int]) -> Preprocess:
        """For a model that does not say how frames were fitted to its input."""
        return Preprocess(size=size, resize="stretch", antialias=False)

    def range_methods(self, has_depthwise: bool) -> tuple[str, ...]:
        """Calibration tries each and keeps the best.

        Depthwise kernels cannot average rounding noise away, so clipping may pay there. It may also cost rare objects.
        """
        return ("minmax", "mse") if has_depthwise else ("minmax",)

    def postprocess(self, inference: Inference, card: ModelCard, thresholds: Thresholds) -> Result:
        """Decode one frame's outputs."""
        raise NotImplementedError

    def output_error(self, outputs: Sequence[NDArray[Any]], expected: Sequence[NDArray[Any]], card: ModelCard) -> float:
        """The worst output's root-mean-square error, relative to its spread."""
        return output_error(outputs, expected, self.least_spread)

    def difference(self, ours: Inference, exact: Inference, card: ModelCard) -> Difference:
        raise NotImplementedError

    def estimate_drop(self, differences: Sequence[Difference]) -> float:
        """The points of accuracy that an engine with these differences should lose."""
        return fmean(difference.terms for difference in differences)

    def open_labelled(self, path: Path, card: ModelCard) -> LabelledSet:
        """The set's validation part, or else all of it, less the images that the network was trained on."""
        raise EdgenetError(f"Labels cannot score {card.arch}, whose task is {self.name}.")

    def training_images(self, path: Path, card: ModelCard) -> list[Path]:
        """The set's training part, or all of it if it has no such part."""
        return list_images(path)
