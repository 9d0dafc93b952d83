"""One model trained by the processes that torchrun starts. In a lone process, all is a no-op."""

import atexit
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor

from recbole_wpgrec.errors import InputError


def count() -> int:
    return int(os.environ["WORLD_SIZE"]) if dist.is_torchelastic_launched() else 1


def is_launched() -> bool:
    return count() > 1


def place_on_machine() -> tuple[int, int]:
    """This process's number among those of its machine, and their count."""
    if not is_launched():
        return 0, 1
    return int(os.environ["LOCAL_RANK"]), int(os.environ["LOCAL_WORLD_SIZE"])


def require_alone(command: str) -> None:
    if is_launched():
        raise InputError(f"{command} does not run under torchrun; only run does")


@contextmanager
def process_group(device: torch.device) -> Iterator[None]:
    """Join the other processes, if torchrun started this one. They leave together too."""
    if not is_launched():
        yield
        return
    if device.type == "cuda":
        torch.cuda.set_device(device)
    if not dist.is_initialized():
        dist.init_process_group("cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo")
        atexit.register(dist.destroy_process_group)
    yield
    wait()


def _is_shared() -> bool:
    return is_launched() and dist.is_initialized()


def is_first() -> bool:
    """The first process writes the files and the log."""
    return not is_launched() or os.environ["RANK"] == "0"


def wait() -> None:
    anyone(False)


def anyone(condition: bool) -> bool:
    """Whether `condition` holds in any process, so that all take the same branch."""
    if not _is_shared():
        return condition
    flag = torch.tensor(int(condition))
    dist.all_reduce(flag)
    return bool(flag)


def share(length: int) -> np.ndarray:
    """This process's stretch of `range(length)`."""
    rank, size = (dist.get_rank(), dist.get_world_size()) if _is_shared() else (0, 1)
    return np.arange(length * rank // size, length * (rank + 1) // size)


def joined[T](own: list[T]) -> list[T]:
    """All processes' lists, in the order of their shares."""
    if not _is_shared():
        return own
    lists: list[list[T]] = [[] for _ in range(dist.get_world_size())]
    dist.all_gather_object(lists, own)
    return [*entries for entries in lists]


def add_up(total: Tensor) -> Tensor:
    """Sum `total` over the processes, in place."""
    if _is_shared():
        dist.all_reduce(total)
    return total


def add_up_gradients(weights: Sequence[Tensor]) -> None:
    if _is_shared():
        own = [(w.new_zeros(w.shape) if w.grad is None else w.grad).flatten() for w in weights]
        totals = add_up(torch.cat(own)).split([weight.numel() for weight in weights])
        for weight, total in zip(weights, totals, strict=True):
            weight.grad = total.view_as(weight)


def copy_from_first(module: torch.nn.Module) -> None:
    if _is_shared():
        for tensor in module.state_dict().values():
            dist.broadcast(tensor, 0)
