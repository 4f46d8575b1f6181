"""Resolve a `ModelSource` to a PyTorch network with weights."""

import copy
import os
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import nn

from edgenet.card import ModelCard
from edgenet.data.sampling import ImagePool
from edgenet.errors import EdgenetError, UsageError
from edgenet.importers.csp_conversion import converted_network
from edgenet.importers.hub import download_weights, imagenet_classes
from edgenet.importers.source import ModelSource, Network
from edgenet.models import zoo
from edgenet.models.architecture import IMAGENET, Architecture


def load_network(source: ModelSource, images: ImagePool | None = None) -> Network:
    """`images` are those from which CSP weights are derived, where none are published."""
    if isinstance(source.arch, nn.Module):
        return _from_module(source, source.arch)
    if source.arch is None:
        raise UsageError(
            "Name a network with --arch (see `edgenet models`), or an ONNX file or checkpoint with --weights."
        )
    architecture = zoo.find(os.fspath(source.arch))
    weights = os.fspath(source.weights) if source.weights else architecture.hub_id
    if weights is None:
        raise EdgenetError(
            f"No weights are published for {architecture.name}. Give --weights FILE, train it with `edgenet train`, "
            "or use --weights random to measure its speed."
        )
    if weights == "random":
        return _with_random_weights(source, architecture)
    if Path(weights).exists():
        return _from_file(source, architecture, Path(weights))
    return _from_hub(source, architecture, weights, images)


def _from_module(source: ModelSource, module: nn.Module) -> Network:
    name = type(module).__name__
    source.require_normalisation(f"A {name} module")
    preprocess = source.preprocess(IMAGENET)
    module = copy.deepcopy(module).cpu().float().eval()
    with torch.no_grad():
        output = module(torch.zeros(1, 3, *preprocess.size))
    classifies = isinstance(output, torch.Tensor) and output.ndim == 2
    card = ModelCard(
        arch=name,
        task="classify" if classifies else "raw",
        preprocess=preprocess,
        labels=source.class_names(output.shape[1]) if classifies else (),
        origin="user",
        weights="a torch.nn.Module",
    )
    return Network(module, card)


def _with_random_weights(source: ModelSource, architecture: Architecture) -> Network:
    preprocess = source.preprocess(architecture.preprocess)
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.manual_seed(0)
        module = architecture.create(architecture.classes)
        # Batch norms that match their inputs keep a deep network's activations finite.
        torch.optim.swa_utils.update_bn([torch.randn(2, 3, *preprocess.size)], module)
    card = ModelCard(
        arch=architecture.name,
        task=architecture.task,
        preprocess=preprocess,
        labels=source.class_names(architecture.classes),
        origin="random",
        weights="random",
    )
    return Network(module.eval(), card)


def _from_file(source: ModelSource, architecture: Architecture, path: Path) -> Network:
    source.require_normalisation(str(path))
    tensors = load_file(path) if path.suffix == ".safetensors" else torch.load(path, "cpu", weights_only=True)
    classes = len(tensors["classifier.bias"])
    module = architecture.create(classes)
    module.load_state_dict(tensors)
    card = ModelCard(
        arch=architecture.name,
        task=architecture.task,
        preprocess=source.preprocess(architecture.preprocess),
        labels=source.class_names(classes),
        origin="user",
        weights=path.name,
    )
    return Network(module.eval(), card)


def _from_hub(source: ModelSource, architecture: Architecture, hub_id: str, images: ImagePool | None) -> Network:
    names, wordnet_ids = imagenet_classes()
    published = zoo.find(architecture.parent) if architecture.parent else architecture
    module = published.create(len(names))
    module.load_state_dict(load_file(download_weights(hub_id)))
    card = ModelCard(
        arch=architecture.name,
        task="classify",
        preprocess=source.preprocess(architecture.preprocess),
        labels=source.class_names(len(names), names),
        label_ids=wordnet_ids,
        origin="published",
        weights=hub_id,
    )
    network = Network(module.eval(), card)
    return converted_network(network, architecture, images) if architecture.parent else network
