"""Stage 2: the stationary wavelet-packet tree, as one filter for each leaf."""

import numpy as np
import pywt
import torch
from numpy.typing import NDArray
from torch import Tensor, nn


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


def centred(filters: NDArray[np.float64]) -> NDArray[np.float64]:
    """Put each filter's rounded energy centroid on the middle tap, which aligns the bands in time.

    The taps are also reversed, as a filter bank lists them from the oldest step to the newest.
    """
    taps = np.arange(filters.shape[1])
    centroids = filters**2 @ taps / np.sum(filters**2, axis=1)
    shifts = (centroids.round(6) + 0.5).astype(int)  # Haar's is half-way: noise must not decide
    offsets = shifts[:, None] - taps
    reach = np.abs(offsets).max()
    aligned = np.zeros((len(filters), 2 * reach + 1))
    np.put_along_axis(aligned, reach + offsets, filters, axis=1)
    return aligned


class WaveletPackets(nn.Module):
    """The 2^depth leaves of the tree. Depth 0 is the identity: one band, the signal itself."""

    filters: Tensor

    def __init__(self, wavelet: str, depth: int) -> None:
        super().__init__()
        filters = torch.from_numpy(centred(packet_filters(wavelet, depth)))
        self.register_buffer("filters", filters, persistent=False)

    def forward(self) -> Tensor:
        return self.filters  # (bands, taps)
