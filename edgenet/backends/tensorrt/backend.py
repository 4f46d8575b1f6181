"""The TensorRT back ends."""

import importlib.util

from edgenet.backends.engine_cache import EngineCache
from edgenet.backends.session import Job, Layer, Session
from edgenet.backends.tensorrt.library import load_library
from edgenet.errors import EdgenetError


class TensorRtBackend:
    target = "tensorrt"

    def __init__(self, name: str) -> None:
        self.name = name
        self._module = name.replace("-", "_")

    def why_not_installed(self) -> str | None:
        if importlib.util.find_spec(self._module):
            return None
        return f"it is not installed. Run `pip install {self.name}`."

    def why_cannot_run(self) -> str | None:
        return "there is no NVIDIA driver."

    def require(self, precision: str, device: str | None) -> None:
        if device is not None:
            raise EdgenetError(f"There is no {device}: {self.why_cannot_run()}")

    def open(self, job: Job) -> Session:
        raise EdgenetError(f"The {self.name} back end cannot run here: {self.why_cannot_run()}")

    def layers(self, job: Job) -> list[Layer]:
        from edgenet.backends.tensorrt.build_process import build_in_child
        from edgenet.backends.tensorrt.builder import Order
        from edgenet.backends.tensorrt.layers import layers_in_log

        facts = {"version": load_library(self._module).version}

        def build() -> bytes:
            dynamic = job.bundle.manifest.dynamic_batch
            built = build_in_child(Order(self._module, job.onnx(), job.precision, job.input_shape, dynamic))
            EngineCache(job, self.name, facts, ".plan").get(lambda: built.plan)
            return built.layer_listing.encode()

        return layers_in_log(EngineCache(job, self.name, facts | {"part": "layers"}, ".txt").get(build).decode())
