"""The bundle folder: a manifest, ONNX graphs, a known-answer sample and a cache of engines."""

import hashlib
import io
import json
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, ValidationError

from edgenet.card import ModelCard
from edgenet.errors import EdgenetError, list_problems
from edgenet.files import read_text, write_atomically
from edgenet.preprocess import Image, Record

FORMAT_VERSION = 1
MANIFEST = "manifest.json"
ENGINES = "engines"
MAX_BATCH = 1024
MAX_MANIFEST_BYTES = 16 << 20
MAX_FILE_BYTES = 2 << 30  # The most that one ONNX file can hold.

Precision = Literal["int8", "fp16", "fp32"]


class StoredFile(Record):
    name: Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9.-]*\.(onnx|npz)$")]
    sha256: Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]


class StoredGraph(StoredFile):
    tolerance: Annotated[float, Field(gt=0)]
    """The relative error on the known-answer sample above which an engine of this graph is faulty."""


class Calibration(Record):
    source: str
    images: int
    method: str
    float_layers: tuple[str, ...] = ()
    """Convolutions that are deliberately not quantised."""


class Check(Record):
    """The built engine against FP32, on images that took no part in calibration."""

    source: str
    images: int
    agreement: float | None
    """Percent of the FP32 answers that the engine repeats."""
    output_error: float
    """Root-mean-square difference of the outputs, relative to their spread."""
    drop: float
    """Points of accuracy lost: measured if there are labels, and otherwise estimated from the outputs."""
    drop_interval: tuple[float, float]
    """With 95% confidence."""
    scores: dict[str, float] = Field(default_factory=dict)
    fp32_scores: dict[str, float] = Field(default_factory=dict)


class BuiltEngine(Record):
    """What `build` found when it made an engine on its own machine."""

    backend: str
    hardware: str | None
    """None if the engine was built but could not run there."""
    convolutions: dict[str, int]
    """How many convolution kernels read each precision."""
    latency_ms: dict[str, float]
    """The median for each precision that was timed."""


class Manifest(Record):
    format_version: Literal[1] = 1
    edgenet_version: str
    model: ModelCard
    model_sha256: str | None = None
    """Damage to the labels or the preprocessing would otherwise give wrong answers that no other check sees."""
    precision: Precision
    batch: Annotated[int, Field(ge=1, le=MAX_BATCH)] = 1
    dynamic_batch: bool = False
    """Whether `batch` is the largest batch rather than the only one."""
    graphs: dict[str, StoredGraph]
    """Keyed `fp32`, `fp16` and `int8-<target>`."""
    sample: StoredFile
    calibration: Calibration | None = None
    check: Check | None = None
    engine: BuiltEngine | None = None

    @property
    def timing_only(self) -> bool:
        return self.model.origin == "random"

    @property
    def precisions(self) -> list[str]:
        return sorted({key.partition("-")[0] for key in self.graphs})

    @property
    def files(self) -> list[StoredFile]:
        return [*self.graphs.values(), self.sample]


def graph_key(precision: str, target: str) -> str:
    return f"int8-{target}" if precision == "int8" else precision


def _digest(fields: object) -> str:
    return hashlib.sha256(json.dumps(fields, sort_keys=True).encode()).hexdigest()


@dataclass(frozen=True)
class Bundle:
    folder: Path
    manifest: Manifest

    def __fspath__(self) -> str:
        return os.fspath(self.folder)

    @classmethod
    def open(cls, folder: str | os.PathLike[str]) -> "Bundle":
        folder = Path(folder).expanduser()
        path = folder / MANIFEST
        if not path.is_file():
            reason = f"it has no {MANIFEST}" if folder.is_dir() else "there is no such folder"
            raise EdgenetError(f"{folder} is not a bundle: {reason}. Give the folder that `edgenet build` wrote.")
        if path.stat().st_size > MAX_MANIFEST_BYTES:
            raise EdgenetError(f"{path} is over {MAX_MANIFEST_BYTES >> 20} MiB, so edgenet did not write it.")
        try:
            fields = json.loads(read_text(path))
            version = fields.get("format_version") if isinstance(fields, dict) else None
            if isinstance(version, int) and version > FORMAT_VERSION:
                raise EdgenetError(f"{folder} has bundle format {version}, newer than this edgenet reads. Upgrade it.")
            manifest = Manifest.model_validate(fields)
        except (ValueError, RecursionError) as error:
            problem = list_problems(error) if isinstance(error, ValidationError) else str(error)
            raise EdgenetError(
                f"{path} is not a valid manifest ({problem}). Copy or build the bundle again."
            ) from error
        if manifest.model_sha256 not in (None, _digest(fields["model"])):
            raise EdgenetError(
                f"The labels or preprocessing in {path} changed after the build. Copy the bundle again, or delete "
                "the model_sha256 line if you meant to change them."
            )
        return cls(folder, manifest)

    def graph(self, precision: str, target: str) -> StoredGraph:
        if found := self.manifest.graphs.get(graph_key(precision, target)):
            return found
        raise EdgenetError(
            f"{self.folder} has no {precision} graph for {target}. "
            f"Choose a precision from {', '.join(self.manifest.precisions)}, or build the bundle again."
        )

    def size(self, file: StoredFile) -> int:
        path = self.folder / file.name
        if not path.is_file():
            raise EdgenetError(f"{path} is missing. Copy the whole bundle folder, or build it again.")
        return path.stat().st_size

    def read(self, file: StoredFile) -> bytes:
        path = self.folder / file.name
        content = path.read_bytes() if self.size(file) <= MAX_FILE_BYTES else b""
        if hashlib.sha256(content).hexdigest() != file.sha256:
            raise EdgenetError(f"{path} is damaged: its hash differs from the manifest's. Copy or build it again.")
        return content

    def known_answer(self) -> tuple[Image, list[NDArray[np.float32]]]:
        """A batch of one synthetic image, and the FP32 graph's outputs for it."""
        with np.load(io.BytesIO(self.read(self.manifest.sample)), allow_pickle=False) as stored:
            image, *outputs = (stored[name] for name in stored.files)
        return image, outputs


