"""Cut a detector into a trunk and its branches' stages, each of which computes ROWS chosen cells.

A stage is a convolution with the pointwise layers after it. Its input is the cells' windows side by side, which it
takes with a stride of one window.
"""

from typing import Any, NamedTuple

import numpy as np

from edgenet.backends.openvino.branches import CHANNELS_FIRST, CHANNELS_LAST, Branch, kernel_of
from edgenet.backends.openvino.library import library

ROWS = 64


class Stage(NamedTuple):
    kernel: int
    padding: int
    """What stands for zero in its input."""


class BranchLayout(NamedTuple):
    output: int
    first_row: int
    height: int
    width: int
    features: int
    """The number of the trunk's output that it reads."""
    stages: list[Stage]


def cut(model: Any, branches: list[Branch]) -> tuple[list[Any], list[BranchLayout]]:
    """The trunk, then every stage in order. The trunk gives the outputs that have no branches, then the features."""
    ov, sparse = library(), {branch.output for branch in branches}
    ends = [result.input_value(0) for number, result in enumerate(model.get_results()) if number not in sparse]
    features: dict[int, int] = {}
    models, layouts = [], []
    for branch in branches:
        firsts = [branch.convs[0], *(conv for conv in branch.convs[1:] if kernel_of(conv) > 1)]
        sources = [_stored_form(conv.input_value(0))[0] for conv in firsts]
        if (key := sources[0].get_node().get_instance_id()) not in features:
            features[key] = len(ends)
            ends.append(_transposed(sources[0], CHANNELS_LAST))
        height, width = list(sources[0].shape)[2:]
        inputs, stages = zip(*map(_read_windows, firsts), strict=True)
        for windows, end in zip(inputs, sources[1:], strict=False):
            models.append(ov.Model([_transposed(end, CHANNELS_LAST)], [windows]))
        cells = _decode_chosen_cells(branch, height * width)
        models.append(ov.Model([branch.rows], [inputs[-1], cells]))
        layouts.append(BranchLayout(branch.output, branch.first_row, height, width, features[key], list(stages)))
    for one in models:
        one.validate_nodes_and_infer_types()
    return [ov.Model(ends, model.get_parameters()), *models], layouts


def _transposed(value: Any, order: list[int]) -> Any:
    return library().opset13.transpose(value, order).output(0)


def _stored_form(value: Any) -> tuple[Any, list[Any]]:
    """The integers behind a dequantised tensor, with the nodes that dequantise them. A float tensor is its own."""
    source, steps = value, list[Any]()
    for op_type in ("Multiply", "Subtract", "Convert"):
        if (node := source.get_node()).get_type_name() == op_type:
            source, steps = node.input_value(0), [node, *steps]
    is_per_tensor = all(np.prod(one.shape) == 1 for node in steps for one in node.input_values()[1:])
    return (source, steps) if source.get_element_type().is_integral() and is_per_tensor else (value, [])


def _read_windows(conv: Any) -> tuple[Any, Stage]:
    """Give the convolution's readers one that reads a new input, and return that input."""
    ops, kernel, padding = library().opset13, kernel_of(conv), 0
    source, steps = _stored_form(conv.input_value(0))
    windows = ops.parameter([1, kernel, ROWS * kernel, conv.input_value(1).shape[1]], source.get_element_type())
    value = _transposed(windows, CHANNELS_FIRST)
    if steps:
        # OpenVINO computes in integers only after a quantiser, and removes one whose two ranges are equal.
        limits = np.iinfo(dtype := source.get_element_type().to_dtype())
        ends = map(np.float32, (limits.min - 0.25, limits.max + 0.25, limits.min, limits.max))
        value = ops.fake_quantize(ops.convert(value, np.float32), *ends, levels=256)
        value = ops.convert(ops.convert(value, dtype), np.float32)
    for step in steps[1:]:
        if step.get_type_name() == "Subtract":
            value, padding = ops.subtract(value, step.input_value(1)), _scalar(step.input_value(1).get_node())
        else:
            value = ops.multiply(value, step.input_value(1))
    strided = ops.convolution(value, conv.input_value(1), [1, kernel], [0, 0], [0, 0], [1, 1])
    conv.output(0).replace(strided.output(0))
    return windows, Stage(kernel, padding)


def _scalar(node: Any) -> int:
    return _scalar(node.input_value(0).get_node()) if node.get_input_size() else int(node.data.item())


def _decode_chosen_cells(branch: Branch, count: int) -> Any:
    """Make the decoding take ROWS rows. The input that this returns says which cells they are, for their offsets."""
    ops = library().opset13
    cells = ops.parameter([ROWS], np.int32)
    for node in branch.decoding:
        if node.get_type_name() == "Reshape":
            shape = np.array([1, ROWS, *list(node.output(0).shape)[2:]])
            node.input(1).replace_source_output(ops.constant(shape).output(0))
        elif node.get_type_name() != "MatMul":
            for port in node.inputs():
                value = port.get_source_output()
                if value.get_node().get_type_name() == "Constant" and list(value.shape)[-2:-1] == [count]:
                    port.replace_source_output(ops.gather(value, cells, -2).output(0))
    return cells
