"""Metrics that judge all users' lists as a whole.

`lists` is (users, L), in which item 0 is an empty place. c_i is the number of lists with item i.
"""

import numpy as np
from numpy.typing import NDArray

from recbole_wpgrec.data.histories import Ints


def _listings(lists: Ints, item_count: int = 0) -> NDArray[np.float64]:
    return np.bincount(lists.ravel(), minlength=item_count)[1:].astype(np.float64)


def popularity(lists: Ints, degrees: Ints) -> float:
    """The mean training degree of a listed item: Σ c_i k_i / (U L)."""
    return float(degrees[lists[lists > 0]].sum() / max(int(np.count_nonzero(lists)), 1))


def diversity(lists: Ints) -> float:
    """The mean share by which two users' lists differ: 1 − Σ c_i (c_i − 1) / (L U (U − 1))."""
    users, length = lists.shape
    if users < 2:
        return 0.0
    counts = _listings(lists)
    return float(1 - counts @ (counts - 1) / (length * users * (users - 1)))


def coverage(lists: Ints, item_count: int) -> float:
    """The share of the catalogue that is in some list. `item_count` includes the padding."""
    return float(np.mean(_listings(lists, item_count) > 0))


def congestion(lists: Ints, item_count: int) -> float:
    """The Gini coefficient of c_i over the whole catalogue."""
    counts = np.sort(_listings(lists, item_count))
    size = len(counts)
    return float((2 * np.arange(1, size + 1) - size - 1) @ counts / (size * max(counts.sum(), 1)))


def rating(lists: Ints, mean_ratings: NDArray[np.float64]) -> float:
    """The mean over users of their listed items' mean rating. Unrated items (NaN) are skipped."""
    return float(np.ma.masked_invalid(mean_ratings[lists]).mean(axis=1).mean())
