from dataclasses import replace
from math import prod
from random import Random

import onnx
import pytest

import edgenet
from edgenet.bench.timing import Timing
from edgenet.compress import compress
from edgenet.compress.budget import fastest_within_budget
from edgenet.compress.images import CompressionData
from edgenet.compress.report import OVER_BUDGET, Step
from edgenet.errors import EdgenetError
from edgenet.importers.network import load_network
from edgenet.importers.source import ModelSource
from tests.tiny import colour_network, write_tiny_checkpoint

MACS_PER_MS = 1e5


def graph_macs(bundle):
    """The multiply-accumulates of the convolutions in a bundle's INT8 graph."""
    graph = onnx.shape_inference.infer_shapes(
        onnx.load_from_string(bundle.onnx(bundle.graph("int8", "openvino")))
    ).graph
    shapes = {value.name: [side.dim_value for side in value.type.tensor_type.shape.dim] for value in graph.value_info}
    shapes |= {tensor.name: tensor.dims for tensor in graph.initializer}
    convolutions = [node for node in graph.node if node.op_type == "Conv"]
    return sum(prod(shapes[node.output[0]][1:]) * prod(shapes[node.input[1]][1:]) for node in convolutions)


@pytest.fixture
def timings(monkeypatch):
    """The real engines are built and run, on a clock that charges each for its graph's arithmetic. Lists the times."""
    measured = []

    def by_work(calls, seconds, runs):
        for call in calls.values():
            call()
        measured.append([graph_macs(engine.bundle) / MACS_PER_MS for engine in calls])
        return {engine: Timing.of([[ms], [ms]]) for engine, ms in zip(calls, measured[-1], strict=True)}

    monkeypatch.setattr("edgenet.compress.speed.time_interleaved", by_work)
    return measured


@pytest.fixture
def options(timings, photos, tmp_path):
    path = write_tiny_checkpoint(tmp_path / "colours.safetensors")
    return {"weights": path, "data": photos, "speedup": 1.1, "epochs": 2, "output": tmp_path / "small"}


def test_the_speedup_is_the_ratio_of_the_timings_and_the_result_really_does_less_work(options, timings, tmp_path):
    steps = compress(**options | {"epochs": 1}).steps
    before, after = timings[-1]
    assert (steps[0].latency_ms, steps[-1].latency_ms) == pytest.approx((before, after))
    assert steps[-1].speedup == pytest.approx(before / after)
    original, compressed = (
        graph_macs(edgenet.build(weights=weights, calib=options["data"], timed=False, output=tmp_path / name))
        for name, weights in (("before", options["weights"]), ("after", options["output"] / "best.safetensors"))
    )
    assert original / compressed == pytest.approx(steps[-1].speedup)
    assert original / compressed >= 1.1


def test_cuts_that_save_no_time_are_not_reported_as_a_speedup(options, monkeypatch):
    same = Timing.of([[1.0], [1.0]])
    monkeypatch.setattr("edgenet.compress.speed.time_interleaved", lambda calls, _, runs: dict.fromkeys(calls, same))
    with pytest.raises(EdgenetError, match="could not be made any faster"):
        compress(**options)


def test_a_compressed_checkpoint_builds_and_still_names_the_colours(options, tmp_path):
    result = compress(**options)
    assert result.steps[-1].speedup >= 1.1
    assert result.plot.read_bytes().startswith(b"\x89PNG")
    bundle = edgenet.build(weights=result.checkpoint, output=tmp_path / "bundle")
    assert bundle.manifest.check.scores["top1"] == 100


def test_a_smaller_input_comes_before_any_cut(options, monkeypatch):
    result = compress(**options | {"imgsz": 96, "shrink_input": True, "speedup": 2, "epochs": 1})
    assert [step.name for step in result.steps[:-1]] == ["original", "input 64x64"]
    assert load_network(ModelSource(weights=result.checkpoint)).card.preprocess.size == (64, 64)


def losing(monkeypatch, *, to_input, to_cuts):
    """Replace the estimate: a network loses so much if its input is under 96, and so much if it was cut."""

    def drop(images, network):
        weights = sum(weight.numel() for weight in network.module.parameters())
        return to_input * (network.card.preprocess.size[0] < 96) + to_cuts * (weights < whole)

    whole = sum(weight.numel() for weight in colour_network().parameters())
    monkeypatch.setattr(CompressionData, "estimate_drop", drop)


