"""Sums over the rows that a user has of each item."""

from typing import NamedTuple, Self

import numpy as np
import scipy.sparse as sp

from recbole_wpgrec.data.histories import Histories, Ints


class OwnSums(NamedTuple):
    own: Histories  # each user's distinct items, ascending
    sums: np.ndarray  # (own items, columns)

    @classmethod
    def of(cls, histories: Histories, columns: list[np.ndarray]) -> Self:
        """Each of `columns` has a value for each row of `histories`."""
        stride = histories.items.max() + 1
        pairs, pair = np.unique(histories.owners * stride + histories.items, return_inverse=True)
        adding = sp.csc_array((np.ones(len(pair)), pair, np.arange(len(pair) + 1)))
        own = Histories.from_lengths(pairs % stride, np.bincount(pairs // stride))
        return cls(own, adding @ np.column_stack(columns))

    def at(self, candidates: Ints) -> np.ndarray:
        """(users, candidates, columns); zeros for an item that the user has not had."""
        stride = max(self.own.items.max(), candidates.max()) + 1
        held = self.own.owners * stride + self.own.items
        asked = np.arange(len(candidates))[:, None] * stride + candidates
        places = np.searchsorted(held, asked).clip(max=len(held) - 1)
        return self.sums[places] * (held[places] == asked)[..., None]
