"""Widen a graph that was made for one image."""

import numpy as np
import onnx_ir as ir

from edgenet.graph.edit import constant, operand, set_input, shape_of


class SetBatch(ir.passes.InPlacePass):
    def __init__(self, batch: int | str) -> None:
        """A name instead of a number leaves the batch size open."""
        super().__init__()
        self.batch = batch

    def call(self, model: ir.Model) -> ir.passes.PassResult:
        graph = model.graph
        for node in graph:
            result = shape_of(node.outputs[0])
            if node.op_type == "Reshape" and constant(node, 1) is not None and result:
                set_input(node, 1, np.array([-1, *result[1:]], np.int64))
            if node.op_type == "Resize" and constant(node, 3) is not None:
                set_input(node, 2, (np.array(result) / shape_of(operand(node))).astype(np.float32))
                node.resize_inputs(3)
        for value in (*graph.inputs, *graph.outputs):
            value.shape = ir.Shape((self.batch, *shape_of(value)[1:]))
        for value in (output for node in graph for output in node.outputs if not output.is_graph_output()):
            value.shape = None
        ir.passes.common.RemoveUnusedNodesPass()(model)
        return ir.passes.PassResult(model, modified=True)
