"""A device's default precision. The clock is a fake, which each engine's runs advance by a set time."""

import json
import os
import shutil
import subprocess
import sys
import time

import pytest
from click.testing import CliRunner

import edgenet
from edgenet.base.contention import ContentionWatch
from edgenet.cli.main import main
from edgenet.errors import EdgenetError
from edgenet.runtime import fastest
from edgenet.runtime.engine import Engine
from tests.backends.bundles import small_bundle
from tests.backends.fakes import fake_gpu


@pytest.fixture
def bundle(tmp_path, monkeypatch):
    monkeypatch.setenv("EDGENET_CACHE", str(tmp_path / "cache"))  # Other tests leave timings of these graphs there.
    return small_bundle(tmp_path / "bundle")


@pytest.fixture
def milliseconds(monkeypatch):
    """By precision. `now` is the clock."""
    taken, run = {"now": 0, "int8": 30, "fp16": 40, "fp32": 50}, Engine.run

    def timed_run(engine, images):
        taken["now"] += taken[engine.precision]
        return run(engine, images)

    monkeypatch.setattr(fastest, "LEAST_GAIN_MS", 0.05)
    monkeypatch.setattr(Engine, "run", timed_run)
    monkeypatch.setattr(time, "perf_counter", lambda: taken["now"] / 1000)
    return taken


def default(bundle, backend=None, **options):
    with edgenet.load(bundle, backend, **options) as engine:
        return engine.precision


@pytest.mark.parametrize("backend", ["onnxruntime", "openvino"])
@pytest.mark.parametrize(("int8", "expected"), [(30, "int8"), (51, "int8"), (60, "fp32"), (500, "fp32")])
def test_a_cpus_first_load_finds_the_faster_and_later_ones_time_nothing(bundle, milliseconds, backend, int8, expected):
    milliseconds["int8"] = int8
    assert default(bundle, backend) == expected
    milliseconds["now"] = 0
    assert default(bundle, backend) == expected
    assert milliseconds["now"] == milliseconds[expected]  # The known answer.
    assert default(bundle, backend, precision="int8") == "int8"


@pytest.mark.parametrize(("busy", "idle", "expected"), [(120, 30, "int8"), (30, 80, "fp32")])
def test_a_busy_cpus_timing_is_neither_used_nor_kept(bundle, milliseconds, monkeypatch, busy, idle, expected):
    def prepare_while_busy():
        with monkeypatch.context() as patch:
            patch.setattr(ContentionWatch, "was_busy", lambda _: True)
            milliseconds["int8"] = busy
            said = CliRunner().invoke(main, ["prepare", str(bundle.folder), "--backend=onnxruntime", "--json"])
            assert "CPU busy" in said.stderr
            return json.loads(said.stdout)["precision"], default(bundle, "onnxruntime")

    assert prepare_while_busy() == ("int8", "int8")
    milliseconds["int8"] = idle
    assert default(bundle, "onnxruntime") == expected
    assert prepare_while_busy() == (expected, expected)


def test_a_moment_of_other_work_does_not_spoil_the_race(bundle, milliseconds, monkeypatch):
    milliseconds["int8"], turns = 80, iter([True, False, True])
    monkeypatch.setattr(ContentionWatch, "was_busy", lambda _: next(turns, False))
    assert default(bundle, "onnxruntime") == "fp32"


@pytest.mark.parametrize("fact", ["cpu_name", "vector_instructions"])
def test_another_device_times_it_afresh(bundle, milliseconds, monkeypatch, fact):
    milliseconds["int8"] = 80
    assert default(bundle, "onnxruntime") == "fp32"
    milliseconds["int8"] = 30
    monkeypatch.setattr(f"edgenet.backends.cpu.{fact}", lambda: "another")
    assert default(bundle, "onnxruntime") == "int8"


def test_an_engine_of_wider_kernels_is_not_loaded_under_a_limit(bundle):
    edgenet.load(bundle.folder, "openvino", "int8").close()
    script = "import edgenet, sys; edgenet.load(sys.argv[1], 'openvino', 'int8')"
    subprocess.run(
        [sys.executable, "-c", script, bundle.folder], env=os.environ | {"DNNL_MAX_CPU_ISA": "AVX2"}, check=True
    )
    assert len(list(bundle.folder.glob("engines/*.blob"))) == 2


def test_a_graph_that_was_left_out_is_never_the_default(bundle, milliseconds):
    fields = json.loads((bundle.folder / "manifest.json").read_text())
    (bundle.folder / "manifest.json").write_text(json.dumps(fields | {"left_out": {"fp16": "it overflows"}}))
    milliseconds["fp16"] = 20
    with fake_gpu():
        assert edgenet.prepare(bundle.folder).latency_ms.keys() == {"int8", "fp32"}
        assert default(bundle.folder) == "int8"


def test_prepare_sets_the_default_of_this_gpu_alone(bundle, milliseconds):
    milliseconds["fp16"] = 25
    with fake_gpu() as machine:
        assert (default(bundle), len(machine.builds)) == ("int8", 1)
        assert edgenet.prepare(bundle, precision="fp32").precision == "fp32"
        assert default(bundle) == "int8"
        said = CliRunner().invoke(main, ["prepare", str(bundle.folder)]).stdout
        assert "is ready: fp16 on tensorrt, Fake GPU" in said and "INT8 30.00 ms, FP16 25.00 ms" in said
        assert (default(bundle), len(machine.builds)) == ("fp16", 3)
        assert list(edgenet.pack(bundle, bundle.folder.with_name("packed")).manifest.graphs) == ["fp16"]
        milliseconds["fp16"] = 40
        assert (edgenet.prepare(bundle).precision, default(bundle)) == ("int8", "int8")
    with fake_gpu(capability=(8, 9)):
        milliseconds["fp16"] = 25
        assert default(bundle) == "int8"


def test_prepare_names_a_precision_that_the_device_cannot_run(bundle, milliseconds):
    with fake_gpu("8.6", capability=(6, 2)):
        result = CliRunner().invoke(main, ["prepare", str(bundle.folder), "--json"])
        assert "no INT8 instructions" in json.loads(result.stdout)["failed"]["int8"]
        assert "INT8 does not run here" in result.stderr
        assert default(bundle) == "fp16"
        with pytest.raises(EdgenetError, match="no INT8 instructions"):
            edgenet.prepare(bundle, precision="int8")


def test_a_read_only_bundle_remembers_in_the_users_cache(bundle, milliseconds):
    shutil.rmtree(bundle.folder / "engines", ignore_errors=True)
    (bundle.folder / "engines").touch()
    milliseconds["fp16"] = 25
    with fake_gpu(capability=(8, 7)):
        edgenet.prepare(bundle)
        assert default(bundle) == "fp16"
