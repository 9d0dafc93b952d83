"""Each subband's autocorrelation along time, from inner products that a run's windows share.

Let x be a row with its mirrored margins, R its autocorrelation, and c that of a filter. The full
convolution y of x with the filter has the autocorrelation c * R. The subband is y without the steps
that overhang the row's ends, so its autocorrelation is c * R less the terms of those steps.

All of this is linear in the tokens' Gram matrix. The pairs of two items come from running sums
along its diagonals. Every other term has one factor near an end of the row.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import conv1d, pad

from recbole_wpgrec.nn.layout import mirrored
from recbole_wpgrec.nn.products import product
from recbole_wpgrec.nn.subbands import Subbands, toeplitz


def autocorrelations(subbands: Subbands) -> Tensor:
    """r(k) = Σ_t ⟨z_t, z_(t+k)⟩, (rows, bands, time). Lags of T′ and more mean nothing."""
    filters, reach, time = subbands.filters, subbands.reach, subbands.time
    signal = subbands.in_blocks(subbands.tokens)
    gram = signal @ signal.mT  # (blocks, positions, positions)
    terms = conv1d(_near_the_ends(subbands, gram), _end_kernels(subbands))
    overhang, with_margins = terms.split([len(filters), 1], dim=1)
    of_x = with_margins[:, 0] + _other_pairs(subbands, gram)  # (rows, time + 2 reach)

    own = (filters.flip(1)[:, None] @ toeplitz(filters, 2 * reach + 1))[
        :, 0
    ]  # c, (bands, 4 reach + 1)
    reflect = np.eye(time + 2 * reach)[np.abs(np.arange(-2 * reach, time + 2 * reach))]
    to_y = toeplitz(own, time).flatten(0, 1) @ subbands.send(reflect)
    return product(of_x, to_y.T).unflatten(1, (-1, time)) - overhang[..., :time]


def _end_steps(subbands: Subbands) -> int:
    """How many steps at each end make up the margins and the overhang."""
    return max(subbands.reach, subbands.layout.tau, 1)


def _origins(subbands: Subbands) -> np.ndarray:
    """Where each row's block begins among the rows of all Gram matrices: (rows, 1)."""
    blocks = subbands.blocks
    return blocks.slots[:, None] // blocks.slot_rows.shape[1] * blocks.tokens.shape[1]


def _near_the_ends(subbands: Subbands, gram: Tensor) -> Tensor:
    """The products of the steps at each end with all of x, counted from that end, amid zeros."""
    layout, reach, steps = subbands.blocks.layout, subbands.reach, np.arange(_end_steps(subbands))
    times = np.arange(-3 * reach, subbands.time + 3 * reach + layout.tau)
    near = _origins(subbands) + np.hstack([layout.from_start(steps), layout.from_end(-1 - steps)])
    rows = pad(gram, (0, 1)).flatten(0, 1).index_select(0, subbands.send(near.ravel()))
    exists = (times >= -reach) & (times < layout.lengths[:, None] + reach)
    columns = np.stack([layout.from_start(times), layout.from_end(-1 - times)], axis=1)
    columns = subbands.send(np.where(exists[:, None], columns, gram.shape[2]))
    index = columns[:, :, None].expand(-1, -1, len(steps), -1)
    return rows.view(*index.shape[:3], -1).gather(3, index).flatten(1, 2)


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

    # sums[s, m] adds up the products of the positions before s with those m further on.
    diagonals = pad(gram.flatten(1), (size + 1, size)).view(-1, size + 1, size + 1)
    sums = diagonals.cumsum(1).flatten()
    starts = (origins // size * (size + 1) + firsts) * (size + 1) + np.minimum(lags, size)
    ends = starts + np.maximum(counts - lags, 0) * (size + 1)
    to_end, to_start = sums.index_select(0, subbands.send(np.append(ends, starts))).view(
        2, len(counts), -1
    )

    margin = np.arange(-reach, layout.tau)
    left, right = origins + layout.from_start(margin), layout.from_end(-1 - margin)
    pairs = left[:, :, None] * size + right[:, None]
    distances = layout.lengths[:, None] - 1 - np.add.outer(margin, margin).ravel()
    twice = gram.flatten().index_select(0, subbands.send(pairs.ravel())).view(distances.shape)
    return (to_end - to_start).scatter_add(1, subbands.send(distances), -twice)
