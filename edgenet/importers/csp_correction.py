"""The fitted data that makes the default CSPDenseNet-121 from the hub's DenseNet-121.

It is the order of each stage's channels, a low-rank change to each 1x1 convolution, and a change to each batch norm.
`calibration/fit_cspdensenet.py` writes it.
"""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

PATH = Path(__file__).with_name("cspdensenet121.npz")
PARENT = "timm/densenet121.tv_in1k"
DESCRIPTION = "corrected on 1,000 CC BY photos"


def load_correction(state: Mapping[str, Tensor]) -> tuple[list[Tensor], dict[str, Tensor]]:
    """The channel orders, and what to add to the tensors of `state` once they are inherited."""
    with np.load(PATH) as stored:
        kinds: dict[str, dict[str, Tensor]] = {kind: {} for kind in ("order", "change", "factors", "gains")}
        for key in stored.files:
            kind, _, name = key.partition("/")
            kinds[kind][name] = torch.from_numpy(stored[key]).float()
    changes = kinds["change"]
    for name, factors in kinds["factors"].items():
        left, right = factors.tensor_split([len(state[name])])
        changes[name] = ((left * kinds["gains"][name]) @ right.T).reshape_as(state[name])
    return [order.long() for order in kinds["order"].values()], changes
