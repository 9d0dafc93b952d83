"""Loops over sparse rows, which array operations could only do many times slower."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np

# numba has no half precision, so a loop takes such numbers by their bits and looks them up here.
HALVES = np.arange(2**16, dtype=np.uint16).view(np.float16).astype(np.float32)


def compiled(loop: Callable[..., Any]) -> Callable[..., Any]:
    """Compile `loop` when it is first called. Other threads run on while it does."""
    try:
        return numba.njit(loop, nogil=True, cache=True)
    except RuntimeError:  # no folder can be written to, as in a read-only container
        return numba.njit(loop, nogil=True)
