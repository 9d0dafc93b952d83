"""The newest training items, kept from network and graphs until the correction is fitted."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from recbole_wpgrec.data.histories import Histories, in_pieces, spans
from recbole_wpgrec.evaluation.ranking import rows_at_once
from recbole_wpgrec.nn.arrays import to_device_of
from recbole_wpgrec.nn.correction import Shortlist
from recbole_wpgrec.nn.graphs import TrainingGraph
from recbole_wpgrec.nn.lags import LagGraphs
from recbole_wpgrec.nn.network import WPGRecNetwork
from recbole_wpgrec.nn.scoring import Scorer

_TARGETS = 24_000  # about as many as are worth withholding
_EXAMPLES, _DRAFT_EXAMPLES = 12_000, 1_500  # of those on their shortlist, for the MLP


class Withheld:
    """`earlier` is `histories` without some users' last item or, if users are few, last items."""

    def __init__(self, network: WPGRecNetwork, histories: Histories, seed: int) -> None:
        self.network, self.histories = network, histories
        rng, lengths = np.random.default_rng(seed), histories.lengths
        wanted = _TARGETS / max(int(np.sum(lengths > 2)), 1)
        counts = np.minimum(wanted + rng.random(len(lengths)), np.maximum(lengths // 10, 1))
        counts = counts.astype(np.int64) * (lengths > 2)  # each keeps a target to train on
        self.earlier = histories.first(lengths - counts)
        self.positions = rng.permutation(spans(histories.offsets[1:] - counts, counts))
        limit = network.settings.lag_neighbours
        self.lags = LagGraphs.of(self.earlier, network.item_count, limit)

    @torch.no_grad()
    def fit_correction(self, draft: bool = False) -> None:
        """Fit on the withheld targets, which the network must not have trained on yet."""
        wanted, count = _DRAFT_EXAMPLES if draft else _EXAMPLES, 0
        store: list[Tensor] = []  # filled in place, as joining pieces would double the memory
        for shortlist, places in self._examples():
            parts = [part[: wanted - count] for part in (*shortlist, places)]
            store = store or [part.new_empty(wanted, *part.shape[1:]) for part in parts]
            for whole, part in zip(store, parts, strict=True):
                whole[count : count + len(part)] = part
            if (count := count + len(parts[0])) == wanted:
                break
        if self.network.correction and count:
            *examples, targets = (whole[:count] for whole in store)
            self.network.correction.fit(Shortlist(*examples), targets)

    def _examples(self) -> Iterator[tuple[Shortlist, Tensor]]:
        """The shortlists that hold their withheld target, and its places in them."""
        network, histories = self.network, self.histories
        graph = TrainingGraph(network, self.earlier).tables()
        scorer = Scorer(network, graph, self.lags.to(next(network.parameters()).device))
        step = min(rows_at_once(len(scorer.items)), _DRAFT_EXAMPLES)
        for positions in in_pieces(self.positions, step):
            users = histories.owners[positions]
            known = histories.take(users).first(positions - histories.offsets[users])
            following = to_device_of(scorer.items, histories.items[positions, None])
            for rows, shortlist in scorer.shortlists(known, scorer.products(known)):
                yield shortlist.find(following[rows])
