import logging

import pytest

import edgenet
from edgenet.errors import EdgenetError
from edgenet.train import start
from tests.tiny import COLOURS, build_tiny


def test_new_classes_are_trained_and_checked_on_images_that_training_held_out(photos, tmp_path, caplog, monkeypatch):
    monkeypatch.setattr("edgenet.train.train", lambda **options: start.train(**options, epochs=3, batch=8))
    with caplog.at_level(logging.INFO, "edgenet"):
        manifest = edgenet.build("cspdensenet-bc-10-4", data=photos, output=tmp_path / "bundle").manifest
    assert "trained first" in caplog.text
    assert (tmp_path / "bundle-training" / "best.safetensors").exists()
    assert (sorted(manifest.model.labels), manifest.check.images) == (sorted(COLOURS), 9)


def test_a_users_own_network_is_never_trained_over(photos, tmp_path):
    with pytest.raises(EdgenetError, match="match no single class"):
        build_tiny(tmp_path / "bundle", data=photos, labels=["a", "b", "c"])
