"""Stage 3: additive attention in each subband, without ever forming the subbands."""

import torch
from torch import Tensor, nn


class AdditiveAttention(nn.Module):
    """a⁽ᵇ⁾ = softmax over t of v_bᵀ tanh(W z_t⁽ᵇ⁾).

    The transform is linear, so W z⁽ᵇ⁾ = M_b (X W): only the narrow keys X W are transformed.
    As tanh(x) = 2 σ(2x) − 1 and the softmax ignores the 1, this uses σ, which is much faster.
    """

    def __init__(self, width: int, attention_width: int, bands: int) -> None:
        super().__init__()
        self.project = nn.Linear(width, attention_width, bias=False)  # W
        self.context = nn.Parameter(torch.randn(bands, 1, attention_width) / attention_width**0.5)

    def keys(self, tokens: Tensor) -> Tensor:
        return 2 * self.project(tokens)

    def forward(self, operator: Tensor, keys: Tensor) -> Tensor:
        """Return a, (bands, time, rows), from `keys`, (time, rows, attention width)."""
        bands, length, _ = operator.shape
        hidden = (operator.flatten(0, 1) @ keys.flatten(1)).sigmoid_()
        logits = torch.bmm(2 * self.context, hidden.view(bands, -1, keys.shape[2]).mT)
        return logits.view(bands, length, -1).softmax(1)


def pool(operator: Tensor, attention: Tensor, signal: Tensor) -> Tensor:
    """Return p⁽ᵇ⁾ = Σ_t a_t z_t⁽ᵇ⁾ = (M_bᵀ a)ᵀ X, (rows, bands, width), for X (rows, time, d)."""
    return torch.bmm(torch.bmm(operator.mT, attention).permute(2, 0, 1).contiguous(), signal)
