"""Build a draft's engine on this machine, and see what it does."""

import logging
from collections import Counter
from contextlib import ExitStack

from edgenet.backends.session import Backend, Job
from edgenet.base.contention import ContentionWatch
from edgenet.bench.subjects import engine_call
from edgenet.bench.timing import time_interleaved
from edgenet.bundle.folder import Bundle
from edgenet.bundle.manifest import BuiltEngine
from edgenet.runtime.engine import load
from edgenet.runtime.fastest import remember_latency

log = logging.getLogger(__name__)

TIMING_SECONDS = 0.7


def describe_engine(bundle: Bundle, backend: Backend, device: str | None) -> BuiltEngine:
    precision = bundle.manifest.precision
    log.info("Building and timing the %s engine", backend.name)
    layers = backend.layers(Job(bundle, bundle.graph(precision, backend.target), precision, device))
    convolutions = dict(Counter(layer.precision for layer in layers if layer.kind == "convolution"))
    if backend.why_cannot_run():
        return BuiltEngine(backend=backend.name, hardware=None, convolutions=convolutions, latency_ms={})
    rivals = bundle.manifest.precisions(backend.target) if backend.target == "tensorrt" else ["fp32"]
    with ExitStack() as stack:
        engines = {
            name: stack.enter_context(load(bundle, backend.name, name, device=device))
            for name in dict.fromkeys([precision, *rivals])
        }
        watch = ContentionWatch()
        timings = time_interleaved({name: engine_call(engine) for name, engine in engines.items()}, TIMING_SECONDS)
        was_busy = backend.on_cpu and watch.was_busy()
    latency = {name: timing.p50 for name, timing in timings.items()}
    if not (was_busy or bundle.manifest.timing_only):  # Those are for timing the precision that they were built in.
        remember_latency(bundle, backend, device, latency)
    hardware = engines[precision].hardware
    return BuiltEngine(
        backend=backend.name, hardware=hardware, convolutions=convolutions, latency_ms=latency, busy_cpu=was_busy
    )
