"""Histories with times, and what several kinds of evidence ask of their rows."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import scipy.sparse as sp

from recbole_wpgrec.data.histories import Histories, Ints, Times
from recbole_wpgrec.data.visits import visits_after


def ages_of(times: Times) -> np.ndarray:
    """For each of `times`, the share of them that are later."""
    return 1 - np.searchsorted(np.sort(times), times, "right") / len(times)


class Clock(NamedTuple):
    """A training log's measures of time, in seconds."""

    end: float
    span: float
    gap: float  # the usual one between two visits of a user

    @classmethod
    def of(cls, histories: Histories) -> Self:
        assert histories.times is not None
        gaps = np.diff(histories.times)[np.diff(histories.owners) == 0]
        gap = np.median(gaps[gaps > 0]) if gaps.any() else 1
        return cls(float(histories.times.max()), max(np.ptp(histories.times), 1), float(gap))

    def dated(self, histories: Histories) -> Dated:
        """Without times, each item is a visit, and they come at the usual pace up to the end."""
        times = histories.times
        if times is None:
            times = self.end - self.gap * histories.rows_after
        return Dated(histories.items, histories.offsets, times, clock=self)


@dataclass(frozen=True)
class Dated(Histories):
    times: Times
    clock: Clock = field(kw_only=True)

    @cached_property
    def later_visits(self) -> Ints:
        """For each row, how many visits of its user follow."""
        return visits_after(self)

    @cached_property
    def seconds_ago(self) -> Times:
        """Counted from each user's last visit, as the time of the next one is not known."""
        return self.times[self.offsets[self.owners + 1] - 1] - self.times

    @cached_property
    def ages(self) -> np.ndarray:
        return ages_of(self.times)

    def own_sums(self, columns: list[np.ndarray]) -> OwnSums:
        """Add up the rows that a user has of each item. Each of `columns` has a value a row."""
        own, adding = self._own
        return OwnSums(own, adding @ np.column_stack(columns))

    @cached_property
    def _own(self) -> tuple[Histories, sp.csc_array]:
        stride = self.items.max() + 1
        pairs, pair = np.unique(self.owners * stride + self.items, return_inverse=True)
        adding = sp.csc_array((np.ones(len(pair)), pair, np.arange(len(pair) + 1)))
        return Histories.from_lengths(pairs % stride, np.bincount(pairs // stride)), adding


class OwnSums(NamedTuple):
    own: Histories  # each user's distinct items, ascending
    sums: np.ndarray  # (own items, columns)

    def at(self, candidates: Ints) -> np.ndarray:
        """(users, candidates, columns); zeros for an item that the user has not had."""
        stride = max(self.own.items.max(), candidates.max()) + 1
        held = self.own.owners * stride + self.own.items
        asked = np.arange(len(candidates))[:, None] * stride + candidates
        places = np.searchsorted(held, asked).clip(max=len(held) - 1)
        return self.sums[places] * (held[places] == asked)[..., None]
