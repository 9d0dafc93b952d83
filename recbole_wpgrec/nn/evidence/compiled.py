"""Loops over sparse rows, which array operations could only do many times slower."""

from collections.abc import Callable
from typing import Any

import numba


def compiled(loop: Callable[..., Any]) -> Callable[..., Any]:
    """Compile `loop` when it is first called. Other threads run on while it does."""
    try:
        return numba.njit(loop, nogil=True, cache=True)
    except RuntimeError:  # no folder can be written to, as in a read-only container
        return numba.njit(loop, nogil=True)
