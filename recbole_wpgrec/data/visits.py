"""Visits: all of a user's rows with one time, such as an order or a single click."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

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


def follows_a_visit(histories: Histories) -> NDArray[np.bool_]:
    """For each entry of `items`, whether its user has an earlier visit to predict it from."""
    return visit_starts(histories) > histories.offsets[histories.owners]


def visit_sizes(histories: Histories) -> Ints:
    """For each entry of `items`, how many its visit has."""
    starts = visit_starts(histories)
    return np.bincount(starts)[starts]


def visits_after(histories: Histories) -> Ints:
    """For each entry of `items`, how many later visits its user has."""
    visits = np.cumsum(visit_starts(histories) == np.arange(len(histories.items)))
    return visits[histories.offsets[histories.owners + 1] - 1] - visits


def visit_keys(histories: Histories) -> Ints:
    """Keys that sort each visit's entries by item number, so that a file's order is lost."""
    return visit_starts(histories) * (histories.items.max(initial=0) + 1) + histories.items


def as_visits(histories: Histories) -> Histories:
    """Make each visit a set, in the order of the item numbers."""
    first = np.unique(visit_keys(histories), return_index=True)[1]
    is_first = np.zeros(len(histories.items), dtype=bool)
    is_first[first] = True
    return replace(histories.only(is_first), items=histories.items[first])


def cut_time(times: Times, share: float = CUT_SHARE) -> float:
    """The time of the row that has `share` of the rows before it. Its visit is after the cut."""
    row = int(share * len(times))
    return float(np.partition(times, row)[row])


def repeat_share(visits: Histories) -> float:
    """Of the rows that follow a visit of their user, the share whose item is in such a visit.

    First visits cannot repeat anything, and in a young log they are most of the rows.
    """
    later = follows_a_visit(visits).sum()
    return (len(visits.items) - len(visits.distinct.items)) / max(int(later), 1)