class BundleWriter:
    """Fills a hidden folder beside the destination. The destination changes only in `publish`."""

    def __init__(self, destination: Path, staging: Path) -> None:
        self._destination = destination
        self._staging = staging

    def add_graph(self, key: str, content: bytes, tolerance: float) -> StoredGraph:
        return StoredGraph(**self._add(key, "onnx", content).model_dump(), tolerance=tolerance)

    def add_known_answer(self, image: Image, outputs: Sequence[NDArray[np.float32]]) -> StoredFile:
        buffer = io.BytesIO()
        np.savez_compressed(buffer, image, *outputs)
        return self._add("sample", "npz", buffer.getvalue())

    def stage(self, manifest: Manifest) -> Bundle:
        manifest = manifest.model_copy(update={"model_sha256": _digest(manifest.model.model_dump(mode="json"))})
        write_atomically(self._staging / MANIFEST, manifest.model_dump_json(indent=1).encode())
        return Bundle(self._staging, manifest)

    def publish(self, manifest: Manifest) -> Bundle:
        """File names carry their hashes, so replacing the manifest switches from the old bundle to the new at once."""
        manifest = self.stage(manifest).manifest
        names = [file.name for file in manifest.files]
        for superseded in {path.name for path in self._staging.glob("*.onnx")} - set(names):
            (self._staging / superseded).unlink()
        earlier = _replaceable_bundle(self._destination)
        if not self._destination.exists():
            self._staging.rename(self._destination)
            return Bundle(self._destination, manifest)
        for name in [*names, MANIFEST]:
            (self._staging / name).replace(self._destination / name)
        for name in {file.name for file in earlier.manifest.files} - set(names) if earlier else ():
            (self._destination / name).unlink(missing_ok=True)
        shutil.rmtree(self._destination / ENGINES, ignore_errors=True)
        if (self._staging / ENGINES).exists() and not (self._destination / ENGINES).exists():
            (self._staging / ENGINES).rename(self._destination / ENGINES)
        return Bundle(self._destination, manifest)

    def _add(self, stem: str, suffix: str, content: bytes) -> StoredFile:
        digest = hashlib.sha256(content).hexdigest()
        file = StoredFile(name=f"{stem}.{digest[:8]}.{suffix}", sha256=digest)
        write_atomically(self._staging / file.name, content)
        return file


@contextmanager
def writing_bundle(destination: Path) -> Iterator[BundleWriter]:
    from filelock import FileLock, Timeout  # Slow to import, and loading a bundle does not need it.

    _replaceable_bundle(destination)
    resolved = destination.resolve()
    # Inside an existing destination, which may be a mount point of its own.
    workspace = resolved / ".partial" if resolved.exists() else resolved.with_name(f".{resolved.name}.partial")
    workspace.mkdir(parents=True, exist_ok=True)
    lock = FileLock(workspace / "lock", timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise EdgenetError(f"Another build is writing {destination}. Wait for it, or choose another -o.") from None
    try:
        shutil.rmtree(workspace / "bundle", ignore_errors=True)  # Left by a killed build.
        yield BundleWriter(destination, workspace / "bundle")
    finally:
        shutil.rmtree(workspace, ignore_errors=True)
        lock.release()


def _replaceable_bundle(destination: Path) -> Bundle | None:
    if not destination.exists() or (destination.is_dir() and set(destination.iterdir()) <= {destination / ".partial"}):
        return None
    try:
        return Bundle.open(destination)
    except EdgenetError as error:
        raise EdgenetError(
            f"{destination} exists and is not an edgenet bundle, so it is left alone. Choose another -o, or remove it."
        ) from error
