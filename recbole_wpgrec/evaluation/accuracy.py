"""How well lists meet their queries' targets: by query, then by user."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from recbole_wpgrec.data.histories import Histories, Ints
from recbole_wpgrec.data.queries import Mask, Queries
from recbole_wpgrec.evaluation.ranking import exclude, pairs, rows_at_once, top_k

ByUser = dict[str, NDArray[np.float64]]  # each figure, for each of `Queries.judged_users`


def list_items(
    score: Callable[[Histories], Tensor], queries: Queries, k: int, exclude_history: bool
) -> Ints:
    """The `k` known items that `score` ranks first for each query."""
    lists = np.zeros((len(queries), k), dtype=np.int64)
    for index in queries.batches(rows_at_once(len(queries.known))):
        histories = queries.histories(index)
        scores = exclude(score(histories), pairs(histories) if exclude_history else None)
        scores[:, np.flatnonzero(~queries.known[: scores.shape[1]])] = -np.inf
        lists[index] = top_k(scores, k)[1].cpu().numpy()
    return lists


def hits(targets: Histories, lists: Ints) -> Mask:
    """Whether each listed item is among the targets of its query."""
    return targets.holds(np.arange(len(targets))[:, None], lists)


def measure(
    queries: Queries, lists: Ints, topk: Sequence[int] = (10, 20), apart: bool = False
) -> ByUser:
    """Hit rate, recall and NDCG. The ideal list holds as many targets as fit, listable or not."""
    found, counts = hits(queries.targets, lists), queries.targets.lengths
    gains = 1 / np.log2(np.arange(max(topk)) + 2)
    figures: dict[str, NDArray] = {}
    for k in topk:
        top, ideal = found[:, :k], gains.cumsum()[counts.clip(max=k) - 1]
        figures[f"hit@{k}"] = top.max(axis=1)
        figures[f"recall@{k}"] = top.sum(axis=1) / counts
        figures[f"ndcg@{k}"] = top @ gains[: top.shape[1]] / ideal
    by_user = {name: queries.by_user(values) for name, values in figures.items()}
    return by_user | (recalls_apart(queries, lists, topk) if apart else {})


def recalls_apart(queries: Queries, lists: Ints, topk: Sequence[int]) -> ByUser:
    """The recall of the targets that the user has had, and of the others; NaN without any."""
    figures = {}
    for kind, kept in (("repeat", queries.repeats), ("new", ~queries.repeats)):
        if kept.any():
            targets = queries.targets.only(kept)
            found, counts = hits(targets, lists), np.where(targets.lengths, targets.lengths, np.nan)
            for k in topk:
                figures[f"{kind}_recall@{k}"] = queries.by_user(found[:, :k].sum(axis=1) / counts)
    return figures


def means(by_user: ByUser) -> dict[str, float]:
    return {name: float(np.nanmean(values)) for name, values in by_user.items()}
