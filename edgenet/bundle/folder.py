"""The bundle folder: a manifest, ONNX graphs, a known-answer sample and a cache of engines."""

import hashlib
import io
import json
import logging
import os
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import ValidationError

from edgenet.base.files import read_text
from edgenet.bundle.card import ModelCard
from edgenet.bundle.external_data import has_external_data
from edgenet.bundle.held_file import HeldFile, hold
from edgenet.bundle.manifest import FORMAT_VERSION, Manifest, StoredFile, StoredGraph, digest_of, graph_key
from edgenet.bundle.migrations import from_version_1
from edgenet.bundle.preprocess import Image
from edgenet.errors import EdgenetError, list_problems

log = logging.getLogger(__name__)

MANIFEST = "manifest.json"
ENGINES = "engines"
MAX_FILE_BYTES = 2 << 30  # The most that one ONNX file can hold.


@dataclass(frozen=True)
class Bundle:
    folder: Path
    manifest: Manifest
    unwritten: Mapping[str, bytes] = field(default_factory=dict, repr=False, compare=False)
    """Files by name, while a build still holds them in memory."""
    held: Mapping[str, HeldFile] = field(default_factory=dict, repr=False, compare=False)
    """Open files by name, so that the bundle stays whole while its folder is rebuilt."""
    sha256: str | None = field(default=None, compare=False)
    """Of the manifest's file, which holds the hashes of all the others. None until the bundle is written."""

    def __reduce__(self) -> tuple[Any, ...]:
        """Open files cannot travel to another process."""
        return Bundle, (self.folder, self.manifest, self.unwritten, {}, self.sha256)

    def __fspath__(self) -> str:
        return os.fspath(self.folder)

    @classmethod
    def open(cls, folder: str | os.PathLike[str]) -> "Bundle":
        """The bundle as it is now, whatever is later built in its folder."""
        folder = Path(folder).expanduser()
        while True:
            edition = _edition(folder / MANIFEST)
            manifest = cls._read_manifest(folder)
            sha256 = hashlib.sha256((folder / MANIFEST).read_bytes()).hexdigest()
            held = {file.name: found for file in manifest.files if (found := hold(folder / file.name))}
            # A rebuild removes files only after it has replaced the manifest.
            if edition == _edition(folder / MANIFEST):
                return cls(folder, manifest, held=held, sha256=sha256)

    @staticmethod
    def _read_manifest(folder: Path) -> Manifest:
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
            if version == 1:
                manifest = from_version_1(Manifest.model_validate(fields | {"format_version": FORMAT_VERSION}))
            else:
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
        return manifest

    def require_weights(self) -> None:
        if self.manifest.timing_only:
            raise EdgenetError(
                f"{self.folder} has random weights and is for timing only (`edgenet bench`). "
                "Build it with real --weights to predict."
            )

    def graph(self, precision: str, target: str) -> StoredGraph:
        key, offered = graph_key(precision, target), self.manifest.precisions(target)
        if precision in offered:
            return self.manifest.graphs[key]
        if packed_for := self.manifest.packed_for:
            raise EdgenetError(
                f"{self.folder} has no {precision} graph for {target}: it was packed for {packed_for}, with only "
                f"{' and '.join(self.manifest.precisions(packed_for))}. Use the bundle that it was packed from."
            )
        reason = f": {self.manifest.left_out[key]}" if key in self.manifest.left_out else ""
        raise EdgenetError(
            f"{self.folder} has no {precision} graph for {target}{reason}. "
            f"Choose a precision from {', '.join(offered)}, or build the bundle again"
            f"{' with more varied images, --qat or a higher --max-drop' if reason else ''}."
        )

    def warn_if_wider(self, target: str) -> None:
        """Say why that target gets a wider precision than the bundle was built in, if it does."""
        manifest = self.manifest
        if (precision := manifest.default_precision(target)) != manifest.precision and not manifest.packed_for:
            reason = manifest.left_out.get(graph_key(manifest.precision, target), "the bundle lacks it")
            log.warning("%s runs %s, not %s: %s.", target, precision.upper(), manifest.precision.upper(), reason)

    def size(self, file: StoredFile) -> int:
        if file.name in self.held:
            return self.held[file.name].size()
        path = self.folder / file.name
        if not path.is_file():
            raise EdgenetError(f"{path} is missing. Copy the whole bundle folder, or build it again.")
        return path.stat().st_size

    def read(self, file: StoredFile) -> bytes:
        if file.name in self.unwritten:
            return self.unwritten[file.name]
        path = self.folder / file.name
        if self.size(file) > MAX_FILE_BYTES:
            raise EdgenetError(f"{path} is over {MAX_FILE_BYTES >> 30} GiB, so edgenet did not write it.")
        try:
            content = self.held.get(file.name, path).read_bytes()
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
        """A batch of one stock image, and the FP32 graph's outputs for it."""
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


def _edition(path: Path) -> tuple[int, int] | None:
    """It changes when the file is replaced."""
    try:
        facts = path.stat()
    except OSError:
        return None
    return facts.st_ino, facts.st_mtime_ns


def _sample_problem(card: ModelCard, image: NDArray[Any], outputs: Sequence[NDArray[Any]]) -> str | None:
    if image.dtype != np.uint8 or image.shape != (1, *card.preprocess.size, 3):
        return f"its image has the shape {image.shape}"
    if not outputs or not all(output.shape[:1] != (0,) and output.dtype.kind in "biuf" for output in outputs):
        return "it lacks outputs"
    return None
