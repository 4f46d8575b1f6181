"""The README's commands, with real weights. They need the Hugging Face hub once."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
import timm
import torch

import edgenet
from edgenet.data.sampling import STOCK_FOLDER, stock_photo

README = (Path(__file__).parents[1] / "README.md").read_text(encoding="utf-8")


def edgenet_command(*words, folder):
    return subprocess.run(
        [sys.executable, "-m", "edgenet", *words], cwd=folder, capture_output=True, text=True, check=True
    )


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("readme")
    cv2.imwrite(str(folder / "photo.jpg"), stock_photo("chelsea"))
    command = re.search(r"edgenet (build .*)", README)[1]
    assert command == "build --arch cspdensenet --int8"
    summary = edgenet_command(*shlex.split(command), folder=folder).stdout
    assert all(
        words in summary for words in ("not the paper's", "stock photos", "121 in INT8", "Next: edgenet predict")
    )
    assert "left out" not in summary
    return folder


def test_the_main_job_names_a_cat_and_a_coffee(folder):
    images = [STOCK_FOLDER / "chelsea.webp", STOCK_FOLDER / "coffee.webp"]
    cat, coffee = json.loads(edgenet_command("predict", "cspdensenet-int8", *images, "--json", folder=folder).stdout)
    assert cat["label"] in ("tabby", "tiger cat", "Egyptian cat")
    assert coffee["label"] in ("espresso", "cup", "coffee mug")


def test_the_main_job_keeps_its_accuracy(folder, data):
    assert edgenet.evaluate(folder / "cspdensenet-int8", data / "imagenet-val")["top1"] >= 78.5  # FP32 less the budget


def test_the_commands_and_code_that_use_the_bundle_run(folder):
    commands = re.findall(r"^edgenet (\w+ cspdensenet-int8.*?) *(?:#.*)?$", README, re.MULTILINE)
    assert commands
    for command in commands:
        assert edgenet_command(*shlex.split(command), folder=folder).stdout
    code = re.search(r"```python\n(.*?)```", README, re.DOTALL)[1]
    assert "cat" in subprocess.check_output([sys.executable, "-c", code], cwd=folder, text=True).replace("tabby", "cat")


def test_fp32_matches_timm(tmp_path):
    bundle = edgenet.build("densenet121", weights="timm/densenet121.ra_in1k", fp32=True, output=tmp_path / "bundle")
    with edgenet.load(bundle) as engine, torch.no_grad():
        image = engine.card.preprocess(stock_photo("chelsea"))[None]
        inputs = torch.from_numpy(engine.card.preprocess.normalised(image))
        expected = timm.create_model("densenet121.ra_in1k", pretrained=True).eval()(inputs)
        np.testing.assert_allclose(engine.run(image)[0], expected, atol=1e-3)
