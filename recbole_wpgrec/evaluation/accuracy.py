"""How well lists meet their queries' targets: by query, then by user."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from recbole_wpgrec.data.histories import Histories, Ints
from recbole_wpgrec.data.queries import Mask, Queries

ByUser = dict[str, NDArray[np.float64]]  # each figure, for each of `Queries.judged_users`


def hits(targets: Histories, lists: Ints) -> Mask:
    """Whether each listed item is among the targets of its query."""
    return targets.holds(np.arange(len(targets))[:, None], lists)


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
