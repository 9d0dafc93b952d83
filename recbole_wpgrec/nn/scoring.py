"""A trained network with its graph and its counts: the one path from histories to scores."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from recbole_wpgrec.data.batches import Prefixes
from recbole_wpgrec.data.histories import Histories, in_pieces
from recbole_wpgrec.evaluation.ranking import rows_at_once
from recbole_wpgrec.nn.arrays import to_device_of
from recbole_wpgrec.nn.chebyshev import ChebyshevFilter, FixedFilter, GraphTables
from recbole_wpgrec.nn.content import DescribedEmbeddings, features_of
from recbole_wpgrec.nn.embeddings import ItemVectors
from recbole_wpgrec.nn.evidence import Evidence, Shortlist
from recbole_wpgrec.nn.evidence.angles import Angles
from recbole_wpgrec.nn.evidence.likeness import NewItems
from recbole_wpgrec.nn.network import Encoding, WPGRecNetwork, in_evaluation_mode
from recbole_wpgrec.nn.products import product

_SHORTLISTS_AT_ONCE = 64  # few enough to stay in the cache


class Scorer:
    """Scores any history, of a known user or a new one, while the weights stay as they are.

    Scoring changes no state, of the scorer or of the network, so threads can share one.
    """

    @torch.no_grad()
    def __init__(
        self, network: WPGRecNetwork, graph: GraphTables | None, evidence: Evidence | None = None
    ) -> None:
        self.network, self.graph, self.evidence = in_evaluation_mode(network), graph, evidence
        embeddings = self.network.embeddings
        trained = evidence.lags.counts[:, 0] > 0 if evidence else np.arange(network.item_count) > 0
        if isinstance(embeddings, DescribedEmbeddings):
            table, is_known = embeddings.of_all(trained)
        else:
            table, is_known = embeddings(None), trained
        if not (evidence and evidence.clock):  # only a cut in time hides items of the catalogue
            is_known[1 : network.item_count] = trained[1:] = True
        new = np.setdiff1d(np.flatnonzero(is_known), np.flatnonzero(trained))
        features = features_of(network)
        self.new_items = None
        if features and len(new):
            self.new_items = NewItems(features, new, network.settings)
        self.known, self.unlistable = np.flatnonzero(is_known), 1 + np.flatnonzero(~is_known[1:])
        self.vectors = ItemVectors(table, np.arange(len(table)))
        self.items = self.network.items(table, graph).detach()
        self.angles = None
        if evidence and network.settings.use_angles:
            self.angles = Angles(self.items, evidence.lags)
        if graph and type(stage := self.network.propagation).forward is ChebyshevFilter.forward:
            self.network.propagation = FixedFilter(stage, table, graph)  # on the twin alone
        if self.new_items and network.settings.centre_new_items:
            self.new_items.usual_scores = self.items[new] @ self._usual_user()

    def _usual_user(self) -> Tensor:
        """The mean vector of users who have had one trending item each."""
        trends = self.evidence and self.evidence.trends
        if not (trends and len(items := trends.trending)):
            return torch.zeros_like(self.items[0])
        return self.users(Histories.from_lengths(items, np.ones_like(items))).mean(0)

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
        """The scores before the correction, (histories, items)."""
        scores = self.without_unlistable(product(self.users(histories), self.items.T))
        return self.new_items.reorder(scores, histories) if self.new_items else scores

    def without_unlistable(self, scores: Tensor) -> Tensor:
        """Give −∞ to the items that neither trained nor have features, in place."""
        return scores.index_fill_(1, to_device_of(scores, self.unlistable), -torch.inf)

    @torch.no_grad()
    def scores(self, histories: Histories) -> Tensor:
        """The products, with the correction if there is one."""
        scores = self.products(histories)
        if correction := self.network.correction:
            for rows, shortlist in self.shortlists(histories, scores):
                items = shortlist.items.to(scores.device)
                scores[rows].scatter_add_(1, items, correction(shortlist).to(scores))
        return scores

    @torch.no_grad()
    def pair_scores(self, histories: Histories, items: Tensor) -> Tensor:
        """Each history's score for the item beside it."""
        if not self.network.correction:
            return torch.linalg.vecdot(self.users(histories), self.items[items])
        scores = self.items.new_empty(len(histories))  # a correction depends on the item's rivals
        for rows in in_pieces(np.arange(len(histories)), rows_at_once(len(self.items))):
            scores[rows] = self.scores(histories.take(rows)).gather(1, items[rows, None])[:, 0]
        return scores

    def shortlists(self, histories: Histories, scores: Tensor) -> Iterator[tuple[slice, Shortlist]]:
        """The candidates, given the network's own `scores`, a few rows at a time."""
        assert self.evidence is not None
        numbers, scores = np.arange(len(histories)), scores.cpu()
        for start in numbers[::_SHORTLISTS_AT_ONCE]:
            rows = slice(start, start + _SHORTLISTS_AT_ONCE)
            some = histories.take(numbers[rows])
            yield rows, self.evidence.shortlist(some, scores[rows], self.angles)
