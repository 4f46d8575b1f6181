"""What every back end provides."""

import queue
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Protocol, runtime_checkable

from numpy.typing import NDArray

from edgenet.backends.cuda.frames import GpuFrame
from edgenet.bundle.folder import Bundle
from edgenet.bundle.manifest import StoredGraph
from edgenet.bundle.preprocess import Image, NetworkInput, Size
from edgenet.errors import EdgenetError

CLOSED = "This engine is closed. Load the bundle again."
PROFILED_RUNS = 20
LayerKind = Literal["convolution", "concat", "reformat", "pointwise", "pool", "other"]


class FrameLayout(NamedTuple):
    """How a frame's bytes lie in memory."""

    height: int
    width: int
    channels: int
    row_bytes: int


class WholeFrame(NamedTuple):
    """A frame that the session is to resize."""

    pixels: Image | GpuFrame
    layout: FrameLayout

    @property
    def frame_size(self) -> Size:
        return self.layout.height, self.layout.width


@dataclass(frozen=True)
class Job:
    """One graph of a bundle, and how to run it."""

    bundle: Bundle
    graph: StoredGraph
    precision: str
    device: str | None = None
    threads: int | None = None
    """CPU threads; the default is every core."""
    streams: int = 1
    """How many `run` calls may compute at the same time."""
    gpu_resize: tuple[Size, ...] = ()
    """The sizes of the frames that a GPU is to resize."""
    candidate_outputs: int = 0
    """How many outputs have a row for each of a detector's candidates, beginning with boxes and scores."""
    whole: bool = False
    """Every candidate will be wanted, so the engine need not be able to leave any out."""

    def onnx(self) -> bytes:
        return self.bundle.onnx(self.graph)

    @property
    def input_shape(self) -> tuple[int, int, int, int]:
        """The largest input: batch, height, width, 3."""
        return (self.bundle.manifest.batch, *self.bundle.manifest.model.preprocess.size, 3)


@dataclass(frozen=True)
class Layer:
    """A kernel of a built engine, as the vendor's library reports it."""

    name: str
    kind: LayerKind
    precision: str
    """The type that it reads: int8, fp16, fp32 or the vendor's own word."""
    milliseconds: float | None = None


class Session(Protocol):
    hardware: str

    def run(self, images: Image) -> list[NDArray[Any]]:
        """Outputs for a uint8 NHWC batch, in the graph's order. Safe from any thread; the caller owns the arrays."""

    def close(self) -> None:
        """Release the engine. Closing twice is harmless; `run` afterwards raises EdgenetError."""


@runtime_checkable
class SparseSession(Session, Protocol):
    """A detector's on a CPU, which saves work on the candidates that do not pass."""

    def candidates(self, image: Image, confidence: float) -> list[NDArray[Any]]:
        """One image's outputs. Candidates with no score higher than `confidence` may be left out."""


@runtime_checkable
class GpuSession(Session, Protocol):
    """One that also does work before and after the network."""

    @property
    def downloaded_bytes(self) -> int:
        """Of outputs, since it opened."""

    def take_whole(self, frame: Image | GpuFrame) -> WholeFrame | None:
        """None if the host has to resize the frame."""

    def infer(self, inputs: Sequence[NetworkInput | WholeFrame], confidence: float | None) -> list[list[NDArray[Any]]]:
        """Each input's outputs, for at most one batch. Scores no higher than `confidence` may be 0 or left out."""


class ContextPool:
    """Execution contexts, each of which serves one thread at a time."""

    def __init__(self, contexts: list[Any]) -> None:
        self._idle: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._size = len(contexts)
        for context in contexts:
            self._idle.put(context)

    @contextmanager
    def borrow(self) -> Iterator[Any]:
        context = self._idle.get()
        try:
            if context is None:
                raise EdgenetError(CLOSED)
            yield context
        finally:
            self._idle.put(context)

    def close(self) -> None:
        """Waits for the runs in flight."""
        size, self._size = self._size, 0
        for _ in range(size):
            self._idle.get()
        self._idle.put(None)


class Backend(Protocol):
    name: str
    target: str
    """Which of a bundle's INT8 graphs it takes."""
    on_cpu: bool

    def why_not_installed(self) -> str | None:
        """What is missing and how to install it, or None if engines can be built."""

    def why_cannot_run(self) -> str | None:
        """Why engines cannot run on this machine, or None if they can. Cheap, since choosing a default asks it."""

    def require(self, precision: str, device: str | None) -> None:
        """Raise EdgenetError unless the device exists and offers the precision."""

    def engine_facts(self, device: str | None) -> dict[str, object]:
        """The library's `version` and the kind of device. Engines and their timings hold wherever these are equal."""

    def open(self, job: Job) -> Session: ...

    def layers(self, job: Job) -> list[Layer]:
        """Build the engine and list its kernels, with their times where it can run."""
