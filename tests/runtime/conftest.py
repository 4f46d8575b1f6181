import pytest

import edgenet
from tests.runtime.bundles import colour_bundle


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
