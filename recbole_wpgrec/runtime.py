"""Process-wide settings: logging, threads and memory."""

import ctypes
import logging
import platform
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from recbole_wpgrec import parallel
from recbole_wpgrec.errors import InputError


@contextmanager
def logging_to_stderr() -> Iterator[None]:
    """Show our log, unless the caller has set up logging, and hide RecBole's deprecations."""
    logger, handler = logging.getLogger("recbole_wpgrec"), logging.StreamHandler()
    level = logger.level
    if not logger.hasHandlers():
        logger.addHandler(handler)
        logger.setLevel(logging.INFO if parallel.is_first() else logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module=r"recbole\.")
            yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)


@contextmanager
def torch_threads(count: int | None) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(before if count is None else require_count("threads", count))
    try:
        yield
    finally:
        torch.set_num_threads(before)


def reuse_freed_memory() -> None:
    """glibc would return each step's tensors to the system, and the next would fault them in."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3  # from malloc.h
        ctypes.CDLL(None).mallopt(trim_threshold, 2**29)
        ctypes.CDLL(None).mallopt(mmap_threshold, 2**25)  # the most that it accepts


def require_count(name: str, value: int) -> int:
    if not isinstance(value, int) or value < 1:
        raise InputError(f"{name} = {value!r}: expected a whole number, 1 or more")
    return value
