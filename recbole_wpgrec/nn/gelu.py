"""A GELU that does not dominate a CPU step."""

from torch import Tensor, nn


def gelu(x: Tensor) -> Tensor:
    """Transposed, `x` bypasses oneDNN.

    That would compile and keep a kernel for each shape, and take ten times as long on small values.
    """
    return nn.functional.gelu(x.mT).mT


class GELU(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return gelu(x)
