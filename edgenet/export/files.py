"""A bundle as plain files. Each graph is run against the bundle's known answer before anything is written."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import onnx_ir as ir

from edgenet.backends.onnxruntime import inference_session, session_options
from edgenet.backends.tensorrt.implicit_int8 import strip_quantization
from edgenet.base.files import write_atomically
from edgenet.bundle.folder import Bundle
from edgenet.bundle.manifest import STRONGLY_TYPED, StoredGraph
from edgenet.errors import EdgenetError, UsageError
from edgenet.export import deepstream as nvinfer
from edgenet.export import instructions
from edgenet.export.decoding import name_decoding
from edgenet.export.portable import use_float_nchw_input
from edgenet.graph.opset import downgrade
from edgenet.tasks import find_task

OPSETS = range(13, 18)


@dataclass(frozen=True)
class Export:
    folder: Path
    files: list[str]
    opset: int
    trtexec: dict[str, str]


def export(
    bundle: str | os.PathLike[str],
    folder: str | os.PathLike[str],
    *,
    tensorrt: str = "10.3",
    opset: int | None = None,
    deepstream: bool = False,
) -> Export:
    """`deepstream` adds a configuration for nvinfer, with the outputs and labels that its stock parsers read."""
    opened, folder, version = Bundle.open(bundle), Path(folder).expanduser(), instructions.Version.parse(tensorrt)
    if opened.manifest.packed_for:
        raise EdgenetError(f"{opened.folder} is packed, so it lacks graphs. Export the bundle that it was packed from.")
    asked_for_opset = opset is not None
    opset = opset or (OPSETS[-1] if version >= (8, 5) else OPSETS[0])
    if opset not in OPSETS:
        raise UsageError(f"--opset must be from {OPSETS[0]} to {OPSETS[-1]}.")
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise EdgenetError(f"{folder} exists and is not an empty folder, so it is left alone. Choose another -o.")
    opened.warn_if_wider("tensorrt")
    manifest = opened.manifest
    stored = {key: graph for key, graph in manifest.graphs.items() if key not in manifest.left_out}
    card = manifest.model

    sources = {"fp32": opened.graph("fp32", "tensorrt"), "int8": stored.get("int8-tensorrt")}
    sources |= {} if version.has_precision_flags else {"fp16": stored.get("fp16")}
    if sources["int8"] and not version.has_precision_flags and not asked_for_opset:
        sources["int8"] = manifest.strongly_typed(sources["int8"])
    graphs = {name: (opened.onnx(graph), graph) for name, graph in sources.items() if graph}
    implicit = strip_quantization(graphs["int8"][0]) if "int8" in graphs and version.has_precision_flags else None
    if implicit:
        graphs["int8-implicit"] = implicit.onnx, graphs["int8"][1]
        if version < (8, 6):  # These document Q/DQ only with weights in float.
            del graphs["int8"]
    models = {name: _portable(opened, *graph, opset) for name, graph in graphs.items()}

    texts = {}
    if implicit:
        tensors = [name for node in models["int8-implicit"].graph.node for name in node.output]
        scales = {name: implicit.scales[name] for name in tensors if name in implicit.scales}
        texts[instructions.CACHE] = instructions.calibration_cache(scales, version)
    if labels := [" ".join(label.split()) for label in card.labels]:
        texts[nvinfer.LABELS] = nvinfer.labels_file(labels, card) if deepstream else "\n".join(labels) + "\n"
    for model in models.values() if deepstream else ():
        nvinfer.adapt_outputs(model, card)
    decoding = {name: name_decoding(model) if version.can_pin_layers else [] for name, model in models.items()}
    if deepstream:
        texts[nvinfer.CONFIG] = nvinfer.configuration(manifest, decoding, version)
    commands = instructions.trtexec_lines(manifest, decoding, version)
    outputs = nvinfer.output_description(card) if deepstream else find_task(card.task).output_description
    texts["README.txt"] = instructions.readme(manifest, outputs, commands, version)

    files = {f"{name}.onnx": model.SerializeToString() for name, model in models.items()}
    files |= {name: text.encode() for name, text in texts.items()}
    for name, content in files.items():
        write_atomically(folder / name, content)
    return Export(folder, list(files), opset, commands)


def _portable(bundle: Bundle, content: bytes, stored: StoredGraph, opset: int) -> onnx.ModelProto:
    inference_session(content, session_options())  # Refuses what is not a graph.
    model = onnx.load_from_string(content)
    use_float_nchw_input(model)
    converted = ir.from_proto(model)
    if stored is bundle.manifest.graphs.get(STRONGLY_TYPED):  # Its Q/DQ has no form in an earlier opset.
        opset = converted.opset_imports[""]
    downgrade(converted, opset, "Give a higher --opset.")
    model = ir.to_proto(converted)
    model.ir_version = onnx.helper.find_min_ir_version_for([onnx.helper.make_opsetid("", opset)])
    session = inference_session(model.SerializeToString(), session_options())
    image, expected = bundle.known_answer()
    planes = image.transpose(0, 3, 1, 2).astype(np.float32)
    batch = planes.repeat(1 if bundle.manifest.dynamic_batch else bundle.manifest.batch, axis=0)
    outputs, card = [one[:1] for one in session.run(None, {model.graph.input[0].name: batch})], bundle.manifest.model
    error = find_task(card.task).output_error(outputs, expected, card)
    if error > stored.tolerance and not bundle.manifest.timing_only:
        raise EdgenetError(
            f"At opset {opset}, {stored.name} gets the bundle's known answer wrong (error {error:.3g}, allowed "
            f"{stored.tolerance:.3g}), so nothing was exported. Try a higher --opset."
        )
    return model
