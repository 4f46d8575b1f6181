"""`pack`: a copy of a bundle with only what one kind of device runs."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import get_args

from edgenet.backends import find_backend
from edgenet.backends.session import Backend
from edgenet.backends.tensorrt.library import load_library
from edgenet.bench.subjects import each
from edgenet.bundle.folder import Bundle
from edgenet.bundle.manifest import STRONGLY_TYPED, Precision, StoredGraph, graph_key
from edgenet.bundle.writer import writing_bundle
from edgenet.errors import EdgenetError, UsageError
from edgenet.fleet.shared_engines import own_engines
from edgenet.runtime.engine import backend_for
from edgenet.runtime.fastest import measured_default


def pack(
    bundle: str | os.PathLike[str],
    output: str | os.PathLike[str] | None = None,
    *,
    backend: str | None = None,
    precision: str | Sequence[str] | None = None,
    device: str | None = None,
    tensorrt: str | None = None,
    engines: bool = False,
) -> Bundle:
    """Write a bundle that holds one back end's graph and nothing else, by default what this device runs.

    `backend` need not be installed. `precision` may name several, for each device's `prepare` to choose from.
    `tensorrt` is the devices' version, such as "10.3", which halves an INT8 bundle. `engines` adds those that were
    built here, for identical boards to trust.
    """
    opened = Bundle.open(bundle)
    backend = backend or (tensorrt and "tensorrt")
    chosen = find_backend(backend) if backend else backend_for(opened, None, device)
    is_typed = _takes_typed_graph(chosen, tensorrt, is_for_this_device=engines or not backend)
    destination = Path(output or f"{opened.folder.resolve().name}-{chosen.name}").expanduser()
    if destination.resolve() == opened.folder.resolve():
        raise UsageError(f"Packing {opened.folder} into itself would lose its other graphs. Choose another -o.")
    precisions = [name.lower() for name in each(precision)] or [_default(opened, chosen, device)]
    graphs = {graph_key(name, chosen.target): opened.graph(name, chosen.target) for name in precisions}
    if plain := graphs.get(key := graph_key("int8", "tensorrt")):
        graphs |= _int8_forms(key, plain, opened.manifest.strongly_typed(plain), is_typed)
    built = own_engines(opened, chosen.name, graphs.values()) if engines else []
    built = [one for one in built if one.seal.suffix != ".latency"]
    if engines and not built:
        raise EdgenetError(
            f"No {chosen.name} engine of {' or '.join(precisions)} has been built here for {opened.folder}. "
            "Run `edgenet prepare` on it first, or leave out --engines."
        )
    narrowest = min(precisions, key=get_args(Precision).index)
    own = graphs[graph_key(narrowest, chosen.target)]
    changes = {"precision": narrowest, "graphs": graphs, "left_out": {}, "check": own.check, "engine": None}
    calibration = opened.manifest.calibration if narrowest == "int8" else None
    changes["calibration"] = calibration and calibration.model_copy(update={"float_layers": own.float_layers})
    manifest = opened.manifest.model_copy(update=changes | {"packed_for": chosen.target})
    with writing_bundle(destination) as writer:
        for file in manifest.files:
            writer.add_copy(file, opened.read(file))
        for one in built:
            writer.add_engine_file(one.path.with_suffix(one.seal.suffix).name, one.engine)
            writer.add_engine_file(one.path.name, one.path.read_bytes())
        return writer.publish(manifest)


def _default(bundle: Bundle, backend: Backend, device: str | None) -> str:
    bundle.warn_if_wider(backend.target)
    measured = None if backend.why_cannot_run() else measured_default(bundle, backend, device)
    return measured or bundle.manifest.default_precision(backend.target)


def _takes_typed_graph(backend: Backend, version: str | None, is_for_this_device: bool) -> bool | None:
    """None if the devices' TensorRT is not known."""
    if version is not None:
        if backend.name != "tensorrt":
            raise UsageError(f"--tensorrt has no effect on {backend.name}. Leave it out.")
        if not (match := re.fullmatch(r"v?([0-9]{1,2})(\.[0-9]+){0,3}", version.strip())) or int(match[1]) < 8:
            raise UsageError(f"Expected a TensorRT version from 8.6 on, such as 10.3 or 11, got {version!r}.")
        return int(match[1]) >= 11
    if backend.name == "tensorrt" and is_for_this_device and not backend.why_cannot_run():
        return load_library("tensorrt").precision_flags("int8", dla=False) is None
    return backend.name == "tensorrt-rtx" or None


def _int8_forms(key: str, plain: StoredGraph, typed: StoredGraph, is_typed: bool | None) -> dict[str, StoredGraph]:
    if is_typed is None and typed != plain:
        return {key: plain, STRONGLY_TYPED: typed}
    return {key: typed if is_typed else plain}
