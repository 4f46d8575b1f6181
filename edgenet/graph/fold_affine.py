"""Fold batch norms and other affines into their neighbours.

a * (W x + b) + s  =  (a W) x + (a b + s)        the producer absorbs it
W (a * x + s) + b  =  (W a) x + (W s + b)        the consumer does, unless it pads: its zeros would stand for s
a * concat(x, y) + s  =  concat(a1 * x + s1, a2 * y + s2)
"""

import numpy as np
import onnx_ir as ir

from edgenet.graph.edit import NodeRewrite, only_user, operand, replace_node, shape_of, sole_producer
from edgenet.graph.linear import absorb_after, absorb_before, is_affine, is_conv, is_padded, parameters


class FoldAffines(NodeRewrite):
    def rewrite(self, node: ir.Node) -> bool:
        if is_affine(node) and (_into_producers(node) or _into_consumer(node)):
            replace_node(node, operand(node))
            return True
        return False


def _into_producers(affine: ir.Node) -> bool:
    producers = [source := sole_producer(affine)]
    if source and source.op_type == "Concat" and source.attributes.get_int("axis") in (1, -3):
        producers = [sole_producer(source, index) for index in range(len(source.inputs))]
    linear = [node for node in producers if node and (is_conv(node) or is_affine(node))]
    if len(set(linear)) != len(producers):
        return False
    ends = np.cumsum([shape_of(node.outputs[0])[1] for node in linear])[:-1]
    for node, scale, shift in zip(linear, *(np.split(term, ends) for term in parameters(affine)), strict=True):
        absorb_after(node, scale, shift)
    return True


def _into_consumer(affine: ir.Node) -> bool:
    consumer = only_user(affine.outputs[0])
    scale, shift = parameters(affine)
    if consumer is None or not is_conv(consumer) or (is_padded(consumer) and shift.any()):
        return False
    absorb_before(consumer, scale, shift)
    return True
