"""A trained network with its graphs: the one path from histories to scores."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from recbole_wpgrec.data.batches import Prefixes
from recbole_wpgrec.data.histories import Histories, in_pieces
from recbole_wpgrec.evaluation.ranking import rows_at_once
from recbole_wpgrec.nn.chebyshev import GraphTables
from recbole_wpgrec.nn.correction import Shortlist
from recbole_wpgrec.nn.lags import LagGraphs
from recbole_wpgrec.nn.network import Encoding, WPGRecNetwork, in_evaluation_mode

_SHORTLISTS_AT_ONCE = {"cpu": 64, "cuda": 2048}
_TILE = 2**18  # scores; on a CPU, a product whose result stays in the cache is much faster


class Scorer:
    """Scores any history, of a known user or a new one, while the weights stay as they are.

    Scoring changes no state, of the scorer or of the network, so threads can share one.
    """

    @torch.no_grad()
    def __init__(
        self, network: WPGRecNetwork, graph: GraphTables | None, lags: LagGraphs | None = None
    ) -> None:
        self.network, self.graph, self.lags = in_evaluation_mode(network), graph, lags
        self.vectors = self.network.look_up()
        self.items = self.network.items(self.vectors.table, graph)

    @torch.no_grad()
    def users(self, histories: Histories) -> Tensor:
        """z_u, (histories, width)."""
        users = self.items.new_empty(len(histories), self.items.shape[1])
        for places, prefixes in self.network.whole_prefixes(histories, np.arange(len(histories))):
            users[places] = self.network(prefixes, self.vectors, self.graph).users
        return users

    @torch.no_grad()
    def encode(self, histories: Histories) -> Encoding:
        """The subbands, the attention and the gate of a few histories, for showing."""
        prefixes = Prefixes.whole(histories, np.arange(len(histories)), self.network.window)
        return self.network(prefixes, self.vectors, self.graph)

    @torch.no_grad()
    def products(self, histories: Histories) -> Tensor:
        """The network's own scores, (histories, items)."""
        users = self.users(histories)
        scores, step = users.new_empty(len(users), len(self.items)), -(-_TILE // len(users))
        for tile, items in zip(scores.split(step, 1), self.items.split(step), strict=True):
            torch.mm(users, items.T, out=tile)
        return scores

    @torch.no_grad()
    def scores(self, histories: Histories) -> Tensor:
        """The products, with the correction if there is one."""
        scores = self.products(histories)
        if correction := self.network.correction:
            for rows, shortlist in self.shortlists(histories, scores):
                scores[rows].scatter_add_(1, shortlist.items, correction(shortlist).to(scores))
        return scores

    @torch.no_grad()
    def pair_scores(self, histories: Histories, items: Tensor) -> Tensor:
        """Each history's score for the item beside it."""
        if not self.network.correction:
            return torch.linalg.vecdot(self.users(histories), self.items[items])
        scores = []  # a correction depends on the item's rivals
        for rows in in_pieces(np.arange(len(histories)), rows_at_once(len(self.items))):
            scores.append(self.scores(histories.take(rows)).gather(1, items[rows, None])[:, 0])
        return torch.cat(scores)

    def shortlists(self, histories: Histories, scores: Tensor) -> Iterator[tuple[slice, Shortlist]]:
        """The candidates by the network's own `scores`, a few rows at a time."""
        assert self.lags is not None
        step = _SHORTLISTS_AT_ONCE.get(scores.device.type, 64)
        repeats = not self.network.settings.exclude_history
        for start in range(0, len(histories), step):
            rows = slice(start, start + step)
            some = histories.take(np.arange(len(histories))[rows])
            yield rows, Shortlist.of(self.lags, some, scores[rows], repeats)
