"""The extensions between the band summaries and the user's vector."""

import torch
from torch import Tensor, nn


class ChannelGains(nn.Module):
    """A learned gain for each channel of each input, so that a sum keeps the inputs apart."""

    def __init__(self, inputs: int, width: int, start: float = 1) -> None:
        super().__init__()
        self.weight, self.start = nn.Parameter(torch.ones(inputs, width)), start

    def forward(self, inputs: Tensor) -> Tensor:
        return inputs * (self.start * self.weight)


class FeedForward(nn.Module):
    """LN(z + W₂ GELU(W₁ z))."""

    def __init__(self, width: int, hidden_width: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Linear(width, hidden_width), nn.GELU(), nn.Linear(hidden_width, width)
        )
        self.norm = nn.LayerNorm(width)

    def forward(self, users: Tensor) -> Tensor:
        return self.norm(users + self.layers(users))
