"""A trained network with its graph: the one path from histories to scores."""

import numpy as np
import torch
from torch import Tensor

from recbole_wpgrec.data.batches import Prefixes, Runs
from recbole_wpgrec.data.histories import Histories
from recbole_wpgrec.nn.chebyshev import GraphTables
from recbole_wpgrec.nn.network import WPGRecNetwork


class Scorer:
    """Scores any history, of a known user or a new one, while the weights stay as they are."""

    @torch.no_grad()
    def __init__(self, network: WPGRecNetwork, graph: GraphTables | None) -> None:
        self.network, self.graph = network, graph
        self.weights = network.projections()
        self.items = network.items(graph, self.weights)

    @torch.no_grad()
    def users(self, histories: Histories) -> Tensor:
        runs = Runs.whole(histories, np.arange(len(histories)))
        prefixes = Prefixes.of(histories, runs, self.network.window)
        with self.network.without_dropout():
            subbands = self.network.subbands(prefixes)
            return self.network.users(prefixes, subbands, self.graph, self.weights)

    def scores(self, histories: Histories) -> Tensor:
        """Return (histories, items)."""
        return self.users(histories) @ self.items.T
