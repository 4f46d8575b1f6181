"""The bundle folder: a manifest, ONNX graphs, a known-answer sample and a cache of engines."""

import hashlib
import io
import json
import math
import os
import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, ValidationError, model_validator

from edgenet.card import ModelCard
from edgenet.errors import EdgenetError, list_problems
from edgenet.external_data import has_external_data
from edgenet.files import read_text
from edgenet.preprocess import Image, Record

FORMAT_VERSION = 1
MANIFEST = "manifest.json"
ENGINES = "engines"
MAX_BATCH = 1024
MAX_BATCH_PIXELS = 1 << 28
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

    @model_validator(mode="after")
    def _fits_in_memory(self) -> "Manifest":
        if problem := oversized_batch(self.batch, self.model):
            raise ValueError(problem)
        return self

    @property
    def timing_only(self) -> bool:
        return self.model.origin == "random"

    @property
    def precisions(self) -> list[str]:
        return sorted({key.partition("-")[0] for key in self.graphs})

    @property
    def files(self) -> list[StoredFile]:
        return [*self.graphs.values(), self.sample]


def oversized_batch(batch: int, card: ModelCard) -> str | None:
    if batch * math.prod(card.preprocess.size) <= MAX_BATCH_PIXELS:
        return None
    return "a batch of {} at {}x{} is over {:,} pixels".format(batch, *card.preprocess.size, MAX_BATCH_PIXELS)


def graph_key(precision: str, target: str) -> str:
    return f"int8-{target}" if precision == "int8" else precision


def digest_of(fields: object) -> str:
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
            absent = "it is a file" if folder.exists() else "there is no such folder"
            reason = f"it has no {MANIFEST}" if folder.is_dir() else absent
            raise EdgenetError(f"{folder} is not a bundle: {reason}. Give the folder that `edgenet build` wrote.")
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
        if manifest.model_sha256 not in (None, digest_of(fields["model"])):
            raise EdgenetError(
                f"The labels or preprocessing in {path} changed after the build. Copy the bundle again, or delete "
                "the model_sha256 line if you meant to change them."
            )
        return cls(folder, manifest)

    def require_weights(self) -> None:
        if self.manifest.timing_only:
            raise EdgenetError(
                f"{self.folder} has random weights and is for timing only (`edgenet bench`). "
                "Build it with real --weights to predict."
            )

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
        if self.size(file) > MAX_FILE_BYTES:
            raise EdgenetError(f"{path} is over {MAX_FILE_BYTES >> 30} GiB, so edgenet did not write it.")
        try:
            content = path.read_bytes()
        except OSError as error:
            raise EdgenetError(f"Cannot read {path}: {error.strerror}.") from error
        if hashlib.sha256(content).hexdigest() != file.sha256:
            raise EdgenetError(f"{path} is damaged: its hash differs from the manifest's. Copy or build it again.")
        return content

    def onnx(self, graph: StoredGraph) -> bytes:
        content = self.read(graph)
        try:
            if has_external_data(content):
                raise EdgenetError(f"{graph.name} refers to files outside itself, which no graph of edgenet's does.")
        except (ValueError, RecursionError) as error:
            raise EdgenetError(f"{self.folder / graph.name} is not an ONNX graph. Build the bundle again.") from error
        return content

    def known_answer(self) -> tuple[Image, list[NDArray[np.float32]]]:
        """A batch of one synthetic image, and the FP32 graph's outputs for it."""
        sample = self.manifest.sample
        try:
            with zipfile.ZipFile(io.BytesIO(self.read(sample))) as stored:
                if sum(member.file_size for member in stored.infolist()) > MAX_FILE_BYTES:
                    raise ValueError("it unpacks to too much")
                image, *outputs = (np.lib.format.read_array(stored.open(member)) for member in stored.infolist())
            if problem := _sample_problem(self.manifest.model, image, outputs):
                raise ValueError(problem)
        except (ValueError, MemoryError, EOFError, zipfile.BadZipFile, zlib.error, NotImplementedError) as error:
            raise EdgenetError(
                f"{self.folder / sample.name} does not fit the manifest: {error}. Build the bundle again."
            ) from error
        return image, outputs


def _sample_problem(card: ModelCard, image: NDArray[Any], outputs: Sequence[NDArray[Any]]) -> str | None:
    """Every engine must repeat the sample, so what holds for it holds for them."""
    if image.dtype != np.uint8 or image.shape != (1, *card.preprocess.size, 3):
        return f"its image has the shape {image.shape}"
    shapes = [output.shape for output in outputs]
    if not outputs or not all(output.size and output.dtype.kind in "biuf" for output in outputs):
        return "it lacks outputs"
    boxes = (*shapes[0][:2], 4)
    wanted = {"classify": [(1, len(card.labels))], "detect": [boxes, (*boxes[:-1], len(card.labels))], "raw": shapes}
    return None if shapes == wanted[card.task] else f"outputs of {shapes} do not suit {len(card.labels)} labels"
