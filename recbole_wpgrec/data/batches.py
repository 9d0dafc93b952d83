"""Batches of history prefixes, which share their items instead of copying windows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from recbole_wpgrec.data.histories import Histories, Ints, spans


@dataclass(frozen=True)
class Runs:
    """Run `j` is the `counts[j]` training rows from `starts[j]` on, all of user `users[j]`."""

    users: Ints
    starts: Ints
    counts: Ints

    @classmethod
    def cut(cls, row_users: Ints, size: int, rng: np.random.Generator | None) -> Self:
        """Cut rows that are sorted by user into runs of at most `size`, at random with `rng`."""
        rows = np.bincount(row_users)
        shift = (rows > size) * (rng.integers(size, size=len(rows)) if rng else 0)
        run_counts = -(-(rows + shift) // size)
        users = np.repeat(np.arange(len(rows)), run_counts)
        cut = spans(np.zeros_like(run_counts), run_counts) * size - shift[users]
        begin, end = np.maximum(cut, 0), np.minimum(cut + size, rows[users])
        return cls(users, (np.cumsum(rows) - rows)[users] + begin, end - begin)

    def __getitem__(self, index: Ints) -> Runs:
        return Runs(self.users[index], self.starts[index], self.counts[index])

    def in_batches(self, size: int, rng: np.random.Generator | None) -> list[Ints]:
        """The rows, in equal batches that are close to `size`. `rng` shuffles the runs."""
        order = rng.permutation(len(self.users)) if rng else np.arange(len(self.users))
        rows = spans(self.starts[order], self.counts[order])
        return np.array_split(rows, max(round(len(rows) / size), 1)) if len(rows) else []


@dataclass(frozen=True)
class Prefixes:
    """One row a prefix of a history. Growing prefixes of one user form a run, and share items.

    Row `n` sees the window `tokens[starts[n] : starts[n] + lengths[n]]`. Its edges in the graph,
    the distinct items of its whole prefix, are the entries `earlier[n]` to `n` of `new_edges`.
    """

    tokens: Ints
    starts: Ints
    lengths: Ints
    earlier: Ints  # the first row of each row's run
    histories: Histories
    origins: Ints  # where each row's history begins in `histories`
    ends: Ints  # and where its next item stands

    @classmethod
    def whole(cls, histories: Histories, users: Ints, window: int) -> Self:
        """One row for each of `users`: the whole history."""
        return cls.of(histories, users, histories.lengths[users], window, run_size=1)

    @classmethod
    def of(cls, histories: Histories, users: Ints, sizes: Ints, window: int, run_size: int) -> Self:
        """Row `n` is the first `sizes[n]` items of `users[n]`. A run spans `run_size` sizes."""
        rows, origins = np.arange(len(users)), histories.offsets[users]
        ends, lengths = origins + sizes, np.minimum(sizes, window)
        follows = (np.diff(users, prepend=-1) == 0) & (np.diff(sizes, prepend=0) > 0)
        growth = sizes - sizes[np.maximum.accumulate(rows * ~follows)]
        is_first = ~follows | (np.diff(growth // run_size, prepend=0) != 0)
        run = np.cumsum(is_first) - 1

        oldest = (ends - lengths)[is_first]
        token_counts = ends[np.roll(is_first, -1)] - oldest
        starts = ends - lengths - (oldest - np.cumsum(token_counts) + token_counts)[run]
        return cls(
            tokens=histories.items[spans(oldest, token_counts)],
            starts=starts,
            lengths=lengths,
            earlier=rows[is_first][run],
            histories=histories,
            origins=origins,
            ends=ends,
        )

    def __len__(self) -> int:
        return len(self.ends)

    @property
    def share_items(self) -> bool:
        """Whether any run has more than one row."""
        return not np.array_equal(self.earlier, np.arange(len(self)))

    @cached_property
    def new_edges(self) -> Histories:
        """For each row, the items that the row before it in the run lacks."""
        since = np.where(self.earlier == np.arange(len(self)), self.origins, np.roll(self.ends, 1))
        starts, ends = (self.histories.distinct_before[at] for at in (since, self.ends))
        return self.histories.distinct.stretches(starts, ends - starts)

    @property
    def degrees(self) -> Ints:
        """The number of each row's edges."""
        before = self.histories.distinct_before
        return before[self.ends] - before[self.origins]

    def seen(self, rows: Ints, numbers: Ints, targets: Ints) -> Histories:
        """The `numbers` of the items of each of `rows`, except negative ones and its target."""
        edges = Histories(numbers[self.new_edges.items], self.new_edges.offsets)
        edges = edges.only(edges.items >= 0)
        starts = edges.offsets[self.earlier[rows]]
        seen = edges.stretches(starts, edges.offsets[rows + 1] - starts)
        return seen.only(seen.items != np.repeat(targets, seen.lengths))
