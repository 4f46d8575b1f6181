"""PeleeNet (Wang, Li and Ling 2018), and the small cross-stage partial networks built from its parts.

CSPNet's authors published only the totals of the CSP forms. The stages here are the plainest that give those totals.
"""

from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn

from edgenet.models.blocks import Branches, Classifier, ConvUnit, SqueezeExcite
from edgenet.models.densenet import Fusion

Unit = Callable[..., nn.Module]
EXCITATION_WIDTH = 8


@dataclass(frozen=True)
class PeleeNetSpec:
    stages: tuple[tuple[int, int, int], ...] = ((3, 32, 16), (4, 32, 32), (8, 32, 64), (6, 32, 64))
    """Layers, growth and the width of a layer's 1x1 convolutions."""
    two_way: bool = True
    """PeleeNet's two-branch layers; otherwise DenseNet's single branch."""
    gamma: float = 0.0
    fusion: Fusion = "full"
    activation: str = "leaky"
    squeeze_excite: bool = False
    last_kernel: int = 1


class Growing(nn.Module):
    """[x, branch0(x), branch1(x)]: a 3x3 view, and with two ways a 5x5 one."""

    def __init__(self, unit: Unit, channels: int, growth: int, width: int, ways: int) -> None:
        super().__init__()
        share = growth // ways
        self.branches = nn.ModuleList(
            nn.Sequential(unit(channels, width), unit(width, share, 3), *(unit(share, share, 3) for _ in range(way)))
            for way in range(ways)
        )

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([x, *(branch(x) for branch in self.branches)], 1)


class PartialStage(nn.Module):
    """[x[:bypass], dense(x[bypass:])]. Under fusion last, which has no later transition, a 1x1 makes the bypass."""

    def __init__(self, dense: nn.Module, bypass: int, projection: nn.Module | None) -> None:
        super().__init__()
        self.dense, self.bypass, self.projection = dense, bypass, projection

    def forward(self, x: Tensor) -> Tensor:
        bypassed = x[:, : self.bypass] if self.projection is None else self.projection(x)
        return torch.cat([bypassed, self.dense(x[:, self.bypass :])], 1)


def peleenet(spec: PeleeNetSpec, classes: int) -> Classifier:
    unit = partial(ConvUnit, activation=spec.activation)
    halving = Branches(nn.MaxPool2d(2, ceil_mode=True), nn.Sequential(unit(32, 16), unit(16, 32, 3, 2)))
    parts: OrderedDict[str, nn.Module] = OrderedDict(
        stem1=unit(3, 32, 3, 2), stem2=nn.Sequential(halving, unit(64, 32))
    )
    channels = 32
    fusion = spec.fusion if spec.gamma else "first"
    for number, (layers, growth, width) in enumerate(spec.stages, 1):
        last = number == len(spec.stages)
        bypass = min(8 * round(channels * spec.gamma / 8), channels - 8)
        grown = channels - bypass + layers * growth
        dense = nn.Sequential(
            *(Growing(unit, read, growth, width, 1 + spec.two_way) for read in range(channels - bypass, grown, growth))
        )
        if fusion != "first":
            dense.append(unit(grown, grown))
        projection = unit(channels, bypass) if bypass and fusion == "last" else None
        parts[f"stage{number}"] = PartialStage(dense, bypass, projection) if bypass else dense
        channels = bypass + grown
        if fusion == "first":
            parts[f"transition{number}"], channels = unit(channels, grown), grown
        if spec.squeeze_excite:
            parts[f"excite{number}"] = SqueezeExcite(channels, EXCITATION_WIDTH)
        if not last:
            parts[f"pool{number}"] = nn.AvgPool2d(2)
        if fusion == "full":
            parts[f"transition{number}"] = unit(channels, channels, spec.last_kernel if last else 1)
    return Classifier(nn.Sequential(parts), channels, classes, dropout=0.05)
