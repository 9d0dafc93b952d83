"""What a user has had, how often and how long ago, and the rhythm of their visits."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from recbole_wpgrec.data.histories import Floats, Histories, Ints
from recbole_wpgrec.data.visits import visit_starts
from recbole_wpgrec.nn.evidence.own import OwnSums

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

    of_items: OwnSums  # 8 columns of logarithms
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
        own, sums = OwnSums.of(histories, of_rows)

        last_gap = (times[last] - visit_times[visit[last] - 1]) * (visits > 1)
        of_users = [
            np.log(visits) - 1,
            3 * (1 - own.lengths / histories.lengths),
            np.log(np.bincount(owners, later_visits == 0)),
            np.log1p(last_gap) / 5 - 1,
            np.log1p(seconds[first]) / 5 - 1,
            np.log1p(100 * np.maximum(clock.end - times[last], 0) / clock.span) / 2,
        ]
        of_items = OwnSums(own, np.log1p(sums).astype(np.float32))
        return cls(of_items, np.column_stack(of_users).astype(np.float32))

    def favourites(self, count: int) -> Histories:
        """The `count` items that each user has had most, with recent visits counting more."""
        own, sums = self.of_items
        return Histories(own.items[np.lexsort((sums[:, 0], own.owners))], own.offsets).last(count)

    def features(self, candidates: Ints) -> Floats:
        """(users, candidates, HABIT_FEATURES)."""
        of_users = self.of_users[:, None].repeat(candidates.shape[1], axis=1)
        return np.concatenate([self.of_items.at(candidates), of_users], axis=2)
