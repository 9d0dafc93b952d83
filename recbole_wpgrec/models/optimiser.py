"""The optimiser's companions: the learning rate's schedule, and the average of the weights."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

import torch
from torch import Tensor
from torch.optim import Optimizer

_WARM_UP_SHARE, _LAST_RATE = 0.03, 0.05


class Averaged(Protocol):
    unaveraged_weights: Tensor | None  # all in one vector: where the next epoch starts from


def rate_factor(progress: float, decay_share: float) -> float:
    """Warm up, hold, and fall linearly over the last `decay_share` of the training."""
    falling = _LAST_RATE + (1 - _LAST_RATE) * (1 - progress) / decay_share
    return min(progress / _WARM_UP_SHARE, 1, falling)


def weights_of(optimizer: Optimizer) -> list[Tensor]:
    return [*group["params"] for group in optimizer.param_groups]


@contextmanager
def averaging(model: Averaged, optimizer: Optimizer, decay: float, step: int) -> Iterator[None]:
    """Swap in the weights that the optimiser left, average them after each step, and swap back.

    `step` is the number of steps taken so far.
    """
    weights = [weight.detach() for weight in weights_of(optimizer)]
    average = [weight.clone() for weight in weights]
    if (flat := model.unaveraged_weights) is not None:
        pieces = flat.split([weight.numel() for weight in weights])
        for weight, piece in zip(weights, pieces, strict=True):
            weight.copy_(piece.view_as(weight))

    def update(*_: object) -> None:
        nonlocal step
        step += 1
        kept = min(decay, step / (step + 9))  # forget the start
        torch._foreach_lerp_(average, weights, 1 - kept)

    try:
        with optimizer.register_step_post_hook(update):
            yield
    finally:
        model.unaveraged_weights = torch.cat([weight.flatten() for weight in weights])
        torch._foreach_copy_(weights, average)
