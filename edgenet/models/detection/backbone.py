"""A classifier's features as a pyramid of levels."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from edgenet.models.blocks import ConvUnit
from edgenet.models.densenet import DenseNet
from edgenet.models.detection.yolo import map_size

COARSEST_STRIDE = 32
PROBE_SIDE = 512
ADDED_LEVEL_WIDTH = 256


class Backbone(nn.Module):
    """The last features at each of `strides`. `features` keeps the classifier's names, so its weights fit."""

    def __init__(self, classifier: nn.Module, strides: Sequence[int]) -> None:
        super().__init__()
        assert isinstance(classifier.features, nn.Sequential)
        self.features = nn.Sequential()
        last: dict[int, tuple[str, int]] = {}
        x = torch.zeros(0, 3, PROBE_SIDE, PROBE_SIDE)  # An empty batch gives every shape at no cost.
        for name, child in classifier.features.named_children():
            x = child.eval()(x)
            if (stride := 2 ** round(math.log2(PROBE_SIDE / x.shape[2]))) <= COARSEST_STRIDE:
                self.features.add_module(name, child.train())
                last[stride] = name, x.shape[1]
        while (stride := max(last)) < COARSEST_STRIDE:  # Networks for small images stop early.
            self.features.add_module(f"stride{2 * stride}", ConvUnit(last[stride][1], ADDED_LEVEL_WIDTH, 3, 2))
            last[2 * stride] = f"stride{2 * stride}", ADDED_LEVEL_WIDTH
        self.channels = [last[stride][1] for stride in strides]
        self.taps = nn.ModuleDict()
        for name, channels in (last[stride] for stride in strides):
            # A dense block's output is raw: each reader normalises and activates it for itself.
            raw = isinstance(classifier, DenseNet) and name.startswith("denseblock")
            self.taps[name] = nn.Sequential(nn.BatchNorm2d(channels), nn.ReLU()) if raw else nn.Identity()

    def forward(self, x: Tensor) -> list[Tensor]:
        levels = []
        for name, child in self.features.named_children():
            x = child(x)
            if name in self.taps:
                levels.append(self.taps[name](x))
        return levels


def resampled(x: Tensor, like: Tensor) -> Tensor:
    """`x` at the size of a neighbouring level: max-pooled if that is coarser, repeated if it is finer."""
    size = height, width = map_size(like)
    if map_size(x)[0] > height or map_size(x)[1] > width:
        x = nn.functional.max_pool2d(x, 2, ceil_mode=True)
    if map_size(x) == size:
        return x
    doubles = map_size(x) == (height / 2, width / 2)
    # Sizes are not doubles where a backbone does not pad, or the input is no multiple of its stride.
    return nn.functional.interpolate(x, scale_factor=2.0) if doubles else nn.functional.interpolate(x, size)
