"""A detector whose branches run only at the cells whose scores pass. They are a fifth of a small YOLO's work."""

import io
import json
import logging
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from edgenet.backends.engine_cache import EngineCache
from edgenet.backends.openvino.branches import SCORES, find_branches, multiply_accumulates
from edgenet.backends.openvino.library import engine_core, lasting_core
from edgenet.backends.openvino.stages import ROWS, BranchLayout, Stage, cut
from edgenet.backends.session import Job
from edgenet.bundle.preprocess import Image

log = logging.getLogger(__name__)

LEAST_SHARE, LEAST_MACS = 0.08, 50e6
"""Smaller branches save less than the calls of their stages cost."""
CROWDED = 0.06
"""The share of passing candidates from which the whole network is quicker."""
LAYOUT_VERSION = 1
OUTSIDE = -1
Array = NDArray[Any]


class SparseHead:
    def __init__(self, stored: bytes, job: Job, settings: Mapping[str, str]) -> None:
        arrays, core = np.load(io.BytesIO(stored)), engine_core()
        layouts, *blobs = (arrays[name].tobytes() for name in arrays.files)
        self._compiled = [core.import_model(io.BytesIO(blob), "CPU", settings) for blob in blobs]
        self._layouts = [BranchLayout(*one[:-1], [Stage(*stage) for stage in one[-1]]) for one in json.loads(layouts)]
        self._shapes, self._listed = [one.shape[1:] for one in job.bundle.known_answer()[1]], job.candidate_outputs
        self.most_candidates = CROWDED * self._shapes[SCORES][0]

    def create_runner(self) -> "Runner":
        trunk, *stages = (compiled.create_infer_request() for compiled in self._compiled)
        branches = [SparseBranch(layout, [stages.pop(0) for _ in layout.stages]) for layout in self._layouts]
        return Runner(trunk, branches, self._shapes, self._listed)


class SparseBranch:
    def __init__(self, layout: BranchLayout, requests: list[Any]) -> None:
        self.layout, self._requests, self._cells = layout, requests, layout.height * layout.width
        grid = np.arange(self._cells).reshape(layout.height, layout.width)
        self._windows = [
            sliding_window_view(np.pad(grid, kernel // 2, constant_values=OUTSIDE), (kernel, kernel))
            .reshape(-1, kernel, kernel)
            .swapaxes(0, 1)
            .copy()
            for kernel, _ in layout.stages
        ]
        """For each stage, the cells under the kernel: its rows x the map's cells x its columns."""
        self._buffers = [
            [one.data for one in (*request.input_tensors, *request.output_tensors)] for request in requests
        ]

    def fill(self, output: Array, rows: Array, features: Array) -> None:
        """Compute those of the output's rows, which are sorted, that belong to this level."""
        start, end = rows.searchsorted([self.layout.first_row, self.layout.first_row + self._cells])
        if start == end:
            return
        needed = [rows[start:end] - self.layout.first_row]
        for windows in self._windows[:0:-1]:
            read = np.zeros(self._cells + 1, bool)
            read[windows.take(needed[0], axis=1)] = True
            needed.insert(0, read[:OUTSIDE].nonzero()[0])
        for number, cells in enumerate(needed):
            features = self._run_stage(number, cells, features.reshape(self._cells, -1))
        output[start:end] = features[needed[-1]].reshape(-1, *output.shape[1:])

    def _run_stage(self, number: int, cells: Array, features: Array) -> Array:
        """A row for each cell of the map, of which only these are set."""
        request, padding = self._requests[number], self.layout.stages[number].padding
        windows, *chosen, computed = self._buffers[number]
        results = np.empty((self._cells, computed.size // ROWS), computed.dtype)
        for part in cells.take(np.arange(len(cells) + -len(cells) % ROWS), mode="clip").reshape(-1, ROWS):
            read = self._windows[number].take(part, axis=1).reshape(windows.shape[:3])
            features.take(read, axis=0, out=windows, mode="clip")
            windows[read == OUTSIDE] = padding
            for one in chosen:
                one[...] = part
            request.infer(share_outputs=True)
            results[part] = computed.reshape(ROWS, -1)
        return results


class Runner:
    """It serves one thread at a time."""

    def __init__(self, trunk: Any, branches: list[SparseBranch], shapes: list[tuple[int, ...]], listed: int) -> None:
        self._trunk, self._branches, self._shapes, self._listed = trunk, branches, shapes, listed
        self._whole = sorted(set(range(len(shapes))) - {branch.layout.output for branch in branches})

    def infer(self, image: Image, confidence: float) -> list[Array]:
        self._trunk.get_input_tensor().data[0] = image
        ends = self._trunk.infer(share_outputs=True).to_tuple()
        whole = {number: end[0] for number, end in zip(self._whole, ends, strict=False)}
        rows = np.unique(np.flatnonzero(whole[SCORES] > confidence) // whole[SCORES].shape[1])
        outputs = [np.empty((len(rows), *shape[1:]), np.float32) for shape in self._shapes]
        for number, output in whole.items():
            outputs[number] = output[rows] if number < self._listed else output.copy()
        for branch in self._branches:
            branch.fill(outputs[branch.layout.output], rows, ends[branch.layout.features])
        return outputs


def open_sparse_head(
    job: Job, settings: Mapping[str, str], facts: Mapping[str, object], compiled: Any
) -> SparseHead | None:
    """None where it would save nothing, or does not give what `compiled`, the whole network, gives."""
    if not job.candidate_outputs or job.precision != "int8" or job.input_shape[0] > 1:
        return None
    cache = EngineCache(job, "openvino", {**facts, "layout": LAYOUT_VERSION}, ".sparse")
    stored = cache.get(partial(_build, job, settings, compiled))
    return SparseHead(stored, job, settings) if stored else None


def _build(job: Job, settings: Mapping[str, str], compiled: Any) -> bytes:
    model, core = lasting_core().read_model(job.onnx()), engine_core()
    if model.is_dynamic() or not (branches := find_branches(model, job.candidate_outputs)):
        return b""
    saved = multiply_accumulates(conv for branch in branches for conv in branch.convs)
    if saved < max(LEAST_MACS, LEAST_SHARE * multiply_accumulates(model.get_ops())):
        return b""
    try:
        models, layouts = cut(model, branches)
        parts = [json.dumps(layouts).encode()]
        for one in models:
            core.compile_model(one, "CPU", settings).export_model(blob := io.BytesIO())
            parts.append(blob.getvalue())
    except RuntimeError as error:
        log.debug("The detector runs whole, since OpenVINO cannot compile its parts: %s", error)
        return b""
    np.savez(stored := io.BytesIO(), *(np.frombuffer(part, np.uint8) for part in parts))
    image = job.bundle.known_answer()[0]
    ours = SparseHead(stored.getvalue(), job, settings).create_runner().infer(image[0], -1)
    for one, exact in zip(ours, compiled.create_infer_request().infer([image]).to_tuple(), strict=True):
        if not np.allclose(one, exact[0], rtol=1e-4, atol=1e-3):
            log.debug("The detector runs whole, since its parts differ by %g.", abs(one - exact[0]).max())
            return b""
    return stored.getvalue()
