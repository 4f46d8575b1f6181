"""Run a detector's trunk, and then its branches at the cells whose scores pass."""

import math
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from edgenet.backends.openvino.branches import SCORES
from edgenet.backends.openvino.stages import ROWS, BranchLayout
from edgenet.bundle.preprocess import Image

OUTSIDE = -1
Array = NDArray[Any]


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

    def needed_cells(self, rows: Array) -> list[Array]:
        """For each stage, the cells to compute for those of the sorted rows that belong to this level."""
        if not len(own := rows[self._span(rows)]):
            return []
        needed = [own - self.layout.first_row]
        for windows in self._windows[:0:-1]:
            read = np.zeros(self._cells + 1, bool)
            read[windows.take(needed[0], axis=1)] = True
            needed.insert(0, read[:OUTSIDE].nonzero()[0])
        return needed

    def fill(self, output: Array, rows: Array, needed: list[Array], features: Array) -> None:
        for number, cells in enumerate(needed):
            features = self._run_stage(number, cells, features.reshape(self._cells, -1))
        output[self._span(rows)] = features[needed[-1]].reshape(-1, *output.shape[1:])

    def _span(self, rows: Array) -> slice:
        return slice(*rows.searchsorted([self.layout.first_row, self.layout.first_row + self._cells]))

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

    def calls_for(self, scores: Array, confidence: float) -> int:
        """How many calls of a stage a frame with these scores takes."""
        rows = passing_rows(scores, confidence)
        return _calls([branch.needed_cells(rows) for branch in self._branches])

    def infer(self, image: Image, confidence: float) -> tuple[list[Array], int]:
        """The outputs, and the calls of a stage that they took."""
        self._trunk.get_input_tensor().data[0] = image
        ends = self._trunk.infer(share_outputs=True).to_tuple()
        whole = {number: end[0] for number, end in zip(self._whole, ends, strict=False)}
        rows = passing_rows(whole[SCORES], confidence)
        outputs = [np.empty((len(rows), *shape[1:]), np.float32) for shape in self._shapes]
        for number, output in whole.items():
            outputs[number] = output[rows] if number < self._listed else output.copy()
        needed = [branch.needed_cells(rows) for branch in self._branches]
        for branch, cells in zip(self._branches, needed, strict=True):
            if cells:
                branch.fill(outputs[branch.layout.output], rows, cells, ends[branch.layout.features])
        return outputs, _calls(needed)


def _calls(needed: list[list[Array]]) -> int:
    return sum(math.ceil(len(cells) / ROWS) for stages in needed for cells in stages)


def passing_rows(scores: Array, confidence: float) -> Array:
    return np.flatnonzero(np.bincount(np.flatnonzero(scores > confidence) // scores.shape[1]))
