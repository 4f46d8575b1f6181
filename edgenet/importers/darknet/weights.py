"""Darknet's .weights files.

Three int32 (major, minor, revision); the count of images seen, as int64 from version 0.2 and int32 before; then
float32 for each convolution: bias, batch-norm scale, mean and variance if it has them, and kernel.
"""

import struct
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from edgenet.errors import EdgenetError


def stored_tensors(network: nn.Module) -> list[Tensor]:
    """The network's tensors in the order of the file."""
    tensors: list[Any] = []
    for layer in network.modules():
        if isinstance(conv := getattr(layer, "conv", None), nn.Conv2d):
            norm = getattr(layer, "norm", None)
            tensors += [norm.bias, norm.weight, norm.running_mean, norm.running_var] if norm else [conv.bias]
            tensors.append(conv.weight)
    return tensors


def load_weights(network: nn.Module, path: Path, cfg_name: str) -> None:
    """Fill the network from the file, which must hold exactly its tensors."""
    tensors = stored_tensors(network)
    sizes = [tensor.numel() for tensor in tensors]
    try:
        with path.open("rb") as file:
            major, minor = struct.unpack("<2i", file.read(8).ljust(8))
            header = 20 if 10 * major + minor >= 2 else 16
            expected, actual = header + 4 * sum(sizes), path.stat().st_size
            if not (0 <= major < 1000 and 0 <= minor < 1000):
                raise EdgenetError(f"{path} is not a Darknet weights file: it has no valid header. Download it again.")
            if actual != expected:
                raise EdgenetError(
                    f"{path} has {actual:,} bytes, but {cfg_name} needs {expected:,}. "
                    f"The file {'is cut short, or ' * (actual < expected)}was trained with another cfg "
                    "(compare classes= and filters=)."
                )
            file.seek(header)
            values = np.fromfile(file, "<f4")
    except OSError as error:
        raise EdgenetError(f"Cannot read {path}: {error.strerror}.") from error
    if not np.isfinite(values).all():
        raise EdgenetError(f"{path} holds NaN or infinite weights, so its training diverged. Use an earlier file.")
    with torch.no_grad():
        for tensor, stored in zip(tensors, torch.from_numpy(values).split(sizes), strict=True):
            tensor.copy_(stored.view_as(tensor))
