"""concat(a, b, c) = concat(concat(a, b), c), where the inner one is computed anyway.

timm and torchvision list every earlier feature in each dense layer's concat. A tensor can lie in place in only one
concat, so TensorRT copies it for the others, and OpenVINO splits the following pointwise kernel into one per input.
"""

import onnx_ir as ir

from edgenet.graph.edit import NodeRewrite, replace_node


class NestConcats(NodeRewrite):
    def call(self, model: ir.Model) -> ir.passes.PassResult:
        self._computed: dict[tuple[object, ...], ir.Value] = {}
        return super().call(model)

    def rewrite(self, node: ir.Node) -> bool:
        if node.op_type != "Concat":
            return False
        axis, inputs = node.attributes.get_int("axis"), list(node.inputs)
        if len(inputs) == 1 and inputs[0] is not None:
            replace_node(node, inputs[0])
            return True
        self._computed.setdefault((axis, *inputs), node.outputs[0])
        for length in range(len(inputs) - 1, 1, -1):
            if (head := self._computed.get((axis, *inputs[:length]))) is not None:
                node.resize_inputs(len(inputs) - length + 1)
                for index, value in enumerate([head, *inputs[length:]]):
                    node.replace_input_with(index, value)
                return True
        return False
