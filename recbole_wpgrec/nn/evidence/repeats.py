"""Whether an item is due again: at what intervals the user takes it, and how often others do."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from recbole_wpgrec.data.histories import Floats, Histories, Ints, rows_in
from recbole_wpgrec.data.visits import visits_after
from recbole_wpgrec.nn.evidence.habits import Clock
from recbole_wpgrec.nn.evidence.own import OwnSums
from recbole_wpgrec.nn.evidence.trends import ages_of

REPEAT_FEATURES = 6 + 2 + 1  # of an own item, of any item, and of the user

_HALF_LIVES = (0.1, 1)  # of the log's rows


@dataclass(frozen=True)
class Repeats:
    lifts: Floats  # (items, 2): the logarithm of an item's repeats over those usual for its users

    @classmethod
    def of(cls, histories: Histories, item_count: int) -> Self:
        assert histories.times is not None
        later, ages = visits_after(histories), ages_of(histories.times)
        again = _visits_until_again(histories, later) == 1
        usual = (_loyalty(histories, later, again)[histories.owners] + 0.02) * (later > 0)

        def total(values: np.ndarray, half_life: float) -> np.ndarray:
            return np.bincount(histories.items, values * 0.5 ** (ages / half_life), item_count) + 1

        lifts = [total(again, life) / total(usual, life) for life in _HALF_LIVES]
        return cls(np.log(np.column_stack(lifts), dtype=np.float32))

    def features(self, histories: Histories, candidates: Ints, clock: Clock) -> Floats:
        """(rows, candidates, REPEAT_FEATURES). Ages are counted from a user's last visit."""
        histories = clock.dated(histories)
        assert histories.times is not None
        later = visits_after(histories)
        until_again = _visits_until_again(histories, later)
        ages = histories.times[histories.offsets[1:] - 1][histories.owners] - histories.times
        is_first, is_last = np.diff(histories.distinct_before), until_again == 0
        ends = [x * end for x in (later, ages / clock.gap) for end in (is_first, is_last)]
        own = OwnSums.of(histories, [*ends, np.ones(len(later)), later == 1]).at(candidates)
        first_visit, last_visit, first_age, last_age, count, in_second_last = np.unstack(
            own, axis=2
        )
        interval = (first_age - last_age) / np.maximum(count - 1, 1)
        loyalty = _loyalty(histories, later, until_again == 1)
        features = [
            np.log1p(last_visit),
            np.log1p(first_visit),
            2 * count / (first_visit + 2),
            np.log1p(25 * last_age) / 2,
            (count > 1) * np.log((last_age + 0.25) / (interval + 0.25)),
            in_second_last,
            2 * self.lifts[rows_in(self.lifts, candidates)],
            np.broadcast_to(5 * loyalty[:, None], candidates.shape),
        ]
        return np.dstack(features).astype(np.float32)


def _visits_until_again(histories: Histories, later: Ints) -> Ints:
    """For each row, how many visits on its user next takes the same item; 0 for never."""
    pairs = histories.owners * (histories.items.max() + 1) + histories.items
    order, waits = np.argsort(pairs, stable=True), np.zeros_like(later)
    waits[order[:-1]] = -np.diff(later[order]) * (np.diff(pairs[order]) == 0)
    return waits


def _loyalty(histories: Histories, later: Ints, again: np.ndarray) -> np.ndarray:
    """The share of each user's rows that came `again` in the very next visit, shrunk towards 0."""
    return np.bincount(histories.owners, again) / (np.bincount(histories.owners, later > 0) + 5)
