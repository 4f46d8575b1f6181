import copy

import pytest
import torch

from edgenet.models.densenet import DenseBlock, DenseNet, DenseNetSpec


def backward_pass(network, images):
    """The bytes of activations that were kept for it."""
    kept = {}

    def keep(tensor):
        kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
        loss = network(images).square().sum()
    loss.backward()
    return sum(kept.values())


@pytest.mark.parametrize("options", [{}, {"gamma": 0.5, "fusion": "full"}, {"elastic": True}])
def test_recomputation_gives_the_same_gradients_in_under_half_the_memory(options):
    torch.manual_seed(0)
    plain = DenseNet(DenseNetSpec((6, 6, 6), 12, small_images=True, **options), 10).double()
    efficient, images = copy.deepcopy(plain), torch.randn(4, 3, 16, 16).double()
    for block in efficient.modules():
        if isinstance(block, DenseBlock):
            block.recompute = True
    assert backward_pass(efficient, images) < backward_pass(plain, images) / 2
    torch.testing.assert_close([p.grad for p in efficient.parameters()], [p.grad for p in plain.parameters()])
    torch.testing.assert_close(efficient.state_dict(), plain.state_dict())
