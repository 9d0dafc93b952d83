"""Item lists of many users, kept as one flat array."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Times = NDArray[np.float64]  # seconds since 1970
Floats = NDArray[np.float32]


def spans(starts: Ints, lengths: Ints) -> Ints:
    """Concatenate `range(start, start + length)` for each pair."""
    ends = np.cumsum(lengths)
    return np.arange(lengths.sum()) + np.repeat(starts - (ends - lengths), lengths)


def in_pieces(numbers: Ints, size: int) -> list[Ints]:
    """Cut `numbers` into pieces of `size`; the last may be shorter."""
    return [numbers[start : start + size] for start in range(0, len(numbers), size)]


def rows_in(table: np.ndarray, items: Ints) -> Ints:
    """The rows of `items` in a table of the catalogue. A new item gets the padding item's."""
    return np.where(items < len(table), items, 0)


@dataclass(frozen=True)
class Histories:
    """User `u` has `items[offsets[u] : offsets[u + 1]]`, oldest first.

    With `times`, one for each item, a user's items of one time are a visit.
    """

    items: Ints
    offsets: Ints
    times: Times | None = None

    @classmethod
    def from_lengths(cls, items: Ints, lengths: Ints, times: Times | None = None) -> Self:
        return cls(items, np.concatenate([[0], np.cumsum(lengths)]), times)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @cached_property
    def lengths(self) -> Ints:
        return np.diff(self.offsets)

    @cached_property
    def owners(self) -> Ints:
        """The user of each entry of `items`."""
        return np.repeat(np.arange(len(self)), self.lengths)

    @property
    def rows_after(self) -> Ints:
        """For each entry of `items`, how many newer ones its user has."""
        return self.offsets[self.owners + 1] - 1 - np.arange(len(self.items))

    @cached_property
    def _is_first(self) -> NDArray[np.bool_]:
        bits = len(self.items).bit_length()  # sorting items with their places beats an argsort
        by_item = np.sort(self.items.astype(np.int64) << bits | np.arange(len(self.items)))
        items, places = by_item >> bits, by_item & (2**bits - 1)
        is_first = np.empty(len(places), dtype=bool)
        is_first[places] = np.diff(items, prepend=-1) | np.diff(self.owners[places], prepend=-1)
        return is_first

    @cached_property
    def distinct_before(self) -> Ints:
        """Where each position of `items`, and its end, falls in `distinct.items`."""
        return np.concatenate([[0], np.cumsum(self._is_first)])

    @cached_property
    def distinct(self) -> Histories:
        """The same histories without their repeats."""
        return Histories(self.items[self._is_first], self.distinct_before[self.offsets])

    def take(self, users: Ints) -> Histories:
        return self.stretches(self.offsets[users], self.lengths[users])

    def stretches(self, starts: Ints, lengths: Ints) -> Histories:
        """One history for each of `starts`: `lengths` entries of `items` from there on."""
        places = spans(starts, lengths)
        return Histories.from_lengths(self.items[places], lengths, self._times_at(places))

    def only(self, kept: NDArray[np.bool_]) -> Histories:
        """The entries of `items` that are `kept`."""
        dropped_before = np.searchsorted(np.flatnonzero(~kept), self.offsets)
        return Histories(self.items[kept], self.offsets - dropped_before, self._times_at(kept))

    def first(self, counts: Ints) -> Histories:
        """The oldest `counts[u]` items of each user."""
        return self.stretches(self.offsets[:-1], counts)

    def last(self, count: int) -> Histories:
        """The newest items of each user, at most `count`."""
        lengths = np.minimum(self.lengths, count)
        return self.stretches(self.offsets[1:] - lengths, lengths)

    def newest(self, count: int) -> Ints:
        """(users, count): each user's items from the newest back, and then zeros."""
        recent, table = self.last(count), np.zeros((len(self), count), np.int64)
        table[recent.owners, recent.rows_after] = recent.items
        return table

    def holds(self, users: Ints, items: Ints) -> NDArray[np.bool_]:
        """Whether each of `items` is in the history of the user beside it; the two broadcast."""
        stride = max(self.items.max(initial=0), items.max(initial=0)) + 1
        held, asked = np.sort(self.owners * stride + self.items), users * stride + items
        return np.searchsorted(held, asked, "right") > np.searchsorted(held, asked)

    def _times_at(self, places: np.ndarray) -> Times | None:
        return None if self.times is None else self.times[places]
