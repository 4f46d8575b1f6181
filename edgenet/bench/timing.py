"""Timing of calls that return only when their work is done."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from itertools import chain
from statistics import median, stdev
from typing import Annotated, TypeVar

import numpy as np
from pydantic import Field, PlainSerializer

from edgenet.base.parallel import in_parallel
from edgenet.bundle.record import Record

Key = TypeVar("Key")
Call = Callable[[], object]
Amount = Annotated[float, Field(ge=0), PlainSerializer(lambda value: float(f"{value:.5g}"), when_used="json")]
"""A measured quantity. Files keep five digits of it."""

ROUNDS = 10
STUDENT_T = 2.26
"""For 95% confidence from that many rounds."""
WARM_UP_RUNS = 2
WARM_UP_STEP_SECONDS = 0.05
WARM_UP_LIMIT_SECONDS = 3.0
SETTLED = 0.97


class Timing(Record):
    """Milliseconds per call."""

    p5: Amount
    p25: Amount
    p50: Annotated[Amount, Field(gt=0)]
    p75: Amount
    p95: Amount
    p99: Amount
    mean: Annotated[Amount, Field(gt=0)]
    p50_interval: tuple[Amount, Amount]
    """With 95% confidence. It comes from the spread between rounds, since successive calls are not independent."""
    runs: int

    @classmethod
    def of(cls, rounds: Sequence[Sequence[float]]) -> "Timing":
        times = np.concatenate(rounds)
        percentiles = {f"p{rank}": float(np.percentile(times, rank)) for rank in (5, 25, 50, 75, 95, 99)}
        margin = STUDENT_T * stdev(map(median, rounds)) / math.sqrt(len(rounds))
        interval = (max(0.0, percentiles["p50"] - margin), percentiles["p50"] + margin)
        return cls(**percentiles, mean=float(times.mean()), p50_interval=interval, runs=len(times))

    def change_from(self, other: "Timing") -> tuple[float, float, float]:
        """The median's relative change, and the least and the most that the two intervals allow."""
        change = self.p50 / other.p50 - 1
        margin = (1 + change) * math.hypot(*(one.p50_interval[1] / one.p50 - 1 for one in (self, other)))
        return change, change - margin, change + margin


def time_once(call: Call) -> float:
    start = time.perf_counter()
    call()
    return (time.perf_counter() - start) * 1000


def time_repeatedly(
    call: Call, seconds: float, callers: int = 1, least: int = 1, most: float = math.inf
) -> list[float]:
    """The times of calls made back to back, by that many threads at once."""
    deadline = time.perf_counter() + seconds

    def repeat(caller: int) -> list[float]:
        times: list[float] = []
        while len(times) < least or (len(times) < most and time.perf_counter() < deadline):
            times.append(time_once(call))
        return times

    return repeat(0) if callers == 1 else list(chain.from_iterable(in_parallel(repeat, range(callers), callers)))


def warm_up(call: Call, callers: int = 1) -> None:
    """Call it until it stops getting faster: first calls compile kernels, and clocks take a while to rise."""
    time_repeatedly(call, 0, callers)
    best, deadline = math.inf, time.perf_counter() + WARM_UP_LIMIT_SECONDS
    while time.perf_counter() < deadline:
        latest = median(time_repeatedly(call, WARM_UP_STEP_SECONDS, callers, WARM_UP_RUNS))
        if latest > SETTLED * best:
            return
        best = latest


def time_interleaved(
    calls: Mapping[Key, Call], seconds: float, callers: Mapping[Key, int] | None = None, *, runs: float = math.inf
) -> dict[Key, Timing]:
    """Time each call for about `seconds`, or for `runs` runs if those take less.

    They take turns, so that changes in clocks and load affect all alike.
    """
    callers = callers or dict.fromkeys(calls, 1)
    for key, call in calls.items():
        warm_up(call, callers[key])
    rounds: dict[Key, list[list[float]]] = {key: [] for key in calls}
    for _ in range(ROUNDS):
        for key, call in calls.items():
            times = time_repeatedly(call, seconds / ROUNDS, callers[key], most=runs / ROUNDS)
            # The first call of a turn finds the caches full of its rival's weights.
            rounds[key].append(times[1:] or times)
    return {key: Timing.of(times) for key, times in rounds.items()}


def time_paced(call: Call, fps: float, seconds: float) -> tuple[Timing, float]:
    """Simulate a camera whose newest frame is taken. Returns the latency from arrival, and the share dropped."""
    ages: list[float] = []
    start, frame = time.perf_counter(), -1
    while len(ages) < ROUNDS or time.perf_counter() < start + seconds:
        frame = max(frame + 1, int((time.perf_counter() - start) * fps))
        arrival = start + frame / fps
        time.sleep(max(0.0, arrival - time.perf_counter()))
        call()
        ages.append((time.perf_counter() - arrival) * 1000)
    rounds = [part.tolist() for part in np.array_split(ages, ROUNDS)]
    return Timing.of(rounds), 1 - len(ages) / (frame + 1)
