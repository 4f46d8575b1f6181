"""Compile a graph with OpenVINO, run it, and list its kernels."""

import io
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgenet.backends.cpu import CpuBackend, cpu_name
from edgenet.backends.engine_cache import EngineCache
from edgenet.backends.openvino.branches import SCORES
from edgenet.backends.openvino.library import engine_core, lasting_core, library
from edgenet.backends.openvino.sparse_head import SparseHead, open_sparse_head
from edgenet.backends.session import ContextPool, Job, Layer, LayerKind
from edgenet.bundle.preprocess import Image
from edgenet.errors import CompileError

KINDS: dict[str, LayerKind] = {
    "Convolution": "convolution",
    "GroupConvolution": "convolution",
    "Concatenation": "concat",
    "Reorder": "reformat",
    "Convert": "reformat",
    "Transpose": "reformat",
    "Split": "reformat",
    "Eltwise": "pointwise",
    "Subgraph": "pointwise",
    "FakeQuantize": "pointwise",
    "Pooling": "pool",
}
PRECISIONS = {"u8": "int8", "i8": "int8", "f16": "fp16", "f32": "fp32"}
PROFILED_TRIALS = 5
RUNS_PER_TRIAL = 4
TRIAL_MILLISECONDS = 200


def _settings(job: Job) -> dict[str, str]:
    has_fp16 = job.precision == "fp16" and "FP16" in lasting_core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")
    return {
        # Left to itself, OpenVINO computes float layers in bfloat16 wherever the CPU has it.
        "INFERENCE_PRECISION_HINT": "f16" if has_fp16 else "f32",
        "NUM_STREAMS": str(job.streams),
        "INFERENCE_NUM_THREADS": str(job.threads or 0),
        # Pinned threads of two engines, or two processes, would land on the same cores.
        "ENABLE_CPU_PINNING": "NO",
    }


def _compile(job: Job, settings: dict[str, str]) -> Any:
    try:
        model = lasting_core().read_model(job.onnx())
        try:
            return engine_core().compile_model(model, "CPU", settings)
        except RuntimeError as error:
            if "No suitable implementations" not in str(error):
                raise
        # On AVX2, it fuses a large depthwise convolution with a narrow one before it, and then has no kernel for the
        # pair. It fuses none whose shape is open.
        model.reshape([-1, *job.input_shape[1:]])
        return engine_core().compile_model(model, "CPU", settings)
    except RuntimeError as error:
        cause = str(error).strip().splitlines()[-1].rstrip(".")
        raise CompileError(f"OpenVINO cannot compile {job.graph.name}: {cause}. Try --backend onnxruntime.") from error


def _engine(job: Job, settings: dict[str, str]) -> Any:
    if job.precision != "int8":  # Only the INT8 transformations are slow enough to be worth a copy on disk.
        return _compile(job, settings)
    compiled = None

    def export() -> bytes:
        nonlocal compiled
        compiled, stream = _compile(job, settings), io.BytesIO()
        compiled.export_model(stream)
        return stream.getvalue()

    blob = EngineCache(job, "openvino", OpenVinoBackend().engine_facts(None), ".blob").get(export)
    return compiled or engine_core().import_model(io.BytesIO(blob), "CPU", settings)


class OpenVinoSession:
    def __init__(self, compiled: Any, streams: int) -> None:
        self.hardware = cpu_name()
        self._requests = ContextPool([compiled.create_infer_request() for _ in range(streams)])

    def run(self, images: Image) -> list[NDArray[Any]]:
        with self._requests.borrow() as request:
            # Copying into the request's own tensor is quicker than giving it a new one.
            tensor = request.get_input_tensor()
            if len(tensor.data) != len(images):
                tensor.shape = images.shape
            tensor.data[...] = images
            return list(request.infer().to_tuple())

    def close(self) -> None:
        self._requests.close()


class SparseHeadSession(OpenVinoSession):
    def __init__(self, compiled: Any, head: SparseHead, most_calls: float, streams: int) -> None:
        super().__init__(compiled, streams)
        self._heads = ContextPool([head.create_runner() for _ in range(streams)])
        self._most_calls, self._last_calls = most_calls, 0

    def candidates(self, image: Image, confidence: float) -> list[NDArray[Any]]:
        """Both ways give the same results, so the last frame may choose the one that is likely to be quicker."""
        with self._heads.borrow() as head:
            if self._last_calls > self._most_calls:
                outputs = [output[0] for output in self.run(image[None])]
                self._last_calls = head.calls_for(outputs[SCORES], confidence)
            else:
                outputs, self._last_calls = head.infer(image, confidence)
        return outputs

    def close(self) -> None:
        self._heads.close()
        super().close()


class OpenVinoBackend(CpuBackend):
    name = target = "openvino"

    def import_library(self) -> Any:
        return library()

    def open(self, job: Job) -> OpenVinoSession:
        compiled = _engine(job, settings := _settings(job))
        if sparse := open_sparse_head(job, settings, self.engine_facts(None), compiled):
            return SparseHeadSession(compiled, *sparse, job.streams)
        return OpenVinoSession(compiled, job.streams)

    def layers(self, job: Job) -> list[Layer]:
        compiled = _engine(job, _settings(job) | {"PERF_COUNT": "YES"})
        times, layers = _profile(compiled.create_infer_request(), job), []
        constants: set[str] = set()
        for operation in compiled.get_runtime_model().get_ordered_ops():
            name, facts = operation.get_friendly_name(), operation.get_rt_info()
            kind, precision = facts["layerType"].astype(str), facts["runtimePrecision"].astype(str)
            sources = {value.get_node().get_friendly_name() for value in operation.input_values()}
            if kind != "Input" and sources <= constants:  # Weights, and what rearranges them once at the start.
                constants.add(name)
            elif kind not in ("Input", "Output"):
                time = times.get(name, 0.0)
                layers.append(Layer(name, KINDS.get(kind, "other"), PRECISIONS.get(precision, precision), time))
        return layers


def _profile(request: Any, job: Job) -> dict[str, float]:
    """Each layer's mean milliseconds in its fastest trial, since another program may stall any one trial."""
    images, done = np.zeros(job.input_shape, np.uint8), 0

    def totals_after(runs: int) -> dict[str, float]:
        nonlocal done
        for _ in range(runs):
            request.infer([images])
        done += runs
        # A counter is the mean of every run so far, the cold first one included.
        return {one.node_name: one.real_time.total_seconds() * 1000 * done for one in request.profiling_info}

    first = totals_after(1)
    runs = max(1, min(RUNS_PER_TRIAL, int(TRIAL_MILLISECONDS / request.latency)))
    totals = [first, *(totals_after(runs) for _ in range(PROFILED_TRIALS))]
    return {name: max(0.0, min(end[name] - start[name] for start, end in pairwise(totals))) / runs for name in first}
