"""Stages 1 and 2: symmetric extension and the stationary wavelet-packet tree, as matrices."""

from functools import lru_cache

import numpy as np
import pywt
import torch
from numpy.typing import NDArray
from torch import Tensor


def packet_filters(wavelet: str, depth: int) -> NDArray[np.float64]:
    """Return the filter from the signal to each of the 2^depth leaves, (bands, taps).

    Level j dilates the wavelet's two filters by 2^j. Each is divided by √2, so that the leaves
    share the signal's energy. Leaves come in the tree's order, low-pass first.
    """
    pair = np.array(pywt.Wavelet(wavelet).filter_bank[:2]) / np.sqrt(2)
    leaves = np.ones((1, 1))
    for level in range(depth):
        dilated = np.zeros((2, (pair.shape[1] - 1) * 2**level + 1))
        dilated[:, :: 2**level] = pair
        leaves = np.array([np.convolve(leaf, branch) for leaf in leaves for branch in dilated])
    return leaves


def packet_matrices(wavelet: str, depth: int, length: int) -> NDArray[np.float64]:
    """Return M, (bands, length, length), such that subband b of a signal X is Z⁽ᵇ⁾ = M[b] X.

    Each filter is shifted by its rounded energy centroid, which aligns the bands in time. The
    signal is mirrored at both ends as often as the filter needs.
    """
    filters = packet_filters(wavelet, depth)
    taps, times = np.arange(filters.shape[1]), np.arange(length)[:, None]
    matrices = np.zeros((len(filters), length, length))
    for matrix, weights in zip(matrices, filters, strict=True):
        centroid = np.average(taps, weights=weights**2)
        shift = int(round(centroid, 6) + 0.5)  # Haar's is half-way: noise must not decide
        sources = (times + shift - taps) % (2 * length)
        np.add.at(matrix, (times, np.minimum(sources, 2 * length - 1 - sources)), weights)
    return matrices


@lru_cache(maxsize=256)
@torch.inference_mode(False)  # training will use it too
def subband_operator(
    wavelet: str, depth: int, length: int, dtype: torch.dtype, device: torch.device
) -> Tensor:
    """`packet_matrices` as a cached tensor."""
    return torch.from_numpy(packet_matrices(wavelet, depth, length)).to(device, dtype)
