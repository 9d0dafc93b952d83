"""Stage 3: the logits by which each subband's steps are pooled, (rows, bands, time)."""

import torch
from torch import Tensor, nn

from recbole_wpgrec.nn.products import Linear
from recbole_wpgrec.nn.subbands import Subbands

_GAIN = 10  # the extensions' logits are scaled up, so that Adam moves them faster


class EvenAttention(nn.Module):
    """All steps count alike."""

    def forward(self, subbands: Subbands) -> Tensor:
        return subbands.vectors.new_zeros(()).expand(subbands.shape)


class AdditiveAttention(nn.Module):
    """The logit is v_bᵀ tanh(W z_t⁽ᵇ⁾).

    As tanh(x) = 2 σ(2x) − 1 and the softmax ignores the 1, this uses σ, which is much faster.
    """

    def __init__(self, width: int, attention_width: int, bands: int) -> None:
        super().__init__()
        self.project = Linear(width, attention_width, bias=False)  # W
        self.context = nn.Parameter(torch.randn(bands, 1, attention_width) / attention_width**0.5)

    def forward(self, subbands: Subbands) -> Tensor:
        return subbands.map(
            lambda x: 2 * self.project(x),
            lambda keys: torch.bmm(keys.sigmoid(), 2 * self.context.mT).squeeze(2),
        )


class QueryAttention(nn.Module):
    """An extension: the logit is ⟨v_b + U_b x_T, W z_t⁽ᵇ⁾⟩, with x_T the latest item."""

    def __init__(self, width: int, attention_width: int, bands: int) -> None:
        super().__init__()
        self.project = Linear(width, attention_width, bias=False)  # W
        self.query = Linear(width, bands * attention_width)  # U and v

    def forward(self, subbands: Subbands) -> Tensor:
        width = self.project.out_features
        queries = _GAIN / width**0.5 * self.query(_GAIN * subbands.latest)
        return subbands.inner(self.project, queries.unflatten(1, (-1, width)))


class RecencyBias(nn.Module):
    """An extension: a learned logit for each band and each distance from the end."""

    def __init__(self, bands: int, window: int, tau: int) -> None:
        super().__init__()
        ages = (torch.arange(window + 2 * tau).flip(0) - tau).abs()
        steepness = torch.tensor([1.0] + [2.0] * (bands - 1))  # details matter only when recent
        self.weight = nn.Parameter(-torch.outer(steepness, ages.log1p()) / _GAIN)

    def forward(self, subbands: Subbands) -> Tensor:
        return _GAIN * self.weight[:, -subbands.time :]
