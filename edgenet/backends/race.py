"""Brief timings on which a device's choices rest. One that other work disturbed is neither used nor kept."""

import json
import math
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from edgenet.backends.engine_cache import EngineCache
from edgenet.base.contention import ContentionWatch

TURN_SECONDS = 0.02
MOST_BUSY_TURNS = 3


class BusyError(Exception):
    """Other work kept taking the CPU."""


def kept_timing(record: EngineCache, measure: Callable[[], object]) -> Any:
    """What `measure` gave on this device, now or before. None if the CPU is busy, and then the next load tries."""
    try:
        return json.loads(record.get(lambda: json.dumps(measure()).encode()))
    except BusyError:
        return None


def race(calls: Mapping[str, Callable[[], object]]) -> Iterator[dict[str, float]]:
    """Each call's least milliseconds so far, after each turn in which the CPU was free."""
    least, busy_turns = dict.fromkeys(calls, math.inf), 0
    while busy_turns < MOST_BUSY_TURNS:
        watch = ContentionWatch()
        least = {name: min(least[name], _least_in_a_turn(call)) for name, call in calls.items()}
        if watch.was_busy():
            busy_turns += 1
        else:
            yield least
    raise BusyError


def _least_in_a_turn(call: Callable[[], object]) -> float:
    least, deadline = math.inf, time.perf_counter() + TURN_SECONDS
    while (start := time.perf_counter()) < deadline or least == math.inf:
        call()
        least = min(least, 1000 * (time.perf_counter() - start))
    return least
