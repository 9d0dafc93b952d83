"""The subbands Z⁽ᵇ⁾ of a batch, which are never formed unless a stage asks for `values`.

A filter bank is linear and treats all channels alike, so it commutes with every linear map of the
channels. Each method here first makes the signal narrow, and only then filters it.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, pad

from recbole_wpgrec.data.batches import Prefixes
from recbole_wpgrec.data.histories import Ints
from recbole_wpgrec.nn.arrays import to_device_of
from recbole_wpgrec.nn.layout import Blocks, Layout, mirrored
from recbole_wpgrec.nn.products import product

Map = Callable[[Tensor], Tensor]


def toeplitz(filters: Tensor, steps: int) -> Tensor:
    """The filters as matrices with `steps` outputs: (bands, steps, steps + taps − 1)."""
    inputs = steps + filters.shape[1] - 1
    # Rows that are read one place shorter than they were written move one place each.
    rows = pad(filters[:, None].expand(-1, steps, -1), (0, steps))
    return rows.flatten(1)[:, : steps * inputs].unflatten(1, (steps, inputs))


def mirroring(filters: Tensor, length: int) -> Tensor:
    """The filters as matrices that also mirror a signal of `length`: (bands, length, length)."""
    reach = filters.shape[1] // 2
    mirror = np.eye(length)[mirrored(np.arange(-reach, length + reach), length)]
    return toeplitz(filters, length) @ to_device_of(filters, mirror)


class Subbands:
    """z_t⁽ᵇ⁾ = Σ_i filters[b, i] x_(t + i − taps // 2), with X mirrored beyond both ends.

    Along `time`, each row ends at the last step, and a shorter row begins with `padding`. No
    padding enters a filter.
    """

    def __init__(
        self, prefixes: Prefixes, items: Tensor, places: Ints, boundary: Tensor, filters: Tensor
    ) -> None:
        """`prefixes.tokens[n]` has the vector `items[places[n]]`. `filters` is (bands, taps)."""
        tau = len(boundary) // 2
        self.prefixes, self.vectors = prefixes, torch.cat([boundary, items])
        self._of_token = np.append(np.arange(2 * tau), 2 * tau + places)
        self.layout = layout = Layout(tau, 2 * tau + prefixes.starts, prefixes.lengths + 2 * tau)
        self.filters = filters.to(items.dtype)  # (bands, 2 reach + 1)
        if filters.shape[1] % 2 == 0:
            self.filters = pad(self.filters, (0, 1))
        self.reach, self.time = filters.shape[1] // 2, int(layout.lengths.max())
        self.shape = len(layout.lengths), len(filters), self.time  # rows, bands, time
        # If all rows have one length, the operator does the mirroring, and needs no margins.
        self._margin = self.reach if layout.lengths.min() < self.time else 0

    @cached_property
    def blocks(self) -> Blocks:
        return Blocks.of(self.prefixes, self.layout.tau)

    @cached_property
    def padding(self) -> Tensor:
        """Whether each step comes before its row begins: (rows, 1, time)."""
        return self.send(np.arange(-self.time, 0) < -self.layout.lengths[:, None, None])

    @property
    def latest(self) -> Tensor:
        """x_T, the vector of each row's newest item: (rows, width)."""
        return self.take(self.vectors, self.layout.firsts + self.prefixes.lengths - 1)

    def values(self, project: Map = lambda x: x) -> Tensor:
        """Z, or a linear map of its channels: (rows, bands, time, width). Padding is zero."""
        return self.map(project, lambda z: z).masked_fill(self.padding[..., None], 0)

    def map(self, project: Map, function: Map) -> Tensor:
        """`function(project(z_t))` for each step: (rows, bands, time, ...).

        `project` must be linear, without a bias. `function` gets (bands, steps, width) and must
        treat each step on its own, as a step that several rows share is computed once.
        """
        tiles, operator, places = self._tiles()
        keys = project(self.vectors)
        steps = product(operator.flatten(0, 1), self.take(keys, tiles.T).flatten(1))
        results = function(steps.view(len(self.filters), -1, keys.shape[1]))
        results = results.index_select(1, self.send(places.ravel()))
        return results.unflatten(1, places.shape).transpose(0, 1)

    def inner(self, project: Map, queries: Tensor) -> Tensor:
        """⟨q_b, project(z_t⁽ᵇ⁾)⟩, (rows, bands, time), for `queries` (rows, bands, width)."""
        keys = self.take(project(self.vectors), self.blocks.tokens)
        products = self._by_row(self._by_block(queries) @ keys.mT)
        extended = products.gather(2, self._extension).transpose(0, 1)
        return (extended @ self._operator.mT).transpose(0, 1)

    def pool(self, weights: Tensor) -> Tensor:
        """Σ_t a_t z_t⁽ᵇ⁾, (rows, bands, width), for `weights` (rows, bands, time), 0 on padding."""
        extended = (weights.transpose(0, 1) @ self._operator).transpose(0, 1)
        if not torch.is_grad_enabled():  # bags copy no window, but their gradient is slow
            index = self.send(self._of_token[self._inputs].repeat(self.shape[1], axis=0))
            shares = extended.flatten(0, 1).to(self.vectors.dtype)
            sums = embedding_bag(index, self.vectors, mode="sum", per_sample_weights=shares)
            return sums.unflatten(0, self.shape[:2])
        on_signal = extended.new_zeros(*self.shape[:2], self.blocks.tokens.shape[1])
        on_signal = on_signal.scatter_add_(2, self._extension, extended)
        signal = self.take(self.vectors.to(extended.dtype), self.blocks.tokens)
        return self._by_row(self._by_block(on_signal) @ signal)

    def take(self, vectors: Tensor, tokens: Ints) -> Tensor:
        """What `tokens` have in `self.vectors`, or in a map of those: (*tokens.shape, width)."""
        index = self.send(self._of_token[tokens.ravel()])
        return vectors.index_select(0, index).unflatten(0, tokens.shape)

    def send(self, array: np.ndarray) -> Tensor:
        """`array` on the vectors' device."""
        return to_device_of(self.vectors, array)

    @cached_property
    def _operator(self) -> Tensor:
        return (toeplitz if self._margin else mirroring)(self.filters, self.time)

    @cached_property
    def _inputs(self) -> Ints:
        """The tokens that `_operator` reads for each row."""
        return self.layout.from_end(np.arange(-self.time - self._margin, self._margin))

    @cached_property
    def _extension(self) -> Tensor:
        """The positions of those in each row's block."""
        positions = self.blocks.layout.from_end(np.arange(-self.time - self._margin, self._margin))
        return self.send(positions[:, None]).expand(-1, len(self.filters), -1)

    @cached_property
    def _slots(self) -> tuple[Tensor, Tensor]:
        return self.send(self.blocks.slots), self.send(self.blocks.slot_rows.ravel())

    def _by_block(self, values: Tensor) -> Tensor:
        """(rows, bands, n) to (blocks, slots × bands, n)."""
        return values.index_select(0, self._slots[1]).view(
            len(self.blocks.tokens), -1, values.shape[2]
        )

    def _by_row(self, values: Tensor) -> Tensor:
        """The inverse of `_by_block`."""
        return values.view(-1, len(self.filters), values.shape[2]).index_select(0, self._slots[0])

    def _tiles(self) -> tuple[Ints, Tensor, Ints]:
        """Cover the distinct steps with tiles of one size.

        Each row has a tile at either end, where boundary and mirror reach. The steps between
        depend on items alone, so tiles along the tokens serve all rows. Return each tile's inputs,
        the operator, and where each (row, time) is among the outputs, (step of tile, tile).
        """
        layout, rows = self.layout, np.arange(self.shape[0])[:, None]
        size = max(self.reach + layout.tau, 1)
        if self.time <= 2 * size:  # no step lies between, so each row is one tile
            return self._inputs, self._operator, rows + len(rows) * np.arange(self.time)
        inputs = np.arange(-self.reach, size + self.reach)
        shared = np.arange(0, len(self._of_token), size)
        tiles = np.concatenate(
            [
                layout.from_start(inputs),
                layout.from_end(inputs - size),
                (shared[:, None] + inputs).clip(0, len(self._of_token) - 1),
            ]
        )
        times = (np.arange(-self.time, 0) + layout.lengths[:, None]).clip(0)
        of_tokens = (2 * len(rows) + np.arange(len(shared)))[:, None] + len(tiles) * np.arange(size)
        between = layout.firsts[:, None] - layout.tau + times
        places = np.where(
            times < size,
            rows + len(tiles) * times,
            of_tokens.take(between, mode="clip"),
        )
        places[:, -size:] = len(rows) + rows + len(tiles) * np.arange(size)
        return tiles, toeplitz(self.filters, size), places
