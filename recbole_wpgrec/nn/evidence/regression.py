"""A ridge regression of each popular item on the others, as in EASE (Steck 2019).

It reads a whole history, where the network and the transitions see only its end, and its negative
weights tell what a user is unlikely to want.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy.sparse as sp
import torch

from recbole_wpgrec.data.histories import Floats, Histories, Ints
from recbole_wpgrec.nn.evidence.compiled import HALVES, compiled

REGRESSION_FEATURES = 2

_LEAST_RIDGE = 50
_RECENT, _DECAY = 50, 0.9  # the newest items of a history, and the weight of each older one


@dataclass(frozen=True)
class Regression:
    places: Ints  # of each item in `weights`; the rest share place 0, which has none
    weights: np.ndarray  # (had, predicted), in half precision

    @classmethod
    def of(cls, histories: Histories, item_count: int, limit: int) -> Self:
        """Among the `limit` items with the most users. The ridge grows with their counts."""
        had = histories.distinct
        users = np.bincount(had.items, minlength=item_count)
        popular = np.argsort(-users, kind="stable")[: min(limit, np.count_nonzero(users))]
        places = np.zeros(item_count, np.int64)
        places[popular] = 1 + np.arange(len(popular))

        entries = np.ones(len(had.items), np.float32), had.items, had.offsets
        matrix = sp.csr_array(entries, (len(had), item_count))[:, popular]
        gram = torch.from_numpy((matrix.T @ matrix).toarray())
        gram.diagonal().add_(_LEAST_RIDGE + 2 * users[popular].mean())
        inverse = torch.cholesky_inverse(torch.linalg.cholesky(gram))
        weights = (inverse / -inverse.diagonal()).fill_diagonal_(0).half()
        return cls(places, np.pad(weights.numpy(), (1, 0)))

    def features(self, histories: Histories, candidates: Ints) -> Floats:
        """The predictions from all of a history and from its end: (rows, candidates, 2)."""
        is_first, ages = np.diff(histories.distinct_before), histories.rows_after
        amounts = np.column_stack([4 * is_first, 20 * _DECAY**ages * (ages < _RECENT)])
        sums = np.zeros((len(candidates), REGRESSION_FEATURES, candidates.shape[1]), np.float32)
        had, asked = self.places[histories.items], self.places[candidates].astype(np.uint32)
        weights = self.weights.view(np.uint16), HALVES
        _add_weights(weights, histories.offsets, had, amounts.astype(np.float32), asked, sums)
        return np.asinh(sums).mT


@compiled
def _add_weights(
    table: tuple, offsets: Ints, had: Ints, amounts: Floats, asked: np.ndarray, sums: Floats
) -> None:
    weights, halves = table
    for row in range(len(sums)):
        whole, recent = sums[row, 0], sums[row, 1]
        for n in range(offsets[row], offsets[row + 1]):
            own, of_whole, of_recent = weights[had[n]], amounts[n, 0], amounts[n, 1]
            if had[n] and (of_whole or of_recent):
                for place, column in enumerate(asked[row]):
                    weight = halves[own[column]]
                    whole[place] += of_whole * weight
                    recent[place] += of_recent * weight
