"""Which items follow which: sparse item-to-item graphs at dyadic lags."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np
import scipy.sparse as sp

from recbole_wpgrec.data.histories import Floats, Histories, Ints
from recbole_wpgrec.data.visits import visit_starts
from recbole_wpgrec.nn.evidence.compiled import HALVES, compiled

LAGS = np.array([1, 2, 4, 16])  # the largest lag of each graph: 1, 2, 3–4 and 5–16
AGES = np.array([1, 2, 4, 8, 50])  # the same for a history's groups; older items are not read
GRAPHS = 2 * len(LAGS) + 1  # forwards and backwards, and from each item to itself

_EVERY_LAG = np.arange(-LAGS[-1], LAGS[-1] + 1)
_GRAPH_OF = np.where(
    _EVERY_LAG, 2 * np.searchsorted(LAGS, abs(_EVERY_LAG)) + (_EVERY_LAG < 0), GRAPHS - 1
)
_STEP_WEIGHTS = np.array([1, 0.7, 0.7, 0.5, 0.5, 0.35, 0.35, 0.25, 0], np.float32)  # by graph
_BY_DIRECTION = _STEP_WEIGHTS[:, None] * np.eye(2, dtype=np.float32)[np.arange(GRAPHS) % 2]
_ROWS_AT_ONCE = 2**15  # of the log, while the graphs are built


@dataclass(frozen=True)
class LagGraphs:
    """Item i has an edge to each of `neighbours[offsets[i] : offsets[i + 1]]`.

    In each graph an edge weighs log(1 + 20 n / √(d_i d_j)), for a pair that was seen n times.
    """

    offsets: Ints
    neighbours: np.ndarray
    weights: np.ndarray  # (edges, GRAPHS), in half precision
    counts: Ints  # (items, 3): how often each is in a history, ends one, and starts one

    @classmethod
    def of(cls, histories: Histories, item_count: int, limit: int) -> Self:
        """Each item keeps its `limit` heaviest edges."""
        if histories.times is not None:
            histories = _shuffle_visits(histories)
        items, lengths = histories.items, histories.lengths
        first, last = histories.offsets[:-1][lengths > 0], histories.offsets[1:][lengths > 0] - 1
        counts = [np.bincount(x, minlength=item_count) for x in (items, items[last], items[first])]
        by_item, before = np.argsort(items, kind="stable"), np.cumsum([0, *counts[0]])
        cuts = [0, *np.flatnonzero(np.diff(before[:-1] // _ROWS_AT_ONCE)) + 1, item_count]
        room = np.minimum(len(_EVERY_LAG) * counts[0], limit).sum()  # unused pages cost nothing
        neighbours, weights = np.empty(room, np.int32), np.empty((room, GRAPHS), np.float16)
        offsets = np.zeros(item_count + 1, np.int64)
        for low, high in pairwise(cuts):
            positions = by_item[before[low] : before[high]]
            sources, *edges = _edges(histories, positions, counts[0], limit)
            offsets[low : high + 1] = offsets[low] + np.searchsorted(sources, range(low, high + 1))
            neighbours[offsets[low] : offsets[high]], weights[offsets[low] : offsets[high]] = edges
        return cls(offsets, neighbours[: offsets[-1]], weights[: offsets[-1]], np.stack(counts, 1))

    @cached_property
    def popularity(self) -> Floats:
        """The logarithms of `counts`, centred."""
        logarithms = np.log1p(self.counts)
        return (logarithms - logarithms.mean(0)).astype(np.float32)

    def transitions(self) -> list[sp.csr_array]:
        """The graphs of lag 1, forwards and backwards, as items × items matrices."""
        graphs, shape = [], (len(self.counts),) * 2
        for weights in self.weights.T[:2]:
            edges = np.flatnonzero(weights.view(np.uint16))  # halves are slow to compare
            parts = weights[edges].astype(np.float32), self.neighbours[edges]
            graphs.append(sp.csr_array((*parts, np.searchsorted(edges, self.offsets)), shape))
        return graphs

    def sums(self, histories: Histories, candidates: Ints) -> Floats:
        """Sum the edges from each age group of a history to each candidate, over √(its size).

        Returns (rows, candidates, groups × GRAPHS).
        """
        recent = histories.last(AGES[-1])
        groups = np.searchsorted(AGES, recent.rows_after, "right")
        sizes = np.diff(np.minimum(recent.lengths[:, None], [0, *AGES]))
        scales = (sizes[recent.owners, groups] ** -0.5).astype(np.float32)
        sums = np.zeros((*candidates.shape, len(AGES), GRAPHS), np.float32)
        graphs = self.offsets, self.neighbours, self.weights.view(np.uint16), HALVES
        _sum_edges(graphs, recent.offsets, recent.items, groups, scales, candidates, sums)
        return sums.reshape(*candidates.shape, -1)

    def ties(self, histories: Histories, candidates: Ints) -> Floats:
        """`sums`, with the graphs of each direction as one: (rows, candidates, groups × 2)."""
        sums = self.sums(histories, candidates).reshape(-1, GRAPHS)
        return (sums @ _BY_DIRECTION).reshape(*candidates.shape, -1)

    def step(self, starts: Histories, amounts: Floats) -> Floats:
        """Spread the `amounts` on each row's items over their neighbours: (rows, items)."""
        reached = np.zeros((len(starts), len(self.counts)), np.float32)
        graph = self.offsets, self.neighbours, self._strengths
        _spread(graph, starts.offsets, starts.items, amounts.astype(np.float32), reached)
        return reached

    @cached_property
    def totals(self) -> Floats:
        """What an amount of 1 on each item spreads in all."""
        totals, linked = np.zeros(len(self.counts), np.float32), np.diff(self.offsets) > 0
        totals[linked] = np.add.reduceat(self._strengths, self.offsets[:-1][linked])
        return totals

    @cached_property
    def _strengths(self) -> Floats:
        """All graphs as one."""
        return np.einsum("eg,g->e", self.weights, _STEP_WEIGHTS)  # `@` would copy the weights


