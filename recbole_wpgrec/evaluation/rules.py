"""Simple rules that count instead of learning: the baselines that a model has to beat."""

from itertools import pairwise

import numpy as np
import scipy.sparse as sp
import torch
from numpy.typing import NDArray
from torch import Tensor

from recbole_wpgrec.data.histories import Histories, Ints, spans
from recbole_wpgrec.data.queries import Queries
from recbole_wpgrec.data.visits import CUT_SHARE, cut_time, visit_starts

Floats = NDArray[np.floating]

_LAGS = 10  # rows between the two items of a transition, at most
_BACKWARD = 0.5  # the weight of a transition, read from its second item to its first
_ROW_DECAY, _VISIT_DECAY = 0.7, 0.8
_FORGOTTEN = 1e-4  # a row of less weight is skipped
_EDGES = 2**25  # a catalogue with more pairs keeps only each item's strongest
_FEWEST_NEIGHBOURS = 100
_ROWS_AT_ONCE = 2**19
_QUERIES_AT_ONCE = 256
_TIE = 1e-3  # the weight of the trend, where it only breaks ties


class Trending:
    """The items with most rows in the newest tenth of the log; ties go to most rows in all.

    Without times, the newest tenth of each history stands in for that of the log.
    """

    def __init__(self, train: Histories, item_count: int) -> None:
        self.item_count = item_count
        recent = np.bincount(train.items[self.is_recent(train)], minlength=item_count)
        shares = np.bincount(train.items, minlength=item_count) / len(train.items)
        self.trend = (recent + shares) / (recent.max() + 1)
        self._by_trend = np.argsort(-self.trend, kind="stable")

    def is_recent(self, train: Histories) -> NDArray[np.bool_]:
        if train.times is None:
            return train.rows_after < (1 - CUT_SHARE) * train.lengths[train.owners]
        return train.times >= cut_time(train.times)

    def scores(self, histories: Histories) -> Tensor:
        """(histories, items), in float64, as the trend would be lost beside a large count."""
        scores = np.tile(_TIE * self.trend, (len(histories), 1))
        evidence = self.evidence(histories).tocoo()
        scores[evidence.row, evidence.col] += evidence.data
        return torch.from_numpy(scores)

    def lists(self, queries: Queries, k: int, exclude_history: bool) -> tuple[Floats, Ints]:
        """The best `k` scores and items of each query, at a cost that the catalogue leaves alone.

        An item without a training row is listed only from the user's own history.
        """
        scores, items = np.full((len(queries), k), -np.inf), np.zeros((len(queries), k), np.int64)
        for index in queries.batches(_QUERIES_AT_ONCE):
            candidates = self._candidates(queries.histories(index), k, exclude_history)
            for query, (start, end) in zip(index, pairwise(candidates.indptr), strict=True):
                values, numbers = candidates.data[start:end], candidates.indices[start:end]
                if len(values) > 4 * k:
                    kept = values >= np.partition(values, -k)[-k]
                    values, numbers = values[kept], numbers[kept]
                best = np.lexsort((numbers, -values))[:k]
                scores[query, : len(best)], items[query, : len(best)] = values[best], numbers[best]
        return scores, np.where(scores > 0, items, 0)

    def _candidates(self, histories: Histories, k: int, exclude_history: bool) -> sp.csr_array:
        """The scores of the items with evidence, and of enough trending ones to fill each list."""
        scores = self.evidence(histories).astype(np.float64)
        scores.data += _TIE * self.trend[scores.indices]
        depths = np.minimum(k + exclude_history * histories.lengths, self.item_count)
        trending = Histories.from_lengths(self._by_trend[spans(0 * depths, depths)], depths)
        scores = scores.maximum(self._summed(trending, _TIE * self.trend[trending.items]))
        if exclude_history:
            scores += self._summed(histories, np.full(len(histories.items), -np.inf))
        return scores

    def evidence(self, histories: Histories) -> sp.csr_array:
        """What each history adds to the trend."""
        return sp.csr_array((len(histories), self.item_count))

    def _summed(self, histories: Histories, weights: Floats) -> sp.csr_array:
        shape = len(histories), self.item_count
        return sp.csr_array((weights, (histories.owners, histories.items)), shape)


