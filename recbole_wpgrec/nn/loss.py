"""Stage 7: cross-entropy over the whole catalogue, a few rows at a time."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from recbole_wpgrec.data.histories import Histories
from recbole_wpgrec.nn.arrays import to_device_of
from recbole_wpgrec.nn.products import product

_CPU_CHUNK, _DEVICE_CHUNK = 2**20, 2**26  # scores; on a CPU, few enough to stay in the cache
_ROW_BLOCK = 96  # matrix products are fastest on round numbers of rows
_SAFE_BITS = 60  # totals within 2^±60 are far from the ends of float32 and bfloat16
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
        weights: Tensor | None,
        hidden: Histories | None,
        smoothing: float,
    ) -> Tensor:
        user_gradient, item_gradient = torch.empty_like(users), torch.empty(0)
        losses = users.new_empty(len(users))
        offsets = None if weights is None else weights.log2().to(dtype)
        queries, keys = (_LOG2_E * users).to(dtype), items.to(dtype)
        transposed = keys.T.contiguous()  # or each product would copy it
        fitting = (_CPU_CHUNK if users.is_cpu else _DEVICE_CHUNK) // len(items)
        step = max(fitting // _ROW_BLOCK, 1) * _ROW_BLOCK
        for start in range(0, len(users), step):
            rows = slice(start, start + step)
            chunk = queries[rows]
            own = targets[rows], torch.arange(len(chunk), device=chunk.device)
            # Each row's maximum costs a CPU as much as two products; only extreme scores need it.
            for is_shifted in (False, True) if users.is_cpu else (True,):
                scores = product(keys, chunk.T)
                if offsets is not None:
                    scores += offsets[:, None]
                if hidden is not None:
                    cells = to_device_of(users, _cells(hidden, start, len(chunk)))
                    scores.view(-1).index_fill_(0, cells, -torch.inf)
                if is_shifted:
                    scores -= scores.amax(0)
                own_scores = scores[own]
                totals = scores.exp2_().sum(0)
                if is_shifted or totals.log2().abs().max() < _SAFE_BITS:
                    break
            losses[rows] = totals.to(users.dtype).log2() - own_scores
            errors = scores.index_put_(own, own_scores.exp2() - totals)  # times the row's total
            user_gradient[rows] = (product(transposed, errors) / totals).T
            share = product(errors, (users[rows] / totals[:, None]).to(dtype))
            item_gradient = item_gradient.add_(share) if start else share.to(items.dtype)
        loss = losses.sum()
        if smoothing:  # adds smoothing × (the target's score − the mean score)
            shares = items.new_ones(len(items)) if weights is None else weights
            shares = shares / shares.sum()
            surplus = items.index_select(0, targets).sub_(shares @ items)
            loss += smoothing * _LOG2_E * (users.flatten() @ surplus.flatten())
            user_gradient.add_(surplus, alpha=smoothing)
            item_gradient.index_add_(0, targets, users, alpha=smoothing)
            item_gradient.addmm_(shares[:, None], users.sum(0, keepdim=True), alpha=-smoothing)
        ctx.save_for_backward(user_gradient, item_gradient)
        return loss / (_LOG2_E * len(users))

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        user_gradient, item_gradient = ctx.saved_tensors
        scale = gradient / len(user_gradient)
        return user_gradient * scale, item_gradient * scale, None, None, None, None, None


def _cells(hidden: Histories, start: int, count: int) -> np.ndarray:
    """Where the items of `count` rows of `hidden`, from `start`, lie in their flattened chunk."""
    offsets = hidden.offsets[start : start + count + 1]
    rows = np.repeat(np.arange(count), np.diff(offsets))
    return hidden.items[offsets[0] : offsets[-1]] * count + rows


def cross_entropy(
    users: Tensor,
    items: Tensor,
    targets: Tensor,
    dtype: torch.dtype,
    *,
    inclusion_probabilities: np.ndarray | None = None,
    hidden: Histories | None = None,
    smoothing: float = 0,
) -> Tensor:
    """The mean of −log softmax(users · itemsᵀ)[target], with the products in `dtype`.

    If `items` are a sample, each was drawn with its `inclusion_probabilities`. A row's `hidden`
    items stay out of its softmax. `smoothing` moves that share of each target to the mean item.
    """
    weights = None
    if inclusion_probabilities is not None:
        weights = to_device_of(items, 1 / inclusion_probabilities)
    return _ChunkedCrossEntropy.apply(users, items, targets, dtype, weights, hidden, smoothing)
