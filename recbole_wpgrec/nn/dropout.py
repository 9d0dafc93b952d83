"""Dropout that does not dominate a CPU step."""

import torch
from torch import Tensor, nn


class Dropout(nn.Dropout):
    """Dropout from 16 random bits an element: several times faster than torch's on a CPU."""

    def forward(self, input: Tensor) -> Tensor:
        if not (self.training and self.p and input.is_cpu):
            return super().forward(input)
        words = torch.empty(-(-input.numel() // 4), dtype=torch.int64).random_(-(2**63), None)
        draws = words.view(torch.int16)[: input.numel()].view(input.shape)
        dropped = int(self.p * 2**16)
        keep = (draws >= dropped - 2**15).view(torch.uint8).to(input.dtype)
        return input * keep.mul_(2**16 / (2**16 - dropped))