@pytest.mark.parametrize(
    ("to_input", "shrink_input", "chosen"), [(0.1, None, "input 64x64"), (0.9, None, "cuts"), (0.1, False, "cuts")]
)
def test_a_round_takes_whichever_loses_less(options, monkeypatch, to_input, shrink_input, chosen):
    losing(monkeypatch, to_input=to_input, to_cuts=0.2)
    result = compress(**options | {"imgsz": 96, "speedup": 1.02, "epochs": 1, "shrink_input": shrink_input})
    assert result.steps[1].name == chosen
    assert result.shortfall is None


def test_a_speedup_beyond_the_budget_gives_the_fastest_network_within_it(options, monkeypatch):
    losing(monkeypatch, to_input=0.5, to_cuts=3)
    result = compress(**options | {"imgsz": 96, "speedup": 2.3, "epochs": 1})
    assert OVER_BUDGET in [step.name for step in result.steps]
    assert (result.steps[-1].speedup, result.steps[-1].drop) == pytest.approx((2.25, 0.5))
    assert "2.25x as fast, not 2.3x" in result.shortfall
    assert CompressionData.estimate_drop(None, load_network(ModelSource(weights=result.checkpoint))) == 0.5
    assert compress(**options | {"imgsz": 96, "speedup": 2.3, "epochs": 1}) == result


def test_no_network_is_left_if_none_keeps_the_budget(options):
    with pytest.raises(EdgenetError, match="--max-drop is 0"):
        compress(**options | {"max_drop": 0, "speedup": 1.02, "epochs": 1})
    assert not (options["output"] / "best.safetensors").exists()


def test_the_estimate_sees_changed_answers_but_not_scaled_logits(options):
    original, changed = (load_network(ModelSource(weights=options["weights"])) for _ in range(2))
    images, head = CompressionData(options["data"], original), changed.module.classifier.requires_grad_(False)
    head.weight *= 2
    head.bias *= 2
    assert images.estimate_drop(changed) == pytest.approx(0, abs=1e-3)
    head.weight.copy_(head.weight.roll(1, 0))
    assert images.estimate_drop(changed) > 10


@pytest.mark.parametrize("seed", range(50))
def test_the_search_returns_nothing_over_budget_and_misses_nothing_that_was_within_it(seed):
    random, tried = Random(seed), []
    rounds = [Step("cuts", 1.1 + at / 10, 1, 0, random.uniform(0, 0.5 + at)) for at in range(random.randint(1, 12))]

    def distil(number):
        tried.append(number)
        return replace(rounds[number], drop=rounds[number].drop * random.uniform(0.2, 1))

    number, outcome = fastest_within_budget(rounds, distil, 1) or (None, None)
    assert outcome.drop <= 1
    assert number >= max(at for at, step in enumerate(rounds) if step.drop <= 1)
    assert len(tried) <= 4


def test_an_interrupted_run_goes_on_without_cutting_again(options, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("edgenet.train.learner.Learner.learn", interrupt)
        compress(**options)
    monkeypatch.setattr("edgenet.compress.speed_up_in_rounds", interrupt)
    assert compress(**options).checkpoint.is_file()
    with pytest.raises(EdgenetError, match="differs in: speedup"):
        compress(**options | {"speedup": 3})


@pytest.mark.parametrize(
    ("change", "words"),
    [({"weights": "model.onnx"}, "needs the PyTorch weights"), ({"data": "nope"}, "no folder nope")],
)
def test_what_cannot_be_compressed_is_named(options, change, words, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "model.onnx").touch()
    with pytest.raises(EdgenetError, match=words):
        compress(**options | change)


def test_neither_an_earlier_run_nor_the_original_is_overwritten(options, tmp_path):
    with pytest.raises(EdgenetError, match="--overwrite"):
        compress(**options | {"output": options["data"]})
    with pytest.raises(EdgenetError, match="original weights"):
        compress(**options | {"output": tmp_path, "overwrite": True})
