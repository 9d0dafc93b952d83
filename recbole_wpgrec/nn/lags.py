"""Sparse item-to-item transition graphs at dyadic lags: the graph path at full rank."""

from dataclasses import dataclass, fields
from functools import cached_property
from itertools import pairwise

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from recbole_wpgrec.data.histories import Histories, Ints, spans
from recbole_wpgrec.nn.arrays import beside

LAGS = np.array([1, 2, 4, 16])  # the largest lag of each graph: 1, 2, 3–4 and 5–16
AGES = np.array([1, 2, 4, 8])  # the same for the recency groups; a fifth holds the rest
RECENT = 50  # older items are not read
GRAPHS = 2 * len(LAGS) + 1  # forwards and backwards, and from each item to itself
GROUPS = len(AGES) + 1

_ROWS_AT_ONCE = 2**15  # of the log, while the graphs are built


@dataclass(frozen=True)
class LagGraphs:
    """Item i has an edge to each of `neighbours[offsets[i] : offsets[i + 1]]`.

    In each graph an edge weighs log(1 + 20 n / √(d_i d_j)), for a pair that was seen n times.
    """

    offsets: Tensor
    neighbours: Tensor
    weights: Tensor  # (edges, GRAPHS)
    counts: Tensor  # (items, 3): how often each is in a history, ends one, and starts one

    @classmethod
    def of(cls, histories: Histories, item_count: int, limit: int) -> "LagGraphs":
        """Each item keeps its `limit` heaviest edges."""
        items, lengths = histories.items, histories.lengths
        first, last = histories.offsets[:-1][lengths > 0], histories.offsets[1:][lengths > 0] - 1
        counts = [np.bincount(x, minlength=item_count) for x in (items, items[last], items[first])]
        by_item, before = np.argsort(items, kind="stable"), np.cumsum([0, *counts[0]])
        cuts = [0, *np.flatnonzero(np.diff(before[:-1] // _ROWS_AT_ONCE)) + 1, item_count]
        blocks = [
            _edges(histories, by_item[before[low] : before[high]], counts[0], limit)
            for low, high in pairwise(cuts)
        ]
        sources, neighbours, weights = map(np.concatenate, zip(*blocks, strict=True))
        offsets = np.searchsorted(sources, np.arange(item_count + 1, dtype=np.int32))
        arrays = offsets, neighbours, weights, np.stack(counts, axis=1)
        return cls(*map(torch.from_numpy, arrays))

    @cached_property
    def popularity(self) -> Tensor:
        """The logarithms of `counts`, centred."""
        logarithms = self.counts.log1p()
        return logarithms - logarithms.mean(0)

    def tensors(self) -> dict[str, Tensor]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def to(self, device: torch.device) -> "LagGraphs":
        return LagGraphs(*(tensor.to(device) for tensor in self.tensors().values()))

    def evidence(self, histories: Histories, candidates: Tensor) -> Tensor:
        """Sum the edges from each recency group of a history to each candidate, over √(its size).

        Returns (rows, candidates, GROUPS × GRAPHS).
        """
        recent = histories.last(RECENT)
        weights = self._weights_to(candidates, recent)
        sizes = np.diff(np.minimum(recent.lengths[:, None], [0, *AGES, RECENT]))
        starts = recent.offsets[1:, None] - sizes.cumsum(1)
        groups = Histories.from_lengths(spans(starts.ravel(), sizes.ravel()), sizes.ravel())
        sums = embedding_bag(
            beside(weights, groups.items),
            weights,
            beside(weights, groups.offsets[:-1]),
            mode="sum",
            per_sample_weights=beside(weights, groups.lengths[groups.owners] ** -0.5),
        )
        return sums.view(len(histories), GROUPS, -1, GRAPHS).transpose(1, 2).flatten(2)

    def _weights_to(self, candidates: Tensor, histories: Histories) -> Tensor:
        """The edges from each item of `histories` to its row's candidates, side by side."""
        items, rows = (beside(candidates, x) for x in (histories.items, histories.owners))
        places = self._places(items, rows, candidates)
        edges = (places + (self.offsets[items, None] - 1).int()).clamp_(min=0)
        exists = places.clamp(max=1).to(self.weights.dtype)
        weights = embedding_bag(  # bags of one are faster than indexing and masking
            edges.view(-1, 1), self.weights, mode="sum", per_sample_weights=exists.view(-1, 1)
        )
        return weights.float().view(len(items), -1)

    def _places(self, items: Tensor, rows: Tensor, candidates: Tensor) -> Tensor:
        """Where each candidate of an item's row stands among its neighbours: from 1, or else 0."""
        neighbours, count = self._neighbour_rows.index_select(0, items), candidates.shape[1]
        numbers = torch.arange(1, max(count, neighbours.shape[1]) + 1).to(neighbours)
        slots = neighbours.new_zeros(len(candidates), len(self.counts))  # 0 takes all other items
        slots.scatter_(1, candidates, numbers.expand(len(candidates), -1))[:, 0] = 0
        cells = neighbours.add_(len(self.counts) * rows[:, None].int())
        columns = slots.view(-1).index_select(0, cells.view(-1)).view_as(cells)
        places = neighbours.new_zeros(len(items), 1 + count)
        return places.scatter_(1, columns, numbers.expand(len(items), -1))[:, 1:]

    @cached_property
    def _neighbour_rows(self) -> Tensor:
        """`neighbours` with a row for each item, filled up with item 0."""
        degrees = self.offsets.diff()
        exists = torch.arange(int(degrees.max()), device=degrees.device) < degrees[:, None]
        return self.neighbours.new_zeros(exists.shape).masked_scatter_(exists, self.neighbours)


def _edges(
    histories: Histories, positions: Ints, degrees: Ints, limit: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The sources, neighbours and weights of the edges that start at `positions` of the log."""
    owners = histories.owners[positions]
    back = np.minimum(positions - histories.offsets[owners], LAGS[-1])
    widths = back + np.minimum(histories.offsets[owners + 1] - positions, LAGS[-1] + 1)
    lags, origins = spans(-back, widths), np.repeat(positions, widths)
    every_lag = np.arange(-LAGS[-1], LAGS[-1] + 1)
    graph_of = np.where(every_lag, 2 * np.searchsorted(LAGS, abs(every_lag)) + (every_lag < 0), -1)
    columns = histories.items[origins + lags] * GRAPHS + (graph_of % GRAPHS)[lags + LAGS[-1]]
    seen = sp.csr_array(
        (np.ones(len(lags), np.float32), (histories.items[origins], columns)),
        (len(degrees), len(degrees) * GRAPHS),
    ).tocoo()

    pairs = seen.row.astype(np.int64) * len(degrees) + seen.col // GRAPHS
    is_new = np.diff(pairs, prepend=-1) > 0
    sources, neighbours = np.array(np.divmod(pairs[is_new], len(degrees)), np.int32)
    weights = np.zeros((len(sources), GRAPHS), np.float32)
    weights[np.cumsum(is_new) - 1, seen.col % GRAPHS] = seen.data
    weights = np.log1p(weights * (20 / np.sqrt(degrees[sources] * degrees[neighbours]))[:, None])

    order = np.lexsort((-weights.sum(1), sources))
    kept = order[np.arange(len(order)) - np.searchsorted(sources, sources) < limit]
    return sources[kept], neighbours[kept], weights[kept].astype(np.float16)
