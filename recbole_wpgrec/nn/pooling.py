"""Stage 3: attention in each subband, without ever forming the subbands.

Each of `groups` holds the places in `tokens` of rows of one length, and has its transform in
`operators`. Logits are (bands, time, rows), one tensor a group.
"""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn

from recbole_wpgrec.data.histories import Ints
from recbole_wpgrec.nn.gather import gather_groups

_GAIN = 10  # the extensions' logits are scaled up, so that Adam moves them faster


def _band_keys(keys: Tensor, groups: list[Ints], operators: list[Tensor]) -> Iterator[Tensor]:
    """W z⁽ᵇ⁾ = M_b (X W): only the narrow keys are transformed. Each is (bands × time, −1)."""
    signals = gather_groups(keys, [group.T for group in groups])
    return (m.flatten(0, 1) @ x.flatten(1) for m, x in zip(operators, signals, strict=True))


class AdditiveAttention(nn.Module):
    """The logit is v_bᵀ tanh(W z_t⁽ᵇ⁾).

    As tanh(x) = 2 σ(2x) − 1 and the softmax ignores the 1, this uses σ, which is much faster.
    """

    def __init__(self, width: int, attention_width: int, bands: int) -> None:
        super().__init__()
        self.project = nn.Linear(width, attention_width, bias=False)  # W
        self.context = nn.Parameter(torch.randn(bands, 1, attention_width) / attention_width**0.5)

    def forward(self, tokens: Tensor, groups: list[Ints], operators: list[Tensor]) -> list[Tensor]:
        bands, _, width = self.context.shape
        keys = _band_keys(2 * self.project(tokens), groups, operators)
        context, logits = 2 * self.context, []
        for group, key in zip(groups, keys, strict=True):
            hidden = key.sigmoid_().view(bands, -1, width)
            logits.append(torch.bmm(context, hidden.mT).view(bands, *group.T.shape))
        return logits


class QueryAttention(nn.Module):
    """An extension: the logit is ⟨v_b + U_b x_T, W z_t⁽ᵇ⁾⟩, with x_T the latest item."""

    def __init__(self, width: int, attention_width: int, bands: int, tau: int) -> None:
        super().__init__()
        self.project = nn.Linear(width, attention_width, bias=False)  # W
        self.query = nn.Linear(width, bands * attention_width)  # U and v
        self.tau = tau

    def forward(self, tokens: Tensor, groups: list[Ints], operators: list[Tensor]) -> list[Tensor]:
        width = self.project.out_features
        keys = _band_keys(_GAIN / width**0.5 * self.project(tokens), groups, operators)
        [latest] = gather_groups(tokens, [np.concatenate([g[:, -1 - self.tau] for g in groups])])
        queries = self.query(_GAIN * latest).view(len(latest), -1, width).transpose(0, 1)
        return [
            (key.view(len(query), -1, *query.shape[1:]) * query[:, None]).sum(3)
            for key, query in zip(keys, queries.split([*map(len, groups)], 1), strict=True)
        ]


class RecencyBias(nn.Module):
    """An extension: adds a learned logit for each band and each distance from the end."""

    def __init__(self, bands: int, window: int, tau: int) -> None:
        super().__init__()
        ages = (torch.arange(window + 2 * tau).flip(0) - tau).abs()
        steepness = torch.tensor([1.0] + [2.0] * (bands - 1))  # details matter only when recent
        self.weight = nn.Parameter(-torch.outer(steepness, ages.log1p()) / _GAIN)

    def forward(self, logits: list[Tensor]) -> list[Tensor]:
        bias = _GAIN * self.weight[..., None]
        return [group + bias[:, -group.shape[1] :] for group in logits]


def pool(operator: Tensor, attention: Tensor, signal: Tensor) -> Tensor:
    """Return p⁽ᵇ⁾ = Σ_t a_t z_t⁽ᵇ⁾ = (M_bᵀ a)ᵀ X, (rows, bands, width), for X (rows, time, d)."""
    return torch.bmm(torch.bmm(operator.mT, attention).permute(2, 0, 1).contiguous(), signal)
