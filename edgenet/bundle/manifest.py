"""What a bundle says of itself."""

import hashlib
import json
import math
from typing import Annotated, Literal, get_args

from pydantic import Field, model_validator

from edgenet.bundle.card import ModelCard
from edgenet.bundle.record import Record

FORMAT_VERSION = 2
MAX_BATCH = 1024
MAX_BATCH_PIXELS = 1 << 28
STRONGLY_TYPED = "int8-tensorrt-typed"
"""The key of TensorRT's INT8 graph with its other layers in FP16, for the versions that take no precision flags."""

Precision = Literal["int8", "fp16", "fp32"]


class StoredFile(Record):
    name: Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9.-]*\.(onnx|npz)$")]
    sha256: Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]


class Check(Record):
    """A graph against FP32, on images that took no part in calibration."""

    source: str
    images: int
    backend: str | None = None
    """The one that computed the graph. None if it was simulated."""
    agreement: float | None
    """Percent of the FP32 answers that the engine repeats."""
    output_error: float
    """Root-mean-square difference of the outputs, relative to their spread."""
    drop: float
    """The best estimate of the points of accuracy lost, from the outputs and any labels."""
    drop_interval: tuple[float, float]
    """With 95% confidence."""
    drop_elsewhere: float | None = None
    """The estimate for other light and other scenes."""
    scores: dict[str, float] = Field(default_factory=dict)
    fp32_scores: dict[str, float] = Field(default_factory=dict)


class StoredGraph(StoredFile):
    tolerance: Annotated[float, Field(gt=0)]
    """The relative error on the known-answer sample above which an engine of this graph is faulty."""
    check: Check | None = None
    float_layers: tuple[str, ...] = ()
    """Convolutions that are deliberately not quantised."""


class Calibration(Record):
    source: str
    images: int
    method: str
    float_layers: tuple[str, ...] = ()
    """Those of the graph that the build was asked for."""


class BuiltEngine(Record):
    """What `build` found when it made an engine on its own machine."""

    backend: str
    hardware: str | None
    """None if the engine was built but could not run there."""
    convolutions: dict[str, int]
    """How many convolution kernels read each precision."""
    latency_ms: dict[str, float]
    """The median for each precision that was timed."""
    busy_cpu: bool = False
    """Other work disturbed that timing."""


class Manifest(Record):
    format_version: Literal[2] = 2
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
    left_out: dict[str, str] = Field(default_factory=dict)
    """The graphs that never run, by key, each with its reason."""
    packed_for: str | None = None
    """The target whose graphs alone `edgenet pack` kept."""
    sample: StoredFile
    calibration: Calibration | None = None
    check: Check | None = None
    """Of the graph that the build was asked for."""
    engine: BuiltEngine | None = None

    @model_validator(mode="after")
    def _fits_in_memory(self) -> "Manifest":
        if problem := oversized_batch(self.batch, self.model):
            raise ValueError(problem)
        return self

    @property
    def timing_only(self) -> bool:
        return self.model.origin == "random"

    def precisions(self, target: str) -> list[str]:
        """Those whose graphs passed and suit the target, narrowest first."""
        served = self.graphs.keys() - self.left_out.keys()
        return [precision for precision in get_args(Precision) if graph_key(precision, target) in served]

    def default_precision(self, target: str) -> str:
        """The bundle's own, or else the fastest that passed. FP16 is faster than FP32 only on a GPU."""
        offered = self.precisions(target)
        if self.precision in offered:
            return self.precision
        return "fp16" if "fp16" in offered and target == "tensorrt" else "fp32"

    def strongly_typed(self, graph: StoredGraph) -> StoredGraph:
        """The form of a graph that suits TensorRT 11 and RTX, which may be the graph itself."""
        served = {key: one for key, one in self.graphs.items() if key not in self.left_out}
        plain = served.get(graph_key("int8", "tensorrt"))
        return served.get(STRONGLY_TYPED, graph) if plain and plain.sha256 == graph.sha256 else graph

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
