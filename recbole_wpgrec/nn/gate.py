"""Stage 5: the logits by which the subbands are mixed, (rows, bands)."""

import numpy as np
import torch
from torch import Tensor, nn

from recbole_wpgrec.nn.spectra import power_spectra
from recbole_wpgrec.nn.subbands import Subbands

EPSILON = 1e-6  # a detail band can be all zero


@torch.autocast("cpu", enabled=False)  # a spectrum spans many orders of magnitude
def band_statistics(subbands: Subbands) -> tuple[Tensor, Tensor]:
    """Return each band's log energy and its spectral flatness, both (rows, bands).

    Energy is the mean over t of ‖z_t‖². Flatness is the geometric over the arithmetic mean of the
    power spectrum, averaged over the channels.
    """
    power = power_spectra(subbands).relu()  # rounding can leave an empty bin just below zero
    lengths, doubled = subbands.layout.lengths[:, None], 2 * np.arange(power.shape[2])
    exists = doubled <= lengths
    is_mirrored = (doubled > 0) & (doubled < lengths)  # these bins stand for two frequencies each
    parseval, share = exists * (1 + is_mirrored) / lengths, exists / (lengths // 2 + 1)
    weights = subbands.send(np.stack([parseval, share], axis=2))  # (rows, bins, 2)

    floor = EPSILON * subbands.vectors.shape[1]  # the power is a sum over the channels
    floors = subbands.send(np.array([EPSILON, floor]))
    log_energy, log_mean = torch.baddbmm(floors, power, weights).log().unbind(2)
    mean_log = ((power + floor).log() @ weights[..., 1:]).squeeze(2)
    return log_energy, (mean_log - log_mean).exp()


class EvenGate(nn.Module):
    """All bands count alike."""

    def forward(self, subbands: Subbands) -> Tensor:
        return subbands.vectors.new_zeros(subbands.shape[:2])


class SpectralGate(nn.Module):
    """The logit is MLP(log energy, flatness, band index)."""

    def __init__(self, hidden_width: int = 16) -> None:
        super().__init__()
        self.mlp = nn.Sequential(
            nn.Linear(3, hidden_width), nn.Tanh(), nn.Linear(hidden_width, 1, bias=False)
        )

    def forward(self, subbands: Subbands) -> Tensor:
        log_energy, flatness = band_statistics(subbands)
        index = torch.arange(flatness.shape[1], device=flatness.device, dtype=flatness.dtype)
        features = torch.stack([log_energy, flatness, index.expand_as(flatness)], dim=2)
        return self.mlp(features).squeeze(2)
