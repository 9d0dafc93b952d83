"""Stage 5: weights for the subbands, from their energy and spectral flatness."""

from functools import lru_cache

import torch
from torch import Tensor, nn

EPSILON = 1e-6  # a detail band can be all zero
GRAM_LIMIT = 64  # up to this length the Gram matrix is the cheaper way to the spectrum


@lru_cache(maxsize=256)
def _spectrum_operator(operator: Tensor) -> Tensor:
    """The linear map from a signal, or from its Gram matrix if short, to its bands' spectra."""
    fourier = torch.fft.rfft(operator, dim=1, norm="ortho").flatten(0, 1)  # (bands × bins, time)
    parts = torch.stack([fourier.real, fourier.imag], dim=1)
    if operator.shape[1] > GRAM_LIMIT:
        return parts.flatten(0, 1)
    return (parts.mT @ parts).flatten(1)


def band_statistics(operator: Tensor, signal: Tensor) -> Tensor:
    """Return each band's log energy and flatness, (rows, bands, 2), for X (rows, time, width).

    Energy is the mean over t of ‖z_t‖². Flatness is the geometric over the arithmetic mean of the
    one-sided power spectrum along time, averaged over channels.
    """
    rows, length, width = signal.shape
    to_spectrum = _spectrum_operator(operator)
    if length > GRAM_LIMIT:
        power = (to_spectrum @ signal).view(rows, -1, 2 * width).square().sum(2)
    else:
        power = ((signal @ signal.mT).flatten(1) @ to_spectrum.T).clamp(min=0)
    power = power.view(rows, len(operator), -1)  # (rows, bands, bins)

    mirrored = power[..., 1 : (length + 1) // 2]  # these bins stand for two frequencies each
    energy = (power.sum(2) + mirrored.sum(2)) / length  # Parseval
    power = power / width + EPSILON
    flatness = power.log().mean(2).exp() / power.mean(2)
    return torch.stack([(energy + EPSILON).log(), flatness], dim=2)


class BandGate(nn.Module):
    """log g = log softmax over bands of MLP(log energy, flatness, band index)."""

    def __init__(self, hidden_width: int = 16) -> None:
        super().__init__()
        self.mlp = nn.Sequential(
            nn.Linear(3, hidden_width), nn.Tanh(), nn.Linear(hidden_width, 1, bias=False)
        )

    def forward(self, statistics: Tensor) -> Tensor:
        rows, bands, _ = statistics.shape
        index = torch.arange(bands, device=statistics.device).expand(rows, -1)
        return self.mlp(torch.cat([statistics, index[..., None]], dim=2))[..., 0].log_softmax(1)
