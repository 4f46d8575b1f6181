"""What each kind of engine wants of an INT8 graph."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Target:
    name: str
    weight_limit: int
    """x86 without VNNI adds products in pairs in 16 bits, which 255 * 127 * 2 would overflow."""
    unsigned: bool
    """Whether tensors that are never negative may use uint8, and with it all 8 bits."""
    quantize_conv_outputs: bool = False
    """Whether a convolution runs in integers only if its own output is quantised."""
    quantize_after_moves: bool = True
    """Whether a concat, slice or max-pool of quantised tensors needs a Q/DQ pair of its own to stay in integers."""
    offset_signed: bool = False
    """Whether signed tensors are stored as uint8 with zero point 128."""


OPENVINO = Target("openvino", weight_limit=63, unsigned=True, quantize_after_moves=False)
ONNXRUNTIME = Target("onnxruntime", weight_limit=63, unsigned=True, quantize_conv_outputs=True, offset_signed=True)
TENSORRT = Target("tensorrt", weight_limit=127, unsigned=False)
TARGETS = (OPENVINO, ONNXRUNTIME, TENSORRT)
