"""The training graph's tables: whole for inference, and without a fold of users for training.

In training, the edge from a user to the target is in the graph; at test time it is not. So a
training row is scored on a graph that lacks all edges of its user.
"""

import numpy as np
import torch
from torch import Tensor

from recbole_wpgrec.data.histories import Histories, Ints
from recbole_wpgrec.nn.chebyshev import GraphTables, propagate
from recbole_wpgrec.nn.network import WPGRecNetwork


class TrainingGraph:
    """The graph of `histories`, with the users' summaries P as `network` gives them now."""

    def __init__(self, network: WPGRecNetwork, histories: Histories) -> None:
        self.network, self.histories = network, histories
        self.users = np.flatnonzero(histories.lengths)
        self.summaries = self._summarise() if network.chebyshev else None

    @torch.no_grad()
    def _summarise(self) -> Tensor:
        network = self.network
        with network.without_dropout():
            pieces = network.whole_prefixes(self.histories, self.users)
            return torch.cat([network.subbands(piece, gated=False).summaries for piece in pieces])

    @torch.no_grad()
    def tables(self, held_out: Ints | None = None) -> GraphTables | None:
        """The tables of the graph without the users `held_out`; constants to the optimiser."""
        if self.network.chebyshev is None or self.summaries is None:
            return None
        users, summaries = self.users, self.summaries
        if held_out is not None:
            kept = np.flatnonzero(~np.isin(users, held_out))
            users, summaries = users[kept], summaries[torch.from_numpy(kept)]
        edges = self.histories.distinct.take(users)
        return propagate(edges, summaries, self.network.embeddings, self.network.chebyshev.hops)
