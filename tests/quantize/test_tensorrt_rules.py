import numpy as np
import onnx_ir as ir
import pytest

from edgenet.quantize.tensorrt_rules import rule_violations
from tests.graphs import proto

GOOD = """q = QuantizeLinear(x, s, z) d = DequantizeLinear(q, s, z) w = DequantizeLinear<axis=0>(wq, ws, wz)
    c = Conv(d, w, b) y = Relu(c)"""
CONSTANTS = {
    "s": np.float32(0.1),
    "other": np.float32(0.2),
    "z": np.int8(0),
    "wq": np.ones((4, 4, 1, 1), np.int8),
    "ws": np.full(4, 0.1, np.float32),
    "wz": np.zeros(4, np.int8),
    "b": (4,),
    "bq": np.ones(4, np.int32),
    "half": np.ones((4, 4, 1, 1), np.float16),
}
REQUANTISED = "e = QuantizeLinear(c, other, z) f = DequantizeLinear(e, other, z)"


def violations(old="", new="", **constants):
    return " ".join(rule_violations(ir.from_proto(proto(GOOD.replace(old, new), **CONSTANTS | constants))))


def test_a_good_graph_passes():
    assert violations() == ""


@pytest.mark.parametrize(
    ("old", "new", "constants", "message"),
    [
        ("", "", {"z": np.int8(3)}, "zero point"),
        ("", "", {"wz": np.ones(4, np.int8)}, "zero point"),
        ("", "", {"z": np.uint8(128)}, "zero point"),
        ("", "", {"z": np.uint8(0)}, "zero point"),
        ("(x, s, z)", "(x, s)", {}, "zero point"),
        ("", "", {"s": np.float16(0.1)}, "float32 scales"),
        ("", "", {"s": np.float32(0)}, "positive"),
        ("", "", {"s": np.full(4, 0.1, np.float32)}, "by channel"),
        ("axis=0", "axis=1", {}, "axis 0"),
        ("<axis=0>", "", {}, "axis 0"),
        ("c = Conv(d, w, b)", "i = DequantizeLinear(bq, s) c = Conv(d, w, i)", {}, "quantised bias"),
        ("Conv(d, w, b)", "Conv(x, w, b)", {}, "float input"),
        ("Conv(d, w, b)", "Conv(x, half)", {}, "mixes float types"),
        ("Relu", "Unheard", {}, "does not parse"),
        ("Conv(d, w, b)", "ConvInteger(q, wq)", {}, "does not parse"),
        ("y = Relu(c)", f"{REQUANTISED} y = Relu(f)", {}, "cannot fuse"),
        ("y = Relu(c)", f"{REQUANTISED} y = Concat<axis=1>(d, f)", {}, "unequal scales"),
        ("y = Relu(c)", "y = Concat<axis=1>(d, c)", {}, "quantised and float"),
    ],
)
def test_each_bad_graph_is_caught(old, new, constants, message):
    assert message in violations(old, new, **constants)
