"""Stage 7: cross-entropy over the whole catalogue, a few rows at a time."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from recbole_wpgrec.data.histories import Histories
from recbole_wpgrec.nn.arrays import beside

_CHUNK_SCORES = {"cpu": 2**20, "cuda": 2**26}  # on a CPU, few enough to stay in the cache
_ROW_BLOCK = 96  # matrix products are fastest on round numbers of rows
_LOG2_E = math.log2(math.e)


def softmax_dtype(precision: str, like: Tensor) -> torch.dtype:
    """The type for the softmax's matrix products: `auto` takes bfloat16 where it is native."""
    if precision == "auto":
        native = (
            torch.cuda.is_bf16_supported(including_emulation=False)
            if like.is_cuda
            else torch.cpu._is_avx512_bf16_supported()
        )
        return torch.bfloat16 if native else like.dtype
    return torch.bfloat16 if precision == "bfloat16" else like.dtype


class _ChunkedCrossEntropy(torch.autograd.Function):
    """Computes the gradient along with the loss, so no rows × items matrix outlives its chunk.

    A chunk is (items, rows) and its scores, like `offsets`, are in bits: on a CPU, that product and
    2ˣ are each up to twice as fast as the transposed product and eˣ.
    """

    @staticmethod
    def forward(
        ctx: Any,
        users: Tensor,
        items: Tensor,
        targets: Tensor,
        dtype: torch.dtype,
        offsets: Tensor | None,
        hidden: Histories | None,
    ) -> Tensor:
        user_gradient, item_gradient = torch.empty_like(users), torch.zeros_like(items)
        losses = users.new_empty(len(users))
        queries, keys = (_LOG2_E * users).to(dtype), items.to(dtype)
        fitting = _CHUNK_SCORES.get(users.device.type, 2**20) // len(items)
        step = max(fitting // _ROW_BLOCK, 1) * _ROW_BLOCK
        buffer = queries.new_empty(min(step, len(users)) * len(items))
        for start in range(0, len(users), step):
            rows = slice(start, start + step)
            chunk, target = queries[rows], targets[None, rows]
            scores = buffer[: len(chunk) * len(items)].view(len(items), -1)
            torch.mm(keys, chunk.T, out=scores)
            if offsets is not None:
                scores += offsets[:, None]
            if hidden is not None:
                pairs = slice(hidden.offsets[start], hidden.offsets[start + len(chunk)])
                cells = hidden.items[pairs] * len(chunk) + hidden.owners[pairs] - start
                scores.view(-1).index_fill_(0, beside(users, cells), -torch.inf)
            own_scores = scores.sub_(scores.amax(0)).gather(0, target)[0]
            totals = scores.exp2_().sum(0)
            losses[rows] = totals.to(users.dtype).log2() - own_scores
            errors = scores.scatter_add_(0, target, -totals[None])  # each times its row's total
            user_gradient[rows] = (keys.T @ errors / totals).T
            scaled = (users[rows] / totals[:, None]).to(dtype)
            if dtype == items.dtype:
                item_gradient.addmm_(errors, scaled)
            else:
                item_gradient += errors @ scaled
        ctx.save_for_backward(user_gradient, item_gradient)
        return losses.mean() / _LOG2_E

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        user_gradient, item_gradient = ctx.saved_tensors
        scale = gradient / len(user_gradient)
        return user_gradient * scale, item_gradient * scale, None, None, None, None


def cross_entropy(
    users: Tensor,
    items: Tensor,
    targets: Tensor,
    dtype: torch.dtype,
    *,
    chances: np.ndarray | None = None,
    hidden: Histories | None = None,
    smoothing: float = 0,
) -> Tensor:
    """The mean of −log softmax(users · itemsᵀ)[target], with the products in `dtype`.

    If `items` are a sample, each was drawn with its probability in `chances`. A row's `hidden`
    items stay out of its softmax. `smoothing` moves that share of each target to the mean item.
    """
    weights = items.new_ones(len(items)) if chances is None else beside(items, 1 / chances)
    offsets = None if chances is None else weights.log2()
    loss = _ChunkedCrossEntropy.apply(users, items, targets, dtype, offsets, hidden)
    if not smoothing:
        return loss
    surplus = items.index_select(0, targets) - (weights / weights.sum()) @ items
    return loss + smoothing * torch.linalg.vecdot(users, surplus).mean()
