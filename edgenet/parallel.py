"""Ordered work on a few threads, for libraries that release the interpreter lock."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
U = TypeVar("U")

WORKERS = min(8, os.cpu_count() or 1)


def in_parallel(work: Callable[[T], U], items: Iterable[T], workers: int = WORKERS) -> Iterator[U]:
    """Only a few items are in flight, so memory does not grow with their number."""
    with ThreadPoolExecutor(workers) as pool:
        pending: deque[Future[U]] = deque()
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > workers:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)
