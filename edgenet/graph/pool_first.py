"""Pool before a 1x1 convolution rather than after it.

    mean(W x + b) = W mean(x) + b

The convolution then sees a fraction of the positions. Padding would add zeros to the mean, so it must have none.
"""

import onnx_ir as ir

from edgenet.graph.edit import NodeRewrite, insert_before, operand, replace_node, shape_of, sole_producer
from edgenet.graph.linear import is_conv, is_padded, parameters


class PoolBeforePointwise(NodeRewrite):
    def rewrite(self, node: ir.Node) -> bool:
        if node.op_type not in ("AveragePool", "GlobalAveragePool") or is_padded(node):
            return False
        conv = sole_producer(node)
        if conv is None or not is_conv(conv) or is_padded(conv) or parameters(conv)[0].shape[2:] != (1, 1):
            return False
        if set(conv.attributes.get_ints("strides", (1,))) != {1} or node.attributes.get_int("ceil_mode") == 1:
            return False
        pooled_shape = (*shape_of(operand(conv))[:2], *shape_of(node.outputs[0])[2:])
        pooled = insert_before(conv, node.op_type, [operand(conv)], dict(node.attributes), shape=pooled_shape)
        conv.replace_input_with(0, pooled)
        conv.outputs[0].shape = node.outputs[0].shape
        replace_node(node, conv.outputs[0])
        return True
