"""A classifier's last layer."""

from torch import nn

from edgenet.errors import EdgenetError


def find_head(network: nn.Module) -> tuple[str, nn.Linear | nn.Conv2d]:
    layers = [(name, layer) for name, layer in network.named_modules() if isinstance(layer, nn.Linear | nn.Conv2d)]
    if not layers:
        raise EdgenetError(f"{type(network).__name__} has no linear or convolutional layer to give classes.")
    return layers[-1]
