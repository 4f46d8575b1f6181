"""The necks of YOLOv3-tiny and of partial residual networks (Wang et al. 2019), whose sums span only some channels."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from edgenet.models.blocks import ConvUnit, PartialSum
from edgenet.models.darknet.layers import MaxPool
from edgenet.models.detection.backbone import resampled


class Residual(PartialSum):
    """leaky(x + other) over the channels that both have."""

    def forward(self, x: Tensor, other: Tensor) -> Tensor:
        return nn.functional.leaky_relu(super().forward(x, other), 0.1)


class FinerLevel(nn.Module):
    """y = conv3x3(up + level), for up = upsample(conv1x1(coarse)). Returns y, and (y + up) + level to predict from."""

    def __init__(self, coarse_channels: int, channels: int) -> None:
        super().__init__()
        self.reduce, self.unit = ConvUnit(coarse_channels, 128), ConvUnit(128, 128, 3)
        self.add_level, self.add = Residual(128, channels), Residual(128, 128)

    def forward(self, coarse: Tensor, level: Tensor) -> tuple[Tensor, Tensor]:
        up = resampled(self.reduce(coarse), level)
        y = self.unit(self.add_level(up, level))
        return y, self.add_level(self.add(y, up), level)


class PartialResidual(nn.Module):
    """One output for each level that it is given."""

    def __init__(self, channels: Sequence[int]) -> None:
        super().__init__()
        *finer, coarsest = channels
        self.reduce, self.unit, self.add = ConvUnit(coarsest, 256), ConvUnit(256, 256, 3), Residual(256, 256)
        self.finer = nn.ModuleList(FinerLevel(128 if step else 256, width) for step, width in enumerate(finer[::-1]))
        self.widths = (*[128] * len(finer), 256)

    def forward(self, *levels: Tensor) -> list[Tensor]:
        reduced = self.reduce(levels[-1])
        y = self.unit(reduced)
        outputs = [self.add(y, reduced)]
        for step, level in zip(self.finer, levels[-2::-1], strict=True):
            y, output = step(y, level)
            outputs.insert(0, output)
        return outputs


class TinyPartialResidual(PartialResidual):
    """PRN after one more residual convolution, which stands in for Darknet Reference's last."""

    def __init__(self, channels: Sequence[int]) -> None:
        super().__init__(channels)
        self.top = _tiny_top(channels[-1], channels[-1])
        self.add_top = Residual(channels[-1], channels[-1])

    def forward(self, *levels: Tensor) -> list[Tensor]:
        return super().forward(*levels[:-1], self.add_top(self.top(levels[-1]), levels[-1]))


class TinyPyramid(nn.Module):
    def __init__(self, channels: Sequence[int]) -> None:
        super().__init__()
        c4, c5 = channels
        self.top = nn.Sequential(_tiny_top(c5, 1024), ConvUnit(1024, 256))
        self.reduce = ConvUnit(256, 128)
        self.predict4, self.predict5 = ConvUnit(128 + c4, 256, 3), ConvUnit(256, 512, 3)
        self.widths = (256, 512)

    def forward(self, c4: Tensor, c5: Tensor) -> list[Tensor]:
        top = self.top(c5)
        return [self.predict4(torch.cat([resampled(self.reduce(top), c4), c4], 1)), self.predict5(top)]


def _tiny_top(channels: int, out_channels: int) -> nn.Sequential:
    return nn.Sequential(MaxPool(2, (1, 1), 1), ConvUnit(channels, out_channels, 3))
