"""`prepare`: build a device's engines ahead of time, and make the fastest its default."""

import logging
import os
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial

from edgenet.backends.engine_cache import writable_folder
from edgenet.backends.stale_engines import clear_stale
from edgenet.base.contention import ContentionWatch
from edgenet.bench.subjects import engine_call
from edgenet.bench.timing import time_interleaved
from edgenet.bundle.folder import Bundle
from edgenet.bundle.preprocess import Size
from edgenet.errors import EdgenetError, UsageError
from edgenet.fleet.shared_engines import trust_shipped_engines
from edgenet.runtime.engine import backend_for, load
from edgenet.runtime.fastest import fastest, measured_default, remember_latency

log = logging.getLogger(__name__)

TIMING_SECONDS, TIMING_RUNS = 1.0, 100


@dataclass(frozen=True)
class Prepared:
    backend: str
    precision: str
    """The one that was asked for, or else the device's default from now on."""
    hardware: str
    latency_ms: dict[str, float]
    """The median of each precision that runs here."""
    failed: dict[str, str]
    """Why each of the others does not."""
    seconds: float


def prepare(
    bundle: str | os.PathLike[str],
    backend: str | None = None,
    precision: str | None = None,
    *,
    device: str | None = None,
    threads: int | None = None,
    gpu_resize: Size | Sequence[Size] | None = None,
    trust_engines: bool = False,
) -> Prepared:
    """Build, check and time each of a bundle's precisions on this device, and make the fastest its default.

    With `precision`, it builds that one and leaves the default alone. `trust_engines` accepts the engines that came in
    the bundle's folder, which are machine code, as if they had been built here.
    """
    started, opened = time.perf_counter(), Bundle.open(bundle)
    chosen = backend_for(opened, backend, device)
    if trust_engines:
        trust_shipped_engines(opened)
    open_engine = partial(load, opened, backend, device=device, threads=threads, gpu_resize=gpu_resize)
    offered = opened.manifest.precisions(chosen.target) or [opened.manifest.precision]
    candidates, failed = [precision.lower()] if precision else offered, {}
    with ExitStack() as stack:
        engines = {}
        for name in candidates:
            try:
                engines[name] = stack.enter_context(open_engine(name))
            except UsageError:
                raise
            except EdgenetError as error:
                failed[name] = str(error)
            if not chosen.on_cpu:  # A GPU's next build wants all its memory.
                stack.close()
        if not engines:
            raise EdgenetError(failed[candidates[0]])
        if not chosen.on_cpu:
            engines = {name: stack.enter_context(open_engine(name)) for name in engines}
        calls = {name: engine_call(engine) for name, engine in engines.items()}
        watch = ContentionWatch()
        timings = time_interleaved(calls, TIMING_SECONDS, runs=TIMING_RUNS)
        was_busy = chosen.on_cpu and watch.was_busy()
    latency = {name: timing.p50 for name, timing in timings.items()}
    best = fastest(latency)
    if was_busy and len(latency) > 1:
        log.warning("Other work kept the CPU busy, so these times choose no default. Run prepare when it is idle.")
        standing = measured_default(opened, chosen, device) or opened.manifest.default_precision(chosen.target)
        best = standing if standing in latency else best
    elif precision is None:
        remember_latency(opened, chosen, device, latency)
    for name, reason in failed.items():
        log.warning("%s does not run here. %s", name.upper(), reason)
    if folder := writable_folder(opened):
        clear_stale(folder, opened)
    return Prepared(chosen.name, best, engines[best].hardware, latency, failed, time.perf_counter() - started)
