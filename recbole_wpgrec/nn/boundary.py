"""Stage 1: learned tokens at both ends of a history."""

import torch
from torch import Tensor, nn


class BoundaryTokens(nn.Module):
    """τ tokens before the history, and τ after it. τ may be 0."""

    weight: Tensor

    def __init__(self, tau: int, width: int) -> None:
        super().__init__()
        if tau:
            self.weight = nn.Parameter(0.02 * torch.randn(2 * tau, width))
        else:
            self.register_buffer("weight", torch.empty(0, width), persistent=False)

    def forward(self) -> Tensor:
        return self.weight  # (2τ, width)
