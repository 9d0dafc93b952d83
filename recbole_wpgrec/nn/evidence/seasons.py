"""What everyone took when, against what one user took then.

To pass over an item while it sells well says more than to lack one that was not yet on sale.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from recbole_wpgrec.data.histories import Floats, Ints, Times, rows_in
from recbole_wpgrec.data.visits import visit_sizes
from recbole_wpgrec.nn.evidence.dated import Dated

SEASON_FEATURES = 4 + 2 + 2  # of what was to be expected, of the user's own rows, and of the item

_SEASONS = 40  # each has as many of the log's rows
_DECAYS = np.array([1, 0.7])  # the weight of each older visit
_HALF_LIVES = (0.01, 0.05)  # of the log's rows
_USUAL_VISIT = 20  # items


@dataclass(frozen=True)
class Seasons:
    starts: Times  # of each season but the first; the last has no end
    shares: Floats  # (items, seasons): of a season's rows
    of_late: Floats  # (items, 2): recent counts, in which each visit weighs the same

    @classmethod
    def of(cls, histories: Dated, item_count: int) -> Self:
        items, times = histories.items, histories.times
        starts = np.quantile(times, np.arange(1, _SEASONS) / _SEASONS)
        cells = items * _SEASONS + np.searchsorted(starts, times, "right")
        counts = np.bincount(cells, minlength=item_count * _SEASONS).reshape(-1, _SEASONS)
        shares = np.divide(counts.astype(np.float32) + 0.1, counts.sum(0) + 1, dtype=np.float32)
        ages, worth = histories.ages, _USUAL_VISIT / visit_sizes(histories)
        recent = [np.bincount(items, worth * 0.5 ** (ages / x), item_count) for x in _HALF_LIVES]
        return cls(starts, shares, np.log(np.column_stack(recent) + 0.3, dtype="f") / 1.5 - 1)

    def features(self, histories: Dated, candidates: Ints) -> Floats:
        """(rows, candidates, SEASON_FEATURES)."""
        seasons = np.searchsorted(self.starts, histories.times, "right")
        had_rows, rows = rows_in(self.shares, histories.items), rows_in(self.shares, candidates)
        later = histories.later_visits
        weights = _DECAYS ** later[:, None]
        own = histories.own_sums(
            [
                *weights.T,
                np.log(self.shares[had_rows, -1] / self.shares[had_rows, seasons]),
                0.85**later * _USUAL_VISIT / visit_sizes(histories),
            ]
        ).at(candidates)
        had, rises, by_visit = own[..., :2], own[..., 2], own[..., 3]

        presence = np.zeros((len(histories), _SEASONS, len(_DECAYS)), np.float32)
        np.add.at(presence, (histories.owners, seasons), weights.astype(np.float32))
        expected = self.shares[rows] @ presence
        features = [
            np.log(expected + 0.02) / 2 + 1,
            np.log((had + 0.2) / (expected + 0.2)),
            rises / np.maximum(had[..., 0], 1),
            np.log1p(by_visit),
            self.of_late[rows],
        ]
        return np.dstack(features).astype(np.float32)
