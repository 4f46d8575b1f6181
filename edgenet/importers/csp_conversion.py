"""CSPDenseNet weights from a trained DenseNet.

A fusion-first CSP stage is a dense block whose layers do not read the bypassed channels. So the channels that matter
least to the layers are moved to the bypass, and the 1x1 convolutions are refitted to the parent's outputs.
"""

import hashlib
import logging
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from torch import Tensor, nn

import edgenet
from edgenet.base.files import WriteError, cache_folder
from edgenet.base.progress import track
from edgenet.bundle.card import ModelCard
from edgenet.data.sampling import ImagePool, distinct_inputs, pool_of_files, stock_pool
from edgenet.errors import EdgenetError
from edgenet.importers import csp_correction
from edgenet.importers.checkpoint import read_checked_tensors, save_checkpoint
from edgenet.importers.refit import refit_layers
from edgenet.importers.source import Network, ResolvedSource
from edgenet.models.architecture import Architecture
from edgenet.models.densenet import DenseBlock, DenseNet
from edgenet.models.inputs import as_batch
from edgenet.models.name_patterns import DEFAULT_CSPDENSENET
from edgenet.tasks import find_task

log = logging.getLogger(__name__)

MAX_IMAGES = 192
PIXELS_PER_BATCH = 32 * 224 * 224


def convert_if_needed(network: Network, source: ResolvedSource, images: ImagePool | None) -> Network:
    """The network as it is, unless it is the plain DenseNet of the architecture that was asked for."""
    card, architecture = network.card, source.architecture
    if architecture is None or architecture.parent != card.arch:
        return network
    if images is None and card.training_images and (root := Path(card.training_images)).is_dir():
        images = pool_of_files(str(root), find_task(card.task).training_images(root, card))
    if images is None and card.origin != "published":
        raise EdgenetError(
            f"{source.file or card.weights} is a {card.arch}. Converting it to {architecture.name} needs images like "
            f"those that it was trained on: give --calib FOLDER, or keep it as it is with --arch {card.arch}."
        )
    return converted_network(network.with_card(arch=architecture.name), architecture, images)


def converted_network(parent: Network, architecture: Architecture, images: ImagePool | None) -> Network:
    """The parent's channels are reordered in the process, which does not change its function."""
    module = architecture.create(len(parent.card.labels)).eval()
    assert isinstance(parent.module, DenseNet) and isinstance(module, DenseNet)
    if parent.card.weights == csp_correction.PARENT and module.spec == DEFAULT_CSPDENSENET:
        # It was distilled, so a refit on the user's images would lose accuracy rather than gain it.
        orders, changes = csp_correction.load_correction(state := module.state_dict())
        reorder_channels(parent.module, orders)
        inherit(parent.module, module)
        for name, change in changes.items():
            state[name] += change
        how = csp_correction.DESCRIPTION
    else:
        reorder_channels(parent.module, rank_channels(parent.module))
        inherit(parent.module, module)
        images = (images or stock_pool())[:MAX_IMAGES]
        count = _refit_with_cache(parent.module, module, images, parent.card)
        how = f"refitted on {count} images ({images.description})"
    weights = f"converted from {parent.card.weights}, {how}; not the paper's"
    origin = "converted" if parent.card.origin == "published" else parent.card.origin
    return Network(module, parent.card).with_card(origin=origin, weights=weights)


def _refit_with_cache(parent: DenseNet, child: DenseNet, images: ImagePool, card: ModelCard) -> int:
    """The cache is keyed by content: the weights, the pixels and the preprocessing."""
    preprocess = card.preprocess
    inputs = np.stack(list(distinct_inputs(images, preprocess)))
    key = hashlib.sha256(f"{edgenet.__version__} {child.spec} {card!r}".encode() + inputs.tobytes())
    for tensor in (*parent.state_dict().values(), *child.state_dict().values()):
        key.update(tensor.numpy().tobytes())
    cached = cache_folder() / "converted" / f"{key.hexdigest()[:24]}.safetensors"
    try:
        child.load_state_dict(read_checked_tensors(cached))
    except (OSError, SafetensorError, EdgenetError, KeyError):
        parts = np.array_split(inputs, -(-inputs[..., 0].size // PIXELS_PER_BATCH))
        batches = track(parts, "Converting DenseNet to CSP", len(parts))
        refit(parent, child, (as_batch(batch, preprocess) for batch in batches))
        try:
            save_checkpoint(Network(child, card), cached)
        except WriteError as error:
            log.warning("%s The next build converts the weights again.", error.cause)
    return len(inputs)


def refit(parent: DenseNet, child: DenseNet, batches: Iterable[Tensor]) -> None:
    pointwise = [name for name, layer in child.named_modules() if getattr(layer, "kernel_size", None) == (1, 1)]
    refit_layers(child, parent, dict.fromkeys(pointwise, slice(None)), batches)


@torch.no_grad()
def rank_channels(network: DenseNet) -> list[Tensor]:
    """For each stage, its input channels from weakest to strongest, by the variance that they send into its layers."""
    orders = []
    for block, producers in _stages(network):
        channels = len(producers[0].weight)
        shares = torch.zeros(channels)
        for layer in block.children():
            gain = layer.norm2.weight.square() / (layer.norm2.running_var + layer.norm2.eps)
            sent = variance_after_relu(layer.norm1) * (gain @ layer.conv1.weight.flatten(1).square())
            shares += (sent / sent.sum())[:channels]
        orders.append(shares.argsort(stable=True))
    return orders


@torch.no_grad()
def reorder_channels(network: DenseNet, orders: list[Tensor]) -> None:
    stages = list(network.features)
    for (block, producers), order in zip(_stages(network), orders, strict=True):
        following = stages[stages.index(block) + 1]
        readers = [(layer.norm1, layer.conv1) for layer in block.children()]
        is_last = isinstance(following, nn.BatchNorm2d)
        readers.append((following, network.classifier) if is_last else (following.norm, following.conv))
        for module in [*producers, *(norm for norm, _ in readers)]:
            for tensor in module.state_dict().values():
                if tensor.ndim:
                    tensor[: len(order)] = tensor[order]
        for _, reader in readers:
            reader.weight[:, : len(order)] = reader.weight[:, order]


def inherit(parent: DenseNet, child: DenseNet) -> None:
    """Copy every tensor, less the leading channels that the child's layers do not read."""
    inherited = parent.state_dict()
    for name, tensor in child.state_dict().items():
        tensor.copy_(inherited[name][tuple(slice(-side, None) for side in tensor.shape)])


def _stages(network: DenseNet) -> list[tuple[Any, list[Any]]]:
    """Each dense block, with the modules whose output channels are its input channels."""
    stages = []
    producers: list[nn.Module] = []
    for module in network.features:
        if isinstance(module, DenseBlock):
            stages.append((module, producers))
            producers = []
        elif isinstance(layer := getattr(module, "conv", module), nn.Conv2d | nn.BatchNorm2d):
            producers.append(layer)
    return stages


def variance_after_relu(norm: nn.BatchNorm2d) -> Tensor:
    """Taking the batch norm's output to be Gaussian."""
    quantiles = torch.special.ndtri(torch.linspace(0.001, 0.999, 500))
    return (norm.bias[:, None] + norm.weight[:, None] * quantiles).relu().var(1)
