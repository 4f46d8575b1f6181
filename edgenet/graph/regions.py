"""Which part of a graph is the network's body, and which is decoding."""

import onnx_ir as ir

from edgenet.graph.edit import variables

WEIGHTED = ("Conv", "ConvTranspose", "Gemm", "MatMul")


def is_in_body(node: ir.Node, body: set[ir.Value]) -> bool:
    return node.op_type in WEIGHTED or not body.isdisjoint(node.outputs)


def body_values(graph: ir.Graph) -> set[ir.Value]:
    """Values that some layer with weights still has to read. The rest are results, and stay in FP32."""
    body: set[ir.Value] = set()
    for node in reversed(graph):
        if is_in_body(node, body):
            body.update(variables(node))
    return body
