"""One class for the whole frame."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from edgenet.bundle.card import ModelCard
from edgenet.bundle.preprocess import Preprocess
from edgenet.tasks.carrying import Carrier
from edgenet.tasks.classify import scoring
from edgenet.tasks.classify.carrying import ClassCarrier
from edgenet.tasks.classify.result import Classification
from edgenet.tasks.task import Difference, Inference, LabelledSet, Shape, Task, Thresholds

IMAGENET_CROP = 0.875
POINTS_PER_DIVERGENCE = 10
"""calibration/README.md has the fit, and its test on other models."""
USUAL_DOUBT = 0.5


class Classify(Task):
    name = "classify"
    title = "Classifiers"
    output_names = ("logits",)
    output_description = "logits (batch, classes)"
    activation = "Softmax"
    carrier: type[Carrier] = ClassCarrier
    least_spread = 1.0

    def count_classes(self, shapes: Sequence[Shape]) -> int | None:
        return shapes[0][1] if [len(shape) for shape in shapes] == [2] else None

    def default_preprocess(self, size: tuple[int, int]) -> Preprocess:
        return Preprocess(size=size, crop_fraction=IMAGENET_CROP if min(size) > 64 else 1, interpolation="cubic")

    def range_methods(self, has_depthwise: bool) -> tuple[str, ...]:
        """A class is read from the whole picture, so finer steps are worth more than a few extremes."""
        return ("mse",)

    def postprocess(self, inference: Inference, card: ModelCard, thresholds: Thresholds) -> Classification:
        return Classification.from_logits(inference.outputs[0], card.labels)

    def difference(self, ours: Inference, exact: Inference, card: ModelCard) -> Difference:
        """The symmetric Kullback-Leibler divergence, and the chance that two draws from FP32's answer differ."""
        result, expected = (Classification.from_logits(one.outputs[0], card.labels) for one in (ours, exact))
        divergence = (result.probabilities - expected.probabilities) @ (result.logits - expected.logits)
        doubt = 1 - expected.probabilities @ expected.probabilities
        return Difference((float(divergence), float(doubt)), int(result.class_id == expected.class_id), answers=1)

    def estimate_drop(self, differences: Sequence[Difference]) -> float:
        """Noise costs accuracy where classes compete, and divergence measures it there without waiting for a flip.

        Pictures that show none of the model's classes are nearly all doubt, and are scaled back to the usual share.
        """
        divergence, doubt = np.mean([difference.terms for difference in differences], axis=0)
        return float(POINTS_PER_DIVERGENCE * divergence * USUAL_DOUBT / max(doubt, USUAL_DOUBT))

    def open_labelled(self, path: Path, card: ModelCard) -> LabelledSet:
        return scoring.top_k_set(path, card)

    def training_images(self, path: Path, card: ModelCard) -> list[Path]:
        return scoring.training_images(path, card)
