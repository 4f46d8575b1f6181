"""What the CPU back ends share."""

import functools
import importlib.util
import os
import platform
import re
from pathlib import Path
from typing import Any

from edgenet.errors import EdgenetError

VECTOR_FLAG = re.compile(r"\b(?:sse|avx|amx|fma|f16c|asimd|sve|sme|i8mm|bf16)\w*")
KERNEL_LIMITS = ("ONEDNN_MAX_CPU_ISA", "DNNL_MAX_CPU_ISA")


@functools.cache
def _cpuinfo() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    return cpuinfo.read_text().partition("\n\n")[0] if cpuinfo.exists() else ""


def vector_instructions() -> list[str]:
    return VECTOR_FLAG.findall(_cpuinfo())


def cpu_name() -> str:
    """The processor's name, with the instructions that decide its INT8 speed."""
    named = re.search(r"^model name\s*: (.+)", _cpuinfo(), re.MULTILINE)
    name = named[1] if named else platform.processor() or platform.machine()
    flags = vector_instructions()
    best = next((flag for flag in ("amx_int8", "avx512_vnni", "avx_vnni", "avx2", "asimddp") if flag in flags), None)
    return f"{name} ({best})" if best else name


class CpuBackend:
    name: str
    on_cpu = True

    def why_not_installed(self) -> str | None:
        return None if importlib.util.find_spec(self.name) else f"it is not installed. Run `pip install {self.name}`."

    def why_cannot_run(self) -> str | None:
        if reason := self.why_not_installed():
            return reason
        try:
            self.import_library()
        except (ImportError, OSError) as error:
            return f"it does not load ({error}). Run `pip install --force-reinstall {self.name}`."
        return None

    def import_library(self) -> Any:
        return importlib.import_module(self.name)

    def engine_facts(self, device: str | None) -> dict[str, object]:
        """Virtual machines of one name differ in their instructions, and an engine runs only with its own."""
        kernels = [*vector_instructions(), *map(os.environ.get, KERNEL_LIMITS)]
        return {"version": self.import_library().__version__, "cpu": cpu_name(), "kernels": kernels}

    def require(self, precision: str, device: str | None) -> None:
        if device not in (None, "cpu"):
            raise EdgenetError(f"The {self.name} back end runs on the CPU, not on {device!r}. Use a TensorRT back end.")
