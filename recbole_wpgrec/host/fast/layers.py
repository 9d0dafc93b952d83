"""Faster code for the same layers."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from unittest.mock import patch

import torch
from recbole.model.layers import FeedForward
from torch import nn

from recbole_wpgrec.nn.dropout import Dropout
from recbole_wpgrec.nn.gru import GRU


@contextmanager
def faster_layers(model: nn.Module) -> Iterator[None]:
    """A subclass of a layer may compute anything, so it is left alone."""
    with ExitStack() as stack:
        for layer in model.modules():
            if type(layer) is nn.Dropout and layer.p < 1 and not layer.inplace:
                layer.__class__ = Dropout
                stack.callback(setattr, layer, "__class__", nn.Dropout)
            elif type(layer) is nn.GRU:
                layer.__class__ = GRU
                stack.callback(setattr, layer, "__class__", nn.GRU)
            elif type(layer) is FeedForward and layer.intermediate_act_fn == layer.gelu:
                gelu = nn.functional.gelu  # RecBole spells it out in five operations
                stack.enter_context(patch.object(layer, "intermediate_act_fn", gelu))
        yield


def fuse_adam(optimizer: torch.optim.Optimizer) -> None:
    """Take each step in one kernel. An optimiser that has begun keeps its way."""
    if type(optimizer) in (torch.optim.Adam, torch.optim.AdamW) and not optimizer.state:
        for group in optimizer.param_groups:
            if all(x.is_floating_point() and x.is_contiguous() for x in group["params"]):
                group.update(fused=True, foreach=None)
