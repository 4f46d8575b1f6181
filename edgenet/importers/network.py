"""From a model's source to a PyTorch network with weights: load it, then convert it to CSP if it was asked for."""

from edgenet.data.sampling import ImagePool
from edgenet.importers.checkpoint import load_checkpoint
from edgenet.importers.csp_conversion import convert_if_needed
from edgenet.importers.darknet.loading import load_darknet
from edgenet.importers.hub import load_published
from edgenet.importers.resolve import resolve
from edgenet.importers.source import ModelSource, Network, ResolvedSource
from edgenet.importers.torch_module import load_module, load_random, refuse_no_weights
from edgenet.importers.weight_files import load_state_dict

LOADERS = {
    "module": load_module,
    "checkpoint": load_checkpoint,
    "darknet": load_darknet,
    "state_dict": load_state_dict,
    "hub": load_published,
    "random": load_random,
    "no_weights": refuse_no_weights,
}


def load_network(source: ModelSource | ResolvedSource, images: ImagePool | None = None) -> Network:
    """`images` serve only to convert a plain DenseNet's weights to the CSPDenseNet that --arch names."""
    source = resolve(source) if isinstance(source, ModelSource) else source
    source.require_torch_weights()
    network = LOADERS[source.kind](source)
    source.options.require_classes(network.card)
    return convert_if_needed(network, source, images)
