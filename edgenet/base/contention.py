"""Whether other work took the CPU during a timing. It stalls some engines far more than others."""

from contextlib import suppress
from pathlib import Path

MOST_WAITING = 0.15
"""As a share of the time spent computing."""


class ContentionWatch:
    """It reads Linux's scheduler statistics, and elsewhere sees none."""

    def __init__(self) -> None:
        self._start = _thread_times()

    def was_busy(self) -> bool:
        running = waiting = 0
        for thread, (ran, waited) in _thread_times().items():
            ran_before, waited_before = self._start.get(thread, (0, 0))
            running, waiting = running + ran - ran_before, waiting + waited - waited_before
        return waiting > MOST_WAITING * running


def _thread_times() -> dict[Path, tuple[int, int]]:
    """The nanoseconds that each of this process's threads has spent on a core, and waiting for one."""
    times = {}
    for path in Path("/proc/self/task").glob("*/schedstat"):
        with suppress(OSError):  # The thread has ended.
            ran, waited, _ = map(int, path.read_text().split())
            times[path] = ran, waited
    return times
