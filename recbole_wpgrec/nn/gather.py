"""Looking up the embeddings of many prefixes without doing the same work twice."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from recbole_wpgrec.data.batches import Prefixes
from recbole_wpgrec.data.histories import Histories, Ints, spans
from recbole_wpgrec.nn.arrays import beside


class _GatherGroups(torch.autograd.Function):
    """Separate lookups would each make, and then add up, a gradient of the table's full size."""

    @staticmethod
    def forward(ctx: Any, table: Tensor, groups: list[Ints]) -> tuple[Tensor, ...]:
        index = beside(table, np.concatenate(groups, axis=None))
        ctx.indices, ctx.shape = index.split([group.size for group in groups]), table.shape
        return tuple(
            table.index_select(0, index).view(*group.shape, -1)
            for index, group in zip(ctx.indices, groups, strict=True)
        )

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        total = gradients[0].new_zeros(ctx.shape)
        for index, gradient in zip(ctx.indices, gradients, strict=True):
            total.index_add_(0, index, gradient.reshape(len(index), -1))
        return total, None


def gather_groups(table: Tensor, groups: list[Ints]) -> tuple[Tensor, ...]:
    """Return `table[group]` for each group."""
    return _GatherGroups.apply(table, groups)


def history_sums(
    prefixes: Prefixes, tables: list[Tensor], item_scale: Tensor | None = None
) -> list[Tensor]:
    """For each table, the sum of its rows over each whole prefix's n distinct items, over √n.

    Each row sums only the items that are new in it, and then the rows of its run so far.
    """
    counts = np.arange(len(prefixes.earlier)) + 1 - prefixes.earlier
    so_far = Histories.from_lengths(spans(prefixes.earlier, counts), counts)
    new = prefixes.new_edges
    items, item_offsets, parts, part_offsets = (
        beside(tables[0], array)
        for array in (new.items, new.offsets[:-1], so_far.items, so_far.offsets[:-1])
    )
    scales = None if item_scale is None else item_scale[items]
    row_scales = beside(tables[0], prefixes.degrees[so_far.owners] ** -0.5)

    def total(table: Tensor) -> Tensor:
        sums = embedding_bag(items, table, item_offsets, mode="sum", per_sample_weights=scales)
        return embedding_bag(parts, sums, part_offsets, mode="sum", per_sample_weights=row_scales)

    return [total(table) for table in tables]
