"""The CUDA layer alone. With `-m gpu` it needs a GPU and a driver package, but no TensorRT."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest

from edgenet.backends.cuda.gpu import Device, open_gpu
from edgenet.errors import EdgenetError, UsageError
from tests.backends.fakes import fake_gpu
from tests.backends.fakes.machine import MisuseError
from tests.backends.hardware import DRIVERS, real_gpu

SETUPS = [
    *(pytest.param((driver, False), id=f"fake-{driver}") for driver in DRIVERS),
    *(pytest.param((driver, True), id=driver, marks=pytest.mark.gpu) for driver in DRIVERS),
]


@pytest.fixture(params=SETUPS)
def gpu(request):
    driver, real = request.param
    with real_gpu(driver) if real else fake_gpu(driver=driver):
        assert open_gpu(0).driver.name == driver
        yield open_gpu(0)


def round_trip(gpu, value):
    with gpu.current(), closing(gpu.driver.create_stream()) as stream:
        buffer = stream.allocate(1000, mapped=False)
        buffer.host[:] = value
        stream.upload(buffer, 1000)
        stream.synchronize()
        buffer.host[:] = 0
        stream.download(buffer, 600)
        stream.synchronize()
        return buffer.host.tolist()


def test_a_gpu_describes_itself(gpu):
    assert gpu.facts.name.isprintable()
    assert gpu.facts.name == gpu.facts.name.strip() != ""
    assert gpu.facts.capability >= (5, 0)
    assert gpu.facts.pci_bus_id.count(":") == 2
    assert gpu.free_memory() > 0


def test_bytes_reach_the_device_and_come_back_on_any_thread(gpu):
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda value: round_trip(gpu, value), range(1, 17)))
    assert results == [[value] * 600 + [0] * 400 for value in range(1, 17)]


def test_a_graph_replays_its_copies_and_recording_runs_nothing(gpu):
    with gpu.current(), closing(gpu.driver.create_stream()) as stream:
        buffer = stream.allocate(64, mapped=False)
        buffer.host[:] = 7
        stream.upload(buffer, 64)
        stream.synchronize()
        buffer.host[:] = 0
        graph = stream.capture(lambda: stream.download(buffer, 64))
        stream.synchronize()
        assert not buffer.host.any()
        assert (graph is None) == (gpu.driver.name == "pycuda")
        if graph:
            with closing(graph):
                graph.launch()
                stream.synchronize()
                assert (buffer.host == 7).all()


def test_a_stream_works_after_a_failed_recording(gpu):
    def fail():
        raise EdgenetError("no")

    with gpu.current(), closing(gpu.driver.create_stream()) as stream:
        assert stream.capture(fail) is None
        stream.synchronize()


def test_mapped_memory_has_a_device_address(gpu):
    with gpu.current(), closing(gpu.driver.create_stream()) as stream:
        buffer = stream.allocate(64, mapped=True)
        assert buffer.address
        assert buffer.host.flags.writeable


def test_a_gpu_that_is_not_there_is_named(gpu):
    with pytest.raises(EdgenetError, match="no cuda:99"):
        open_gpu(99)


@pytest.mark.gpu
@pytest.mark.parametrize("driver", DRIVERS)
def test_torch_works_before_and_after_and_the_exit_is_clean(driver):
    script = """
import torch
from edgenet.backends.cuda.gpu import open_gpu
from tests.backends.test_cuda import round_trip
ones = torch.ones(8, device="cuda")
assert round_trip(open_gpu(0), 3)[0] == 3 and (ones + ones).sum().item() == 16
"""
    with real_gpu(driver):
        finished = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr


@pytest.mark.parametrize("driver", DRIVERS)
def test_running_out_of_memory_is_explained(driver):
    with fake_gpu(driver=driver, free_bytes=10), pytest.raises(EdgenetError, match="smaller batch"):
        round_trip(open_gpu(0), 1)


@pytest.mark.parametrize("driver", DRIVERS)
def test_a_driver_without_a_gpu_is_an_error(driver):
    with fake_gpu(driver=driver, count=0), pytest.raises(EdgenetError, match="NO_DEVICE"):
        open_gpu(0)


def test_the_missing_package_is_the_one_for_the_drivers_cuda():
    with fake_gpu(driver=None), pytest.raises(EdgenetError, match=r"pip install 'cuda-bindings==12\.\*'"):
        open_gpu(0)


@pytest.mark.parametrize(
    ("text", "device"), [(None, Device()), ("cuda", Device()), (" CUDA:1 ", Device(1)), ("dla:1", Device(0, 1))]
)
def test_device_names(text, device):
    assert Device.parse(text) == device


@pytest.mark.parametrize("text", ["cpu", "cuda:-1", "cuda:", "0", "cuda:0,1"])
def test_other_names_are_refused(text):
    with pytest.raises(UsageError, match="cuda:N"):
        Device.parse(text)


class TestTheFakeIsStrict:
    def test_nothing_is_copied_before_a_synchronise(self):
        with fake_gpu(), open_gpu(0).current(), closing(open_gpu(0).driver.create_stream()) as stream:
            buffer = stream.allocate(4, mapped=False)
            buffer.host[:] = 0
            stream.download(buffer, 4)
            assert not buffer.host.any()
            stream.synchronize()
            assert np.isnan(buffer.host.view(np.float32)).all()

    @pytest.mark.parametrize("misuse", ["no context", "wrong context", "freed"])
    def test_misuse_fails(self, misuse):
        with fake_gpu(count=2) as machine, open_gpu(0).current():
            with closing(open_gpu(0).driver.create_stream()) as other:
                freed = other.allocate(4, mapped=False)
            with closing(open_gpu(0).driver.create_stream()) as stream:
                machine.contexts[:] = {"no context": [], "wrong context": [1], "freed": [0]}[misuse]
                with pytest.raises(MisuseError, match=misuse):
                    stream.download(freed, 4), stream.synchronize()
                machine.contexts[:], machine.misuses[:] = [0], []

    def test_a_leak_fails(self):
        with pytest.raises(AssertionError, match="leaked"), fake_gpu(), open_gpu(0).current():
            open_gpu(0).driver.create_stream()
