from collections import Counter

import pytest

import edgenet
from edgenet.backends import BACKENDS
from edgenet.backends.session import Job

pytest.importorskip("tensorrt_rtx")


@pytest.mark.parametrize("arch", ["densenet121", "cspdensenet"])
def test_every_convolution_takes_int8_and_no_concat_has_a_kernel(arch, tmp_path):
    bundle = edgenet.build(arch, weights="random", backend="tensorrt-rtx", output=tmp_path / "bundle")
    backend = BACKENDS["tensorrt-rtx"]
    layers = backend.layers(Job(bundle, bundle.graph("int8", "tensorrt"), "int8"))
    assert Counter(layer.precision for layer in layers if layer.kind == "convolution") == {"int8": 121}
    # The builder pads the three colour channels with a concat kernel that stands for no node of the graph.
    assert [layer.name for layer in layers if layer.kind in ("concat", "reformat") and "Concat" in layer.name] == []
    assert backend.layers(Job(bundle, bundle.graph("fp16", "tensorrt"), "fp16"))
