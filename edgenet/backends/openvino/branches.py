"""Find a detector's branches: the convolutions that only one level's boxes, keypoints or mask coefficients need.

It reads the form that `DecodeByRows` writes, in which each such output is a concat of the levels' rows.
"""

import math
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

SCORES = 1
CHANNELS_FIRST, CHANNELS_LAST = [0, 3, 1, 2], [0, 2, 3, 1]
CELLWISE = {"Add", "Subtract", "Multiply", "Divide", "Maximum", "Minimum", "Select", "Convert", "FakeQuantize"}
CELLWISE |= {"Relu", "PRelu", "Sigmoid", "Swish", "HSwish", "HardSigmoid", "Clamp", "SoftPlus", "Tanh"}


class Branch(NamedTuple):
    output: int
    first_row: int
    convs: list[Any]
    """In the order in which they run."""
    decoding: list[Any]
    """The nodes after the transpose that makes a row of each cell."""
    rows: Any


def find_branches(model: Any, candidate_outputs: int) -> list[Branch]:
    """Of the outputs that have one at every level."""
    ends = [result.input_value(0) for result in model.get_results()]
    varying, found = _varying(model), list[Branch]()
    for output in (one for one in range(candidate_outputs) if one != SCORES):
        joined = ends[output].get_node()
        joined = joined.input_value(0).get_node() if joined.get_type_name() == "Reshape" else joined
        if joined.get_type_name() != "Concat" or joined.get_attributes()["axis"] != 1:
            continue
        levels, branches = joined.input_values(), []
        for number, rows in enumerate(levels):
            others = [*ends[:output], *ends[output + 1 :], *levels[:number], *levels[number + 1 :]]
            shared = {node.get_instance_id() for node in _ancestors(others, varying)}
            first_row = sum(level.shape[1] for level in levels[:number])
            branches.append(_branch(output, first_row, rows, varying, shared))
        if all(branches) and sum(level.shape[1] for level in levels) == ends[SCORES].shape[1] == ends[output].shape[1]:
            found += filter(None, branches)
    return found


def kernel_of(conv: Any) -> int:
    return int(conv.input_value(1).shape[-1])


def multiply_accumulates(nodes: Iterable[Any]) -> int:
    convs = (node for node in nodes if node.get_type_name() in ("Convolution", "GroupConvolution"))
    return sum(math.prod(conv.input_value(1).shape) * math.prod(list(conv.output(0).shape)[2:]) for conv in convs)


def _branch(output: int, first_row: int, rows: Any, varying: set[int], shared: set[int]) -> Branch | None:
    transposes, decoding = _back_to("Transpose", rows, varying)
    if len(transposes) != 1 or list(transposes[0].input_value(1).get_node().data) != CHANNELS_LAST:
        return None
    if not all(_keeps_rows_apart(node, rows.shape[1], varying) for node in decoding):
        return None
    maps, convs = transposes[0].input_value(0), list[Any]()
    while True:
        sources, between = _back_to("Convolution", maps, varying)
        if len(sources) != 1 or sources[0].get_instance_id() in shared or not _keeps_size(sources[0], varying):
            break
        if not all(_keeps_cells_apart(node, varying) for node in between):
            break
        convs.insert(0, sources[0])
        maps = sources[0].input_value(0)
    return Branch(output, first_row, convs, decoding, rows) if convs else None


def _varying(model: Any) -> set[int]:
    """The nodes whose values depend on the image."""
    varying = {node.get_instance_id() for node in model.get_parameters()}
    for node in model.get_ordered_ops():
        if node.get_type_name() != "ShapeOf" and any(_is_in(value, varying) for value in node.input_values()):
            varying.add(node.get_instance_id())
    return varying


def _is_in(value: Any, nodes: set[int]) -> bool:
    return value.get_node().get_instance_id() in nodes


def _ancestors(values: list[Any], varying: set[int], last_type: str | None = None) -> Iterator[Any]:
    waiting, unseen = list(values), set(varying)
    while waiting:
        if _is_in(value := waiting.pop(), unseen):
            unseen.remove((node := value.get_node()).get_instance_id())
            yield node
            waiting += node.input_values() if node.get_type_name() != last_type else []


def _back_to(op_type: str, value: Any, varying: set[int]) -> tuple[list[Any], list[Any]]:
    """The nearest nodes of that type from which the value is computed, and the nodes on the way."""
    nodes = list(_ancestors([value], varying, op_type))
    ends = [node for node in nodes if node.get_type_name() == op_type]
    return ends, [node for node in nodes if node.get_type_name() != op_type]


def _keeps_size(conv: Any, varying: set[int]) -> bool:
    attributes, (*_, rows, columns) = conv.get_attributes(), conv.input_value(1).shape
    is_plain = {*attributes["strides"], *attributes["dilations"]} == {1} and not _is_in(conv.input_value(1), varying)
    is_centred = {*attributes["pads_begin"], *attributes["pads_end"]} == {(rows - 1) / 2}
    return is_plain and is_centred and rows == columns and conv.output(0).partial_shape.is_static


def _keeps_cells_apart(node: Any, varying: set[int]) -> bool:
    constants = (value for value in node.input_values() if not _is_in(value, varying))
    return node.get_type_name() in CELLWISE and all(math.prod(list(one.shape)[-2:]) == 1 for one in constants)


def _keeps_rows_apart(node: Any, cells: int, varying: set[int]) -> bool:
    if list(node.output(0).shape)[:2] != [1, cells]:
        return False
    if (op_type := node.get_type_name()) == "Softmax":
        return node.get_attributes()["axis"] in (-1, 2, 3)
    return op_type in (*CELLWISE, "Reshape") or (op_type == "MatMul" and not _is_in(node.input_value(1), varying))
