"""Many row lookups in one table, with one gradient for all of them."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from recbole_wpgrec.data.histories import Ints


class _GatherGroups(torch.autograd.Function):
    """Separate lookups would each make, and then add up, a gradient of the table's full size."""

    @staticmethod
    def forward(ctx: Any, table: Tensor, groups: list[Ints]) -> tuple[Tensor, ...]:
        index = torch.from_numpy(np.concatenate(groups, axis=None)).to(table.device)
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
