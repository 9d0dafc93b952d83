"""The one routine that turns scores into lists."""

import math

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from recbole_wpgrec.data.histories import Histories, Ints

Pairs = tuple[Tensor, Tensor]  # rows and items

_SCORES_AT_ONCE = 2**23


def rows_at_once(item_count: int) -> int:
    """How many users to score together, so that memory does not grow with their number."""
    return min(max(_SCORES_AT_ONCE // item_count, 1), 4096)


def pairs(histories: Histories) -> Pairs:
    return torch.from_numpy(histories.owners), torch.from_numpy(histories.items)


def exclude(scores: Tensor, history: Pairs | None) -> Tensor:
    """Take the padding item and each row's history out of the running, in place."""
    scores[:, 0] = -torch.inf
    if history is not None:
        scores[history] = -torch.inf
    return scores


def largest(scores: Tensor, k: int, ordered: bool = True) -> tuple[Tensor, Tensor]:
    """`scores.topk(k)`, several times faster on long rows.

    Maxima are much cheaper than selection, and the best k lie in the k blocks of largest maximum.
    """
    (rows, count), size = scores.shape, math.isqrt(scores.shape[1] // k)
    if size < 3:
        return scores.topk(k, sorted=ordered)
    blocks, numbers = count // size, torch.arange(count, device=scores.device)
    maxima = scores[:, : size * blocks].unflatten(1, (size, blocks)).amax(1)
    members = maxima.topk(k, sorted=False).indices[:, None] + blocks * numbers[:size, None]
    items = torch.cat([members.flatten(1), numbers[size * blocks :].expand(rows, -1)], dim=1)
    values, places = scores.gather(1, items).topk(k, sorted=ordered)
    return values, items.gather(1, places)


def top_k(scores: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """Return the scores and items of each row's `k` best; item 0 fills a list that runs out.

    Of equal scores the lower item number wins. Items are numbered by a hash of their id, so this
    rule knows nothing of the log or the target.
    """
    if scores.shape[1] <= k:
        scores = torch.nn.functional.pad(scores, (0, k + 1 - scores.shape[1]), value=-torch.inf)
    values, items = largest(scores, k + 1)
    if values.isnan().any():  # topk puts NaN first
        raise FloatingPointError("the model gave a NaN score; try a lower learning_rate")

    cutoff, items = values[:, k - 1 : k], items[:, :k]
    tied = (values[:, k] == cutoff[:, 0]).nonzero()[:, 0]  # a tie runs past the end of the list
    if len(tied):
        priority = -torch.arange(scores.shape[1], device=scores.device, dtype=torch.float32)
        rows, cutoff = scores[tied], cutoff[tied]
        priority = torch.where(rows == cutoff, priority, -torch.inf)
        items[tied] = priority.masked_fill_(rows > cutoff, 1).topk(k).indices

    items = items.sort().values
    values, order = scores.gather(1, items).sort(descending=True, stable=True)
    return values, items.gather(1, order).masked_fill(values == -torch.inf, 0)


def list_table(
    user_ids: np.ndarray, item_ids: np.ndarray, items: Ints, scores: np.ndarray
) -> pd.DataFrame:
    """The result of `top_k` for the users `user_ids`, as rows with the input's ids."""
    rows, places = np.nonzero(items)
    return pd.DataFrame(
        {
            "user_id": user_ids[rows],
            "rank": places + 1,
            "item_id": item_ids[items[rows, places]],
            "score": scores[rows, places],
        }
    )
