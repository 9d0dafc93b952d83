"""WPGRecPlus's additions to the band summaries p⁽ᵇ⁾, (rows, bands, width)."""

import torch
from torch import Tensor, nn

from recbole_wpgrec.data.batches import Prefixes
from recbole_wpgrec.nn.arrays import to_device_of
from recbole_wpgrec.nn.embeddings import ItemVectors, history_sums


class Enrichment(nn.ModuleDict):
    """Applies its steps in order. The paper's model has none."""

    def forward(self, summaries: Tensor, prefixes: Prefixes, vectors: ItemVectors) -> Tensor:
        for step in self.values():
            summaries = step(summaries, prefixes, vectors)
        return summaries


class BandGains(nn.Module):
    """A learned gain for each channel of each band, so that a sum keeps the bands apart."""

    def __init__(self, bands: int, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(bands, width))

    def forward(self, summaries: Tensor, *_: object) -> Tensor:
        return summaries * (len(self.weight) * self.weight).to(summaries.dtype)


class WholeHistory(nn.Module):
    """Adds the sum of the n distinct items' vectors over √n, with a gain for each channel."""

    def __init__(self, width: int, dropout: nn.Module) -> None:
        super().__init__()
        self.weight, self.dropout = nn.Parameter(torch.ones(1, width)), dropout

    def forward(self, summaries: Tensor, prefixes: Prefixes, vectors: ItemVectors) -> Tensor:
        rows = to_device_of(summaries, vectors.rows[prefixes.new_edges.items])
        total = history_sums(prefixes, [(vectors.table, rows)])
        return summaries + (self.dropout(total) * self.weight).to(summaries.dtype)[:, None]
