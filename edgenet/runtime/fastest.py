"""Which of a bundle's precisions is this device's default. INT8 is not always the fastest."""

import json
import logging
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, get_args

import numpy as np

from edgenet.backends.engine_cache import EngineCache
from edgenet.backends.race import kept_timing, race
from edgenet.backends.session import Backend, Job
from edgenet.bundle.folder import Bundle
from edgenet.bundle.manifest import Precision
from edgenet.errors import EdgenetError

if TYPE_CHECKING:
    from edgenet.runtime.engine import Engine

log = logging.getLogger(__name__)

# A wider precision takes more memory, so it must win by more than timing's noise.
LEAST_GAIN = 1.03
LEAST_GAIN_MS = 0.05
MOST_TURNS = 8
CLEAR_LEAD = 1.5


def fastest(latency_ms: Mapping[str, float]) -> str:
    best = min(latency_ms.values())
    enough = max(best * LEAST_GAIN, best + LEAST_GAIN_MS)
    return next(name for name in get_args(Precision) if name in latency_ms and latency_ms[name] <= enough)


def remember_latency(bundle: Bundle, backend: Backend, device: str | None, latency_ms: Mapping[str, float]) -> None:
    if record := _record(bundle, backend, device):
        record.discard()
        record.get(lambda: json.dumps(latency_ms).encode())


def measured_default(bundle: Bundle, backend: Backend, device: str | None) -> str | None:
    """None until this device has timed the bundle."""
    stored = (record := _record(bundle, backend, device)) and record.find()
    return fastest(json.loads(stored)) if stored else None


def open_fastest(
    bundle: Bundle, backend: Backend, device: str | None, open_engine: Callable[[str], "Engine"]
) -> "Engine":
    """On a CPU the first load times the choice. A GPU's waits for `prepare`, since each plan takes minutes to build."""
    manifest, engines = bundle.manifest, dict[str, "Engine"]()
    own, record = manifest.default_precision(backend.target), _record(bundle, backend, device)
    if record is None:
        return open_engine(own)
    with ExitStack() as losers:

        def measure() -> dict[str, float]:
            for precision in (own, "fp32"):
                try:
                    engines[precision] = open_engine(precision)
                except EdgenetError:
                    if precision == own:
                        raise
            return _race(engines)

        def close_losers() -> None:
            for engine in engines.values():
                engine.close()

        losers.callback(close_losers)
        is_quick_to_time = backend.on_cpu and own != "fp32" and not manifest.timing_only
        latency = kept_timing(record, measure) if is_quick_to_time else json.loads(record.find() or "{}")
        chosen = fastest(latency) if latency else own
        if chosen != own:
            why = f"{latency[chosen]:.2f} ms against {latency[own]:.2f}" if own in latency else "which failed"
            log.info("%s runs %s on this device, not %s: %s.", backend.name, chosen.upper(), own.upper(), why)
        return engines.pop(chosen, None) or open_engine(chosen)


def _record(bundle: Bundle, backend: Backend, device: str | None) -> EngineCache | None:
    """Kept as an engine is, so it ends with the graphs, the library and the device. None if there is no choice."""
    graphs = {name: bundle.graph(name, backend.target) for name in bundle.manifest.precisions(backend.target)}
    if len(graphs) < 2:
        return None
    first, graph = next(iter(graphs.items()))
    facts = backend.engine_facts(device) | {"timed": [one.sha256 for one in graphs.values()]}
    return EngineCache(Job(bundle, graph, first), backend.name, facts, ".latency")


def _race(engines: Mapping[str, "Engine"]) -> dict[str, float]:
    """Each one's least milliseconds. It ends once the winner is plain."""
    calls = {
        name: partial(engine.run, np.repeat(engine.bundle.known_answer()[0], engine.bundle.manifest.batch, axis=0))
        for name, engine in engines.items()
    }
    for least in islice(race(calls), 1, MOST_TURNS):
        if max(least.values()) > CLEAR_LEAD * min(least.values()):
            break
    return least
