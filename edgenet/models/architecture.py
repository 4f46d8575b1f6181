"""A row of the zoo."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import nn

from edgenet.bundle.preprocess import IMAGENET_MEAN, IMAGENET_STD, Preprocess

IMAGENET = Preprocess(size=(224, 224), crop_fraction=0.875, interpolation="cubic", mean=IMAGENET_MEAN, std=IMAGENET_STD)
DARKNET = Preprocess(size=(256, 256))
CIFAR = Preprocess(size=(32, 32), resize="stretch", mean=(0.4914, 0.4822, 0.4465), std=(0.247, 0.2435, 0.2616))


@dataclass(frozen=True)
class Architecture:
    name: str
    create: Callable[[int], nn.Module]
    """An untrained network for that many classes."""
    preprocess: Preprocess = IMAGENET
    classes: int = 1000
    task: str = "classify"
    hub_id: str | None = None
    """Published ImageNet weights: its own, or those of `parent`."""
    hub_size: tuple[int, int] | None = None
    """The input that the converted weights were fitted at, where it is not the published one."""
    parent: str | None = None
    """The DenseNet whose weights convert to this network's."""
    backbone: "Architecture | None" = None
    """The classifier whose features a detector of the zoo reads."""
    cfg: str | None = None
    """The text of the Darknet cfg that defines it."""
    reconstructed: bool = False
    """The authors published only totals, which this structure is made to match."""
