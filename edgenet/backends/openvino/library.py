"""The OpenVINO library and its cores."""

import ctypes
import functools
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from edgenet.base.forks import Finalizer


@functools.cache
def library() -> Any:
    # The package imports its model converter, which is slow to load and, in older releases, reports every import.
    converter = "openvino.tools.ovc"
    blocked = sys.modules.setdefault(converter, None) is None  # type: ignore[arg-type]
    try:
        import openvino
    finally:
        if blocked:
            del sys.modules[converter]
    return openvino


@functools.cache
def lasting_core() -> Any:
    """It keeps the CPU plugin loaded, and never makes an engine."""
    Finalizer(core := _core_with_plugin())
    return core


def _core_with_plugin() -> Any:
    core = library().Core()
    core.get_property("CPU", "FULL_DEVICE_NAME")
    return core


def engine_core() -> Any:
    """A core for one engine, whose threads end with it.

    A lasting core keeps a closed engine's threads for the next one, and a forked child would wait for them for ever.
    """
    lasting_core()
    with _keeping_signal_stack():
        return _core_with_plugin()


@contextmanager
def _keeping_signal_stack() -> Iterator[None]:
    """On Linux, each instance of the CPU plugin gives its thread a signal stack, and unmaps it when it is freed.

    Freed in another thread or out of order, it leaves that stack in use, and the next signal is a segmentation fault.
    """
    if sys.platform != "linux":
        yield
        return
    sigaltstack, earlier = ctypes.CDLL(None).sigaltstack, (ctypes.c_void_p * 3)()  # The size of a stack_t.
    sigaltstack(None, earlier)
    try:
        yield
    finally:
        sigaltstack(earlier, None)
