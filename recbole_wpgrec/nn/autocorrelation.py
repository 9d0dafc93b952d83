"""Each subband's autocorrelation along time, from inner products that a run's windows share.

Let x be a row with its mirrored margins, R its autocorrelation, and c that of a filter. The full
convolution y of x with the filter has the autocorrelation c * R. The subband is y without the steps
that overhang the row's ends, so its autocorrelation is c * R less the terms of those steps.

All of this is linear in the tokens' Gram matrix. The pairs of two items come from running sums
along its diagonals. Every other term has one factor near an end of the row.
"""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from recbole_wpgrec.nn.layout import mirrored
from recbole_wpgrec.nn.products import gram_matrices, product
from recbole_wpgrec.nn.subbands import Subbands, toeplitz

_LAGS_A_TILE = 72


def autocorrelations(subbands: Subbands) -> Tensor:
    """r(k) = Σ_t ⟨z_t, z_(t+k)⟩, (rows, bands, time). Lags of T′ and more mean nothing."""
    filters, reach, time = subbands.filters, subbands.reach, subbands.time
    signal = subbands.take(subbands.vectors, subbands.blocks.tokens)
    gram = gram_matrices(pad(signal, (0, 0, 0, 1)))  # (blocks, positions, positions); the last is 0
    overhang, of_margins = _near_the_ends(subbands, gram)
    of_x = of_margins + _other_pairs(subbands, gram)  # R, (rows, time + 2 reach)

    of_filters = filters.flip(1)[:, None] @ toeplitz(filters, 2 * reach + 1)  # c
    reflected = of_x.index_select(1, subbands.send(np.abs(np.arange(-2 * reach, of_x.shape[1]))))
    of_y = product(reflected, toeplitz(of_filters[:, 0], time).flatten(0, 1).T)
    return of_y.unflatten(1, (-1, time)) - overhang


def _end_steps(subbands: Subbands) -> int:
    """How many steps at each end make up the margins and the overhang."""
    return max(subbands.reach, subbands.layout.tau, 1)


def _origins(subbands: Subbands) -> np.ndarray:
    """Where each row's block begins among the rows of all Gram matrices: (rows, 1)."""
    blocks = subbands.blocks
    return blocks.slots[:, None] // blocks.slot_rows.shape[1] * (blocks.tokens.shape[1] + 1)


def _near_the_ends(subbands: Subbands, gram: Tensor) -> tuple[Tensor, Tensor]:
    """The overhanging steps' terms, (rows, bands, time), and the margins' share of R.

    Both are convolutions of the products of the steps at an end with all of x, counted from that
    end. A matrix product over a few tiles of lags is several times faster than `conv1d`.
    """
    layout, reach, steps = subbands.blocks.layout, subbands.reach, np.arange(_end_steps(subbands))
    kernels, lags = _end_kernels(subbands), subbands.time + 2 * reach
    size = math.ceil(lags / math.ceil(lags / _LAGS_A_TILE))
    times = np.arange(0, lags, size)[:, None] + np.arange(size + kernels.shape[2] - 1) - 3 * reach
    inputs = np.flatnonzero(((times >= -reach) & (times < subbands.time + reach)).any(0))
    read = slice(inputs[0], inputs[-1] + 1)  # the others are zero in every tile
    matrix = toeplitz(kernels.flatten(0, 1), size)[..., read].unflatten(0, kernels.shape[:2])

    near = _origins(subbands) + np.hstack([layout.from_start(steps), layout.from_end(-1 - steps)])
    rows = gram.flatten(0, 1).index_select(0, subbands.send(near.ravel()))
    times = times[:, read].ravel()
    exists = (times >= -reach) & (times < layout.lengths[:, None] + reach)
    columns = np.stack([layout.from_start(times), layout.from_end(-1 - times)], axis=1)
    columns = np.where(exists[:, None], columns, gram.shape[2] - 1)
    index = subbands.send(columns[:, :, None]).expand(-1, -1, len(steps), -1)
    products = rows.view(*index.shape[:3], -1).gather(3, index)

    tiles = products.view(len(near), 2 * len(steps), -1, matrix.shape[3]).transpose(1, 2).flatten(2)
    terms = product(tiles, matrix.transpose(1, 2).flatten(2).flatten(0, 1).T)
    terms = terms.unflatten(2, (-1, size)).transpose(1, 2).flatten(2)
    overhang, of_margins = terms.split([len(subbands.filters), 1], dim=1)
    return overhang[..., : subbands.time], of_margins[:, 0, :lags]


def _end_kernels(subbands: Subbands) -> Tensor:
    """From those products to each band's overhanging terms, and to the margins' share of R."""
    filters, reach, tau = subbands.filters, subbands.reach, subbands.layout.tau
    steps, width = _end_steps(subbands), 4 * reach + tau + 1
    inputs = np.arange(-reach, steps)  # the times of x that take part
    fold = np.eye(steps)[mirrored(inputs, steps)].T
    # Overhanging step t reads x from t − reach on, which is place t + 2 reach of a kernel.
    reads = toeplitz(torch.stack([filters, filters.flip(1)], dim=1).flatten(0, 1), width)
    reads = reads[:, : 2 * reach, :width]
    overhang = subbands.send(fold @ np.eye(len(inputs), width, 2 * reach)) @ reads.mT @ reads
    margins = (fold * (inputs < tau)) @ np.eye(len(inputs), width, 2 * reach)
    both = subbands.send(np.vstack([margins, margins])[None])
    return torch.cat([overhang.view(len(filters), 2 * steps, width), both])


def _other_pairs(subbands: Subbands, gram: Tensor) -> Tensor:
    """R of the items alone, less the pairs that join both margins, which each end has counted."""
    layout, reach, size = subbands.blocks.layout, subbands.reach, gram.shape[1]
    origins, firsts = _origins(subbands), layout.firsts[:, None]
    counts, lags = subbands.prefixes.lengths[:, None], np.arange(subbands.time + 2 * reach)

    # Read one place longer than they were written, the rows of a matrix begin on its diagonal.
    # So sums[s, m] adds up the products of the positions before s with those m further on.
    sums = pad(gram.flatten(1), (size + 1, -1)).view(-1, size, size + 1).cumsum(1)
    starts = (origins + firsts) * (size + 1) + np.minimum(lags, size)
    ends = starts + np.maximum(counts - lags, 0) * (size + 1)
    both = sums.flatten().index_select(0, subbands.send(np.append(ends, starts)))
    to_end, to_start = both.view(2, *starts.shape)

    margin = np.arange(-reach, layout.tau)
    left, right = origins + layout.from_start(margin), layout.from_end(-1 - margin)
    pairs = left[:, :, None] * size + right[:, None]
    distances = layout.lengths[:, None] - 1 - np.add.outer(margin, margin).ravel()
    twice = gram.flatten().index_select(0, subbands.send(pairs.ravel())).view(distances.shape)
    return to_end - to_start.scatter_add(1, subbands.send(distances), twice)
