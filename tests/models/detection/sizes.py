import torch
from torch import nn


def paper_size(architecture, size=None):
    """Millions of kernel weights and BFLOPs, as CSPNet counts them."""
    module = architecture.create(architecture.classes).eval()
    convolutions = [layer for layer in module.modules() if isinstance(layer, nn.Conv2d)]
    macs = []
    for conv in convolutions:
        conv.register_forward_hook(lambda conv, _, out: macs.append(conv.weight.numel() * out.shape[2] * out.shape[3]))
    batch = torch.zeros(0, 3, *((size, size) if size else architecture.preprocess.size))
    with torch.no_grad():
        module.maps(batch) if architecture.task == "detect" else module(batch)
    return sum(conv.weight.numel() for conv in convolutions) / 1e6, 2 * sum(macs) / 1e9
