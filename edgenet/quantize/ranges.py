"""Where to clip a tensor, given a histogram of its magnitudes."""

from collections.abc import Callable, Iterable

import numpy as np

from edgenet.graph.edit import Array
from edgenet.quantize.statistics import BINS, bin_centres

RangeMethod = Callable[[Array, Array, float, int], float]
"""From ascending magnitudes, their counts, the largest seen and the number of positive integer steps."""

PERCENTILE = 99.999


def _candidates(peak: float) -> Array:
    return peak * np.geomspace(1 / 8, 1, 49)


def percentile(magnitudes: Array, counts: Array, peak: float, steps: int) -> float:
    return min(peak, magnitudes[np.searchsorted(counts.cumsum(), counts.sum() * PERCENTILE / 100)])


def mse(magnitudes: Array, counts: Array, peak: float, steps: int) -> float:
    """Least expected squared error: uniform rounding noise inside the range, and the overshoot beyond it."""
    limits = _candidates(peak)[:, None]
    rounding = np.minimum(magnitudes**2, (limits / steps) ** 2 / 12)
    return float(limits[(np.where(magnitudes > limits, (magnitudes - limits) ** 2, rounding) @ counts).argmin(), 0])


def entropy(magnitudes: Array, counts: Array, peak: float, steps: int) -> float:
    """Least Kullback-Leibler divergence between the clipped distribution and its quantised form."""
    fine = 8  # Histogram cells to one integer step.
    cumulative = np.concatenate([[0], counts.cumsum()])
    edges = np.concatenate([[0], magnitudes])

    def divergence(limit: float) -> float:
        inside = np.diff(np.interp(np.linspace(0, limit, steps * fine + 1), edges, cumulative)) + 1e-9
        quantized = np.repeat(inside.reshape(steps, fine).mean(1), fine)
        inside[-1] += max(0, cumulative[-1] - inside.sum())
        clipped = inside / inside.sum()
        return float((clipped * np.log(clipped * quantized.sum() / quantized)).sum())

    return float(min(_candidates(peak), key=divergence))


CLIPPING: dict[str, RangeMethod] = {method.__name__: method for method in (percentile, entropy, mse)}
METHODS = ("minmax", *CLIPPING)


def clipping_limit(method: str, histograms: Iterable[Array], peak: float, steps: int) -> float:
    """The magnitude that the largest integer stands for, in tensors that share a scale."""
    if method == "minmax":
        return peak
    # The upper half of the bins holds the negative numbers.
    magnitudes, counts = bin_centres()[: BINS // 2], np.sum(list(histograms), axis=0).reshape(2, -1).sum(axis=0)
    used = (magnitudes > 0) & (magnitudes < 2 * peak)
    return CLIPPING[method](magnitudes[used].clip(max=peak), counts[used], peak, steps) if counts[used].any() else peak
