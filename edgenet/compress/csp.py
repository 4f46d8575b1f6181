"""The starting point from which `calibration/fit_cspdensenet.py` fits the default CSPDenseNet."""

import copy
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from edgenet.compress.distillation import Distillation
from edgenet.data.sampling import open_pool
from edgenet.importers import csp_conversion, csp_correction
from edgenet.importers.csp_conversion import variance_after_relu
from edgenet.importers.network import load_network
from edgenet.importers.source import ModelSource, Network
from edgenet.models.densenet import DenseNet
from edgenet.models.inputs import as_batch
from edgenet.models.name_patterns import DEFAULT_CSPDENSENET, DEFAULT_CSPDENSENET_SIZE

__all__ = ["convert_densenet121", "variance_after_relu"]

REFIT_IMAGES, REFIT_BATCH, HELD_OUT = 480, 60, 48


@torch.no_grad()
def convert_densenet121(photos: Path) -> tuple[list[Tensor], nn.Module, nn.Module, Distillation]:
    """The steps of the conversion: each stage's channel order, the CSPDenseNet with the weights that it inherits,
    a copy refitted on `photos`, and a training task that distils DenseNet-121's last feature map into such a network.
    """
    parent = load_network(
        ModelSource(arch="densenet121", weights=csp_correction.PARENT, imgsz=DEFAULT_CSPDENSENET_SIZE)
    )
    teacher: Any = parent.module.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    preprocess = parent.card.preprocess
    training, held_out = open_pool(photos).split(HELD_OUT)
    csp_conversion.reorder_channels(teacher, orders := csp_conversion.rank_channels(teacher))
    csp_conversion.inherit(teacher, inherited := DenseNet(DEFAULT_CSPDENSENET, len(parent.card.labels)).eval())
    refitted = copy.deepcopy(inherited).to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    batches = (training[at : at + REFIT_BATCH].inputs(preprocess) for at in range(0, REFIT_IMAGES, REFIT_BATCH))
    csp_conversion.refit(teacher, refitted, (as_batch(batch, preprocess) for batch in batches))
    channels, checks = range(teacher.features.norm5.num_features), as_batch(held_out.inputs(preprocess), preprocess)
    task = Distillation(parent, Network(refitted, parent.card), channels, training.keys, checks)
    task.taps = task.taps[-1:]
    return orders, inherited, refitted, task
