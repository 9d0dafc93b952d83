"""The newest training items, kept from network and graphs until the correction is fitted."""

import numpy as np
import torch

from recbole_wpgrec.data.histories import Histories, spans
from recbole_wpgrec.evaluation.ranking import rows_at_once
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
        self.lags = LagGraphs.of(self.earlier, len(network.embeddings), limit)

    @torch.no_grad()
    def fit_correction(self, draft: bool = False) -> None:
        """Fit on the withheld targets, which the network must not have trained on yet."""
        network, histories, device = self.network, self.histories, self.network.embeddings.device
        scorer = Scorer(
            network, TrainingGraph(network, self.earlier).tables(), self.lags.to(device)
        )
        step = min(rows_at_once(len(network.embeddings)), _DRAFT_EXAMPLES)
        examples, targets = [], []
        for start in range(0, len(self.positions), step):
            positions = self.positions[start : start + step]
            users = histories.owners[positions]
            known = histories.take(users).first(positions - histories.offsets[users])
            following = torch.from_numpy(histories.items[positions, None]).to(device)
            for rows, shortlist in scorer.shortlists(known, scorer.products(known)):
                found, places = shortlist.find(following[rows])
                examples.append(found)
                targets.append(places)
            if sum(map(len, targets)) >= (_DRAFT_EXAMPLES if draft else _EXAMPLES):
                break
        if network.correction and sum(map(len, targets)):
            network.correction.fit(
                Shortlist(*map(torch.cat, zip(*examples, strict=True))), torch.cat(targets)
            )
