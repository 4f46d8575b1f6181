"""Each network goes to INT8, matches torch in FP32, and is accepted by TensorRT-RTX."""

import numpy as np
import pytest
import torch

import edgenet
from edgenet.data.sampling import synthetic_pool
from edgenet.importers.network import load_network
from edgenet.importers.source import ModelSource
from edgenet.models import zoo

SMALL_MEMBERS = ("cspdensenet-bc-16-8", "cspdensenetb-ref", "cspresnet10", "polynet-1x2way-1xpoly2-1xmpoly2-cifar")


def check_build(name, imgsz, folder):
    pytest.importorskip("tensorrt_rtx")
    source = {"arch": name, "weights": "random", "imgsz": imgsz}
    bundle = edgenet.build(**source, int8=True, backend="tensorrt-rtx", output=folder / "bundle")
    convolutions = bundle.manifest.engine.convolutions
    assert convolutions["int8"] > sum(convolutions.values()) / 2

    network = load_network(ModelSource(**source))
    preprocess = network.card.preprocess
    images = np.stack(list(synthetic_pool(1).inputs(preprocess)))
    with torch.no_grad():
        expected = network.module(torch.from_numpy(preprocess.normalised(images))).numpy()
    with edgenet.load(folder / "bundle", backend="onnxruntime", precision="fp32") as engine:
        assert np.linalg.norm(engine.run(images)[0] - expected) < 2e-3 * np.linalg.norm(expected)
    with edgenet.load(folder / "bundle", backend="onnxruntime") as engine:
        assert engine.precision == "int8" and np.isfinite(engine.run(images)[0]).all()


@pytest.mark.parametrize("name", SMALL_MEMBERS)
def test_a_small_member_of_each_family(name, tmp_path):
    check_build(name, min(64, zoo.find(name).preprocess.size[0]), tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("name", zoo.classifier_names())
def test_every_classifier(name, tmp_path):
    check_build(name, None, tmp_path)