class OwnFrequent(Trending):
    """The user's own items, by their number of rows."""

    def evidence(self, histories: Histories) -> sp.csr_array:
        return self._summed(histories, np.ones(len(histories.items)))


class OwnRecent(Trending):
    """The user's own items; a row counts for less with each later visit."""

    def evidence(self, histories: Histories) -> sp.csr_array:
        visits = np.cumsum(visit_starts(histories) == np.arange(len(histories.items)))
        later_visits = visits[histories.offsets[histories.owners + 1] - 1] - visits
        return self._summed(histories, _VISIT_DECAY**later_visits)


class Transitions(Trending):
    """The items that, in any training history, stand near the user's newest items."""

    def __init__(self, train: Histories, item_count: int) -> None:
        super().__init__(train, item_count)
        # In the order of their numbers, the same items would be neighbours in every large visit.
        shuffled = visit_starts(train) + np.random.default_rng(0).random(len(train.items)) / 2
        items = train.items[np.argsort(shuffled, kind="stable")].astype(np.int32)
        blocks = np.cumsum(np.bincount(items, minlength=item_count)) // _ROWS_AT_ONCE
        most, pieces = max(_EDGES // item_count, _FEWEST_NEIGHBOURS), []
        for block in np.unique(blocks):
            first, end = np.searchsorted(blocks, [block, block + 1])
            rows = np.flatnonzero((items >= first) & (items < end))
            counts = _count_neighbours(items, train.owners, rows, item_count)[first:end]
            pieces.append(_strongest(counts, most).log1p())
        self.edges = sp.vstack(pieces, format="csr")

    def evidence(self, histories: Histories) -> sp.csr_array:
        visits = visit_starts(histories)  # the rows of a visit share their weight equally
        totals = np.bincount(visits, _ROW_DECAY**histories.rows_after)
        weights = (totals[visits] / np.bincount(visits)[visits]).astype(np.float32)
        counts = weights > _FORGOTTEN
        return self._summed(histories.only(counts), weights[counts]) @ self.edges


class OwnRecentTransitions(OwnRecent, Transitions):
    """The user's own recent items first, and then the transitions."""

    def evidence(self, histories: Histories) -> sp.csr_array:
        return 100 * OwnRecent.evidence(self, histories) + Transitions.evidence(self, histories)


class Popularity(Trending):
    """The items with most rows in all."""

    def is_recent(self, train: Histories) -> NDArray[np.bool_]:
        return np.ones(len(train.items), dtype=bool)


RULES = {
    rule.__name__: rule
    for rule in (Trending, OwnFrequent, OwnRecent, Transitions, OwnRecentTransitions)
}


def _count_neighbours(items: NDArray, owners: Ints, rows: Ints, item_count: int) -> sp.csr_array:
    """Items × items: what stands near each of `rows` in its user's history, nearer ones heavier."""
    lags = np.r_[-_LAGS:0, 1 : _LAGS + 1]
    weights = (np.where(lags > 0, 1, _BACKWARD) / np.sqrt(np.abs(lags))).astype(np.float32)
    near = (rows[:, None] + lags).clip(0, len(items) - 1)
    is_pair = (owners[near] == owners[rows, None]) & (near - lags == rows[:, None])
    pairs = np.repeat(items[rows], is_pair.sum(axis=1)), items[near[is_pair]]
    values = np.broadcast_to(weights, near.shape)[is_pair]
    return sp.csr_array((values, pairs), (item_count, item_count))


def _strongest(counts: sp.csr_array, most: int) -> sp.csr_array:
    for item in np.flatnonzero(np.diff(counts.indptr) > most):
        row = counts.data[counts.indptr[item] : counts.indptr[item + 1]]
        row[np.argpartition(row, -most)[:-most]] = 0
    counts.eliminate_zeros()
    return counts
