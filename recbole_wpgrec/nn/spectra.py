"""Each subband's power spectrum along time, at the frequencies of its row's own length."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from recbole_wpgrec.nn.layout import mirrored
from recbole_wpgrec.nn.products import product
from recbole_wpgrec.nn.subbands import Subbands


def power_spectra(subbands: Subbands) -> Tensor:
    """One-sided and summed over the channels: (rows, bands, time // 2 + 1), padded with zeros."""
    layout, filters, reach = subbands.layout, subbands.filters, subbands.reach
    order = np.argsort(layout.lengths, kind="stable")
    lengths, counts = np.unique(layout.lengths, return_counts=True)
    places = layout.from_start(np.arange(subbands.time))
    groups = [
        places[rows, :length].T.ravel()
        for rows, length in zip(np.split(order, np.cumsum(counts)[:-1]), lengths, strict=True)
    ]
    steps = subbands.tokens.index_select(0, subbands.send(np.concatenate(groups)))
    spectra = []
    for signal, length in zip(steps.split([*map(len, groups)]), lengths.tolist(), strict=True):
        sources = mirrored(np.arange(-reach, length + reach), length)
        operator = subbands._toeplitz(length) @ subbands.send(np.eye(length)[sources])
        fourier = torch.view_as_real(torch.fft.rfft(operator.mT, norm="ortho"))
        parts = product(fourier.transpose(0, 1).flatten(1).T, signal.view(length, -1))
        power = parts.view(len(filters), length // 2 + 1, 2, -1, steps.shape[1]).square()
        spectra.append(
            pad(power.sum((2, 4)).permute(2, 0, 1), (0, subbands.time // 2 - length // 2))
        )
    return torch.cat(spectra).index_select(0, subbands.send(np.argsort(order)))
