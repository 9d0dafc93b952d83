"""What a user has had, how often and how long ago, and the rhythm of their visits."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from recbole_wpgrec.data.histories import Floats, Histories, Ints
from recbole_wpgrec.data.visits import visit_starts
from recbole_wpgrec.nn.evidence.dated import Dated, OwnSums

HABIT_FEATURES = 8 + 6  # of an own item, and of the user


@dataclass(frozen=True)
class Habits:
    of_items: OwnSums  # 8 columns of logarithms
    of_users: Floats  # (users, 6)

    @classmethod
    def of(cls, histories: Dated) -> Self:
        times, owners, clock = histories.times, histories.owners, histories.clock
        later_visits, seconds = histories.later_visits, histories.seconds_ago
        first, last = histories.offsets[:-1], histories.offsets[1:] - 1
        begins = visit_starts(histories) == np.arange(len(times))
        visit, visit_times = np.cumsum(begins) - 1, times[begins]
        visits = later_visits[first] + 1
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
        own, sums = histories.own_sums(of_rows)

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
