"""A small MLP that corrects the network's best scores from the lag graphs."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from recbole_wpgrec.data.histories import Histories
from recbole_wpgrec.evaluation.ranking import largest
from recbole_wpgrec.nn.arrays import beside
from recbole_wpgrec.nn.lags import GRAPHS, GROUPS, RECENT, LagGraphs

CANDIDATES = 200
_NO_CHANCE = -1e4  # for an excluded item on the shortlist of a tiny catalogue
_CONTEXT = 7
_HIDDEN = 16
_STEPS, _ROWS_A_STEP, _MOST_PASSES = 800, 128, 12


class Shortlist(NamedTuple):
    """Each row's candidates, with the network's scores and the MLP's inputs."""

    items: Tensor  # (rows, candidates)
    scores: Tensor
    features: Tensor  # (rows, candidates, features)

    @classmethod
    def of(
        cls, graphs: LagGraphs, histories: Histories, scores: Tensor, repeats: bool
    ) -> "Shortlist":
        """The best-scored items. The recent ones are among them with `repeats`; else none is."""
        own = histories.last(RECENT) if repeats else histories
        priority = scores.clone()
        priority[own.owners, own.items] = torch.inf if repeats else -torch.inf
        priority[:, 0] = -torch.inf
        priority, items = largest(priority, min(CANDIDATES, scores.shape[1] - 1), ordered=False)
        scores = scores.gather(1, items).masked_fill_(priority == -torch.inf, _NO_CHANCE)

        likelihood = scores.float().log_softmax(1).clamp(min=-30)[..., None]
        counts = graphs.popularity
        lengths = beside(counts, np.log(histories.lengths) - 2)
        latest = counts[histories.items[histories.offsets[1:] - 1], 0]
        of_row = torch.stack([likelihood.amax((1, 2)) / 3 + 1, lengths, latest], dim=1)
        features = [  # shifted to lie around zero
            likelihood / 3 + 2,
            counts[items],
            of_row[:, None].expand(-1, items.shape[1], -1),
            graphs.evidence(histories, items),
        ]
        return cls(items, scores, torch.cat(features, dim=2))

    def find(self, targets: Tensor) -> tuple["Shortlist", Tensor]:
        """The rows that hold their target, in half precision to save memory, and its places."""
        rows, places = ((self.items == targets) & (self.scores > _NO_CHANCE)).nonzero().T
        return Shortlist(self.items[rows], self.scores[rows], self.features[rows].half()), places


class LagCorrection(nn.Module):
    """Zero until `fit`. The network's optimiser leaves it alone.

    The network and the graphs both remember their training targets, so the MLP can learn how far
    to trust each only on targets that neither has seen.
    """

    def __init__(self) -> None:
        super().__init__()
        last = nn.Linear(_HIDDEN, 1, bias=False)
        nn.init.zeros_(last.weight)
        self.mlp = nn.Sequential(
            *(nn.Linear(_CONTEXT + GROUPS * GRAPHS, _HIDDEN), nn.SiLU()),
            *(nn.Linear(_HIDDEN, _HIDDEN), nn.SiLU(), last),
        ).requires_grad_(False)

    def forward(self, shortlist: Shortlist) -> Tensor:
        """Never negative, so that the candidates stay ahead of the other items."""
        corrections = self.mlp(shortlist.features.to(next(self.parameters())))[..., 0]
        return corrections - corrections.amin(1, keepdim=True)

    @torch.enable_grad()
    def fit(self, shortlist: Shortlist, targets: Tensor) -> None:
        """Start afresh, and minimise the cross-entropy among each row's candidates."""
        mlp = LagCorrection().mlp.to(targets.device).requires_grad_()
        orders = torch.cat([torch.randperm(len(targets)) for _ in range(_MOST_PASSES)])
        batches = orders.to(targets.device).split(_ROWS_A_STEP)[:_STEPS]
        optimizer = torch.optim.AdamW(mlp.parameters(), 0.015, weight_decay=0.1, fused=True)
        schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, len(batches))
        for rows in batches:
            optimizer.zero_grad()
            corrected = shortlist.scores[rows] + mlp(shortlist.features[rows].float())[..., 0]
            nn.functional.cross_entropy(corrected, targets[rows]).backward()
            optimizer.step()
            schedule.step()
        self.mlp.load_state_dict(mlp.state_dict())