@compiled
def _sum_edges(
    graphs: tuple,
    offsets: Ints,
    items: Ints,
    groups: Ints,
    scales: Floats,
    candidates: Ints,
    sums: Floats,
) -> None:
    starts, neighbours, weights, halves = graphs
    places = np.full(len(starts), -1, np.int32)  # of each item among the row's candidates
    found = np.empty(candidates.shape[1] + 1, np.uint32)  # an item's edges to those
    for row in range(len(candidates)):
        places[candidates[row]] = np.arange(candidates.shape[1])
        for n in range(offsets[row], offsets[row + 1]):
            first, end = starts[items[n]], starts[items[n] + 1]
            ends, own, count = neighbours[first:end], weights[first:end], 0
            for edge in range(len(ends)):  # without a branch, which the processor could not foresee
                found[np.uint32(count)] = edge
                count += places[np.uint32(ends[edge])] >= 0
            scale, group = scales[n], np.uint32(groups[n])
            for edge in found[:count]:
                place = np.uint32(places[np.uint32(ends[edge])])
                for graph in range(GRAPHS):
                    sums[row, place, group, graph] += scale * halves[own[edge, graph]]
        places[candidates[row]] = -1


@compiled
def _spread(graph: tuple, offsets: Ints, items: Ints, amounts: Floats, reached: Floats) -> None:
    starts, neighbours, strengths = graph
    for row, totals in enumerate(reached):
        for n in range(offsets[row], offsets[row + 1]):
            edges = slice(starts[items[n]], starts[items[n] + 1])
            ends, own, amount = neighbours[edges], strengths[edges], amounts[n]
            for edge in range(len(ends)):
                totals[np.uint32(ends[edge])] += amount * own[edge]


def _shuffle_visits(histories: Histories) -> Histories:
    """In the order of their numbers, a large visit's items would always meet the same few."""
    draws = np.random.default_rng(0).random(len(histories.items))
    order = np.argsort(visit_starts(histories) + draws)
    return Histories(histories.items[order], histories.offsets)


def _edges(
    histories: Histories, positions: Ints, degrees: Ints, limit: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The sources, neighbours and weights of the edges that start at `positions`, by source."""
    owners = histories.owners[positions]
    starts = np.maximum(positions - LAGS[-1], histories.offsets[owners])
    ends = np.minimum(positions + LAGS[-1] + 1, histories.offsets[owners + 1])
    pairs = np.empty((2, (ends - starts).sum()), np.int32)
    counts = np.zeros((pairs.shape[1], GRAPHS), np.float32)
    size = _count_pairs(histories.items, positions, starts, ends, len(degrees), pairs, counts)
    (sources, neighbours), weights = pairs[:, :size], counts[:size]
    weights *= (20 / np.sqrt(degrees[sources] * degrees[neighbours]))[:, None]
    np.log1p(weights, out=weights)

    kept, bounds = np.ones(size, dtype=bool), np.flatnonzero(np.diff(sources, prepend=0, append=0))
    for n in np.flatnonzero(np.diff(bounds) > limit):
        own = slice(bounds[n], bounds[n + 1])
        kept[own][np.lexsort((neighbours[own], -weights[own].sum(1)))[limit:]] = False
    return sources[kept], neighbours[kept], weights[kept].astype(np.float16)


@compiled
def _count_pairs(
    items: Ints,
    positions: Ints,
    starts: Ints,
    ends: Ints,
    item_count: int,
    pairs: np.ndarray,
    counts: Floats,
) -> int:
    """Fill `pairs` and their `counts` in each graph, and return how many there are."""
    latest, size = np.full(item_count, -1), 0  # the last pair that has each item as its neighbour
    for n, position in enumerate(positions):
        for other in range(starts[n], ends[n]):
            source, neighbour = items[position], items[other]
            if latest[neighbour] < 0 or pairs[0, latest[neighbour]] != source:
                pairs[0, size], pairs[1, size], latest[neighbour] = source, neighbour, size
                size += 1
            counts[latest[neighbour], _GRAPH_OF[other - position + LAGS[-1]]] += 1
    return size
