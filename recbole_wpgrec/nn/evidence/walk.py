"""Where a walk along the transitions leads from a history, in one hop and in two."""

from typing import NamedTuple, Self

import numpy as np
import torch

from recbole_wpgrec.data.histories import Floats, Histories, Ints
from recbole_wpgrec.evaluation.ranking import largest
from recbole_wpgrec.nn.evidence.lags import LagGraphs

WALK_FEATURES = 2

_STARTS, _DECAY = 16, 0.7  # the newest items of a history, and the weight of each older one


class Walk(NamedTuple):
    stops: Histories  # the items that the first hop reaches best; the second starts from them
    hops: tuple[Floats, Floats]  # how much reaches each item, (rows, items)

    @classmethod
    def of(cls, lags: LagGraphs, histories: Histories, stop_count: int) -> Self:
        recent = histories.last(_STARTS)
        first = lags.step(recent, _DECAY**recent.rows_after)
        best = largest(torch.from_numpy(first), min(stop_count + 1, first.shape[1]), ordered=False)
        amounts, items = (tensor.numpy() for tensor in best)
        kept = amounts > amounts.min(1, keepdims=True)  # torch would decide a tie at the end
        stops = Histories.from_lengths(items[kept], kept.sum(1))
        shares = amounts[kept] / (lags.totals[stops.items] + 1)
        return cls(stops, (first, lags.step(stops, 20 * shares)))

    def features(self, candidates: Ints) -> Floats:
        """(rows, candidates, WALK_FEATURES)."""
        return np.log1p(np.stack([np.take_along_axis(hop, candidates, 1) for hop in self.hops], 2))
