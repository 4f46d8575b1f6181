"""A real GPU for tests marked `gpu`."""

from contextlib import contextmanager

import pytest

from edgenet.backends.cuda.gpu import DRIVERS, open_gpu
from edgenet.errors import EdgenetError
from tests.backends.fakes import forget_drivers

__all__ = ["DRIVERS", "real_gpu"]


@contextmanager
def real_gpu(driver):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("EDGENET_CUDA_DRIVER", driver)
        forget_drivers()
        try:
            open_gpu(0)
        except EdgenetError as error:
            pytest.skip(str(error))
        yield
        forget_drivers()
