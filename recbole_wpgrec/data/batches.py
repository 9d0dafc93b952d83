"""Batches of history prefixes, which share their items instead of copying windows."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from recbole_wpgrec.data.histories import Histories, Ints, spans


@dataclass(frozen=True)
class Runs:
    """Run `j` is `counts[j]` consecutive prefixes of a user, the first of length `shortest[j]`."""

    users: Ints
    shortest: Ints
    counts: Ints

    @classmethod
    def whole(cls, histories: Histories, users: Ints) -> Self:
        """One prefix for each of `users`: the whole history."""
        return cls(users, histories.lengths[users], np.ones_like(users))

    @classmethod
    def every_prefix(cls, histories: Histories, size: int, rng: np.random.Generator) -> Self:
        """Every prefix that has a next item, in runs of at most `size`, cut at random places."""
        prefixes = np.maximum(histories.lengths - 1, 0)
        shift = np.where(prefixes > size, rng.integers(size, size=len(prefixes)), 0)
        run_counts = -(-(prefixes + shift) // size)
        users = np.repeat(np.arange(len(histories)), run_counts)
        cut = spans(np.zeros_like(run_counts), run_counts) * size - shift[users]
        begin, end = np.maximum(cut, 0), np.minimum(cut + size, prefixes[users])
        return cls(users, begin + 1, end - begin)

    def __getitem__(self, index: Ints) -> "Runs":
        return Runs(self.users[index], self.shortest[index], self.counts[index])

    def ends(self, histories: Histories) -> Ints:
        """Where each prefix's next item stands in `histories`."""
        return spans(histories.offsets[self.users] + self.shortest, self.counts)

    def in_batches(self, size: int, rng: np.random.Generator) -> Iterator["Runs"]:
        """Shuffle the runs into batches of nearly equal size, close to `size` prefixes."""
        order = rng.permutation(len(self.users))
        total = self.counts.sum()
        before = np.cumsum(self.counts[order]) - self.counts[order]
        batch = before * max(round(total / size), 1) // max(total, 1)
        cuts = np.flatnonzero(np.diff(batch)) + 1
        return (self[index] for index in np.split(order, cuts) if len(index))


@dataclass(frozen=True)
class Prefixes:
    """One row a prefix, in the order of the runs.

    Row `n` sees the window `tokens[starts[n] : starts[n] + lengths[n]]`. Its edges in the graph,
    the distinct items of its whole prefix, are the entries `earlier[n]` to `n` of `new_edges`.
    """

    tokens: Ints
    starts: Ints
    lengths: Ints
    new_edges: Histories  # for each row, the items that the row before it in the run lacks
    earlier: Ints  # the first row of each row's run
    degrees: Ints  # the number of each row's edges
    ends: Ints  # where each row's next item stands in the histories

    @classmethod
    def of(cls, histories: Histories, runs: Runs, window: int) -> Self:
        first_rows = np.cumsum(runs.counts) - runs.counts
        run = np.repeat(np.arange(len(runs.users)), runs.counts)
        origins = histories.offsets[runs.users]
        ends = runs.ends(histories)
        lengths = np.minimum(ends - origins[run], window)

        oldest = (ends - lengths)[first_rows]
        token_counts = ends[first_rows] + runs.counts - 1 - oldest
        starts = ends - lengths - (oldest - np.cumsum(token_counts) + token_counts)[run]

        edge_ends = histories.distinct_before[ends]
        edge_origins = histories.distinct_before[origins]
        edge_starts = np.roll(edge_ends, 1)
        edge_starts[first_rows] = edge_origins
        edge_counts = edge_ends - edge_starts
        edges = histories.distinct.items[spans(edge_starts, edge_counts)]
        return cls(
            tokens=histories.items[spans(oldest, token_counts)],
            starts=starts,
            lengths=lengths,
            new_edges=Histories.from_lengths(edges, edge_counts),
            earlier=first_rows[run],
            degrees=edge_ends - edge_origins[run],
            ends=ends,
        )

    def by_length(self, tau: int, limit: int) -> tuple[list[Ints], Ints]:
        """Group the rows by length, up to `limit` time steps a group, and say where each row went.

        A group, (rows, time), holds each step's place in [2 `tau` boundary tokens; `tokens`].
        """
        order, groups = np.argsort(self.lengths, kind="stable"), []
        for rows in np.split(order, np.flatnonzero(np.diff(self.lengths[order])) + 1):
            length = self.lengths[rows[0]]
            positions = self.starts[rows, None] + np.arange(tau, length + 3 * tau)
            positions[:, :tau] = np.arange(tau)
            positions[:, length + tau :] = np.arange(tau, 2 * tau)
            groups += np.array_split(positions, min(-(-positions.size // limit), len(rows)))
        return groups, np.argsort(order)

    def seen(self, numbers: Ints, targets: Ints) -> Histories:
        """The `numbers` of each prefix's items, except negative ones and the row's own target."""
        edges = Histories(numbers[self.new_edges.items], self.new_edges.offsets)
        edges = edges.only(edges.items >= 0)
        starts = edges.offsets[self.earlier]
        lengths = edges.offsets[1:] - starts
        seen = Histories.from_lengths(edges.items[spans(starts, lengths)], lengths)
        return seen.only(seen.items != np.repeat(targets, lengths))
