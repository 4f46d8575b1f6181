"""Real plans from TensorRT-RTX, which builds them without a GPU."""

import pytest

from edgenet.backends import BACKENDS
from edgenet.backends.session import Job
from edgenet.backends.tensorrt import plans
from edgenet.errors import EdgenetError
from tests.backends.bundles import network, small_bundle

RTX = BACKENDS["tensorrt-rtx"]
pytestmark = pytest.mark.skipif(RTX.why_not_installed() is not None, reason="tensorrt-rtx is not installed")


def layers(bundle, precision):
    RTX.require(precision, None)
    return RTX.layers(Job(bundle, bundle.graph(precision, RTX.target), precision))


@pytest.mark.parametrize(("precision", "batch"), [("int8", 1), ("fp16", 1), ("fp32", 1), ("int8", 4)])
def test_every_convolution_reads_the_precision_asked_for(tmp_path, monkeypatch, precision, batch):
    bundle = small_bundle(tmp_path, batch, dynamic=batch > 1)
    listed = layers(bundle, precision)
    convolutions = [layer for layer in listed if layer.kind == "convolution"]
    assert [layer.precision for layer in convolutions] == [precision] * 3
    assert all(name in layer.name for name, layer in zip(("stem", "stem2", "stem3"), convolutions, strict=True))
    (plan,) = tmp_path.glob("engines/*.plan")
    assert b'["map", "features"]' in plan.read_bytes()
    monkeypatch.delattr(plans, "build_in_child")
    assert [layer.name for layer in layers(bundle, precision)] == [layer.name for layer in listed]


def test_a_graph_that_tensorrt_cannot_read_is_explained(tmp_path):
    def unknown_operator(*arguments):
        model = network(*arguments)
        next(node for node in model.graph.node if node.op_type == "Relu").op_type = "Wobble"
        return model

    with pytest.raises(EdgenetError, match=r"(?s)cannot read the graph.*Wobble"):
        layers(small_bundle(tmp_path, make=unknown_operator), "fp32")
