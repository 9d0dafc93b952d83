"""Each subband's power spectrum along time, at the frequencies of its row's own length."""

from functools import lru_cache

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad
lazy from scipy.fft import next_fast_len

from recbole_wpgrec.nn.autocorrelation import autocorrelations
from recbole_wpgrec.nn.products import gram_matrices, product
from recbole_wpgrec.nn.subbands import Subbands, mirroring

_FEW_STEPS = 24  # up to this length, a CPU gains nothing from what the rows share
_GRAM_STEPS = 64  # up to this length, the Gram matrix is the cheaper way to a spectrum


def power_spectra(subbands: Subbands) -> Tensor:
    """One-sided and summed over the channels: (rows, bands, time // 2 + 1).

    The bins beyond a row's own, T′ // 2 + 1, mean nothing.
    """
    # Autocorrelations pay where rows share tokens, but cost the square of the filters' length.
    is_short = subbands.time <= _FEW_STEPS and subbands.vectors.is_cpu
    if (
        subbands.prefixes.share_items
        and not is_short
        and subbands.reach**2 <= 64 + 2 * subbands.time
    ):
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
    signals = subbands.take(subbands.vectors, tokens).split(list(lengths * counts))
    spectra = [
        _of_one_length(subbands.filters, signal.unflatten(0, (count, -1)))
        for signal, count in zip(signals, counts, strict=True)
    ]
    padded = [pad(power, (0, time // 2 + 1 - power.shape[2])) for power in spectra]
    return torch.cat(padded).index_select(0, subbands.send(np.argsort(order)))


def _of_one_length(filters: Tensor, signal: Tensor) -> Tensor:
    """The spectra of `signal`, (rows, length, width)."""
    length = signal.shape[1]
    if filters.is_cpu and not filters.requires_grad:
        operator = _kept_operator(filters.numpy().tobytes(), len(filters), filters.dtype, length)
    else:
        operator = _operator(filters, length)
    if length <= _GRAM_STEPS:
        power = product(gram_matrices(signal).flatten(1), operator.T)
    else:
        spectrum = product(signal.mT, operator.T)  # (rows, width, bands × bins × 2)
        power = spectrum.square().sum(1).unflatten(1, (-1, 2)).sum(2)
    return power.unflatten(1, (len(filters), -1))


def _operator(filters: Tensor, length: int) -> Tensor:
    """From a short signal's Gram matrix to its power, or from a long signal to its spectra."""
    fourier = torch.fft.rfft(mirroring(filters, length), dim=1, norm="ortho").flatten(0, 1)
    parts = torch.stack([fourier.real, fourier.imag], dim=1)  # (bands × bins, 2, length)
    return (parts.mT @ parts).flatten(1) if length <= _GRAM_STEPS else parts.flatten(0, 1)


@lru_cache(maxsize=256)
@torch.inference_mode(False)  # training may use it too
def _kept_operator(taps: bytes, bands: int, dtype: torch.dtype, length: int) -> Tensor:
    return _operator(torch.frombuffer(bytearray(taps), dtype=dtype).view(bands, -1), length)
