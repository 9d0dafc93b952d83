"""Matrix products through oneDNN. On AMD's processors, torch's default takes twice as long."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.backends import mkldnn

_WORTHWHILE = 2**22  # multiplications; oneDNN first compiles a kernel for each new shape


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, left: Tensor, right: Tensor) -> Tensor:
        ctx.save_for_backward(left, right)
        return torch.ops.mkldnn._linear_pointwise(left, right.T, None, "none", [], "")

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor | None]:
        (left, right), (for_left, for_right) = ctx.saved_tensors, ctx.needs_input_grad
        left_gradient = product(gradient, right.T) if for_left else None
        if not for_right:
            return left_gradient, None
        if left.shape[1] <= gradient.shape[1]:  # a transposed left factor is copied: take the less
            return left_gradient, product(left.T, gradient)
        return left_gradient, product(gradient.T, left).T


def product(left: Tensor, right: Tensor) -> Tensor:
    """`left @ right`, where `right` is a matrix."""
    is_large = left.numel() * right.shape[1] >= _WORTHWHILE
    is_float32 = left.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    if is_large and is_float32 and left.is_cpu and mkldnn.is_available():
        return _Product.apply(left.flatten(0, -2), right).unflatten(0, left.shape[:-1])
    return left @ right


class _Gram(torch.autograd.Function):
    """Both factors' gradients come from one product."""

    @staticmethod
    def forward(ctx: Any, signal: Tensor) -> Tensor:
        ctx.save_for_backward(signal)
        return signal @ signal.mT

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        return (gradient + gradient.mT) @ ctx.saved_tensors[0]


def gram_matrices(signal: Tensor) -> Tensor:
    """`signal @ signal.mT`."""
    return _Gram.apply(signal) if signal.requires_grad else signal @ signal.mT


def linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """torch's `linear`, by `product`."""
    outputs = product(inputs, weight.T)
    return outputs if bias is None else outputs + bias.to(outputs.dtype)


class Linear(nn.Linear):
    """torch's `Linear`, by `product`."""

    def forward(self, input: Tensor) -> Tensor:
        return linear(input, self.weight, self.bias)
