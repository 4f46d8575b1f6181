"""Back ends by name. A vendor's library loads only when its back end is used."""

import functools
import logging
import platform

from edgenet.backends.cuda import gpu
from edgenet.backends.onnxruntime import OnnxRuntimeBackend
from edgenet.backends.openvino.backend import OpenVinoBackend
from edgenet.backends.session import Backend
from edgenet.backends.tensorrt.backend import TensorRtBackend
from edgenet.errors import EdgenetError, UsageError

_warn_once = functools.cache(logging.getLogger(__name__).warning)


def _fastest_first() -> list[Backend]:
    """On ARM, OpenVINO computes INT8 graphs in float, where ONNX Runtime has integer kernels for them."""
    on_cpu: list[Backend] = [OpenVinoBackend(), OnnxRuntimeBackend()]
    if platform.machine().lower() in ("aarch64", "arm64"):
        on_cpu.reverse()
    return [TensorRtBackend("tensorrt"), TensorRtBackend("tensorrt-rtx"), *on_cpu]


BACKENDS = {backend.name: backend for backend in _fastest_first()}


def find_backend(name: str) -> Backend:
    """It need not be installed."""
    if name not in BACKENDS:
        raise UsageError(f"There is no back end {name!r}. Choose from {', '.join(BACKENDS)}.")
    return BACKENDS[name]


def choose_backend(name: str | None, device: str | None = None, packed_for: str | None = None) -> Backend:
    """The named back end if it is installed, or else the fastest that can run here on that kind of device.

    `packed_for` is the only target that the bundle has graphs for.
    """
    if name is None:
        reasons = []
        for backend in BACKENDS.values():
            if packed_for not in (None, backend.target) or (device and (device == "cpu") != backend.on_cpu):
                continue
            if (reason := backend.why_cannot_run()) is None:
                return backend
            if not backend.on_cpu and gpu.cuda_version() and backend.why_not_installed() is None:
                _warn_once(f"{backend.name} is passed over: {reason}")
            reasons.append(f"  {backend.name}: {reason}")
        which = f"The bundle was packed for {packed_for}, which cannot" if packed_for else "No back end can"
        raise EdgenetError("\n".join([f"{which} run {f'on {device}' if device else 'here'}.", *reasons]))
    if reason := find_backend(name).why_not_installed():
        raise EdgenetError(f"The {name} back end is not available: {reason}")
    return BACKENDS[name]
