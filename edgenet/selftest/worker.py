"""Runs the trials in child processes, so that a crash or a hang is a result, and each CUDA driver starts afresh."""

import faulthandler
import json
import logging
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, groupby
from logging.handlers import BufferingHandler
from pathlib import Path

from edgenet.backends import BACKENDS
from edgenet.base.parallel import child_command, in_parallel
from edgenet.base.progress import track
from edgenet.selftest.networks import copy_networks
from edgenet.selftest.trials import Case, Trial, is_installed, list_cases, run_trial

MOST_SECONDS = 600
"""For one trial, after which it is taken to hang."""
MOST_OUTPUT = 3000


def run_trials(backend: str | None = None, device: str | None = None) -> list[Trial]:
    cases = list(list_cases(backend, device))
    missing = dict.fromkeys((case.backend, case.driver) for case in cases if not is_installed(case.driver))
    cases = [case for case in cases if (case.backend, case.driver) not in missing]
    with tempfile.TemporaryDirectory() as folder:
        copy_networks(Path(folder))
        trials = list(track(_in_children(cases, folder, device), "Running the self-test", len(cases)))
    return trials + [Trial(*key, "all", "all", "not offered", f"{key[1]} is not installed.", 0) for key in missing]


def _in_children(cases: Sequence[Case], folder: str, device: str | None) -> Iterator[Trial]:
    """The CPU's back ends run side by side. Those of a GPU take turns, since a board has memory for one build."""

    def run_all(waiting: deque[Case]) -> Iterator[Trial]:
        while waiting:
            yield from _until_one_fails(waiting, folder, device)

    groups = [deque(alike) for _, alike in groupby(cases, lambda case: (case.backend, case.driver))]
    on_cpu = [group for group in groups if BACKENDS[group[0].backend].on_cpu]
    for group in [group for group in groups if group not in on_cpu]:
        yield from run_all(group)
    yield from chain.from_iterable(in_parallel(lambda group: list(run_all(group)), on_cpu))


def _until_one_fails(waiting: deque[Case], folder: str, device: str | None) -> Iterator[Trial]:
    """After a fault, CUDA fails every later call of that process. So the next trial gets a new one."""
    at_exit = replace(waiting[-1], check="exit")
    request = {"cases": list(map(vars, waiting)), "folder": folder, "device": device, "most_seconds": MOST_SECONDS}
    with tempfile.TemporaryFile() as asked, tempfile.TemporaryFile() as output:
        asked.write(json.dumps(request).encode())
        asked.seek(0)
        with subprocess.Popen(child_command(serve), stdin=asked, stdout=subprocess.PIPE, stderr=output) as child:
            try:
                started = time.perf_counter()
                for line in child.stdout or ():
                    waiting.popleft()
                    yield (trial := Trial(**json.loads(line)))
                    if trial.outcome == "failed":
                        return
                    started = time.perf_counter()
                status = child.wait()
            finally:
                child.kill()
        if waiting or status:
            output.seek(0)
            cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
            detail = f"The process ended ({cause}).\n{output.read().decode(errors='replace')[-MOST_OUTPUT:]}".strip()
            case, seconds = waiting.popleft() if waiting else at_exit, round(time.perf_counter() - started, 2)
            yield Trial(**vars(case), outcome="failed", detail=detail, seconds=seconds)


def serve() -> None:
    """The child: a line of JSON for each trial."""
    answers, request = os.fdopen(os.dup(1), "w"), json.load(sys.stdin)
    os.dup2(2, 1)  # Whatever a library prints stays out of the answers.
    faulthandler.enable()
    # An engine only warns of why it takes a slower way.
    logging.getLogger("edgenet").addHandler(warned := BufferingHandler(sys.maxsize))
    for case in request["cases"]:
        faulthandler.dump_traceback_later(request["most_seconds"], exit=True)
        trial = run_trial(Case(**case), Path(request["folder"]), request["device"])
        detail = " ".join([trial.detail, *dict.fromkeys(record.getMessage() for record in warned.buffer)])
        warned.flush()
        answers.write(json.dumps(vars(replace(trial, detail=detail))) + "\n")
        answers.flush()
        if trial.outcome == "failed":
            return
