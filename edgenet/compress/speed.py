"""The measured speed of a candidate's INT8 engine."""

import logging
import math
from pathlib import Path

from edgenet.base.progress import shown_by
from edgenet.bench.subjects import engine_call
from edgenet.bench.timing import time_interleaved
from edgenet.bundle.folder import Bundle
from edgenet.importers.checkpoint import save_checkpoint
from edgenet.importers.source import Network
from edgenet.pipeline import build
from edgenet.runtime.engine import load

SECONDS, RUNS = 1.5, 300
MOST_TRIES = 8
UNDISTURBED = 1.08


class EngineTimer:
    """Builds INT8 engines, and times each candidate's beside the original's."""

    def __init__(self, original: Network, scratch: Path, backend: str | None, device: str | None) -> None:
        self._scratch, self._backend, self._device = scratch, backend, device
        self._original, self.original_ms = self._timing_bundle(original, "original"), math.inf

    def speedup(self, candidate: Network) -> float:
        """Over the original, from the try in which the machine was least disturbed.

        A busy machine slows small layers most, and so changes the ratio too.
        """
        bundles, tries = (self._original, self._timing_bundle(candidate, "candidate")), list[tuple[float, float]]()
        while len(tries) < 2 or (len(tries) < MOST_TRIES and min(tries)[0] > UNDISTURBED * self.original_ms):
            first, second = (load(bundle, self._backend, device=self._device) for bundle in bundles)
            with first, second:
                timings = time_interleaved({one: engine_call(one) for one in (first, second)}, SECONDS, runs=RUNS)
            tries.append((timings[first].p50, timings[second].p50))
        before, after = min(tries)
        self.original_ms = min(self.original_ms, before)
        return before / after

    def _timing_bundle(self, network: Network, name: str) -> Bundle:
        """Marked as random, so that the build skips calibration. It shows no log or progress."""
        checkpoint, bundle = self._scratch / f"{name}.safetensors", self._scratch / name
        save_checkpoint(network.with_card(origin="random"), checkpoint)
        (build_log := logging.getLogger("edgenet.pipeline")).setLevel(logging.WARNING)
        try:
            with shown_by(lambda items, *_: items):
                return build(weights=checkpoint, backend=self._backend, device=self._device, timed=False, output=bundle)
        finally:
            build_log.setLevel(logging.NOTSET)
