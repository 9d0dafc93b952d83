"""Visits: all of a user's rows with one time, such as an order or a single click."""

import numpy as np

from recbole_wpgrec.data.histories import Histories, Ints, Times

CUT_SHARE = 0.9  # of the rows, before the cut
COMMON_REPEATS = 0.05  # of the rows; from here on, lists may hold what a user has had


def visit_starts(histories: Histories) -> Ints:
    """For each entry of `items`, where its visit begins. Without times, each entry is a visit."""
    places = np.arange(len(histories.items))
    if histories.times is None:
        return places
    begins = np.diff(histories.times, prepend=np.nan) != 0
    begins[histories.offsets[:-1][histories.lengths > 0]] = True
    return np.maximum.accumulate(places * begins)


def as_visits(histories: Histories) -> Histories:
    """Make each visit a set, in the order of the item numbers, so that a file's order is lost."""
    stride = histories.items.max(initial=0) + 1
    keys = np.sort(visit_starts(histories) * stride + histories.items)
    ordered = Histories(keys % stride, histories.offsets, histories.times)
    return ordered.only(np.diff(keys, prepend=-1) != 0)


def cut_time(times: Times, share: float = CUT_SHARE) -> float:
    """The time of the row that has `share` of the rows before it. Its visit is after the cut."""
    row = int(share * len(times))
    return float(np.partition(times, row)[row])


def repeat_share(visits: Histories) -> float:
    """The share of the rows whose item is in an earlier visit of their user."""
    return 1 - len(visits.distinct.items) / len(visits.items)
