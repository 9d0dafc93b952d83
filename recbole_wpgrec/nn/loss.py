"""Stage 7: cross-entropy over the whole catalogue, a few rows at a time."""

from typing import Any

import torch
from torch import Tensor

from recbole_wpgrec.data.histories import Histories

_CHUNK_SCORES = {"cpu": 2**20, "cuda": 2**26}  # on a CPU, few enough to stay in the cache
_CHUNK_MIN_ROWS = 128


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
    """Computes the gradient along with the loss, so no rows × items matrix outlives its chunk."""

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
        likelihoods = users.new_empty(len(users), 1)
        queries, keys = users.to(dtype), items.to(dtype)
        transposed = keys.T.contiguous()
        step = max(_CHUNK_SCORES.get(users.device.type, 2**20) // len(items), _CHUNK_MIN_ROWS)
        buffer = queries.new_empty(min(step, len(users)), len(items))
        for start in range(0, len(users), step):
            rows = slice(start, start + step)
            chunk, target = queries[rows], targets[rows, None]
            error = torch.mm(chunk, transposed, out=buffer[: len(chunk)])
            if offsets is not None:
                error += offsets
            if hidden is not None:
                pairs = slice(hidden.offsets[start], hidden.offsets[start + len(chunk)])
                cells = (hidden.owners[pairs] - start) * len(items) + hidden.items[pairs]
                error.view(-1).index_fill_(0, torch.from_numpy(cells).to(users.device), -torch.inf)
            torch.softmax(error, 1, out=error)
            likelihoods[rows] = likelihood = error.gather(1, target)
            error.scatter_(1, target, likelihood - 1)
            user_gradient[rows] = error @ keys
            if dtype == items.dtype:
                item_gradient.addmm_(error.T, chunk)
            else:
                item_gradient += error.T @ chunk
        ctx.save_for_backward(user_gradient, item_gradient)
        return -likelihoods.clamp(min=torch.finfo(users.dtype).tiny).log().mean()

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
    chances: Tensor | None = None,
    hidden: Histories | None = None,
    smoothing: float = 0,
) -> Tensor:
    """The mean of −log softmax(users · itemsᵀ)[target], with the products in `dtype`.

    If `items` are a sample, each was drawn with its probability in `chances`. A row's `hidden`
    items stay out of its softmax. `smoothing` moves that share of each target to the mean item.
    """
    weights = items.new_ones(len(items)) if chances is None else 1 / chances.to(items)
    offsets = None if chances is None else weights.log()
    loss = _ChunkedCrossEntropy.apply(users, items, targets, dtype, offsets, hidden)
    if not smoothing:
        return loss
    surplus = items.index_select(0, targets) - (weights / weights.sum()) @ items
    return loss + smoothing * torch.linalg.vecdot(users, surplus).mean()
