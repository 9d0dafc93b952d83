"""Each subband's power spectrum along time, at the frequencies of its row's own length."""

import numpy as np
import torch
from scipy.fft import next_fast_len
from torch import Tensor
from torch.nn.functional import pad

from recbole_wpgrec.nn.autocorrelation import autocorrelations
from recbole_wpgrec.nn.layout import mirrored
from recbole_wpgrec.nn.products import product
from recbole_wpgrec.nn.subbands import Subbands, toeplitz


def power_spectra(subbands: Subbands) -> Tensor:
    """One-sided and summed over the channels: (rows, bands, time // 2 + 1).

    The bins beyond a row's own, T′ // 2 + 1, mean nothing.
    """
    # The cost of the autocorrelations grows with the square of the filters' length.
    if subbands.reach**2 > 64 + 2 * subbands.time:
        return _length_by_length(subbands)
    return _from_autocorrelations(subbands)


def _from_autocorrelations(subbands: Subbands) -> Tensor:
    """P(f) = Σ_k r(|k|) cos(2π f k / T′) / T′, by Bluestein's algorithm.

    As 2fk = f² + k² − (f − k)², the sum is a convolution with a chirp, which an FFT of one size
    computes for rows of all lengths.
    """
    time, bins = subbands.time, subbands.time // 2 + 1
    size = next_fast_len(time + bins, real=True)
    lengths, kinds = np.unique(subbands.layout.lengths, return_inverse=True)
    lengths, lags = lengths[:, None], np.arange(size)
    chirp = np.exp(1j * np.pi * np.where(lags < bins, lags, size - lags) ** 2 / lengths)
    unchirp = np.exp(-1j * np.pi * lags[:time] ** 2 / lengths)
    weights = (lags[:time] < lengths) * (1 + (lags[:time] > 0)) / lengths
    factors = np.hstack([weights * unchirp, np.fft.fft(chirp), unchirp[:, :bins]])
    parts = subbands.send(np.stack([factors.real, factors.imag], axis=2))
    by_row = torch.view_as_complex(parts.index_select(0, subbands.send(kinds)))
    before, kernel, after = by_row[:, None].split([time, size, bins], dim=2)
    convolved = torch.fft.ifft(torch.fft.fft(autocorrelations(subbands) * before, size) * kernel)
    return (convolved[..., :bins] * after).real


def _length_by_length(subbands: Subbands) -> Tensor:
    """For one length, filters and Fourier transform are one matrix, however long the filters."""
    layout, (_, bands, time), reach = subbands.layout, subbands.shape, subbands.reach
    order = np.argsort(layout.lengths, kind="stable")
    lengths, counts = np.unique(layout.lengths, return_counts=True)
    tokens = layout.from_start(np.arange(time))
    groups = [
        tokens[rows, :length].T.ravel()
        for rows, length in zip(np.split(order, np.cumsum(counts)[:-1]), lengths, strict=True)
    ]
    steps = subbands.tokens.index_select(0, subbands.send(np.concatenate(groups)))
    spectra = []
    for signal, length in zip(steps.split([*map(len, groups)]), lengths.tolist(), strict=True):
        mirror = np.eye(length)[mirrored(np.arange(-reach, length + reach), length)]
        operator = toeplitz(subbands.filters, length) @ subbands.send(mirror)
        fourier = torch.view_as_real(torch.fft.rfft(operator.mT, norm="ortho"))
        parts = product(fourier.transpose(0, 1).flatten(1).T, signal.view(length, -1))
        norms = parts.view(bands, length // 2 + 1, 2, -1, steps.shape[1]).norm(dim=4)
        spectra.append(pad(norms.square().sum(2).permute(2, 0, 1), (0, time // 2 - length // 2)))
    return torch.cat(spectra).index_select(0, subbands.send(np.argsort(order)))
