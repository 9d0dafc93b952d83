"""Whether an item is due again: at what intervals the user takes it, and how often others do."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from recbole_wpgrec.data.histories import Floats, Ints, rows_in
from recbole_wpgrec.nn.evidence.dated import Dated

REPEAT_FEATURES = 6 + 2 + 1  # of an own item, of any item, and of the user

_HALF_LIVES = (0.1, 1)  # of the log's rows


@dataclass(frozen=True)
class Repeats:
    lifts: Floats  # (items, 2): the logarithm of an item's repeats over those usual for its users

    @classmethod
    def of(cls, histories: Dated, item_count: int) -> Self:
        later, ages = histories.later_visits, histories.ages
        again = _visits_until_again(histories) == 1
        usual = (_loyalty(histories, again)[histories.owners] + 0.02) * (later > 0)

        def total(values: np.ndarray, half_life: float) -> np.ndarray:
            return np.bincount(histories.items, values * 0.5 ** (ages / half_life), item_count) + 1

        lifts = [total(again, life) / total(usual, life) for life in _HALF_LIVES]
        return cls(np.log(np.column_stack(lifts), dtype=np.float32))

    def features(self, histories: Dated, candidates: Ints) -> Floats:
        """(rows, candidates, REPEAT_FEATURES)."""
        later, ages = histories.later_visits, histories.seconds_ago / histories.clock.gap
        until_again = _visits_until_again(histories)
        is_first, is_last = np.diff(histories.distinct_before), until_again == 0
        ends = [x * end for x in (later, ages) for end in (is_first, is_last)]
        own = histories.own_sums([*ends, np.ones(len(later)), later == 1]).at(candidates)
        first_visit, last_visit, first_age, last_age, count, in_second_last = np.unstack(
            own, axis=2
        )
        interval = (first_age - last_age) / np.maximum(count - 1, 1)
        loyalty = _loyalty(histories, until_again == 1)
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


def _visits_until_again(histories: Dated) -> Ints:
    """For each row, how many visits on its user next takes the same item; 0 for never."""
    later = histories.later_visits
    pairs = histories.owners * (histories.items.max() + 1) + histories.items
    order, waits = np.argsort(pairs, stable=True), np.zeros_like(later)
    waits[order[:-1]] = -np.diff(later[order]) * (np.diff(pairs[order]) == 0)
    return waits


def _loyalty(histories: Dated, again: np.ndarray) -> np.ndarray:
    """The share of each user's rows that came `again` in the very next visit, shrunk towards 0."""
    chances = np.bincount(histories.owners, histories.later_visits > 0)
    return np.bincount(histories.owners, again) / (chances + 5)
