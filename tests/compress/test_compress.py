import pytest
import torch

import edgenet
from edgenet.compress import compress
from edgenet.compress.speed import Stopwatch
from edgenet.errors import EdgenetError
from edgenet.importers.network import load_network
from edgenet.importers.source import ModelSource
from tests.tiny import write_tiny_checkpoint


def count_parameters(network):
    return sum(map(torch.numel, network.module.parameters()))


@pytest.fixture
def checkpoint(tmp_path):
    path = write_tiny_checkpoint(tmp_path / "colours.safetensors")
    return path, count_parameters(load_network(ModelSource(weights=path)))


@pytest.fixture
def options(checkpoint, photos, tmp_path, monkeypatch):
    path, parameters = checkpoint
    timed = Stopwatch.compare

    def by_size(stopwatch, candidate):
        """The real engines run, but the rounds must not depend on how busy the machine is."""
        assert min(timed(stopwatch, candidate)) > 0
        return parameters, count_parameters(candidate)

    monkeypatch.setattr("edgenet.compress.speed.SECONDS", 0.05)
    monkeypatch.setattr(Stopwatch, "compare", by_size)
    return {"weights": path, "data": photos, "speedup": 1.1, "epochs": 2, "output": tmp_path / "small"}


def test_a_compressed_checkpoint_builds_and_still_names_the_colours(options, tmp_path):
    result = compress(**options)
    assert result.steps[-1].speedup >= 1.1
    assert result.plot.read_bytes().startswith(b"\x89PNG")
    bundle = edgenet.build(weights=result.checkpoint, output=tmp_path / "bundle")
    assert bundle.manifest.check.scores["top1"] == 100


def test_a_smaller_input_comes_before_any_cut(options, monkeypatch):
    monkeypatch.setattr(Stopwatch, "compare", lambda *_: (2.5, 1.0))
    result = compress(**options | {"imgsz": 96, "shrink_input": True, "speedup": 2.25, "epochs": 1})
    assert [step.name for step in result.steps[:-1]] == ["original", "input 64x64"]
    assert load_network(ModelSource(weights=result.checkpoint)).card.preprocess.size == (64, 64)


def test_an_interrupted_run_goes_on_without_cutting_again(options, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("edgenet.train.learner.Learner.learn", interrupt)
        compress(**options)
    monkeypatch.setattr("edgenet.compress.cut_in_rounds", interrupt)
    assert compress(**options).checkpoint.is_file()
    with pytest.raises(EdgenetError, match="differs in: speedup"):
        compress(**options | {"speedup": 3})


def test_neither_an_earlier_run_nor_the_original_is_overwritten(options, tmp_path):
    with pytest.raises(EdgenetError, match="--overwrite"):
        compress(**options | {"output": options["data"]})
    with pytest.raises(EdgenetError, match="original weights"):
        compress(**options | {"output": tmp_path, "overwrite": True})
