"""Take a CNN to the edge: `edgenet.build` makes a bundle and `edgenet.load` runs one."""

import importlib
import os
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

# ONNX Runtime, OpenVINO and the Hugging Face client report usage unless these are set before they load.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("OPENVINO_TELEMETRY_OPTOUT", "1")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

if TYPE_CHECKING:
    from edgenet.errors import EdgenetError as EdgenetError
    from edgenet.measure.accuracy import evaluate as evaluate
    from edgenet.measure.benchmark import benchmark as benchmark
    from edgenet.pipeline import build as build
    from edgenet.runtime.classification import Classification as Classification
    from edgenet.runtime.detections import Detections as Detections
    from edgenet.runtime.display.drawing import draw as draw
    from edgenet.runtime.engine import Engine as Engine
    from edgenet.runtime.engine import load as load
    from edgenet.runtime.events import Event as Event
    from edgenet.runtime.stream import Stream as Stream

# Resolved on first use, so that a camera app never loads the build stack.
_HOMES = {
    "Classification": "runtime.classification",
    "Detections": "runtime.detections",
    "EdgenetError": "errors",
    "Engine": "runtime.engine",
    "benchmark": "measure.benchmark",
    "build": "pipeline",
    "evaluate": "measure.accuracy",
    "load": "runtime.engine",
    "Event": "runtime.events",
    "Stream": "runtime.stream",
    "draw": "runtime.display.drawing",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'edgenet' has no attribute {name!r}")
    return getattr(importlib.import_module(f"edgenet.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
