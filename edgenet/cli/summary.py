"""A bundle in a few lines, as `build` and `inspect` print it."""

import os
from collections.abc import Iterator
from typing import Any

from edgenet.base.wording import counted
from edgenet.bundle.folder import Bundle
from edgenet.bundle.manifest import BuiltEngine, Check, Manifest, graph_key
from edgenet.runtime.fastest import fastest

SHOWN_CLASSES = 3
TARGET_TITLES = {"tensorrt": "TensorRT", "openvino": "OpenVINO", "onnxruntime": "ONNX Runtime"}


def summary_json(bundle: Bundle) -> dict[str, Any]:
    manifest = bundle.manifest
    return {"bundle": os.fspath(bundle), "timing_only": manifest.timing_only, **manifest.model_dump(mode="json")}


def summary_rows(bundle: Bundle) -> Iterator[tuple[str, str]]:
    manifest, card = bundle.manifest, bundle.manifest.model
    preprocess, (height, width) = card.preprocess, card.preprocess.size
    yield "Bundle", f"{bundle.folder}: {card.arch}, {manifest.precision.upper()}"
    yield "Task", card.task + _classes(manifest)
    yield "Weights", "random: timing only" if manifest.timing_only else card.weights
    if card.license:
        yield "Licence", card.license
    batch = f"batch {'up to ' * manifest.dynamic_batch}{manifest.batch}"
    fit = f"crop {preprocess.crop_fraction:g}" if preprocess.resize == "crop" else preprocess.resize
    mean, std = (",".join(f"{value:.4g}" for value in values) for values in (preprocess.mean, preprocess.std))
    yield "Input", f"{height}x{width}, {batch}, {fit}, {preprocess.color.upper()}, mean {mean}, std {std}"
    if card.own_size:
        yield "Shape", "the calibration frames'. To suit every shape, build with --imgsz {}x{}".format(*card.own_size)
    if calibration := manifest.calibration:
        yield "Calibration", f"{calibration.images} images ({calibration.source}), {calibration.method} ranges"
    sizes: dict[str, int] = {}
    for key, graph in manifest.graphs.items():  # Of a precision's graphs, the one that `pack` can go down to.
        name, size = key.partition("-")[0], bundle.size(graph)
        sizes[name] = min(size, sizes.get(name, size))
    yield "Size", ", ".join(f"{size / 1e6:.3g} MB in {name.upper()}" for name, size in reversed(sizes.items()))
    if manifest.engine:
        yield from _engine_rows(manifest.engine, manifest.precision)
    if manifest.check:
        yield from _check_rows(manifest.check)
    titles = {target: title for target, title in TARGET_TITLES.items() if manifest.packed_for in (None, target)}
    if manifest.packed_for:
        yield "Packed for", titles.get(manifest.packed_for, manifest.packed_for)
    if manifest.check or manifest.left_out:
        yield from ((f"On {title}", _outlook(manifest, target)) for target, title in titles.items())
    if manifest.precision == "int8":
        fp16 = manifest.graphs.get("fp16")
        if reason := manifest.left_out.get("fp16"):
            yield "FP16", f"left out: {reason}"
        elif fp16 and fp16.check and fp16.check.drop >= 0.05:
            yield "FP16", f"loses about {fp16.check.drop:.1f} points"


def _classes(manifest: Manifest) -> str:
    labels = manifest.model.labels
    if not labels:
        return ""
    names = ", ".join(labels[:SHOWN_CLASSES]) + ", ..." * (len(labels) > SHOWN_CLASSES)
    is_numbered = labels[:2] == ("0", "1") and not manifest.timing_only
    count = f"{len(labels)} class{'es' * (len(labels) > 1)}"
    return f", {count}: {'numbered; name them with --labels' if is_numbered else names}"


def _engine_rows(engine: BuiltEngine, precision: str) -> Iterator[tuple[str, str]]:
    kernels = ", ".join(f"{count} in {name.upper()}" for name, count in engine.convolutions.items())
    where = f"on {engine.hardware}" if engine.hardware else "built without a GPU and not run"
    yield "Engine", f"{engine.backend} {where}; convolutions: {kernels or 'none'}"
    if not engine.latency_ms:
        return
    ours = engine.latency_ms[precision]
    rivals = {name: time for name, time in engine.latency_ms.items() if name != precision}
    against = "".join(f"; {name.upper()} takes {time:.2f} ms ({time / ours:.2f}x)" for name, time in rivals.items())
    yield "Latency", f"{ours:.2f} ms{against}"
    if engine.busy_cpu:
        yield "Note", "Other work kept the CPU busy, so these times are too long. `edgenet bench` measures again."
    elif (best := fastest(engine.latency_ms)) != precision:
        yield "Note", f"{precision.upper()} is slower than {best.upper()} on that device, so it is not its default."


def _check_rows(check: Check) -> Iterator[tuple[str, str]]:
    how = "labelled images" if check.scores else "unlabelled views"
    yield "Checked", f"against FP32 on {check.images} held-out {how} ({check.source})"
    if check.scores:
        scores = (f"{name} {score:.1f} (FP32 {check.fp32_scores[name]:.1f})" for name, score in check.scores.items())
        yield "Accuracy", ", ".join(scores)
        if not any(round(score, 1) for score in check.fp32_scores.values()):
            yield "Note", "FP32 itself scores 0 on these images, so the losses below say nothing."


def _outlook(manifest: Manifest, target: str) -> str:
    """What the target's back end runs by default, and what that loses."""
    precision = manifest.default_precision(target)
    if reason := manifest.left_out.get(graph_key(manifest.precision, target)):
        return f"gets {precision.upper()}. {manifest.precision.upper()} was left out: {reason}"
    graph = manifest.graphs.get(graph_key(precision, target))
    if precision == "fp32" or graph is None or (check := graph.check) is None:
        return (
            "FP32 loses nothing"
            if precision == "fp32"
            else f"{precision.upper()}, not checked. A new build would check it"
        )
    loss = "about {:.1f} points ({:.1f} to {:.1f})".format(max(0, check.drop), *check.drop_interval)
    notes = [
        f"{precision.upper()} loses {loss}",
        check.drop_elsewhere is not None and f"{check.drop_elsewhere:.1f} in other scenes and light",
        graph.float_layers and f"{counted(len(graph.float_layers), 'layer')} in float",
        not (check.backend or "").startswith(target) and f"checked on {check.backend or 'a CPU simulation'}",
    ]
    return "; ".join(str(note) for note in notes if note)
