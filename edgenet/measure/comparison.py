"""How much an engine loses against FP32, with an interval that reflects how few images were seen."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from edgenet.bundle import Check
from edgenet.data.images import map_images
from edgenet.data.sampling import ImagePool
from edgenet.errors import EdgenetError
from edgenet.measure.detection import EVAL_CONFIDENCE, matched_share
from edgenet.measure.labelled import LabelledSet
from edgenet.measure.timing import ROUNDS, STUDENT_T
from edgenet.parallel import in_parallel
from edgenet.preprocess import Image
from edgenet.progress import track
from edgenet.runtime.engine import Engine
from edgenet.runtime.known_answer import output_error

JACKKNIFE_GROUPS = ROUNDS  # As many as STUDENT_T is for.
POINTS_PER_SQUARED_ERROR = 25
"""For outputs of unknown meaning: about what classifiers lose for that much relative error in their logits."""
POINTS_PER_SQUARED_SCORE_ERROR = 55
"""About the AP50 that the Yolo-Fastest detectors lose. A few images hold too few objects to count the lost ones."""
LEAST_SQUARED_SCORES = 3
"""In an image, about those of one confident object. Noise in an empty scene's faint scores loses nothing."""


@dataclass(frozen=True)
class _Pair:
    """What is kept of one image."""

    path: Path | None
    agreed: int
    answers: int
    error: float
    expected_loss: float
    weight: float
    """The drop without labels is the sum of the expected losses over the sum of the weights."""
    summaries: tuple[Any, Any] | None


def compare(engine: Engine, reference: Engine, pool: ImagePool, labelled: LabelledSet | None = None) -> Check:
    """With labels, the pool's keys are paths of the labelled set."""

    def run(sample: tuple[Path | None, Image, tuple[int, int]]) -> _Pair:
        path, image, size = sample
        ours, exact = ([output[0] for output in one.run(image[None])] for one in (engine, reference))
        summaries = None
        if labelled and path:
            first, second = (
                labelled.summarise(path, engine.interpret(outputs, size, EVAL_CONFIDENCE)) for outputs in (ours, exact)
            )
            summaries = first, second
        return _Pair(path, *_agreement(engine, ours, exact, size), summaries)

    pairs = list(track(in_parallel(run, _samples(engine, pool, labelled)), "Checking against FP32", len(pool)))
    if not pairs:
        raise EdgenetError(f"None of the images of {pool.description} that were held out for the check can be read.")

    def scores(some: Sequence[_Pair], side: int) -> dict[str, float]:
        return (
            labelled.score({pair.path: pair.summaries[side] for pair in some if pair.path and pair.summaries})
            if labelled
            else {}
        )

    def drop(some: Sequence[_Pair]) -> float:
        if labelled:
            return scores(some, 1)[labelled.headline] - scores(some, 0)[labelled.headline]
        least = len(some) * (LEAST_SQUARED_SCORES if engine.card.task == "detect" else 1)
        return sum(pair.expected_loss for pair in some) / max(least, sum(pair.weight for pair in some))

    answers, points = sum(pair.answers for pair in pairs), drop(pairs)
    margin = _margin(drop, pairs, least=100 / len(pairs) if labelled else 0)
    return Check(
        source=pool.description,
        images=len(pairs),
        agreement=100 * sum(pair.agreed for pair in pairs) / answers if answers and engine.card.task != "raw" else None,
        output_error=min(1e6, math.sqrt(np.mean([pair.error**2 for pair in pairs]))),
        drop=points,
        drop_interval=(max(-100, points - margin), min(100, points + margin)),
        scores=scores(pairs, 0),
        fp32_scores=scores(pairs, 1),
    )


def _samples(
    engine: Engine, pool: ImagePool, labelled: LabelledSet | None
) -> Iterator[tuple[Path | None, Image, tuple[int, int]]]:
    preprocess = engine.card.preprocess
    if labelled is None:
        return ((None, image, preprocess.size) for image in pool.inputs(preprocess))
    read: Iterable[Any] = map_images(lambda frame: (preprocess(frame), frame.shape[:2]), pool.keys)
    return ((path, *sample) for path, sample in zip(pool.keys, read, strict=True) if sample)


def _agreement(
    engine: Engine, ours: list[Any], exact: list[Any], size: tuple[int, int]
) -> tuple[int, int, float, float, float]:
    """Answers that agree, answers, output error, the points that the differences should cost, and their weight."""
    result: Any = engine.interpret(ours, size)
    expected: Any = engine.interpret(exact, size)
    error = output_error(ours, exact)
    if engine.card.task == "classify":
        # FP32's own probabilities say how likely each answer is to be right.
        loss = 100 * (expected.confidence - float(expected.probabilities[result.class_id]))
        return int(result.class_id == expected.class_id), 1, error, loss, 1
    if engine.card.task == "detect":
        matched, objects = matched_share(expected, result)
        noise, signal = (float(np.square(scores).sum()) for scores in (ours[1] - exact[1], exact[1]))
        return matched, objects, error, POINTS_PER_SQUARED_SCORE_ERROR * noise, signal
    return 0, 1, error, min(100, POINTS_PER_SQUARED_ERROR * error**2), 1


def _margin(statistic: Callable[[Sequence[_Pair]], float], pairs: Sequence[_Pair], least: float) -> float:
    """Half the 95% interval, by leaving out one group of images at a time."""
    groups = min(JACKKNIFE_GROUPS, len(pairs))
    if groups < 2:
        return 100
    values = [
        statistic([pair for index, pair in enumerate(pairs) if index % groups != group]) for group in range(groups)
    ]
    return max(least, STUDENT_T * math.sqrt((groups - 1) * np.var(values)))
