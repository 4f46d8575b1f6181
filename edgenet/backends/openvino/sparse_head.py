"""A detector whose branches run only at the cells whose scores pass. They are a fifth of a small YOLO's work."""

import io
import json
import logging
from collections.abc import Mapping
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from edgenet.backends.engine_cache import EngineCache
from edgenet.backends.openvino.branches import find_branches, multiply_accumulates
from edgenet.backends.openvino.library import engine_core, lasting_core
from edgenet.backends.openvino.sparse_runner import Runner, SparseBranch
from edgenet.backends.openvino.stages import BranchLayout, Stage, cut
from edgenet.backends.race import kept_timing, race
from edgenet.backends.session import Job
from edgenet.bundle.preprocess import Image

log = logging.getLogger(__name__)

LEAST_SHARE, LEAST_MACS = 0.08, 50e6
"""Smaller branches save less than the calls of their stages cost."""
LAYOUT_VERSION = 3
TIMED_TURNS = 5
USUAL_BREAK_EVEN = 0.15
"""The share of every cell's calls that stands in for a timing while the CPU is busy."""


class SparseHead:
    def __init__(self, blobs: list[bytes], layouts: list[BranchLayout], job: Job, settings: Mapping[str, str]) -> None:
        core, self._layouts = engine_core(), layouts
        self._compiled = [core.import_model(io.BytesIO(blob), "CPU", settings) for blob in blobs]
        self._shapes, self._listed = [one.shape[1:] for one in job.bundle.known_answer()[1]], job.candidate_outputs

    def create_runner(self) -> Runner:
        trunk, *stages = (compiled.create_infer_request() for compiled in self._compiled)
        branches = [SparseBranch(layout, [stages.pop(0) for _ in layout.stages]) for layout in self._layouts]
        return Runner(trunk, branches, self._shapes, self._listed)


def open_sparse_head(
    job: Job, settings: Mapping[str, str], facts: Mapping[str, object], compiled: Any
) -> tuple[SparseHead, float] | None:
    """With the most calls of a stage at which it is quicker than `compiled`, the whole network.

    None where it would save nothing, or does not give the same.
    """
    if job.whole or not job.candidate_outputs or job.precision != "int8" or job.input_shape[0] > 1:
        return None
    facts = {**facts, "layout": LAYOUT_VERSION}
    cache = EngineCache(job, "openvino", facts, ".sparse")
    if not (stored := cache.get(partial(_build, job, settings, compiled))):
        return None
    arrays = np.load(io.BytesIO(stored))
    header, *blobs = (arrays[name].tobytes() for name in arrays.files)
    rows, calls = json.loads(header)
    layouts = [BranchLayout(*row)._replace(stages=[Stage(*stage) for stage in row[-1]]) for row in rows]
    head = SparseHead(blobs, layouts, job, settings)
    record = EngineCache(job, "openvino", facts | {"threads": job.threads}, ".latency")
    most_calls = kept_timing(record, partial(_break_even, head, compiled, job.bundle.known_answer()[0], calls))
    return head, USUAL_BREAK_EVEN * calls if most_calls is None else most_calls


def _build(job: Job, settings: Mapping[str, str], compiled: Any) -> bytes:
    model, core = lasting_core().read_model(job.onnx()), engine_core()
    if model.is_dynamic() or not (branches := find_branches(model, job.candidate_outputs)):
        return b""
    saved = multiply_accumulates(conv for branch in branches for conv in branch.convs)
    if saved < max(LEAST_MACS, LEAST_SHARE * multiply_accumulates(model.get_ops())):
        return b""
    try:
        (models, layouts), blobs = cut(model, branches), []
        for one in models:
            core.compile_model(one, "CPU", settings).export_model(blob := io.BytesIO())
            blobs.append(blob.getvalue())
    except RuntimeError as error:
        log.debug("The detector runs whole, since OpenVINO cannot compile its parts: %s", error)
        return b""
    runner, whole = SparseHead(blobs, layouts, job, settings).create_runner(), compiled.create_infer_request()
    image = job.bundle.known_answer()[0]
    outputs, calls = runner.infer(image[0], -1)
    for ours, exact in zip(outputs, whole.infer([image]).to_tuple(), strict=True):
        if not np.allclose(ours, exact[0], rtol=1e-4, atol=1e-3):
            log.debug("The detector runs whole, since its parts differ by %g.", abs(ours - exact[0]).max())
            return b""
    header = json.dumps([layouts, calls]).encode()
    np.savez(stored := io.BytesIO(), *(np.frombuffer(part, np.uint8) for part in (header, *blobs)))
    return stored.getvalue()


def _break_even(head: SparseHead, compiled: Any, image: Image, calls: int) -> float:
    """The calls of a stage that take as long as the whole network's branches. Every cell takes `calls`."""
    in_parts = partial(head.create_runner().infer, image[0])
    whole = partial(compiled.create_infer_request().infer, [image])
    turns = race({"whole": whole, "trunk": partial(in_parts, 1), "every cell": partial(in_parts, -1)})
    *_, least = islice(turns, TIMED_TURNS)
    return calls * max(0, least["whole"] - least["trunk"]) / max(least["every cell"] - least["trunk"], 1e-3)
