"""Labels that are each true or false of the whole frame, whatever the others are. There may be only one."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgenet.bundle.card import ModelCard
from edgenet.tasks.classify import POINTS_PER_DIVERGENCE, Classify
from edgenet.tasks.multilabel.carrying import LabelCarrier
from edgenet.tasks.multilabel.result import Labels, sigmoid
from edgenet.tasks.multilabel.scoring import average_precision_set
from edgenet.tasks.task import Difference, Inference, LabelledSet, Task, Thresholds

SURE = 8
"""Beyond this, a logit that was worked out from a float32 probability is mostly rounding."""


class Multilabel(Classify):
    name = "multilabel"
    title = "Multi-label classifiers"
    output_description = "logits (batch, labels). The sigmoid of each is that label's probability"
    activation = "Sigmoid"
    carrier = LabelCarrier
    range_methods = Task.range_methods  # A label may rest on one small object, as a detection does.

    def postprocess(self, inference: Inference, card: ModelCard, thresholds: Thresholds) -> Labels:  # type: ignore[override]
        return Labels(inference.outputs[0], sigmoid(inference.outputs[0]), card.labels)

    def output_error(self, outputs: Sequence[NDArray[Any]], expected: Sequence[NDArray[Any]], card: ModelCard) -> float:
        """Very sure logits are squeezed rather than clipped, so that a blank output still differs from them."""
        ours, exact = ([SURE * np.tanh(one / SURE) for one in side] for side in (outputs, expected))
        return super().output_error(ours, exact, card)

    def difference(self, ours: Inference, exact: Inference, card: ModelCard) -> Difference:
        """The labels' symmetric Kullback-Leibler divergences, summed, and the number of labels that FP32 expects."""
        result, expected = sigmoid(ours.outputs[0]), sigmoid(exact.outputs[0])
        divergence = (result - expected) @ (ours.outputs[0] - exact.outputs[0])
        agreed = np.array_equal(result > 0.5, expected > 0.5)
        return Difference((float(divergence), float(expected.sum())), int(agreed), answers=1)

    def estimate_drop(self, differences: Sequence[Difference]) -> float:
        """For each label that is present, so that hundreds of absent ones cannot dilute the loss."""
        divergence, present = np.mean([difference.terms for difference in differences], axis=0)
        return float(POINTS_PER_DIVERGENCE * divergence / max(present, 1))

    def open_labelled(self, path: Path, card: ModelCard) -> LabelledSet:
        return average_precision_set(path, card)
