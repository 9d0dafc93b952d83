"""The simple rules as RecBole models, for any protocol."""

from typing import ClassVar

import torch
from recbole.config import Config
from recbole.data.interaction import Interaction
from recbole.model.abstract_recommender import SequentialRecommender
from recbole.trainer import Trainer
from recbole.utils import InputType
from torch import Tensor, nn

from recbole_wpgrec.evaluation import rules
from recbole_wpgrec.host.dataset import ProtocolDataset


class RuleTrainer(Trainer):
    def _train_epoch(self, *_: object, **__: object) -> float:
        return 0.0


class Trending(SequentialRecommender):
    """A rule counts the training rows when it is built, and has nothing left to learn."""

    rule_class: ClassVar[type[rules.Trending]] = rules.Trending
    input_type = InputType.POINTWISE
    trainer_class = RuleTrainer
    closed_form = True

    def __init__(self, config: Config, dataset: ProtocolDataset) -> None:
        super().__init__(config, dataset)
        self.rule = self.rule_class(dataset.split.train, self.n_items)
        self.read_histories = dataset.history_reader
        self.unused = nn.Parameter(torch.zeros(1))  # RecBole's optimiser needs a weight
        if type(self).full_sort_predict is Trending.full_sort_predict:
            self.list_queries = self.rule.lists  # the same lists, without scoring every item

    def calculate_loss(self, interaction: Interaction) -> Tensor:
        return 0 * self.unused.sum()

    def predict(self, interaction: Interaction) -> Tensor:
        scores = self.full_sort_predict(interaction)
        return scores.gather(1, interaction[self.ITEM_ID][:, None])[:, 0]

    def full_sort_predict(self, interaction: Interaction) -> Tensor:
        return self.rule.scores(self.read_histories(interaction)).to(self.device)


class OwnFrequent(Trending):
    rule_class = rules.OwnFrequent


class OwnRecent(Trending):
    rule_class = rules.OwnRecent


class Transitions(Trending):
    rule_class = rules.Transitions


class OwnRecentTransitions(Trending):
    rule_class = rules.OwnRecentTransitions
