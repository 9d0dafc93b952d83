"""Process-wide settings: logging, the device, threads and memory."""

import ctypes
import logging
import os
import platform
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

lazy import torch

from recbole_wpgrec.errors import InputError
lazy from recbole_wpgrec import parallel


@contextmanager
def logging_to_stderr() -> Iterator[None]:
    """Show our log, unless the caller has set up logging, and hide RecBole's deprecations."""
    logger, handler = logging.getLogger("recbole_wpgrec"), logging.StreamHandler()
    level = logger.level
    if not logger.hasHandlers():
        logger.addHandler(handler)
        is_later_process = "TORCHELASTIC_RUN_ID" in os.environ and os.environ["RANK"] != "0"
        logger.setLevel(logging.ERROR if is_later_process else logging.INFO)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module=r"recbole\.")
            yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)


def choose_device(gpu_id: object) -> torch.device:
    """This process's GPU among those that `gpu_id` lists. Without any, the CPU."""
    text = ",".join(map(str, gpu_id)) if isinstance(gpu_id, list | tuple) else str(gpu_id)
    if gpu_id is None or text in ("", "-1"):
        return torch.device("cpu")
    if not re.fullmatch(r"all|\d+(, ?\d+)*", text):
        raise InputError(f"gpu_id = {gpu_id!r}: expected GPU numbers such as 0 or [0, 1], or null")
    if not torch.cuda.is_available():
        return torch.device("cpu")
    present = range(torch.cuda.device_count())
    numbers = present if text == "all" else [int(number) for number in text.split(",")]
    if max(numbers) not in present:
        raise InputError(f"gpu_id = {gpu_id!r}: the GPUs here are {list(present)}")
    place, processes = parallel.place_on_machine()
    if processes > len(numbers):
        raise InputError(
            f"torchrun has started {processes} processes for the GPUs {list(numbers)}. Start one "
            "for each GPU, or give --use_gpu=false"
        )
    return torch.device("cuda", numbers[place])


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
