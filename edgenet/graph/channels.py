"""Follow channels from the layers that produce them to the layers that read them.

Every channel of every feature map gets an id. Copies of a channel share its id, as do channels that are added
together. A change to an id, such as scaling it, can then be made in all its producers and undone in all its readers.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from edgenet.graph.edit import Array, constant, is_feature_map, operand, shape_of, variables
from edgenet.graph.linear import is_affine, is_conv, is_padded

SPATIAL = {"MaxPool", "AveragePool", "GlobalAveragePool", "GlobalMaxPool", "Resize", "Pad"}
REARRANGING = {"Reshape", "Transpose", "Flatten", "Gather", "Slice", "Split", "Concat"}
RECTIFIERS = {"Relu", "LeakyRelu", "PRelu"}


@dataclass(frozen=True)
class Channels:
    ids: dict[ir.Value, Array]
    """For each feature map, the id of each of its channels."""
    pinned: Array
    """For each id, whether it comes from, or reaches, something that could not follow a change."""
    producers: list[ir.Node]
    readers: list[ir.Node]


def carried_inputs(node: ir.Node) -> list[ir.Value]:
    """The inputs x for which node(k x) = k node(x), with k > 0 for each channel. Empty if there are none."""
    inputs, shapes = variables(node), [shape_of(value) for value in variables(node)]
    if not inputs or not all(shapes) or not all(shape_of(output) for output in node.outputs):
        return []
    if node.op_type in ("Add", "Max", "Concat"):
        alike = node.op_type == "Concat" or (len(set(shapes)) == 1 and len(shapes[0]) == 4)
        return inputs if alike and len(inputs) == len(node.inputs) else []
    if node.op_type == "Mul":  # Squeeze-excitation: a map times one number for each channel.
        maps = [value for value in inputs if math.prod(shape_of(value)[2:]) > 1]
        return maps if len(inputs) == 2 and len(maps) == 1 and shape_of(maps[0]) == shape_of(node.outputs[0]) else []
    if inputs != [node.inputs[0]]:
        return []
    if node.op_type in SPATIAL | RECTIFIERS:
        fill = constant(node, 2) if node.op_type == "Pad" else None
        neutral_fill = fill is None or fill == 0 or np.isinf(fill)
        keeps_channels = len(shapes[0]) == 4 and shape_of(node.outputs[0])[:2] == shapes[0][:2]
        return inputs if neutral_fill and keeps_channels and len(node.outputs) == 1 else []
    return inputs if node.op_type in REARRANGING else []


def carries_shift(node: ir.Node) -> bool:
    """Whether also node(x + c) = node(x) + c. For a layer: whether it can absorb c."""
    if node.op_type in ("AveragePool", "Conv"):
        return not is_padded(node)
    return is_affine(node) or node.op_type in (SPATIAL | REARRANGING) - {"Pad"}


def trace_channels(graph: ir.Graph, follows: Callable[[ir.Node], bool] = lambda node: True) -> Channels:
    """Channels are pinned wherever they enter a node for which `follows` is false."""
    labels: dict[ir.Value, Array] = {}  # Broadcastable to the value's shape.
    count, pins, joins = 0, [np.zeros(0, int)], [np.zeros((2, 0), int)]
    producers, readers = [], []
    for node in graph:
        linear = is_conv(node) or is_affine(node)
        carried = carried_inputs(node) if follows(node) else []
        if not all(value in labels for value in carried):
            carried = []
        if linear and follows(node):
            readers.append(node)
        else:
            pins += [labels[value].ravel() for value in variables(node) if value in labels and value not in carried]
        if carried:
            inputs = [labels[value] for value in carried]
            if node.op_type in ("Add", "Max"):
                joins += [np.stack(np.broadcast_arrays(inputs[0], other)).reshape(2, -1) for other in inputs[1:]]
            moved = _rearranged(node, inputs) if node.op_type in REARRANGING else inputs[:1]
            labels.update(zip(node.outputs, moved, strict=True))
            if node.op_type in SPATIAL and not _is_per_channel(inputs[0]):
                pins.append(labels.pop(node.outputs[0]).ravel())
        for output in filter(is_feature_map, node.outputs):
            if output not in labels:
                labels[output] = np.arange(count, count := count + shape_of(output)[1]).reshape(1, -1, 1, 1)
                if not linear:
                    pins.append(labels[output].ravel())
        if linear:
            producers.append(node)
    pins += [labels[value].ravel() for value in graph.outputs if value in labels]
    ids = {value: label.ravel() for value, label in labels.items() if _is_per_channel(label)}
    pins += (
        [labels[operand(node)].ravel() for node in readers if operand(node) in labels.keys() - ids.keys()]
        if len(ids) < len(labels)
        else []
    )
    pairs = np.concatenate(joins, axis=1)
    total, merged = connected_components(coo_array((np.ones(pairs.shape[1]), pairs), (count, count)), directed=False)
    pinned = np.zeros(total, bool)
    pinned[merged[np.concatenate(pins)]] = True
    readers = [node for node in readers if operand(node) in ids]
    return Channels({value: merged[numbers] for value, numbers in ids.items()}, pinned, producers, readers)


def _is_per_channel(label: Array) -> bool:
    return label.ndim == 4 and label.size == label.shape[1] and label.strides[1] != 0


def _rearranged(node: ir.Node, labels: list[Array]) -> list[Array]:
    """Move the labels as the node moves the data."""
    axis = node.attributes.get_int("axis", 0)
    if node.op_type == "Concat" and axis in (1, -3) and all(map(_is_per_channel, labels)):
        return [np.concatenate(labels, axis=1)]
    full = [np.broadcast_to(label, shape_of(value)) for label, value in zip(labels, variables(node), strict=True)]
    if node.op_type == "Concat":
        moved = [np.concatenate(full, axis)]
    elif node.op_type == "Split":
        moved = np.split(full[0], np.cumsum([shape_of(output)[axis] for output in node.outputs])[:-1], axis)
    elif node.op_type == "Gather":
        moved = [np.take(full[0], np.asarray(constant(node, 1)), axis)]
    elif node.op_type == "Transpose":
        moved = [full[0].transpose(node.attributes.get_ints("perm"))]
    elif node.op_type == "Slice":
        moved = [full[0][slices_of(node, full[0].ndim)]]
    else:
        moved = [full[0].reshape(shape_of(node.outputs[0]))]
    return [
        label[:1, :, :1, :1].copy() if label.ndim == 4 and (label == label[:1, :, :1, :1]).all() else label
        for label in moved
    ]


def slices_of(node: ir.Node, rank: int) -> tuple[slice, ...]:
    starts, ends, axes, steps = (constant(node, index) for index in range(1, 5))
    assert starts is not None and ends is not None
    slices = [slice(None)] * rank
    for position, axis in enumerate(range(len(starts)) if axes is None else axes):
        slices[axis] = slice(starts[position], ends[position], 1 if steps is None else steps[position])
    return tuple(slices)
