import json
import shutil
from contextlib import suppress

import numpy as np
import onnx
import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import edgenet
from edgenet.bundle.external_data import has_external_data
from edgenet.bundle.folder import Bundle
from edgenet.bundle.writer import writing_bundle
from edgenet.cli.main import main
from edgenet.errors import EdgenetError
from edgenet.export.files import export
from tests.graphs import proto
from tests.tiny import build_tiny, colour_photo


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


@pytest.mark.parametrize("backend", ["openvino", "onnxruntime"])
def test_a_flipped_byte_in_any_file_is_named_or_changes_nothing(folder, backend):
    def answer(precision):
        with edgenet.load(folder, backend, precision) as engine:
            return engine(colour_photo("blue")).logits.tolist()

    expected = {precision: answer(precision) for precision in ("int8", "fp16", "fp32")}
    whole = {path: path.read_bytes() for path in folder.rglob("*.*")}
    for path in [path for path, content in whole.items() if content and path.name != "manifest.json"]:
        flip_a_byte(path)
        for precision, logits in expected.items():
            try:
                assert answer(precision) == logits
            except EdgenetError as error:
                assert f"{path.name} is damaged" in str(error)
        assert (CliRunner().invoke(main, ["inspect", str(folder)]).exit_code == 0) == (path.parent.name == "engines")
        for one, content in whole.items():  # A load may have rebuilt or cleared other engines.
            one.write_bytes(content)


def test_a_read_only_bundle_and_cache_still_serve(folder, monkeypatch):
    """A file where a folder belongs stops even root."""
    shutil.rmtree(folder / "engines")
    (folder / "engines").touch()
    for cache in (folder.parent / "cache", folder / "engines" / "cache"):
        monkeypatch.setenv("EDGENET_CACHE", str(cache))
        assert edgenet.load(folder, "openvino")(colour_photo("blue")).label == "blue"


def test_links_in_a_strangers_bundle_lead_no_write_outside_it(folder, tmp_path):
    (outside := tmp_path / "outside" / "bundle").mkdir(parents=True)
    shutil.rmtree(folder / "engines")
    for name in ("engines", ".partial"):
        (folder / name).symlink_to(outside.parent)
    edgenet.load(folder, "openvino").close()
    build_tiny(folder, fp32=True)
    assert list(outside.parent.rglob("*")) == [outside]


@pytest.mark.parametrize("backend", ["openvino", "onnxruntime"])
def test_a_batch_that_the_graph_does_not_take_is_explained(folder, backend):
    edit_manifest(folder, lambda fields: fields.update(batch=3))
    with pytest.raises(EdgenetError, match="as the manifest describes"):
        edgenet.load(folder, backend)


def test_labels_that_were_edited_must_still_fit_the_outputs(folder):
    edit_manifest(folder, lambda fields: (fields.pop("model_sha256"), fields["model"]["labels"].pop()))
    with pytest.raises(EdgenetError, match="do not suit 2 labels"):
        edgenet.load(folder)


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
        (lambda fields: fields.update(format_version=3), "newer"),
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


@pytest.mark.parametrize("use", [edgenet.load, lambda bundle: export(bundle, bundle.folder / "exported")])
def test_a_graph_cannot_read_other_files(tiny_bundle, tmp_path, use):
    original = Bundle.open(tiny_bundle)
    graph = onnx.load_from_string(original.read(original.manifest.graphs["fp32"]))
    onnx.external_data_helper.set_external_data(graph.graph.initializer[0], "secret.bin")
    with writing_bundle(tmp_path / "bundle") as writer:
        image, outputs = original.known_answer()
        graphs = {"fp32": writer.add_graph("fp32", graph.SerializeToString(), 1)}
        changes = {"graphs": graphs, "precision": "fp32", "sample": writer.add_known_answer(image, outputs)}
        bundle = writer.publish(original.manifest.model_copy(update=changes))
    with pytest.raises(EdgenetError, match="outside itself"):
        use(bundle)


def test_an_output_may_be_called_location():
    model = proto("y = Relu(x)")
    model.graph.output[0].name = model.graph.node[0].output[0] = "location"
    assert not has_external_data(model.SerializeToString())


@pytest.mark.parametrize("place", ["initializer", "attribute", "subgraph"])
def test_external_data_is_found_wherever_a_tensor_lies(place):
    model, tensor = proto("y = Relu(x)"), onnx.numpy_helper.from_array(np.ones(300, np.float32), "w")
    onnx.external_data_helper.set_external_data(tensor, "weights.bin")
    if place == "initializer":
        model.graph.initializer.append(tensor)
    else:
        held = tensor if place == "attribute" else onnx.helper.make_graph([], "branch", [], [], [tensor])
        model.graph.node[0].attribute.extend(onnx.helper.make_attribute(*pair) for pair in [("a", 0.5), ("b", held)])
    assert has_external_data(model.SerializeToString())


@given(st.binary(max_size=40), st.binary(max_size=40))
def test_any_bytes_give_an_answer_or_a_value_error(before, after):
    with suppress(ValueError):
        assert has_external_data(before + b"location" + after) in (True, False)


@settings(max_examples=300, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.integers(0, 10**6), st.integers(0, 7))
def test_a_flipped_bit_in_the_manifest_is_refused_or_leaves_the_model_as_it_was(tiny_bundle, tmp_path, place, bit):
    content = bytearray((tiny_bundle / "manifest.json").read_bytes())
    content[place % len(content)] ^= 1 << bit
    (tmp_path / "manifest.json").write_bytes(content)
    with suppress(EdgenetError):
        assert Bundle.open(tmp_path).manifest.model == Bundle.open(tiny_bundle).manifest.model
