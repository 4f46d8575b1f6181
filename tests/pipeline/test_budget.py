"""Every graph of a bundle keeps the budget, or is left out."""

import json
import logging
import subprocess
import sys
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import torch
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

import edgenet
from edgenet.backends import BACKENDS
from edgenet.bundle.manifest import Check
from edgenet.cli.main import main
from edgenet.errors import CompileError, EdgenetError
from edgenet.export.files import export
from edgenet.pipeline import int8
from edgenet.pipeline.budget import budgets_spent
from edgenet.pipeline.repair import Group, Repair, cheapest_cover
from edgenet.quantize.quantized import Quantized
from tests.tiny import COLOURS, build_tiny, colour_photo

INT8_KEYS = ["int8-openvino", "int8-onnxruntime", "int8-tensorrt"]


class Fragile(nn.Module):
    """Its answer rides on a signal that is 300 times larger, so the layer that subtracts that cannot be INT8."""

    def __init__(self, fragile_layers):
        super().__init__()
        torch.manual_seed(0)
        self.before = nn.Sequential(*(nn.Conv2d(3, 3, 1) for _ in range(3)))
        self.mix, self.unmix = nn.Conv2d(3, 4, 1, bias=False), nn.Conv2d(4, 3, 1, bias=False)
        self.mix.weight.data = (torch.eye(4, 3) + 300 * torch.ones(4, 3))[..., None, None]
        self.unmix.weight.data = (torch.eye(3, 4) - torch.tensor([0, 0, 0, 1]))[..., None, None]
        for layer in self.before:
            layer.weight.data, layer.bias.data = torch.eye(3)[..., None, None], torch.zeros(3)
        self.repeats = fragile_layers

    def forward(self, x):
        x = self.before(x)
        for _ in range(self.repeats):
            x = self.unmix(self.mix(x).relu())
        return 20 * x[:, :, 8, 8]


def build_fragile(layers, photos, folder, **options):
    plain = {"mean": (0, 0, 0), "std": (1, 1, 1), "timed": False}
    return edgenet.build(Fragile(layers), imgsz=16, labels=COLOURS, calib=photos, output=folder, **plain, **options)


@pytest.fixture
def wreck(monkeypatch):
    """Makes one target's weights useless, whichever layers stay in float."""

    def wreck(target):
        def fit_badly(forms):
            fit(forms)
            for form in forms:
                if form.target.name == target:
                    form.weights = Quantized(form.calibrated, form.target, form.float_layers).weights
                    for weights in form.weights.values():
                        weights.values[...] *= -1

        fit = int8.fit_weights
        monkeypatch.setattr(int8, "fit_weights", fit_badly)
        monkeypatch.setattr("edgenet.pipeline.repair.MOST_IN_FLOAT", 0.05)

    return wreck


@pytest.mark.parametrize(
    ("drop", "interval", "elsewhere", "passes"),
    [(0.9, (0, 6), 0.5, True), (1.2, (-3, 6), 0.5, False), (0.2, (0.1, 0.3), 1.2, False), (-0.5, (-1, 0), None, True)],
)
def test_a_graph_is_judged_by_its_best_estimates_and_not_by_its_interval(drop, interval, elsewhere, passes):
    facts = {"source": "", "images": 9, "agreement": None, "output_error": 0.1}
    check = Check(drop=drop, drop_interval=interval, drop_elsewhere=elsewhere, **facts)
    assert (budgets_spent(check, 1) <= 1) == passes


def test_every_graph_records_its_own_check(tiny_bundle):
    graphs = edgenet.Bundle.open(tiny_bundle).manifest.graphs
    assert [graphs[key].check.backend for key in INT8_KEYS] == ["openvino", "onnxruntime", None]
    assert len({graphs[key].check.output_error for key in ["fp16", "int8-openvino", "int8-tensorrt"]}) == 3
    assert all(graph.tolerance < 0.5 for graph in graphs.values())


def test_each_target_keeps_the_layer_that_wrecks_it_in_float(photos, tmp_path, caplog):
    with caplog.at_level(logging.INFO, "edgenet"):
        bundle = build_fragile(1, photos, tmp_path / "bundle")
    for key in INT8_KEYS:
        assert "/unmix/Conv" in bundle.manifest.graphs[key].float_layers or key == "int8-onnxruntime"
        assert len(bundle.manifest.graphs[key].float_layers) in (1, 2)
    assert len(list(bundle.folder.glob("engines/*.blob"))) == 1
    assert caplog.text.count("Trying it") <= 2 * len(INT8_KEYS)
    for backend in ("openvino", "onnxruntime"):
        assert {"top1": 100, "precision": "int8"}.items() <= edgenet.evaluate(bundle, photos, backend=backend).items()


def test_a_collapsed_engine_is_not_delivered(photos, tmp_path, monkeypatch):
    monkeypatch.setattr("edgenet.pipeline.repair.MOST_IN_FLOAT", 0)
    with pytest.raises(EdgenetError, match="No bundle was written"):
        build_fragile(2, photos, tmp_path / "bundle")
    assert not list(tmp_path.iterdir())


