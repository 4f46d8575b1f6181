"""Ordered work on a few threads, for libraries that release the interpreter lock, and work in a new process."""

import os
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
U = TypeVar("U")

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
WORKERS = min(8, CORES)


def in_parallel(work: Callable[[T], U], items: Iterable[T], workers: int = WORKERS) -> Iterator[U]:
    """Only a few items are in flight, so memory does not grow with their number."""
    with ThreadPoolExecutor(workers) as pool:
        pending: deque[Future[U]] = deque()
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > workers:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)


def child_command(main: Callable[[], None]) -> list[str]:
    """The child takes this process's import path before it imports anything, so the current folder supplies no code."""
    code = f"import sys; sys.path[:] = sys.argv[1:]; from {main.__module__} import {main.__name__} as main; main()"
    return [sys.executable, "-c", code, *map(str, sys.path)]
