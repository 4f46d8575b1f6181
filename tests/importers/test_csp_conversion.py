import shutil
from dataclasses import replace
from functools import partial

import cv2
import pytest
import torch

from edgenet.bundle.card import ModelCard
from edgenet.bundle.preprocess import Preprocess
from edgenet.data.sampling import open_pool
from edgenet.importers.csp_conversion import converted_network, inherit, rank_channels, refit, reorder_channels
from edgenet.importers.listing import list_models
from edgenet.importers.network import load_network
from edgenet.importers.source import ModelSource, Network
from edgenet.models.architecture import Architecture
from edgenet.models.densenet import DenseNet, DenseNetSpec
from tests.tiny import colour_photo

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


def test_the_cache_follows_content_and_not_names(photos, tmp_path, monkeypatch):
    monkeypatch.setenv("EDGENET_CACHE", str(tmp_path / "cache"))
    card = ModelCard(
        arch="a",
        task="classify",
        preprocess=Preprocess(size=(16, 16)),
        labels=tuple("abcde"),
        origin="user",
        weights="w",
    )
    architecture = Architecture("csp", partial(DenseNet, replace(SPEC, gamma=0.25)))

    def entries_after(folder, weight=0.0):
        parent = trained_like()[0]
        parent.classifier.bias[0] = weight
        converted_network(Network(parent, card), architecture, open_pool(folder))
        return len(list((tmp_path / "cache/converted").iterdir()))

    moved = shutil.copytree(photos, tmp_path / "moved")
    assert (entries_after(photos), entries_after(moved), entries_after(moved, weight=1.0)) == (1, 1, 2)
    cv2.imwrite(str(moved / "red/0.png"), colour_photo("red", 77))
    assert entries_after(moved) == 3


@pytest.mark.parametrize(("imgsz", "size"), [(None, (192, 192)), (224, (224, 224))])
def test_the_default_weights_take_the_size_that_they_were_fitted_at_unless_told(imgsz, size):
    assert load_network(ModelSource(arch="cspdensenet", imgsz=imgsz)).card.preprocess.size == size
    assert list_models(["cspdensenet"], size=imgsz)[0]["input_size"] == size
