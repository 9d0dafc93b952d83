"""The item table, which both the histories and the candidates read."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import embedding, embedding_bag

from recbole_wpgrec.data.batches import Prefixes
from recbole_wpgrec.data.histories import Histories, Ints, spans
from recbole_wpgrec.nn.arrays import to_device_of


class ItemEmbeddings(nn.Module):
    """E: one learned vector for each item. Item 0 is padding."""

    def __init__(self, item_count: int, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(0.02 * torch.randn(item_count, width))

    def forward(self, items: Ints | None = None) -> Tensor:
        """The vectors of `items`, or of all items: (items, width)."""
        if items is None:
            return self.weight
        # A gradient of the table's size is slow to allocate. Add these rows to one that exists.
        sparse = self.weight.is_cpu and self.weight.grad is not None
        return embedding(to_device_of(self.weight, items), self.weight, sparse=sparse)


class ItemVectors(NamedTuple):
    """The part of E that a batch needs, fetched once: item `i` has `table[rows[i]]`."""

    table: Tensor
    rows: Ints

    def of(self, items: Ints) -> Tensor:
        """The vectors of `items`, which may have any shape."""
        index = to_device_of(self.table, self.rows[items].ravel())
        return self.table.index_select(0, index).unflatten(0, items.shape)


def history_sums(
    prefixes: Prefixes, tables: list[tuple[Tensor, Tensor]], scales: Tensor | None = None
) -> Tensor:
    """The sum of a vector over each whole prefix's n distinct items, over √n.

    The vector joins one row of each table; a table comes with the rows of `prefixes.new_edges`,
    and `scales` weighs those. Each prefix sums the items that are new in it, and then its run.
    """
    like = tables[0][0]
    offsets = to_device_of(like, prefixes.new_edges.offsets[:-1])
    parts = [
        embedding_bag(rows, table, offsets, mode="sum", per_sample_weights=scales)
        for table, rows in tables
    ]
    sums, weights = torch.cat(parts, dim=1) if len(parts) > 1 else parts[0], prefixes.degrees**-0.5
    if not prefixes.share_items:
        return sums * to_device_of(like, weights[:, None])
    counts = np.arange(len(prefixes)) + 1 - prefixes.earlier
    so_far = Histories.from_lengths(spans(prefixes.earlier, counts), counts)
    return embedding_bag(
        to_device_of(like, so_far.items),
        sums,
        to_device_of(like, so_far.offsets[:-1]),
        mode="sum",
        per_sample_weights=to_device_of(like, weights[so_far.owners]),
    )
