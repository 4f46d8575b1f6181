import signal
import subprocess
import sys
import time

import pytest
import torch

from edgenet.errors import EdgenetError
from edgenet.train import loop, train
from edgenet.train.learner import Learner
from tests.train.shades import ARCH, write_shades

EVERYTHING = {
    "arch": ARCH,
    "imgsz": 16,
    "batch": 8,
    "epochs": 2,
    "mixup": 0.2,
    "cutmix": 1,
    "ema_decay": 0.9,
    "dropout": 0.1,
    "flip": True,
}


@pytest.fixture
def shades(tmp_path):
    return write_shades(tmp_path / "shades")


def command(data, output, **options):
    words = [f"--{name.replace('_', '-')}" + ("" if value is True else f"={value}") for name, value in options.items()]
    return ["-m", "edgenet", "train", f"--data={data}", f"--output={output}", *words]


def final_state(run):
    learner = torch.load(run / "resume.pt", weights_only=True)["learner"]
    return {name: learner[name] for name in ("module", "average", "step") if name in learner}


def test_a_run_stopped_inside_an_epoch_resumes_to_the_same_weights(shades, tmp_path, monkeypatch):
    whole = train(data=shades, output=tmp_path / "whole", **EVERYTHING)
    learn, steps = Learner.learn, []

    def interrupted(learner, *arguments):
        steps.append(learner.step)
        if len(steps) == 5:
            raise KeyboardInterrupt
        return learn(learner, *arguments)

    monkeypatch.setattr(Learner, "learn", interrupted)
    monkeypatch.setattr(loop, "SAVE_EVERY_S", 0)
    with pytest.raises(KeyboardInterrupt):
        train(data=shades, output=tmp_path / "parts", **EVERYTHING)
    resumed = train(data=shades, output=tmp_path / "parts", **EVERYTHING)
    assert steps == [0, 1, 2, 3, 4, 4, 5] and resumed.history == whole.history
    torch.testing.assert_close(final_state(tmp_path / "parts"), final_state(tmp_path / "whole"), rtol=0, atol=0)


def test_another_run_is_never_replaced_unasked(shades, tmp_path):
    options = {"data": shades, "output": tmp_path / "run", "arch": ARCH, "imgsz": 16, "epochs": 1}
    first = train(**options)
    content = first.checkpoint.read_bytes()
    assert train(**options) == first
    with pytest.raises(EdgenetError, match="differs in: lr"):
        train(**options, lr=0.2)
    (shades / "red/0.png").unlink()
    with pytest.raises(EdgenetError, match=r"differs in: .*data"):
        train(**options)
    (tmp_path / "run/resume.pt").write_bytes(b"damaged")
    with pytest.raises(EdgenetError, match="cannot be resumed"):
        train(**options)
    with pytest.raises(EdgenetError, match="--imgsz"):
        train(**options | {"imgsz": 2}, overwrite=True)
    assert first.checkpoint.read_bytes() == content
    assert train(**options, overwrite=True).history != first.history


def test_divergence_is_an_error(shades, tmp_path):
    with pytest.raises(EdgenetError, match="lower --lr"):
        train(data=shades, output=tmp_path / "run", arch=ARCH, imgsz=16, batch=2, lr=1e30, freeze_bn=True)
    assert train(data=shades, output=tmp_path / "run", arch=ARCH, imgsz=16, epochs=1).checkpoint.exists()


@pytest.mark.slow
def test_a_killed_process_resumes_to_the_same_weights(shades, tmp_path):
    options = EVERYTHING | {"epochs": 12}
    with subprocess.Popen(
        [sys.executable, *command(shades, tmp_path / "killed", **options)], stderr=subprocess.PIPE
    ) as run:
        next(line for line in run.stderr if line.startswith(b"Epoch 3/"))
        time.sleep(0.03)
        run.send_signal(signal.SIGKILL)
    assert 0 < final_state(tmp_path / "killed")["step"] < 36
    for name in ("killed", "whole"):
        subprocess.run([sys.executable, *command(shades, tmp_path / name, **options)], check=True)
    torch.testing.assert_close(final_state(tmp_path / "killed"), final_state(tmp_path / "whole"), rtol=0, atol=0)


@pytest.mark.slow
def test_two_processes_match_one(shades, tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    options = {"arch": ARCH, "imgsz": 16, "batch": 7, "epochs": 3, "freeze_bn": True, "no_amp": True, "flip": True}
    torchrun = [
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--rdzv-backend=c10d",
        "--rdzv-endpoint=127.0.0.1:0",
        "--local-addr=127.0.0.1",
    ]
    subprocess.run([sys.executable, *command(shades, tmp_path / "one", **options)], check=True)
    two = subprocess.run(
        [sys.executable, *torchrun, *command(shades, tmp_path / "two", **options)], capture_output=True, text=True
    )
    assert "2 x cpu" in two.stderr and two.stdout.count("Next:") == 1, two.stderr
    torch.testing.assert_close(final_state(tmp_path / "two"), final_state(tmp_path / "one"), rtol=1e-4, atol=1e-5)
