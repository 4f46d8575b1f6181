import gc
import math
import os
from pathlib import Path

if "PYTEST_XDIST_WORKER" in os.environ:  # Before torch loads: the workers' threads would spin on each other's cores.
    os.environ.setdefault("OMP_NUM_THREADS", "1")

import pytest
from hypothesis import settings

import edgenet
from edgenet.base import contention
from edgenet.runtime import fastest
from tests.runtime.bundles import colour_bundle
from tests.tiny import build_tiny, write_colour_photos

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """The imports leave a million objects that live to the end, and each full collection would walk them all."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("EDGENET_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)  # Or every child process compiles edgenet again.
        yield


@pytest.fixture(scope="session", autouse=True)
def no_default_by_chance():
    """The tests' networks are so small that noise would decide which precision is the fastest.

    And whether the CPU counts as busy would depend on the other workers.
    """
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(contention, "MOST_WAITING", math.inf)
        patch.setattr(fastest, "LEAST_GAIN_MS", 1e6)
        yield


@pytest.fixture(scope="session")
def data():
    if "EDGENET_TEST_DATA" not in os.environ:
        pytest.skip("EDGENET_TEST_DATA does not name the folder of test data")
    return Path(os.environ["EDGENET_TEST_DATA"]).resolve()


@pytest.fixture(scope="session")
def photos(tmp_path_factory):
    """A folder of 40 textured images, each with one dominant colour, in a subfolder of that name."""
    folder = tmp_path_factory.mktemp("photos")
    write_colour_photos(folder, 40)
    return folder


@pytest.fixture(scope="session")
def tiny_bundle(tmp_path_factory, photos):
    """The folder of an INT8 classifier that names a frame's dominant colour. Copy it before changing it."""
    return build_tiny(tmp_path_factory.mktemp("bundle") / "tiny", calib=photos).folder


@pytest.fixture(scope="session")
def classifier(tmp_path_factory):
    return colour_bundle(tmp_path_factory.mktemp("colour") / "classifier")


@pytest.fixture(scope="session")
def detector(tmp_path_factory):
    return colour_bundle(tmp_path_factory.mktemp("colour") / "detector", "detect")


@pytest.fixture
def engine(classifier):
    with edgenet.load(classifier, "onnxruntime", threads=1) as loaded:
        yield loaded
