"""Choose the layers to leave in float: the least time for the accuracy that must be won back.

Errors from different layers add up, so a group's share of the loss is what the graph loses with only that group in
INT8. The worst groups are halved and tried again, which finds single harmful layers without trying every one.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import onnx_ir as ir

from edgenet.base.parallel import in_parallel
from edgenet.graph.edit import name_of, operand, shape_of
from edgenet.graph.linear import parameters
from edgenet.pipeline.trials import Trials
from edgenet.quantize.quantized import Quantized

FIRST_GROUPS = 8
SPLITS_AT_ONCE = 2
MOST_GROUPS = 20
WORK_PER_VALUE = 30
"""Reading or writing a value, and converting it, takes about as long as this many multiply-accumulates."""
MOST_IN_FLOAT = 2 / 3
"""With more of its work than this in float, an INT8 engine gains too little to be worth its loss."""
AIM = 0.85
"""Budgets to aim for, so that the next check seldom just misses. Each miss lowers the aim by this factor again."""


class Group(NamedTuple):
    layers: tuple[str, ...]
    damage: float
    work: float


class Repair:
    def __init__(self, form: Quantized, trials: Trials) -> None:
        self._form, self._trials = form, trials
        self._work = {name_of(conv): _work(conv) for conv in form.placement.convs}
        self._in_int8 = self._measure_groups()
        self._in_float: list[Group] = []
        self._aim = 1.0

    def more_float_layers(self, budgets_spent: float) -> list[str] | None:
        """All the layers to leave in float, given what the last graph lost. None if no more can be spared."""
        room = MOST_IN_FLOAT * sum(self._work.values()) - sum(group.work for group in self._in_float)
        self._aim *= AIM
        excess = (1 - self._aim / budgets_spent) * sum(group.damage for group in self._in_int8)
        if not (chosen := cheapest_cover(self._in_int8, excess, room)):
            return None
        self._in_int8 = [group for group in self._in_int8 if group not in chosen]
        self._in_float += chosen
        in_float = {layer for group in self._in_float for layer in group.layers}
        return [layer for layer in self._work if layer in in_float]

    def _measure_groups(self) -> list[Group]:
        groups = list(in_parallel(self._measure, _parts(tuple(self._work), FIRST_GROUPS)))
        while len(groups) < MOST_GROUPS and (divisible := [group for group in groups if len(group.layers) > 1]):
            worst = sorted(divisible, key=lambda group: group.damage)[-SPLITS_AT_ONCE:]
            halves = [half for group in worst for half in _parts(group.layers, 2)]
            groups = [group for group in groups if group not in worst] + list(in_parallel(self._measure, halves))
        return groups

    def _measure(self, layers: tuple[str, ...]) -> Group:
        return Group(layers, self._trials.drop(self._form.graph(layers)), sum(map(self._work.__getitem__, layers)))


def cheapest_cover(groups: Sequence[Group], damage: float, room: float) -> list[Group]:
    """Groups that account for that much damage with little work, or for as much as fits in `room`."""
    chosen: list[Group] = []
    while (lacking := damage - sum(group.damage for group in chosen)) > 0:
        left = room - sum(group.work for group in chosen)
        if not (fitting := [one for one in groups if one not in chosen and one.work <= left and one.damage > 0]):
            return chosen
        chosen.append(max(fitting, key=lambda group: min(group.damage, lacking) / group.work))
    for group in sorted(chosen, key=lambda group: -group.work):  # Later choices may have made it needless.
        if sum(other.damage for other in chosen) - group.damage >= damage:
            chosen.remove(group)
    return chosen


def _parts(layers: tuple[str, ...], count: int) -> list[tuple[str, ...]]:
    parts = (layers[part * len(layers) // count : (part + 1) * len(layers) // count] for part in range(count))
    return [part for part in parts if part]


def _work(conv: ir.Node) -> float:
    """Counted rather than timed, so that a build is the same on a busy machine."""
    inputs, outputs = (math.prod(shape_of(value)) for value in (operand(conv), conv.outputs[0]))
    return outputs * parameters(conv)[0][0].size + WORK_PER_VALUE * (inputs + outputs)
