"""Stage 5: weights for the subbands, from their energy and spectral flatness."""

from functools import lru_cache

import torch
from torch import Tensor, nn

EPSILON = 1e-6  # a detail band can be all zero
GRAM_LIMIT = 64  # up to this length the Gram matrix is the cheaper way to the spectrum


@lru_cache(maxsize=256)
@torch.inference_mode(False)  # training will use it too
def _spectrum_operator(operator: Tensor) -> Tensor:
    """The linear map from a signal, or from its Gram matrix if short, to its bands' spectra."""
    fourier = torch.fft.rfft(operator, dim=1, norm="ortho").flatten(0, 1)  # (bands × bins, time)
    parts = torch.stack([fourier.real, fourier.imag], dim=1)
    if operator.shape[1] > GRAM_LIMIT:
        return parts.flatten(0, 1)
    return (parts.mT @ parts).flatten(1)


def power_spectra(operator: Tensor, signal: Tensor, bins: int) -> Tensor:
    """Return each band's one-sided power spectrum along time, summed over the channels.

    `signal` is X, (rows, time, width). The result is (rows, bands, bins), padded with zeros.
    """
    rows, length, width = signal.shape
    to_spectrum = _spectrum_operator(operator)
    if length > GRAM_LIMIT:
        power = (to_spectrum @ signal).view(rows, -1, 2 * width).square().sum(2)
    else:
        # Both factors of X Xᵀ get the same gradient: take one of them twice.
        power = torch.bmm(signal, signal.detach().mT).flatten(1) @ to_spectrum.T
        power = 2 * power - power.detach()
    return nn.functional.pad(power.view(rows, len(operator), -1), (0, bins - length // 2 - 1))


def band_statistics(power: Tensor, lengths: Tensor, width: int) -> Tensor:
    """Return each band's log energy and flatness, (rows, bands, 2), from `power_spectra`.

    Energy is the mean over t of ‖z_t‖². Flatness is the geometric over the arithmetic mean of the
    power spectrum, averaged over the channels.
    """
    doubled = 2 * torch.arange(power.shape[2], device=power.device)
    lengths = lengths[:, None, None].to(power.dtype)
    exists = doubled <= lengths
    mirrored = (doubled > 0) & (doubled < lengths)  # these bins stand for two frequencies each
    power = power.clamp(min=0)  # rounding can leave an empty bin just below
    energy = (power * (1 + mirrored) / lengths).sum(2)  # Parseval

    power, share = power / width + EPSILON, exists / (lengths // 2 + 1)
    flatness = (share * power.log()).sum(2).exp() / (share * power).sum(2)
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
