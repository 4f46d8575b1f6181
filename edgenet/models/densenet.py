"""DenseNet (Huang et al. 2017), with cross-stage partial stages (Wang et al. 2020) as an option.

Parameter names are torchvision's, so published weights load as they are.
"""

from collections import OrderedDict
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn

Fusion = Literal["full", "first", "last"]


@dataclass(frozen=True)
class DenseNetSpec:
    layers: tuple[int, ...]
    growth: int = 32
    bottleneck_compression: bool = True
    """The paper's BC: a 1x1 convolution in each layer, and transitions that halve the channels."""
    small_images: bool = False
    """The CIFAR stem: one 3x3 convolution at full resolution."""
    gamma: float | tuple[float, ...] = 0.0
    """The share of a stage's input channels that bypasses its dense block; one value, or one per stage."""
    fusion: Fusion = "first"

    @property
    def gammas(self) -> tuple[float, ...]:
        return self.gamma if isinstance(self.gamma, tuple) else (self.gamma,) * len(self.layers)


class DenseLayer(nn.Sequential):
    """conv3x3(relu(bn(conv1x1(relu(bn(x)))))), or without the 1x1 step."""

    def __init__(self, channels: int, growth: int, bottleneck: bool) -> None:
        super().__init__()
        if bottleneck:
            self.norm1, self.relu1 = nn.BatchNorm2d(channels), nn.ReLU(inplace=True)
            self.conv1 = nn.Conv2d(channels, 4 * growth, 1, bias=False)
            channels = 4 * growth
        self.norm2, self.relu2 = nn.BatchNorm2d(channels), nn.ReLU(inplace=True)
        self.conv2 = nn.Conv2d(channels, growth, 3, padding=1, bias=False)


class Transition(nn.Sequential):
    """pool(conv1x1(relu(bn(x))))"""

    def __init__(self, channels: int, out_channels: int, pool: bool) -> None:
        super().__init__()
        self.norm, self.relu = nn.BatchNorm2d(channels), nn.ReLU(inplace=True)
        self.conv = nn.Conv2d(channels, out_channels, 1, bias=False)
        if pool:
            self.pool = nn.AvgPool2d(2)


class DenseBlock(nn.Module):
    """[x[:bypass], transition(dense(x[bypass:]))], where each dense layer appends its output to its input."""

    def __init__(self, channels: int, layers: int, spec: DenseNetSpec, gamma: float) -> None:
        super().__init__()
        self.bypass = round(channels * gamma)
        channels -= self.bypass
        for number in range(1, layers + 1):
            self.add_module(f"denselayer{number}", DenseLayer(channels, spec.growth, spec.bottleneck_compression))
            channels += spec.growth
        self.transition = None
        if self.bypass and spec.fusion != "first":
            self.transition = Transition(channels, channels // 2 if spec.bottleneck_compression else channels, False)
            channels = self.transition.conv.out_channels
        self.out_channels = self.bypass + channels

    def forward(self, x: Tensor) -> Tensor:
        dense = x[:, self.bypass :] if self.bypass else x
        for layer in self.children():
            dense = layer(dense) if layer is self.transition else torch.cat([dense, layer(dense)], 1)
        return torch.cat([x[:, : self.bypass], dense], 1) if self.bypass else dense


class DenseNet(nn.Module):
    def __init__(self, spec: DenseNetSpec, classes: int) -> None:
        super().__init__()
        self.spec = spec
        channels = 2 * spec.growth if spec.bottleneck_compression else 16
        self.features = _stem(channels, spec.small_images)
        for number, (layers, gamma) in enumerate(zip(spec.layers, spec.gammas, strict=True), 1):
            block = DenseBlock(channels, layers, spec, gamma)
            self.features.add_module(f"denseblock{number}", block)
            channels = block.out_channels
            if number == len(spec.layers):
                break
            if block.bypass and spec.fusion == "last":
                self.features.add_module(f"transition{number}", nn.AvgPool2d(2))
                continue
            # Full CSP has already compressed its dense part.
            out_channels = channels // 2 if spec.bottleneck_compression and block.transition is None else channels
            self.features.add_module(f"transition{number}", Transition(channels, out_channels, True))
            channels = out_channels
        self.features.add_module("norm5", nn.BatchNorm2d(channels))
        self.features.add_module("relu5", nn.ReLU(inplace=True))
        self.classifier = nn.Linear(channels, classes)
        for module in self.modules():
            if isinstance(module, nn.Conv2d):
                nn.init.kaiming_normal_(module.weight)

    def forward(self, x: Tensor) -> Tensor:
        return self.classifier(nn.functional.adaptive_avg_pool2d(self.features(x), 1).flatten(1))


def _stem(channels: int, small_images: bool) -> nn.Sequential:
    if small_images:
        return nn.Sequential(OrderedDict(conv0=nn.Conv2d(3, channels, 3, padding=1, bias=False)))
    return nn.Sequential(
        OrderedDict(
            conv0=nn.Conv2d(3, channels, 7, stride=2, padding=3, bias=False),
            norm0=nn.BatchNorm2d(channels),
            relu0=nn.ReLU(inplace=True),
            pool0=nn.MaxPool2d(3, stride=2, padding=1),
        )
    )
