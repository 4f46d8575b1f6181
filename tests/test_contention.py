import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from edgenet.base import contention


def test_waiting_is_summed_over_threads_from_the_start_of_the_watch(monkeypatch):
    readings = iter([{1: (50, 900), 2: (10, 10)}, {1: (150, 905), 3: (100, 5)}, {1: (150, 905), 3: (100, 50)}])
    monkeypatch.setattr(contention, "MOST_WAITING", 0.15)
    monkeypatch.setattr(contention, "_thread_times", lambda: next(readings))
    watch = contention.ContentionWatch()
    assert (watch.was_busy(), watch.was_busy()) == (False, True)


@pytest.mark.skipif(not Path("/proc/self/schedstat").exists(), reason="this kernel keeps no scheduler statistics")
def test_another_program_on_the_same_core_is_seen(monkeypatch):
    monkeypatch.setattr(contention, "MOST_WAITING", 0.15)
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(cores)])
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as rival:
        try:
            watch, deadline = contention.ContentionWatch(), time.thread_time() + 0.2
            while time.thread_time() < deadline:
                pass
            assert watch.was_busy()
        finally:
            rival.kill()
            os.sched_setaffinity(0, cores)
