"""Downloads, against a loopback server that stands for the hub."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import timm
import torch
from huggingface_hub import constants
from safetensors.torch import save

from edgenet.errors import EdgenetError
from edgenet.importers.network import load_network
from edgenet.importers.source import ModelSource

CONFIG = {
    "architecture": "test_resnet",
    "num_classes": 2,
    "label_names": ["sound", "cracked"],
    "pretrained_cfg": {
        "num_classes": 1000,
        "input_size": [3, 64, 48],
        "mean": [0.1] * 3,
        "std": [0.2] * 3,
        "license": "cc-by-4.0",
    },
}


@pytest.fixture
def hub(monkeypatch, tmp_path):
    files = {}

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            content = files.get(self.path.rpartition("/")[2])
            self.send_response(404 if content is None else 200)
            self.send_header("X-Repo-Commit", "0" * 40)
            self.send_header("ETag", hashlib.sha256(content or b"").hexdigest())
            self.send_header("Content-Length", str(len(content or b"")))
            self.end_headers()
            return content or b""

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        address = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(
            constants, "HUGGINGFACE_CO_URL_TEMPLATE", address + "/{repo_id}/resolve/{revision}/{filename}"
        )
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        yield files
        server.shutdown()


def test_a_hub_id_brings_its_network_preprocessing_and_licence_and_then_works_offline(hub):
    published = timm.create_model("test_resnet", num_classes=2)
    hub.update({"config.json": json.dumps(CONFIG).encode(), "model.safetensors": save(published.state_dict())})
    network = load_network(ModelSource(weights="someone/tiles"))
    card = network.card
    assert (card.labels, card.license, card.origin) == (("sound", "cracked"), "cc-by-4.0", "user")
    assert (card.preprocess.size, card.preprocess.mean) == ((64, 48), (0.1, 0.1, 0.1))
    torch.testing.assert_close(network.module.state_dict(), published.state_dict())
    hub.clear()
    assert load_network(ModelSource(weights="someone/tiles")).card == card


@pytest.mark.parametrize("arch", ["densenet121", "timm:resnet18"])
@pytest.mark.parametrize(
    "content", [None, b"<html>Sign in</html>", save({"w": torch.ones(99)})[:200]], ids=["404", "page", "half"]
)
def test_a_dead_link_is_an_error_and_never_random_weights(hub, arch, content):
    hub["model.safetensors"] = content
    with pytest.raises(EdgenetError, match=arch.removeprefix("timm:")):
        load_network(ModelSource(arch=arch))
