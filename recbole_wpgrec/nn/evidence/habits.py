"""What a user has had, how often and how long ago, and the rhythm of their visits."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import scipy.sparse as sp

from recbole_wpgrec.data.histories import Floats, Histories, Ints
from recbole_wpgrec.data.visits import visit_starts

HABIT_FEATURES = 8 + 6  # of an own item, and of the user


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

    def dated(self, histories: Histories) -> Histories:
        """Without times, each item is a visit, and they come at the usual pace up to the end."""
        if histories.times is not None:
            return histories
        times = self.end - self.gap * histories.rows_after
        return Histories(histories.items, histories.offsets, times)


@dataclass(frozen=True)
class Habits:
    """Ages are counted from a user's last visit, as the time of the next one is not known."""

    own: Histories  # each user's distinct items, ascending
    of_items: Floats  # (own items, 8)
    of_users: Floats  # (users, 6)

    @classmethod
    def of(cls, histories: Histories, clock: Clock) -> Self:
        times, owners = clock.dated(histories).times, histories.owners
        assert times is not None
        first, last = histories.offsets[:-1], histories.offsets[1:] - 1
        begins = visit_starts(histories) == np.arange(len(times))
        visit, visit_times = np.cumsum(begins) - 1, times[begins]
        visits = visit[last] - visit[first] + 1
        later_visits, seconds = visit[last][owners] - visit, times[last][owners] - times
        gap_after = np.diff(visit_times, append=0)[visit] * (later_visits > 0)
        of_rows = [
            0.85**later_visits,
            0.5**later_visits,
            later_visits == 0,
            np.ones(len(times)),
            4 / visits[owners],
            0.5 ** (6 * seconds / clock.span),
            1 / (1 + np.log1p(seconds / 60)),
            np.log1p(gap_after) / 5,  # for a click, how long the user stayed
        ]
        stride = histories.items.max() + 1
        pairs, pair = np.unique(owners * stride + histories.items, return_inverse=True)
        adding = sp.csc_array((np.ones(len(pair)), pair, np.arange(len(pair) + 1)))
        own = Histories.from_lengths(pairs % stride, np.bincount(pairs // stride))

        last_gap = (times[last] - visit_times[visit[last] - 1]) * (visits > 1)
        of_users = [
            np.log(visits) - 1,
            3 * (1 - own.lengths / histories.lengths),
            np.log(np.bincount(owners, later_visits == 0)),
            np.log1p(last_gap) / 5 - 1,
            np.log1p(seconds[first]) / 5 - 1,
            np.log1p(100 * np.maximum(clock.end - times[last], 0) / clock.span) / 2,
        ]
        of_items = np.log1p(adding @ np.column_stack(of_rows))
        return cls(own, of_items.astype(np.float32), np.column_stack(of_users).astype(np.float32))

    def favourites(self, count: int) -> Histories:
        """The `count` items that each user has had most, with recent visits counting more."""
        order = np.lexsort((self.of_items[:, 0], self.own.owners))
        return Histories(self.own.items[order], self.own.offsets).last(count)

    def features(self, candidates: Ints) -> Floats:
        """(users, candidates, HABIT_FEATURES)."""
        stride = max(self.own.items.max(), candidates.max()) + 1
        held = self.own.owners * stride + self.own.items
        asked = np.arange(len(candidates))[:, None] * stride + candidates
        places = np.searchsorted(held, asked).clip(max=len(held) - 1)
        of_items = self.of_items[places] * (held[places] == asked)[..., None]
        of_users = self.of_users[:, None].repeat(candidates.shape[1], axis=1)
        return np.concatenate([of_items, of_users], axis=2)
