"""Rewrites that let an older TensorRT, which has no uint8 input, read a bundle's graph."""

import onnx
from onnx import TensorProto, defs, helper

from edgenet.errors import EdgenetError

UNKNOWN_START = "The graph does not begin as edgenet writes it, with Cast and Transpose. Build it again."


def take_float_planes(model: onnx.ModelProto) -> None:
    """The input becomes float32 NCHW. It stays BGR from 0 to 255, since the graph does the rest."""
    graph, image = model.graph, model.graph.input[0]
    cast = _only_reader(graph, image.name)
    transpose = _only_reader(graph, cast.output[0])
    if transpose.op_type == "Cast":  # An FP16 graph casts twice.
        cast, transpose = transpose, _only_reader(graph, transpose.output[0])
    if (cast.op_type, transpose.op_type) != ("Cast", "Transpose"):
        raise EdgenetError(UNKNOWN_START)
    cast.output[0] = transpose.output[0]
    graph.node.remove(transpose)
    tensor = image.type.tensor_type
    batch, height, width, colours = (side.dim_param or side.dim_value for side in tensor.shape.dim)
    image.CopyFrom(helper.make_tensor_value_info(image.name, TensorProto.FLOAT, [batch, colours, height, width]))
    del graph.value_info[:]


def give_probabilities(model: onnx.ModelProto) -> None:
    output = model.graph.output[0]
    name = f"{output.name}.softmax"
    model.graph.node.append(helper.make_node("Softmax", [output.name], [name], name, axis=1))
    output.name = name


def lower_opset(model: onnx.ModelProto, opset: int) -> None:
    """From 17 down to 13, operators differ mostly in types and optional attributes that a CNN does not use.

    onnx's version converter has no downward adapter for several of them, LeakyRelu and HardSwish included.
    """
    (imported,) = (entry for entry in model.opset_import if entry.domain in ("", "ai.onnx"))
    nodes = [older for node in model.graph.node for older in _as_of(node, imported.version, opset)]
    del model.graph.node[:]
    model.graph.node.extend(nodes)
    imported.version = opset
    model.ir_version = helper.find_min_ir_version_for([imported])


def _only_reader(graph: onnx.GraphProto, tensor: str) -> onnx.NodeProto:
    readers = [node for node in graph.node if tensor in node.input]
    if len(readers) != 1:
        raise EdgenetError(UNKNOWN_START)
    return readers[0]


def _as_of(node: onnx.NodeProto, current: int, opset: int) -> list[onnx.NodeProto]:
    if node.op_type == "HardSwish" and opset < 14:
        gate = f"{node.output[0]}.gate"
        return [
            helper.make_node("HardSigmoid", node.input, [gate], gate, alpha=1 / 6, beta=0.5),
            helper.make_node("Mul", [node.input[0], gate], node.output, node.name),
        ]
    refusal = EdgenetError(f"This graph's {node.op_type} cannot be written in opset {opset}. Give a higher --opset.")
    if not defs.has(node.op_type, opset):
        raise refusal
    older, newer = (defs.get_schema(node.op_type, version).attributes for version in (opset, current))
    lowered = onnx.NodeProto()
    lowered.CopyFrom(node)
    for attribute in node.attribute:
        if attribute.name not in older:
            default = helper.get_attribute_value(newer[attribute.name].default_value)
            # allowzero matters only to a shape with a zero in it, which the check of the outputs would expose.
            if helper.get_attribute_value(attribute) != default and attribute.name != "allowzero":
                raise refusal
            lowered.attribute.remove(attribute)
    return [lowered]
