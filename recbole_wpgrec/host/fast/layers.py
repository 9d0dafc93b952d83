"""Faster code for the same layers."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch
from recbole.model.layers import FeedForward
from torch import nn

from recbole_wpgrec.host.swapping import swapped
from recbole_wpgrec.nn.dropout import Dropout
from recbole_wpgrec.nn.gelu import gelu
from recbole_wpgrec.nn.gru import GRU

_FASTER = {nn.Dropout: Dropout, nn.GRU: GRU}


@contextmanager
def faster_layers(model: nn.Module) -> Iterator[None]:
    """A subclass of a layer may compute anything, so it is left alone."""
    with ExitStack() as stack:
        for layer in model.modules():
            kind = type(layer)
            if kind in _FASTER and not (kind is nn.Dropout and (layer.p == 1 or layer.inplace)):
                layer.__class__ = _FASTER[kind]
                stack.callback(setattr, layer, "__class__", kind)
            elif kind is FeedForward and layer.intermediate_act_fn == layer.gelu:
                stack.enter_context(swapped(layer, "intermediate_act_fn", gelu))  # not five steps
        yield


def fuse_adam(optimizer: torch.optim.Optimizer) -> None:
    """Take each step in one kernel. An optimiser that has begun keeps its way."""
    if type(optimizer) in (torch.optim.Adam, torch.optim.AdamW) and not optimizer.state:
        for group in optimizer.param_groups:
            if all(x.is_floating_point() and x.is_contiguous() for x in group["params"]):
                group.update(fused=True, foreach=None)
