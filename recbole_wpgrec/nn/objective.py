"""Stage 7: what training minimises."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor, nn

from recbole_wpgrec.data.batches import Prefixes
from recbole_wpgrec.data.histories import Histories, Ints
from recbole_wpgrec.nn.arrays import to_device_of
from recbole_wpgrec.nn.loss import cross_entropy, softmax_dtype


@dataclass(frozen=True)
class Prediction:
    """One row for each target. The score of a candidate is ⟨users[n], candidates[c]⟩."""

    users: Tensor  # z_u, (targets, width)
    candidates: Tensor  # z_i, (candidates, width): the catalogue without padding, or a sample
    log_gate: Tensor  # log g, (targets, bands)
    inclusion_probabilities: np.ndarray | None  # of the candidates, if they are a sample

    prefixes: Prefixes
    rows: Ints  # the prefix of each target; several targets may share one
    target_items: Ints
    columns: Ints  # each item's place among the candidates, or −1

    @property
    def targets(self) -> Tensor:
        """Each target's place among the candidates."""
        return to_device_of(self.users, self.columns[self.target_items])

    def seen(self) -> Histories:
        """For each target, the other candidates that its history holds."""
        return self.prefixes.seen(self.rows, self.columns, self.columns[self.target_items])


class SoftmaxLoss(nn.Module):
    """Cross-entropy over the candidates, plus λ₁ Σ g log g."""

    def __init__(
        self, gate_weight: float, smoothing: float, masks_history: bool, precision: str
    ) -> None:
        super().__init__()
        self.gate_weight, self.smoothing = gate_weight, smoothing
        self.masks_history, self.precision = masks_history, precision

    def forward(self, prediction: Prediction) -> Tensor:
        loss = cross_entropy(
            prediction.users,
            prediction.candidates,
            prediction.targets,
            softmax_dtype(self.precision, prediction.users),
            inclusion_probabilities=prediction.inclusion_probabilities,
            hidden=prediction.seen() if self.masks_history else None,
            smoothing=self.smoothing,
        )
        log_gate, weight = prediction.log_gate.flatten(), self.gate_weight / len(prediction.users)
        return loss.add(log_gate.exp() @ log_gate, alpha=weight)
