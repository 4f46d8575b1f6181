"""Timing of calls that return only when their work is done."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from statistics import median, stdev
from typing import TypeVar

import numpy as np

from edgenet.preprocess import Record

Key = TypeVar("Key")
Call = Callable[[], object]

ROUNDS = 10
STUDENT_T = 2.26
"""For 95% confidence from that many rounds."""
WARM_UP_RUNS = 3
WARM_UP_LIMIT_SECONDS = 3.0
SETTLED = 0.97


class Timing(Record):
    """Milliseconds per call."""

    p50: float
    p95: float
    p99: float
    mean: float
    p50_interval: tuple[float, float]
    """With 95% confidence. It comes from the spread between rounds, since successive calls are not independent."""
    runs: int

    @classmethod
    def of(cls, rounds: Sequence[Sequence[float]]) -> "Timing":
        times = np.concatenate(rounds)
        p50, p95, p99 = np.percentile(times, [50, 95, 99]).tolist()
        margin = STUDENT_T * stdev(map(median, rounds)) / math.sqrt(len(rounds))
        interval = (max(0.0, p50 - margin), p50 + margin)
        return cls(p50=p50, p95=p95, p99=p99, mean=float(times.mean()), p50_interval=interval, runs=len(times))


def time_once(call: Call) -> float:
    start = time.perf_counter()
    call()
    return (time.perf_counter() - start) * 1000


def warm_up(call: Call) -> None:
    """Call it until it stops getting faster: first calls compile kernels, and clocks take a while to rise."""
    call()
    best, deadline = math.inf, time.perf_counter() + WARM_UP_LIMIT_SECONDS
    while time.perf_counter() < deadline:
        latest = median(time_once(call) for _ in range(WARM_UP_RUNS))
        if latest > SETTLED * best:
            return
        best = latest


def time_interleaved(calls: Mapping[Key, Call], seconds: float) -> dict[Key, Timing]:
    """Give each call about `seconds`, in turns, so that drifting clocks and background load touch all alike."""
    for call in calls.values():
        warm_up(call)
    rounds: dict[Key, list[list[float]]] = {key: [] for key in calls}
    for _ in range(ROUNDS):
        for key, call in calls.items():
            deadline = time.perf_counter() + seconds / ROUNDS
            times = [time_once(call)]
            while time.perf_counter() < deadline:
                times.append(time_once(call))
            # The first call of a turn finds the caches full of its rival's weights.
            rounds[key].append(times[1:] or times)
    return {key: Timing.of(times) for key, times in rounds.items()}
