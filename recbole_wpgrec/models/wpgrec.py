"""WPGRec as a RecBole model."""

import math
from typing import Any, Self

import numpy as np
from recbole.config import Config
from recbole.data.interaction import Interaction
from recbole.model.abstract_recommender import SequentialRecommender
from torch import Tensor

from recbole_wpgrec.data.batches import Prefixes, Runs
from recbole_wpgrec.data.histories import Histories
from recbole_wpgrec.host.automatic import plus_settings
from recbole_wpgrec.host.dataset import ProtocolDataset
from recbole_wpgrec.host.windows import whole_histories
from recbole_wpgrec.nn.chebyshev import GraphTables
from recbole_wpgrec.nn.graphs import TrainingGraph
from recbole_wpgrec.nn.lags import LagGraphs
from recbole_wpgrec.nn.network import WPGRecNetwork
from recbole_wpgrec.nn.sampling import CatalogueSampler
from recbole_wpgrec.nn.scoring import Scorer
from recbole_wpgrec.nn.settings import WPGRecSettings

_LARGE_GRAPH = 2**20  # interactions


class WPGRec(SequentialRecommender):
    """Wavelet packets along time, and Chebyshev propagation in each subband.

    `WPGRecTrainer` trains the network on runs of prefixes. `calculate_loss` gives the same loss
    on RecBole's own batches, for any other trainer.
    """

    settings_class = WPGRecSettings
    other_parameter_name = ("unaveraged_weights",)

    def __init__(self, config: Config, dataset: ProtocolDataset) -> None:
        super().__init__(config, dataset)
        self.settings = WPGRecSettings.read(config.final_config_dict)
        self.network = WPGRecNetwork(self.settings, self.n_items)
        self.histories = dataset.split.train
        self.history_items = dataset.split.items[dataset.history_rows]
        self.sampler = CatalogueSampler(self.histories, self.n_items, self.settings.softmax_samples)
        self.lags = None
        if limit := self.settings.lag_neighbours:
            self.lags = LagGraphs.of(self.histories, self.n_items, limit)
        # A larger graph's tables last longer, so that their cost a step does not grow with it.
        size = math.ceil(len(self.histories.items) / _LARGE_GRAPH)
        self.steps_a_graph = size * self.settings.graph_refresh_steps
        self.unaveraged_weights: Tensor | None = None  # where the next epoch starts from

        self._scorer: Scorer | None = None
        self._fold_tables: list[GraphTables | None] = []
        self._losses = 0
        self.register_load_state_dict_post_hook(WPGRec._forget_tables)

    def calculate_loss(self, interaction: Interaction) -> Tensor:
        self._scorer = None
        fold_count = self.settings.folds
        if self._losses % self.steps_a_graph == 0:
            graph = TrainingGraph(self.network, self.histories)
            users = np.arange(len(self.histories))
            self._fold_tables = [graph.tables(users[n::fold_count]) for n in range(fold_count)]
        self._losses += 1

        histories = self._histories(interaction)
        folds = interaction[self.USER_ID].cpu().numpy() % fold_count
        all_targets = interaction[self.POS_ITEM_ID].cpu().numpy()
        total = self.network.embeddings.new_zeros(())
        for fold in np.unique(folds):
            rows = np.flatnonzero(folds == fold)
            prefixes = Prefixes.of(histories, Runs.whole(histories, rows), self.max_seq_length)
            targets = all_targets[rows]
            sample = self.sampler.draw(targets)
            loss = self.network.loss(prefixes, targets, self._fold_tables[fold], sample)
            total += len(rows) * loss
        return total / len(folds)

    def predict(self, interaction: Interaction) -> Tensor:
        return self.scorer.pair_scores(self._histories(interaction), interaction[self.ITEM_ID])

    def full_sort_predict(self, interaction: Interaction) -> Tensor:
        return self.scorer.scores(self._histories(interaction))

    @property
    def scorer(self) -> Scorer:
        """The network on the whole training graph, made anew after the weights have changed."""
        if self._scorer is None:
            graph = TrainingGraph(self.network, self.histories)
            self._scorer = Scorer(
                self.network,
                graph.tables(),
                self.lags and self.lags.to(self.network.embeddings.device),
            )
        return self._scorer

    def train(self, mode: bool = True) -> Self:
        if mode or self.training:
            self._forget_tables()
        return super().train(mode)

    def _apply(self, *args: Any, **kwargs: Any) -> Self:  # a move to another device or type
        self._forget_tables()
        return super()._apply(*args, **kwargs)

    def _forget_tables(self, *_: object) -> None:
        self._scorer, self._fold_tables, self._losses = None, [], 0

    def _histories(self, interaction: Interaction) -> Histories:
        windows, lengths = interaction[self.ITEM_SEQ], interaction[self.ITEM_SEQ_LEN]
        return whole_histories(interaction, windows, lengths, self.history_items)


class WPGRecPlus(WPGRec):
    """The same code, with the extensions switched on by its property file."""

    automatic_settings = staticmethod(plus_settings)
