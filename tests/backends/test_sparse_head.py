"""OpenVINO computes a detector's branches only where a score passes, and the results are the whole network's."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

import edgenet
from edgenet.backends.openvino import sparse_head, sparse_runner
from edgenet.backends.openvino.branches import find_branches
from edgenet.backends.openvino.library import lasting_core
from edgenet.base.contention import ContentionWatch
from edgenet.tasks.task import Thresholds
from tests.importers.onnx_file.networks import PLAIN, POINTS, SIZE, dfl_parts, export, grid, keypoints
from tests.tiny import colour_photo

KERNELS = {"box": (3, 3), "points": (5, 1, 3), "class": ()}


def convs(*kernels, width, dilation=1):
    hidden = (nn.Conv2d(8, 8, side, padding=side // 2 * dilation, dilation=dilation) for side in kernels)
    return nn.Sequential(*(layer for conv in hidden for layer in (conv, nn.SiLU())), nn.Conv2d(8, width, 1))


def pose_head(net, dilation=1):
    """YOLOv8's, whose boxes and keypoints each have convolutions of their own."""
    features = {stride: net.conv("neck", 8, stride).relu() for stride in (8, 16, 32)}

    def branch(name, width, stride):
        layers = net.layer(f"{name}{stride}", lambda: convs(*KERNELS[name], width=width, dilation=dilation))
        return layers(features[stride])

    net.conv = branch
    rows = torch.cat([*dfl_parts(net, 2), keypoints(net)], 2).transpose(1, 2)
    del net.conv
    return rows


def build(folder, photos, head=pose_head, **options):
    file = export(folder, head, metadata={"task": "pose", "kpt_shape": f"[{POINTS}, 3]", "names": "{0: 'a', 1: 'b'}"})
    options = PLAIN | {"imgsz": SIZE, "max_drop": 100, "timed": False} | options
    return edgenet.build(weights=file, calib=photos, output=folder / "bundle", **options)


@pytest.fixture(scope="module", autouse=True)
def worth_it_at_any_size():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sparse_head, "LEAST_MACS", 0)
        yield


@pytest.fixture(scope="module")
def bundle(tmp_path_factory, photos):
    return build(tmp_path_factory.mktemp("sparse"), photos)


def breaking_even_at(calls, patch):
    patch.setattr(sparse_head, "LAYOUT_VERSION", f"at {calls}")  # So that no cached timing is used.
    patch.setattr(sparse_head, "_break_even", lambda *_: calls)


@pytest.fixture(scope="module")
def engine(bundle):
    with pytest.MonkeyPatch.context() as patch:
        breaking_even_at(1000, patch)
        loaded = edgenet.load(bundle, "openvino", "int8", streams=2)
    with loaded:
        yield loaded


def assert_gives_the_rows_that_pass(engine, seed, share):
    picture = [engine.prepare(colour_photo("red", seed))]
    [whole] = engine.infer(picture)
    confidence = float(np.quantile(scores := whole.outputs[1].max(1), 1 - share))
    [sparse] = engine.infer(picture, Thresholds(confidence=confidence))
    for ours, exact in zip(sparse.outputs, whole.outputs, strict=True):
        np.testing.assert_allclose(ours, exact[scores > confidence], rtol=1e-5, atol=1e-4, strict=True)


@settings(max_examples=25)
@given(st.integers(0, 1000), st.sampled_from([0, 0.01, 0.1, 0.6, 1]))
def test_the_rows_are_the_whole_networks_at_any_share_and_at_the_borders(engine, seed, share):
    assert_gives_the_rows_that_pass(engine, seed, share)


def test_threads_do_not_share_buffers(engine):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda seed: assert_gives_the_rows_that_pass(engine, seed, 0.3), range(24)))


def test_a_crowded_scene_runs_whole_until_it_empties(bundle, monkeypatch):
    breaking_even_at(5, monkeypatch)
    with edgenet.load(bundle, "openvino", "int8") as engine:
        picture, every = [engine.prepare(colour_photo("red"))], len(grid()[0])
        confidences = (1, 1e-9, 1, 1)
        rows = [len(next(engine.infer(picture, Thresholds(confidence=one))).outputs[0]) for one in confidences]
        assert rows == [0, every, every, 0]
        assert len(engine(colour_photo("red"), confidence=1)) == 0


def test_the_break_even_is_kept_only_from_an_idle_cpu(bundle, monkeypatch):
    monkeypatch.setattr(sparse_head, "LAYOUT_VERSION", "untimed")

    def turns_timed(busy):
        turns = []
        monkeypatch.setattr(ContentionWatch, "was_busy", lambda _: turns.append(busy) or busy)
        with edgenet.load(bundle, "openvino", "int8") as engine:
            assert_gives_the_rows_that_pass(engine, 0, 0.1)
        return len(turns)

    assert [turns_timed(busy) > 0 for busy in (True, False, False, True)] == [True, True, False, False]


def test_parts_that_disagree_with_the_whole_are_not_used(bundle, monkeypatch):
    monkeypatch.setattr(sparse_head, "LAYOUT_VERSION", "another")
    monkeypatch.setattr(sparse_runner, "OUTSIDE", -2)
    with edgenet.load(bundle, "openvino", "int8") as engine:
        [inference] = engine.infer([engine.prepare(colour_photo("red"))], Thresholds(confidence=1))
    assert len(inference.outputs[0]) == len(grid()[0])


def test_a_branch_begins_after_any_convolution_that_windows_cannot_stand_for(bundle, tmp_path, photos):
    def lengths(built):
        model = lasting_core().read_model(built.onnx(built.graph("fp32", "openvino")))
        return [(branch.output, len(branch.convs)) for branch in find_branches(model, 3)]

    assert lengths(bundle) == [(0, 3)] * 3 + [(2, 4)] * 3
    dilated = build(tmp_path, photos, lambda net: pose_head(net, dilation=2), fp32=True, max_drop=1)
    assert lengths(dilated) == [(0, 1)] * 3 + [(2, 1)] * 3
