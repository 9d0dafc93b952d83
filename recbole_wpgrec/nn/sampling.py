"""A part of the catalogue that stands in for all of it in a training step's softmax."""

import math
from typing import NamedTuple

import numpy as np
import torch

from recbole_wpgrec.data.histories import Histories, Ints
from recbole_wpgrec.nn.arrays import round_size


class Sample(NamedTuple):
    items: Ints  # ascending
    inclusion_probabilities: np.ndarray  # π, with which each came to be drawn


class CatalogueSampler:
    """Draws a batch's targets and, uniformly, about `size` more items.

    Items are drawn almost independently, so given the sample, item i is the target with a
    probability proportional to exp(score_i) / π_i. A softmax over score − log π therefore has
    nearly the optimum of the one over the whole catalogue.
    """

    def __init__(self, histories: Histories, item_count: int, size: int) -> None:
        self.share = size / item_count
        self.frequencies = np.bincount(histories.items, minlength=item_count) / len(histories.items)

    def draw(self, targets: Ints) -> Sample | None:
        """None is the whole catalogue, where sampling is off or would save little."""
        if not 0 < self.share < 0.5:
            return None
        drawn = np.zeros(len(self.frequencies), dtype=bool)
        drawn[targets] = True
        others = np.flatnonzero(~drawn[1:]) + 1
        count = math.ceil(self.share * len(others))
        total = count + int(drawn.sum())
        count = min(count + round_size(total) - total, len(others))
        rng = np.random.default_rng(int(torch.randint(2**62, ())))  # runs seed torch
        drawn[rng.choice(others, count, replace=False, shuffle=False)] = True
        items, share = np.flatnonzero(drawn), count / max(len(others), 1)
        missed = (1 - share) * (1 - self.frequencies[items]) ** len(targets)
        return Sample(items, 1 - missed)
