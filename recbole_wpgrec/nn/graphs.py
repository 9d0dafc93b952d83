"""The training graph's tables: whole for inference, and without a fold of users for training.

In training, the edge from a user to the target is in the graph; at test time it is not. So a
training row is scored on a graph that lacks all edges of its user.
"""

import math
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from recbole_wpgrec.data.histories import Histories, Ints
from recbole_wpgrec.nn.arrays import to_device_of
from recbole_wpgrec.nn.chebyshev import GraphTables, propagate
from recbole_wpgrec.nn.network import WPGRecNetwork, in_evaluation_mode

_LARGE_GRAPH = 2**20  # interactions


class TrainingGraph:
    """The graph of `histories`, with the users' summaries P as `network` gives them now."""

    def __init__(self, network: WPGRecNetwork, histories: Histories) -> None:
        self.network, self.histories = in_evaluation_mode(network), histories
        self.users = np.flatnonzero(histories.lengths)

    @cached_property
    @torch.no_grad()
    def summaries(self) -> Tensor:
        network, vectors, places, summaries = self.network, self.network.look_up(), [], []
        for some, prefixes in network.whole_prefixes(self.histories, self.users):
            subbands = network.decompose(prefixes, vectors)
            summaries.append(subbands.pool(network.attend(subbands)))
            places.append(some)
        return torch.cat(summaries)[to_device_of(vectors.table, np.argsort(np.concatenate(places)))]

    @torch.no_grad()
    def tables(self, held_out: Ints | None = None) -> GraphTables | None:
        """The tables of the graph without the users `held_out`; constants to the optimiser."""
        if not (hops := self.network.propagation.hops):
            return None
        users, summaries = self.users, self.summaries
        if held_out is not None:
            kept = np.flatnonzero(~np.isin(users, held_out))
            users, summaries = users[kept], summaries[to_device_of(summaries, kept)]
        edges = self.histories.distinct.take(users)
        return propagate(edges, summaries, self.network.embeddings(None), hops)


class Folds:
    """Deals the users into folds, and keeps each fold's tables for a few steps.

    A network without the graph stage has one fold, and no tables.
    """

    def __init__(
        self, network: WPGRecNetwork, histories: Histories, rng: np.random.Generator
    ) -> None:
        self.network, self.histories = network, histories
        self.count = network.settings.graph_folds if network.propagation.hops else 1
        self.of_user = rng.permutation(len(histories)) % self.count
        # A larger graph's tables last longer, so that their cost a step does not grow with it.
        size = math.ceil(len(histories.items) / _LARGE_GRAPH)
        self.lifetime = size * network.settings.graph_refresh_steps
        self.renew(0)

    def renew(self, steps: float) -> None:
        """Drop the tables. The next ones will serve `steps` steps."""
        self._graph: TrainingGraph | None = None
        self._tables: dict[int, GraphTables | None] = {}
        self._steps_left = steps

    def begin_step(self) -> None:
        if self._steps_left < 1:
            self.renew(self.lifetime)
        self._steps_left -= 1

    def tables(self, fold: int) -> GraphTables | None:
        """The tables of the graph without the users of `fold`."""
        if fold not in self._tables:
            self._graph = self._graph or TrainingGraph(self.network, self.histories)
            self._tables[fold] = self._graph.tables(np.flatnonzero(self.of_user == fold))
        return self._tables[fold]
