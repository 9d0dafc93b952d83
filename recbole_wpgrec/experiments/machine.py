"""What a result says about the machine that made it."""

import platform
import sys
from importlib.metadata import version
from pathlib import Path

import psutil

_LIBRARIES = ("recbole-wpgrec", "recbole", "torch", "numpy", "scipy", "pandas", "pywavelets")


def versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in _LIBRARIES}


def peak_memory_mb() -> float:
    """The most memory that this process has held."""
    if sys.platform == "linux":  # its getrusage also counts the process that started this one
        peak = Path("/proc/self/status").read_text().partition("VmHWM:")[2]
        if peak:  # some containers do not give it
            return int(peak.split()[0]) / 2**10
    if sys.platform == "win32":
        return psutil.Process().memory_info().peak_wset / 2**20
    import resource

    unit = 1 if sys.platform == "darwin" else 2**10  # bytes
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 2**20
