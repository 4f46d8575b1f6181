"""ONNX in, plan out. This runs in the process that `build_process` starts."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from edgenet.backends.tensorrt.library import Library, load_library
from edgenet.errors import EdgenetError


@dataclass(frozen=True)
class Order:
    module: str
    onnx: bytes
    precision: str
    input_shape: tuple[int, int, int, int]
    dynamic_batch: bool


@dataclass(frozen=True)
class Built:
    plan: bytes
    layer_listing: str


def build(order: Order, report_progress: Callable[[int, int], None]) -> Built:
    library = load_library(order.module)
    trt = library.trt
    with library.checking("build the plan") as check:
        builder = trt.Builder(library.logger)
        flags = library.precision_flags(order.precision, dla=False)
        network = check(library.create_network(builder, strongly_typed=flags is None))
        parser = trt.OnnxParser(network, library.logger)
        _parse(library, parser, order.onnx)
        config = builder.create_builder_config()
        config.profiling_verbosity = trt.ProfilingVerbosity.DETAILED
        if order.dynamic_batch:
            profile = builder.create_optimization_profile()
            profile.set_shape(network.get_input(0).name, (1, *order.input_shape[1:]), *[order.input_shape] * 2)
            config.add_optimization_profile(profile)
        _monitor = library.watch_progress(config, report_progress)
        return Built(bytes(check(builder.build_serialized_network(network, config))), library.layer_listing)


def _parse(library: Library, parser: Any, onnx: bytes) -> None:
    if not parser.parse(onnx):
        problems = " ".join(str(parser.get_error(index)) for index in range(min(parser.num_errors, 3)))
        raise EdgenetError(f"TensorRT {library.version} cannot read the graph: {problems}")
