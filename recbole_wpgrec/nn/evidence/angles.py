"""What the angles between the network's item vectors say about a shortlist.

A score is one product, so it cannot tell a candidate that is close to one item of the history from
one that is fairly close to all, nor a user who stays with a subject from one who roams.
"""

import numpy as np
import torch
from torch import Tensor

from recbole_wpgrec.data.histories import Floats, Histories, Ints
from recbole_wpgrec.nn.evidence.lags import LagGraphs

ANGLE_FEATURES = 8 + 5  # of a candidate, and of the history

_COMPARED = 16  # items of a history
_SHORTEST = 1e-6  # vector


class Angles:
    """The cosines between one set of item vectors. Item 0 has none."""

    def __init__(self, vectors: Tensor, lags: LagGraphs) -> None:
        """`vectors` may go on beyond the items of `lags`, with new items."""
        vectors, counted = vectors.float().cpu(), len(lags.counts)
        lengths = vectors.norm(dim=1).clamp(min=_SHORTEST)
        self.units = vectors / lengths[:, None]
        self.units[0] = 0
        usual_length = lengths[:counted][lags.counts[:, 0] > 0].mean()
        self.lengths = (lengths / usual_length).log().clamp(min=-3)

        def for_all_items(values: Floats) -> Tensor:
            return torch.from_numpy(np.pad(values, (0, len(vectors) - counted)))

        self.popularity = for_all_items(lags.popularity[:, 0])
        units = self.units[:counted].numpy()
        self.to_successors, self.to_predecessors = (
            for_all_items(np.vecdot(units, graph @ units) / (graph.sum(1) + 2))
            for graph in lags.transitions()
        )

    def features(self, histories: Histories, candidates: Ints, scores: Tensor) -> Floats:
        """(rows, candidates, ANGLE_FEATURES), scaled to about 1, given the network's `scores`."""
        latest, items = torch.from_numpy(histories.newest(_COMPARED)), torch.from_numpy(candidates)
        own, listed = self.units[latest], self.units.index_select(0, items.flatten())
        listed, counts = listed.unflatten(0, items.shape), (latest > 0).sum(1)
        likelihoods = scores.float().softmax(1)
        rivals = torch.stack([likelihoods, torch.full_like(likelihoods, 1 / items.shape[1])], 1)
        cosines = torch.cat([own, rivals @ listed], 1) @ listed.mT
        to_own, to_rivals = 3 * cosines[:, :_COMPARED], cosines[:, _COMPARED:] - rivals
        steps = 3 * torch.linalg.vecdot(own[:, :-1], own[:, 1:])
        of_candidates = [
            to_own[:, 0],
            to_own[:, 1],
            to_own.sum(1) / counts[:, None],
            to_own.amax(1),
            5 * to_rivals[:, 0],
            10 * to_rivals[:, 1],
            3 * self.lengths[items],
            3 * self.to_predecessors[items],
        ]
        of_rows = [
            steps[:, 0],
            steps.sum(1) / counts,
            3 * self.to_successors[latest[:, 0]],
            (self.popularity[latest] * (latest > 0)).sum(1) / counts,
            4 - torch.special.entr(likelihoods).sum(1),
        ]
        return torch.stack(
            [*of_candidates, *(x[:, None].expand_as(items) for x in of_rows)], 2
        ).numpy()
