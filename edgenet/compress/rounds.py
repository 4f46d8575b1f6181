"""Cut a network in rounds until its INT8 engine is fast enough."""

import logging
import math
from functools import partial

from edgenet.compress.images import Material
from edgenet.compress.report import Step
from edgenet.compress.speed import Stopwatch
from edgenet.compress.student import Student
from edgenet.errors import EdgenetError
from edgenet.importers.source import Network

log = logging.getLogger(__name__)

SPEEDUP_PER_ROUND = 1.22
LEAST_PER_ROUND = 1.015
CAUTION = 0.6
"""The share of the remaining way at which a round aims, since the last cuts cost by far the most accuracy."""
MAX_ROUNDS = 30


def cut_in_rounds(
    student: Student, candidate: Network, original: Network, material: Material, stopwatch: Stopwatch, speedup: float
) -> list[Step]:
    """`candidate` is the student's module with its card."""
    steps: list[Step] = []
    reached = math.prod(original.card.preprocess.size) / math.prod(candidate.card.preprocess.size)
    for number in range(1, MAX_ROUNDS + 1):
        aim = min(SPEEDUP_PER_ROUND, max(LEAST_PER_ROUND, (speedup / reached) ** CAUTION))
        if not student.shrink(aim, partial(material.batches, candidate.card.preprocess)):
            break
        before, after = stopwatch.compare(candidate)
        steps = steps or [Step("original", 1.0, before, material.score(original, original))]
        reached = before / after
        steps.append(
            Step(f"round {number}", reached, steps[0].latency_ms / reached, material.score(candidate, original))
        )
        log.info("Round %d: %.2fx as fast, scoring %.1f against %.1f", number, reached, steps[-1].score, steps[0].score)
        if reached >= speedup:
            return steps
    raise EdgenetError(
        f"{original.card.arch} could be made only {reached:.2f}x as fast. Ask for less, or add --shrink-input."
    )
