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
    # Autocorrelations pay where rows share tokens, but cost the square of the filters' length.
    rows_share = subbands.blocks.slot_rows.shape[1] > 1
    if rows_share and subbands.reach**2 <= 64 + 2 * subbands.time:
        return _from_autocorrelations(subbands)
    return _length_by_length(subbands)


def _from_autocorrelations(subbands: Subbands) -> Tensor:
    """P(f) = Σ_k r(|k|) cos(2π f k / T′) / T′, by Bluestein's algorithm.

    As 2fk = f² + k² − (f − k)², the sum is a convolution with a chirp, which an FFT of one size
    computes for rows of all lengths.
    """
    time, bins = subbands.time, subbands.time // 2 + 1
    size = next_fast_len(time + bins, real=True)
    lengths, kinds = subbands.layout.distinct_lengths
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
    layout, time = subbands.layout, subbands.time
    order = np.argsort(layout.lengths, kind="stable")
    lengths, counts = np.unique(layout.lengths, return_counts=True)
    tokens = layout.from_start(np.arange(time))[order]
    tokens = tokens[np.arange(time) < layout.lengths[order, None]]
    signals = subbands.tokens.index_select(0, subbands.send(tokens)).split(list(lengths * counts))
    spectra = [
        _of_one_length(subbands, signal.unflatten(0, (count, -1)))
        for signal, count in zip(signals, counts, strict=True)
    ]
    padded = [pad(power, (0, time // 2 + 1 - power.shape[2])) for power in spectra]
    return torch.cat(padded).index_select(0, subbands.send(np.argsort(order)))


def _of_one_length(subbands: Subbands, signal: Tensor) -> Tensor:
    """The spectra of `signal`, (rows, length, width)."""
    rows, length, width = signal.shape
    mirror = np.eye(length)[mirrored(np.arange(-subbands.reach, length + subbands.reach), length)]
    operator = toeplitz(subbands.filters, length) @ subbands.send(mirror)
    fourier = torch.fft.rfft(operator, dim=1, norm="ortho").flatten(0, 1)
    parts = torch.stack([fourier.real, fourier.imag], dim=1)  # (bands × bins, 2, length)
    if length <= width:  # the Gram matrix is then the smaller
        power = product((signal @ signal.mT).flatten(1), (parts.mT @ parts).flatten(1).T)
    else:
        spectrum = product(parts, signal.transpose(0, 1).flatten(1)).view(-1, 2, rows, width)
        power = spectrum.norm(dim=3).square().sum(1).T
    return power.unflatten(1, (len(operator), -1))
