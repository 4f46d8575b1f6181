"""Bring a graph to opset 17, which every supported TensorRT reads."""

import numpy as np
import onnx
import onnx_ir as ir

from edgenet.errors import EdgenetError
from edgenet.graph.edit import OPSET, NodeRewrite, constant, insert_before, operand, replace_node, set_input, shape_of


def upgraded(model: onnx.ModelProto) -> onnx.ModelProto:
    version = max((entry.version for entry in model.opset_import if entry.domain in ("", "ai.onnx")), default=OPSET)
    if version >= OPSET:
        return model
    try:
        model.ir_version = max(model.ir_version, 4)  # From 4 on, the converter may add constants that are not inputs.
        return onnx.version_converter.convert_version(model, OPSET)
    except (RuntimeError, onnx.version_converter.ConvertError) as error:
        raise EdgenetError(
            f"The model cannot be converted from opset {version} ({error}). Export it at opset {OPSET}."
        ) from error


class Downgrade(NodeRewrite):
    """Respell what later opsets changed. ONNX's own converter has no way down for most of it."""

    def call(self, model: ir.Model) -> ir.passes.PassResult:
        if model.opset_imports.get("", OPSET) <= OPSET:
            return ir.passes.PassResult(model, modified=False)
        self._version, model.opset_imports[""] = model.opset_imports[""], OPSET
        return super().call(model)

    def rewrite(self, node: ir.Node) -> bool:
        if node.op_type == "Mish":
            gate = insert_before(node, "Tanh", [insert_before(node, "Softplus", [operand(node)])])
            replace_node(node, insert_before(node, "Mul", [operand(node), gate]))
            return True
        if node.op_type == "Gelu" and node.attributes.get_string("approximate", "none") == "none":
            erf = insert_before(
                node, "Erf", [insert_before(node, "Mul", [operand(node), np.array(0.5**0.5, np.float32)])]
            )
            half = np.array(0.5, np.float32)
            gate = insert_before(node, "Add", [insert_before(node, "Mul", [erf, half]), half])
            replace_node(node, insert_before(node, "Mul", [operand(node), gate]))
            return True
        if (
            node.op_type.startswith("Reduce")
            and node.op_type != "ReduceSum"
            and (axes := constant(node, 1)) is not None
        ):
            node.attributes["axes"] = ir.AttrInt64s("axes", axes.tolist())
            node.resize_inputs(1)
        if node.op_type == "Split" and "num_outputs" in node.attributes:
            del node.attributes["num_outputs"]
            axis = node.attributes.get_int("axis", 0)
            set_input(node, 1, np.array([shape_of(output)[axis] for output in node.outputs], np.int64))
        if node.domain == "" and onnx.defs.has(node.op_type, OPSET):
            known, later = (
                onnx.defs.get_schema(node.op_type, version).attributes for version in (OPSET, self._version)
            )
            for name in node.attributes.keys() - known.keys():
                default = later[name].default_value
                neutral = ir.serde.deserialize_attribute(default).value if default.name else None
                if node.attributes[name].value == neutral or (
                    name == "dilations" and set(node.attributes[name].value) == {1}
                ):
                    del node.attributes[name]
        node.version = None
        return True
