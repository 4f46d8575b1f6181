from dataclasses import replace

import torch

from edgenet.importers.csp_conversion import inherit, rank_channels, refit, reorder_channels
from edgenet.models.densenet import DenseNet, DenseNetSpec

SPEC = DenseNetSpec((2, 2), growth=8, small_images=True)


def trained_like():
    torch.manual_seed(0)
    inputs = torch.nn.functional.interpolate(torch.randn(64, 3, 4, 4), 16, mode="bilinear")
    network = DenseNet(SPEC, 5)
    torch.optim.swa_utils.update_bn([inputs], network)
    return network.eval().requires_grad_(False), inputs


def test_reordering_changes_nothing_and_puts_an_unread_channel_first():
    network, inputs = trained_like()
    for layer in network.features.denseblock1.children():
        layer.conv1.weight[:, 11] = 0
    before, orders = network(inputs), rank_channels(network)
    reorder_channels(network, orders)
    assert orders[0][0] == 11
    torch.testing.assert_close(network(inputs), before)


def test_refitting_recovers_most_of_what_the_bypass_takes():
    parent, inputs = trained_like()
    child = DenseNet(replace(SPEC, gamma=0.25), 5).eval()
    inherit(parent, child)
    lost = (child(inputs[48:]) - parent(inputs[48:])).norm()
    refit(parent, child, inputs[:48].split(24))
    assert (child(inputs[48:]) - parent(inputs[48:])).norm() < 0.5 * lost
