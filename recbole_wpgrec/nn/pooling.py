"""Stage 3: additive attention in each subband, without ever forming the subbands."""

import torch
from torch import Tensor, nn

_GAIN = 10  # the extensions' logits are scaled up, so that Adam moves them faster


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
        """Return the logits, (bands, time, rows), from `keys`, (time, rows, attention width)."""
        bands, length, _ = operator.shape
        hidden = (operator.flatten(0, 1) @ keys.flatten(1)).sigmoid_()
        logits = torch.bmm(2 * self.context, hidden.view(bands, -1, keys.shape[2]).mT)
        return logits.view(bands, length, -1)


class QueryAttention(nn.Module):
    """An extension: the logit is ⟨v_b + U_b x_T, W z_t⁽ᵇ⁾⟩, with x_T the latest item."""

    def __init__(self, width: int, attention_width: int, bands: int) -> None:
        super().__init__()
        self.project = nn.Linear(width, attention_width, bias=False)  # W
        self.query = nn.Linear(width, bands * attention_width)  # U and v

    def keys(self, tokens: Tensor) -> Tensor:
        return _GAIN / self.project.out_features**0.5 * self.project(tokens)

    def queries(self, latest: Tensor) -> Tensor:
        """Return (bands, rows, attention width)."""
        queries = self.query(_GAIN * latest).view(len(latest), -1, self.project.out_features)
        return queries.transpose(0, 1)

    def forward(self, operator: Tensor, keys: Tensor, queries: Tensor) -> Tensor:
        bands, length, _ = operator.shape
        hidden = (operator.flatten(0, 1) @ keys.flatten(1)).view(bands, length, *keys.shape[1:])
        return (hidden * queries[:, None]).sum(3)


class RecencyBias(nn.Module):
    """An extension: a learned attention logit for each band and each distance from the end."""

    def __init__(self, bands: int, window: int, tau: int) -> None:
        super().__init__()
        ages = (torch.arange(window + 2 * tau).flip(0) - tau).abs()
        steepness = torch.tensor([1.0] + [2.0] * (bands - 1))  # details matter only when recent
        self.weight = nn.Parameter(-torch.outer(steepness, ages.log1p()) / _GAIN)

    def forward(self) -> Tensor:
        """Return (bands, time, 1), to be aligned with the end of a signal."""
        return _GAIN * self.weight[..., None]


def pool(operator: Tensor, attention: Tensor, signal: Tensor) -> Tensor:
    """Return p⁽ᵇ⁾ = Σ_t a_t z_t⁽ᵇ⁾ = (M_bᵀ a)ᵀ X, (rows, bands, width), for X (rows, time, d)."""
    return torch.bmm(torch.bmm(operator.mT, attention).permute(2, 0, 1).contiguous(), signal)
