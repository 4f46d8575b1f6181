import json
import shutil
import subprocess
import sys

import onnx
import pytest
from click.testing import CliRunner

from edgenet.cli.main import main
from tests.graphs import proto


def run(*words):
    return CliRunner().invoke(main, list(map(str, words)))


def test_build_prints_its_result_on_stdout_and_only_its_own_progress_on_stderr(photos, tmp_path):
    body = "c = Conv(x, w) r = Relu(c) a = GlobalAveragePool(r) y = Flatten(a)"
    onnx.save(proto(body, channels=3, size=16, rank=2, w=(3, 3, 3, 3)), tmp_path / "net.onnx")
    (tmp_path / "labels.txt").write_bytes("\ufeff[bold]a\r\n\r\n b \r\n고양이\r\n".encode())
    words = [
        "build",
        "--weights",
        "net.onnx",
        "--mean",
        "0",
        "--std",
        "1,1,1",
        "--labels",
        "labels.txt",
        "--calib",
        photos,
    ]
    done = subprocess.run(
        [sys.executable, "-m", "edgenet", *words, "--json"], cwd=tmp_path, capture_output=True, check=True
    )
    result = json.loads(done.stdout)
    assert (result["bundle"], result["model"]["labels"]) == ("net-int8", ["[bold]a", "b", "고양이"])
    steps = [line.split()[0] for line in done.stderr.decode().splitlines()]
    assert steps == ["Optimising", "Checking", "Calibrating", "Choosing", "Fitting", "Checking", "Checking", "Building"]


def test_inspect_shows_the_build_summary(tiny_bundle):
    result = run("inspect", tiny_bundle)
    assert result.exit_code == 0
    assert all(
        row in result.stdout
        for row in ("Calibration", "Latency", "On ONNX Runtime", "INT8 loses about", "int8-tensorrt")
    )


def test_eval_names_and_counts_broken_images(tiny_bundle, photos, tmp_path):
    folder = shutil.copytree(photos, tmp_path / "set")
    (folder / "red" / "half.jpg").write_bytes(b"\xff\xd8")
    (folder / ".ipynb_checkpoints").mkdir()
    shutil.rmtree(folder / "green")
    result = run("eval", tiny_bundle, "--data", folder, "--json")
    scores = json.loads(result.stdout)
    assert (scores["top1"], scores["images"], scores["broken"]) == (100, 27, [str(folder / "red" / "half.jpg")])
    assert "half.jpg" in result.stderr


def test_eval_refuses_folders_that_are_not_the_models_classes(tiny_bundle, photos, tmp_path):
    shutil.copytree(photos / "red", tmp_path / "crimson")
    result = run("eval", tiny_bundle, "--data", tmp_path)
    assert (result.exit_code, "crimson" in result.stderr) == (1, True)


@pytest.mark.parametrize(
    ("words", "code", "message"),
    [
        (["build"], 2, "--arch"),
        (["build", "--arch", "cspdensnet"], 2, "cspdensenet"),
        (["build", "--arch", "densenet121", "--int8", "--fp16"], 2, "one of"),
        (["build", "--arch", "densenet121", "--imgsz", "big"], 2, "192x320"),
        (["build", "--arch", "densenet121", "--weights", "random", "--imgsz", "100000"], 2, "4096"),
        (["build", "--arch", "densenet121", "--batch", "100000"], 2, "1024"),
        (["build", "--arch", "densenet121", "--calib", "nowhere"], 1, "nowhere"),
        (["build", "--arch", "densenet121", "--weights", "nothing.pth"], 1, "nothing.pth"),
        (["compress", "--arch", "densenet121", "--data", ".", "--speedup", "0.5", "-o", "out"], 2, "over 1"),
        (["inspect", "."], 1, "not a bundle"),
    ],
)
def test_mistakes_get_an_exit_code_and_a_message(words, code, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = run(*words)
    assert (result.exit_code, result.stdout) == (code, "")
    assert message in result.stderr
    assert not list(tmp_path.iterdir())