def test_a_collapsed_graph_is_left_out_and_its_back_end_runs_float(wreck, photos, tmp_path, caplog):
    wreck("onnxruntime")
    bundle = build_tiny(tmp_path / "bundle", calib=photos, backend="openvino")
    assert list(bundle.manifest.left_out) == ["int8-onnxruntime"]
    assert not list(bundle.folder.glob("int8-onnxruntime*"))
    with edgenet.load(bundle, "onnxruntime") as engine:
        assert (engine.precision, engine(colour_photo("blue")).label) == ("fp32", "blue")
    assert "runs FP32, not INT8: it loses" in caplog.text
    assert "gets FP32. INT8 was left out" in CliRunner().invoke(main, ["inspect", str(bundle.folder)]).stdout
    with pytest.raises(EdgenetError, match="no int8 graph for onnxruntime: it loses"):
        edgenet.load(bundle, "onnxruntime", "int8")
    with pytest.raises(EdgenetError, match=r"int8-onnxruntime .* No bundle was written"):
        build_tiny(tmp_path / "other", calib=photos, backend="onnxruntime")


def test_without_its_int8_graph_a_gpu_gets_fp16(wreck, photos, tmp_path, caplog):
    wreck("tensorrt")
    manifest = build_tiny(tmp_path / "bundle", calib=photos, timed=False).manifest
    assert [manifest.default_precision(target) for target in ("tensorrt", "openvino")] == ["fp16", "int8"]
    edgenet.pack(tmp_path / "bundle", tmp_path / "packed", tensorrt="10.3")
    export(tmp_path / "bundle", tmp_path / "exported")
    assert caplog.text.count("tensorrt runs FP16, not INT8: it loses") == 2


def test_a_graph_that_another_back_end_cannot_compile_does_not_stop_the_build(photos, tmp_path, monkeypatch):
    def refuse(job):
        raise EdgenetError("OpenVINO cannot compile it.")

    monkeypatch.setattr(BACKENDS["openvino"], "open", refuse)
    manifest = build_tiny(tmp_path / "bundle", calib=photos, backend="onnxruntime").manifest
    assert manifest.left_out == {"int8-openvino": "OpenVINO cannot compile it"}


def test_a_default_back_end_that_cannot_compile_the_network_is_passed_over(tiny_bundle, monkeypatch):
    def refuse(job):
        raise CompileError("OpenVINO cannot compile it.")

    monkeypatch.setattr(BACKENDS["openvino"], "open", refuse)
    with edgenet.load(tiny_bundle, device="cpu") as engine:
        assert engine.backend == "onnxruntime"
    with pytest.raises(CompileError):
        edgenet.load(tiny_bundle, "openvino")


def test_a_back_end_that_does_not_load_is_passed_over(tiny_bundle, tmp_path):
    (tmp_path / "openvino.py").write_text("raise ImportError('libtbb.so.12 is missing')")
    script = "import edgenet, json, sys; print(json.dumps(edgenet.load(sys.argv[1]).backend))"
    assert (
        json.loads(subprocess.check_output([sys.executable, "-c", script, tiny_bundle], cwd=tmp_path)) == "onnxruntime"
    )


def test_an_engine_calibrated_on_one_dim_scene_survives_others(photos, tmp_path):
    (tmp_path / "dim").mkdir()
    for number in range(40):
        cv2.imwrite(str(tmp_path / f"dim/{number}.png"), colour_photo("green", number) // 6)
    bundle = build_tiny(tmp_path / "bundle", calib=tmp_path / "dim", timed=False)
    frames = [colour_photo(colour, 7) for colour in COLOURS]
    with edgenet.load(bundle) as engine, edgenet.load(bundle, precision="fp32") as exact:
        for ours, expected in zip(engine(frames), exact(frames), strict=True):
            np.testing.assert_allclose(ours.logits, expected.logits, atol=0.15)


def test_repair_prefers_cheap_layers_and_takes_no_more_than_it_needs():
    slow, quick, other = Group(("slow",), 6, 100), Group(("quick",), 4, 5), Group(("other",), 2, 5)
    assert cheapest_cover([slow, quick, other], 5, 1000) == [quick, other]
    assert cheapest_cover([slow, quick, other], 9, 1000) == [quick, slow]
    assert cheapest_cover([slow, quick, other], 9, 50) == [quick, other]


def test_a_repair_that_just_misses_takes_more_layers_each_time(monkeypatch):
    monkeypatch.setattr(Repair, "_measure_groups", lambda self: [Group((name,), 1, 1) for name in self._work])
    monkeypatch.setattr("edgenet.pipeline.repair._work", lambda _: 1)
    convs = [SimpleNamespace(name=str(number)) for number in range(100)]
    repair = Repair(SimpleNamespace(placement=SimpleNamespace(convs=convs)), None)
    first, second, third = (len(repair.more_float_layers(1.05)) for _ in range(3))
    assert first < second - first and second < third


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(1, 9)), max_size=8), st.integers(1, 30), st.integers(0, 80))
def test_repair_covers_the_damage_if_there_is_room_for_everything(rows, damage, room):
    groups = [Group((str(number),), *row) for number, row in enumerate(rows)]
    chosen = cheapest_cover(groups, damage, room)
    assert sum(group.work for group in chosen) <= room
    if room >= sum(group.work for group in groups):
        assert sum(group.damage for group in chosen) >= min(damage, sum(group.damage for group in groups))
