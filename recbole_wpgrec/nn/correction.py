"""A small MLP that corrects the scores of a shortlist, from the evidence for each candidate."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from recbole_wpgrec.nn.evidence import Shortlist, feature_count
from recbole_wpgrec.nn.products import Linear
from recbole_wpgrec.nn.settings import WPGRecSettings

_LAST_WIDTH = 16
_STEPS_A_PASS, _MOST_ROWS_A_STEP = 64, 64
_LEARNING_RATE, _WEIGHT_DECAY = 0.008, 0.1
_LATER_PACE = 0.5  # of the learning rate, for a correction that has been fitted before


class Examples(NamedTuple):
    """Shortlists that hold a target."""

    scores: Tensor  # (rows, candidates)
    features: Tensor  # (rows, candidates, features), in half precision to save memory
    weights: Tensor  # (rows, candidates): what it is worth to list each; 0 for all but the targets


class Correction(nn.Module):
    """Zero until `fit`. The network's optimiser leaves it alone.

    The network and the counts both remember their training targets, so the MLP can learn how far
    to trust each only on targets that neither has seen.
    """

    def __init__(self, settings: WPGRecSettings) -> None:
        super().__init__()
        features, width = feature_count(settings), settings.correction_size
        self.mlp = nn.Sequential(
            *(Linear(features, width), nn.SiLU()),
            *(Linear(width, _LAST_WIDTH), nn.SiLU()),
            nn.Linear(_LAST_WIDTH, 1, bias=False),
        )
        # A weighted sum learns the simple rules from few visits, and can undo the network's score.
        self.weights = nn.Parameter(torch.empty(features)) if settings.use_time else None
        self.passes = 8 if width > 32 else 5  # a wide MLP takes longer to settle
        self.requires_grad_(False).reset()

    def reset(self) -> None:
        *hidden, last = (layer for layer in self.mlp if isinstance(layer, nn.Linear))
        for layer in hidden:
            layer.reset_parameters()
        for weight in (last.weight, self.weights):
            if weight is not None:
                nn.init.zeros_(weight)

    def forward(self, shortlist: Shortlist) -> Tensor:
        """Never negative, so that the network's best stay ahead of the items off the shortlist."""
        corrections = self._corrections(shortlist.features)
        return corrections - corrections.amin(1, keepdim=True)

    def _corrections(self, features: Tensor) -> Tensor:
        features = features.to(next(self.parameters()))
        corrections = self.mlp(features)[..., 0]
        return corrections if self.weights is None else corrections + features @ self.weights

    @torch.enable_grad()
    def fit(self, examples: Examples, afresh: bool = True) -> None:
        """Minimise the cross-entropy among each row's candidates."""
        if afresh:
            self.reset()
        device, count = next(self.parameters()).device, len(examples.scores)
        scores, features, weights = (part.to(device) for part in examples)
        weights = weights / weights.sum(1).mean()
        order = torch.cat([torch.randperm(count) for _ in range(self.passes)]).to(device)
        batches = order.split(int(np.clip(count // _STEPS_A_PASS, 2, _MOST_ROWS_A_STEP)))
        rate = _LEARNING_RATE * (1 if afresh else _LATER_PACE)
        optimizer = torch.optim.AdamW(
            self.requires_grad_().parameters(), rate, weight_decay=_WEIGHT_DECAY, fused=True
        )
        schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, len(batches))
        for rows in batches:
            corrected = scores[rows] + self._corrections(features[rows])
            nn.functional.cross_entropy(corrected, weights[rows].to(corrected)).backward()
            optimizer.step()
            optimizer.zero_grad()
            schedule.step()
        self.requires_grad_(False)


class Committee(nn.ModuleList):
    """The mean of several corrections. From few examples, each also learns noise of its own."""

    def forward(self, shortlist: Shortlist) -> Tensor:
        return torch.stack([member(shortlist) for member in self]).mean(0)

    def fit(self, examples: Examples, afresh: bool = True) -> None:
        for member in self:
            assert isinstance(member, Correction)
            member.fit(examples, afresh)
