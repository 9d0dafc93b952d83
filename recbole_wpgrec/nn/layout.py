"""Where each step of each window lies among a batch's tokens.

The tokens are the 2τ boundary tokens, and then the items of each run, which its windows share.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from recbole_wpgrec.data.batches import Prefixes
from recbole_wpgrec.data.histories import Ints
from recbole_wpgrec.nn.arrays import rounded_up


def mirrored(times: Ints, lengths: Ints | int) -> Ints:
    """The step that stands at each of `times`, in a signal that is mirrored at both ends."""
    folded = times % (2 * lengths)
    return np.minimum(folded, 2 * lengths - 1 - folded)


@dataclass(frozen=True)
class Layout:
    """A row is one window: τ boundary tokens, the items from `firsts` on, and the other τ."""

    tau: int
    firsts: Ints
    lengths: Ints  # T′ = T + 2τ

    def from_start(self, times: Ints) -> Ints:
        """The token at each row's steps `times`, mirrored beyond the ends: (rows, times)."""
        return self._tokens(times, from_end=False)

    def from_end(self, times: Ints) -> Ints:
        """The same for `times` that count from each row's end: −1 is its last step."""
        return self._tokens(times, from_end=True)

    @cached_property
    def distinct_lengths(self) -> tuple[Ints, Ints]:
        """The lengths that occur, and each row's place among them."""
        return np.unique(self.lengths, return_inverse=True)

    def _tokens(self, times: Ints, from_end: bool) -> Ints:
        distinct, kinds = self.distinct_lengths
        lengths = distinct[:, None]
        steps = mirrored(times + from_end * lengths, lengths)
        is_item = (steps >= self.tau) & (steps < lengths - self.tau)
        boundary = np.where(steps < self.tau, steps, steps - lengths + 2 * self.tau)
        tokens = np.where(is_item, steps - self.tau, boundary)
        return tokens.take(kinds, 0) + is_item.take(kinds, 0) * self.firsts[:, None]


@dataclass(frozen=True)
class Blocks:
    """The runs, packed into blocks of one size, so that one product serves rows of any length.

    A block has the boundary tokens and a stretch of the others, and a slot for each of its rows.
    """

    tokens: Ints  # (blocks, positions); what lies beyond a block's own runs is never read
    slot_rows: Ints  # (blocks, slots); an empty slot repeats a row, and is never read
    slots: Ints  # each row's place in the flattened `slot_rows`
    layout: Layout  # of each row among the positions of its block

    @classmethod
    def of(cls, prefixes: Prefixes, tau: int) -> Self:
        rows = np.arange(len(prefixes))
        row_cuts = np.append(np.flatnonzero(prefixes.earlier == rows), len(rows))
        token_cuts = np.append(prefixes.starts[row_cuts[:-1]], len(prefixes.tokens))
        slot_count, item_count = np.diff(row_cuts).max(), np.diff(token_cuts).max()
        # A block that opens with a run takes in the following ones for as long as they fit.
        following = np.minimum(
            np.searchsorted(row_cuts, row_cuts + slot_count, "right"),
            np.searchsorted(token_cuts, token_cuts + item_count, "right"),
        ).tolist()
        openers = [0] if prefixes.share_items else rows.tolist()
        while (run := following[openers[-1]] - 1) < len(row_cuts) - 1:
            openers.append(run)

        blocks = np.searchsorted(row_cuts[openers], rows, "right") - 1
        first_rows, first_tokens = rounded_up(row_cuts[openers]), rounded_up(token_cuts[openers])
        positions = np.arange(2 * tau + item_count)
        tokens = positions + (positions >= 2 * tau) * first_tokens[:, None]
        firsts = 2 * tau + prefixes.starts - first_tokens[blocks]
        return cls(
            tokens=np.minimum(tokens, 2 * tau + len(prefixes.tokens) - 1),
            slot_rows=np.minimum(first_rows[:, None] + np.arange(slot_count), len(rows) - 1),
            slots=blocks * slot_count + rows - first_rows[blocks],
            layout=Layout(tau, firsts, prefixes.lengths + 2 * tau),
        )
