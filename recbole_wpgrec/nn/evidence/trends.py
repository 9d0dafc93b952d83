"""How each item has fared lately."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from recbole_wpgrec.data.histories import Floats, Histories, Ints
from recbole_wpgrec.nn.evidence.dated import ages_of

TREND_FEATURES = 8

_HALF_LIVES = (1, 4, 16, 64)  # ticks
_TICK = 0.0035  # of a timed log's rows
_TRENDING = 24


@dataclass(frozen=True)
class Trends:
    """A row's age is counted in ticks from the end of the log or, without times, of its history."""

    statistics: Floats  # (items, TREND_FEATURES), centred

    @classmethod
    def of(cls, histories: Histories, item_count: int) -> Self:
        items, times = histories.items, histories.times
        ages = histories.rows_after.astype(float) if times is None else ages_of(times) / _TICK

        def total(values: np.ndarray | None = None) -> np.ndarray:
            return np.bincount(items, values, item_count)

        counts, buyers = total(), np.bincount(histories.distinct.items, minlength=item_count)
        oldest, newest = np.zeros(item_count), np.full(item_count, ages.max())
        np.maximum.at(oldest, items, ages)
        np.minimum.at(newest, items, ages)
        statistics = np.column_stack(
            [
                *(np.log1p(total(0.5 ** (ages / life))) for life in _HALF_LIVES),
                np.log(oldest + 3) / 2,
                np.log(newest + 0.3) / 3,
                2 * np.log((counts + 1) / (buyers + 1)),
                total(np.log(histories.lengths[histories.owners]) - 2) / (counts + 1),
            ]
        )
        return cls((statistics - statistics[counts > 0].mean(0)).astype(np.float32))

    @cached_property
    def trending(self) -> Ints:
        """The items with the most recent rows, the first first."""
        recent = self.statistics[:, 1]
        best = np.argsort(-recent, kind="stable")[:_TRENDING]
        return best[recent[best] > recent[0]]
