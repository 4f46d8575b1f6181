"""Latency and frames per second of bundles."""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np

from edgenet.measure.timing import Call, Timing, time_interleaved
from edgenet.preprocess import Record
from edgenet.runtime.engine import Engine, load


class Measurement(Record):
    bundle: str
    backend: str
    precision: str
    hardware: str
    batch: int
    latency_ms: Timing
    fps: float


def engine_call(engine: Engine) -> Call:
    """One full batch through the engine alone."""
    images = np.repeat(engine.bundle.known_answer()[0], engine.bundle.manifest.batch, axis=0)
    return partial(engine.run, images)


def benchmark(bundles: Sequence[str | os.PathLike[str]], *, seconds: float = 3.0, **options: Any) -> list[Measurement]:
    """Time bundles against each other. `options` are those of `edgenet.load`."""
    with ExitStack() as stack:
        engines = [stack.enter_context(load(bundle, **options)) for bundle in bundles]
        timings = time_interleaved({engine: engine_call(engine) for engine in engines}, seconds)
    return [
        Measurement(
            bundle=os.fspath(engine.bundle),
            backend=engine.backend,
            precision=engine.precision,
            hardware=engine.hardware,
            batch=engine.bundle.manifest.batch,
            latency_ms=timing,
            fps=1000 * engine.bundle.manifest.batch / timing.mean,
        )
        for engine, timing in timings.items()
    ]
