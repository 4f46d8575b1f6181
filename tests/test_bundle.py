import json
import shutil
from contextlib import suppress

import onnx
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import edgenet
from edgenet.bundle import Bundle, writing_bundle
from edgenet.errors import EdgenetError
from tests.tiny import colour_photo


@pytest.fixture
def folder(tiny_bundle, tmp_path):
    return shutil.copytree(tiny_bundle, tmp_path / "bundle")


def edit_manifest(folder, change):
    fields = json.loads((folder / "manifest.json").read_text())
    change(fields)
    (folder / "manifest.json").write_text(json.dumps(fields))


def flip_a_byte(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 0x10
    path.write_bytes(content)


@pytest.mark.parametrize("pattern", ["int8-openvino.*", "sample.*"])
def test_a_damaged_file_is_named(folder, pattern):
    shutil.rmtree(folder / "engines")
    flip_a_byte(path := next(folder.glob(pattern)))
    with pytest.raises(EdgenetError, match=f"{path.name} is damaged"):
        edgenet.load(folder, "openvino")


def test_a_damaged_engine_is_built_again(folder):
    edgenet.load(folder, "openvino").close()
    for engine in folder.glob("engines/*.blob"):
        flip_a_byte(engine)
    assert edgenet.load(folder, "openvino")(colour_photo("blue")).label == "blue"


def test_someone_elses_engine_is_never_loaded(folder, tmp_path, monkeypatch):
    before = set(folder.glob("engines/*.blob"))
    monkeypatch.setenv("EDGENET_CACHE", str(tmp_path / "another-user"))
    edgenet.load(folder, "openvino").close()
    assert len(set(folder.glob("engines/*.blob")) - before) == 1


def test_an_engine_that_gets_the_known_answer_wrong_does_not_serve(folder):
    edit_manifest(folder, lambda fields: fields["graphs"]["int8-openvino"].update(tolerance=1e-9))
    with pytest.raises(EdgenetError, match="known answer"):
        edgenet.load(folder, "openvino")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda fields: fields.update(format_version=2), "newer"),
        (lambda fields: fields.update(surprise=1), "surprise"),
        (lambda fields: fields["model"]["labels"].reverse(), "changed after the build"),
        (lambda fields: fields.pop("model"), "model"),
        (lambda fields: fields["sample"].update(name="../sample.npz"), "sample.name"),
        (lambda fields: fields["model"]["preprocess"].update(size=[10**6, 1]), "4096"),
    ],
)
def test_manifests_are_strict(folder, change, message):
    edit_manifest(folder, change)
    with pytest.raises(EdgenetError, match=message):
        Bundle.open(folder)


def test_a_missing_precision_is_an_error_and_not_a_fallback(folder):
    edit_manifest(folder, lambda fields: fields["graphs"].pop("fp16"))
    with pytest.raises(EdgenetError, match="no fp16 graph"):
        edgenet.load(folder, precision="fp16")


def test_a_graph_cannot_read_other_files(tiny_bundle, tmp_path):
    original = Bundle.open(tiny_bundle)
    graph = onnx.load_from_string(original.read(original.manifest.graphs["fp32"]))
    onnx.external_data_helper.set_external_data(graph.graph.initializer[0], "secret.bin")
    with writing_bundle(tmp_path / "bundle") as writer:
        image, outputs = original.known_answer()
        graphs = {"fp32": writer.add_graph("fp32", graph.SerializeToString(), 1)}
        changes = {"graphs": graphs, "precision": "fp32", "sample": writer.add_known_answer(image, outputs)}
        bundle = writer.publish(original.manifest.model_copy(update=changes))
    with pytest.raises(EdgenetError, match="outside itself"):
        edgenet.load(bundle)


@settings(max_examples=300, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.integers(0, 10**6), st.integers(0, 7))
def test_a_flipped_bit_in_the_manifest_is_refused_or_leaves_the_model_as_it_was(tiny_bundle, tmp_path, place, bit):
    content = bytearray((tiny_bundle / "manifest.json").read_bytes())
    content[place % len(content)] ^= 1 << bit
    (tmp_path / "manifest.json").write_bytes(content)
    with suppress(EdgenetError):
        assert Bundle.open(tmp_path).manifest.model == Bundle.open(tiny_bundle).manifest.model
