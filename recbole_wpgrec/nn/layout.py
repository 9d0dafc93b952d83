"""Where each step of each window lies, when a batch is packed into blocks of one size.

A block holds the 2τ boundary tokens, and then the items of a few whole runs. So the windows of a
run share their vectors, and a batch needs the same few operations whatever its lengths are.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from recbole_wpgrec.data.batches import Prefixes
from recbole_wpgrec.data.histories import Ints


def mirrored(times: Ints, lengths: Ints | int) -> Ints:
    """The step that stands at each of `times`, in a signal that is mirrored at both ends."""
    folded = times % (2 * lengths)
    return np.minimum(folded, 2 * lengths - 1 - folded)


@dataclass(frozen=True)
class Layout:
    """A row is one window. It has a slot, one of its block's equally many."""

    tau: int
    items: Ints  # (blocks, positions − 2τ); what lies beyond a block's runs is never read
    slot_rows: Ints  # (blocks, slots); an empty slot repeats a row, and is never read
    slots: Ints  # each row's place in the flattened `slot_rows`
    firsts: Ints  # the position of each row's oldest item in its block
    lengths: Ints  # T′ = T + 2τ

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
        openers = [0]
        while (run := following[openers[-1]] - 1) < len(row_cuts) - 1:
            openers.append(run)

        first_rows, first_tokens = row_cuts[openers], token_cuts[openers]
        blocks = np.searchsorted(first_rows, rows, "right") - 1
        return cls(
            tau=tau,
            items=prefixes.tokens.take(first_tokens[:, None] + np.arange(item_count), mode="clip"),
            slot_rows=rows.take(first_rows[:, None] + np.arange(slot_count), mode="clip"),
            slots=blocks * slot_count + rows - first_rows[blocks],
            firsts=2 * tau + prefixes.starts - first_tokens[blocks],
            lengths=prefixes.lengths + 2 * tau,
        )

    @property
    def origins(self) -> Ints:
        """Where each row's block begins, if all blocks are laid end to end: (rows, 1)."""
        blocks = self.slots[:, None] // self.slot_rows.shape[1]
        return blocks * (2 * self.tau + self.items.shape[1])

    def positions(self, times: Ints) -> Ints:
        """Where each row's steps `times` lie in its block, (rows, times), mirrored at the ends."""
        return self._positions(times, from_end=False)

    def positions_from_end(self, times: Ints) -> Ints:
        """The same for `times` that count from each row's end: −1 is its last step."""
        return self._positions(times, from_end=True)

    def _positions(self, times: Ints, from_end: bool) -> Ints:
        distinct, kinds = np.unique(self.lengths, return_inverse=True)
        lengths = distinct[:, None]
        steps = mirrored(times + from_end * lengths, lengths)
        is_item = (steps >= self.tau) & (steps < lengths - self.tau)
        tokens = np.where(steps < self.tau, steps, steps - lengths + 2 * self.tau)
        places = np.where(is_item, steps - self.tau, tokens)
        return places[kinds] + is_item[kinds] * self.firsts[:, None]
