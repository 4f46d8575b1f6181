import numpy as np
import pytest

from edgenet.quantize.ranges import CLIPPING, clipping_limit
from edgenet.quantize.statistics import BINS, DROPPED_BITS


def histogram(values):
    return np.bincount(values.astype(np.float32).view(np.uint32) >> DROPPED_BITS, minlength=BINS)


@pytest.mark.parametrize("method", CLIPPING)
def test_a_lone_outlier_is_clipped_and_the_bulk_is_not(method):
    values = np.append(np.random.default_rng(0).normal(size=2_000_000), 20)
    assert 3 < clipping_limit(method, [histogram(values)], 20, 127) < 10


@pytest.mark.parametrize("method", ["minmax", *CLIPPING])
def test_a_flat_distribution_keeps_its_range_whatever_the_share_of_zeros(method):
    values = np.random.default_rng(0).uniform(-20, 5, 1_000_000).clip(min=0)
    assert clipping_limit(method, [histogram(values)], 5, 255) == pytest.approx(5, rel=0.05)
