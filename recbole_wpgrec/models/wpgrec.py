"""WPGRec as a RecBole model. docs/extending.md shows how to build on it."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from recbole.config import Config
from recbole.data.interaction import Interaction
from recbole.model.abstract_recommender import SequentialRecommender
from torch import Tensor, nn

from recbole_wpgrec.data.histories import Histories, Ints
from recbole_wpgrec.data.queries import Queries
from recbole_wpgrec.data.split import Split
from recbole_wpgrec.errors import InputError
from recbole_wpgrec.host.automatic import plus_settings
from recbole_wpgrec.host.dataset import ProtocolDataset
from recbole_wpgrec.models.parts import Part, parts_by_fold
from recbole_wpgrec.models.trainer import WPGRecTrainer
from recbole_wpgrec.nn.arrays import to_device_of
from recbole_wpgrec.nn.builder import build_network
from recbole_wpgrec.nn.content import Content, features_of
from recbole_wpgrec.nn.evidence import Evidence
from recbole_wpgrec.nn.graphs import Folds, TrainingGraph
from recbole_wpgrec.nn.network import WPGRecNetwork
from recbole_wpgrec.nn.sampling import CatalogueSampler
from recbole_wpgrec.nn.scoring import Scorer
from recbole_wpgrec.nn.settings import WPGRecSettings
from recbole_wpgrec.nn.stored import stored_rank
from recbole_wpgrec.nn.withholding import fit_correction

_SHARED_PACE = 0.1  # for Θ and W_f, a step in which moves every user and every item
_COPIES = 10  # of the weights: gradient, Adam's two, average, the best so far, and a checkpoint


class WPGRec(SequentialRecommender):
    """Wavelet packets along time, and Chebyshev propagation in each subband."""

    settings_class = WPGRecSettings
    trainer_class = WPGRecTrainer
    other_parameter_name = ("unaveraged_weights",)

    def __init__(self, config: Config, dataset: ProtocolDataset) -> None:
        super().__init__(config, dataset)
        self.settings = self.settings_class.read(config.final_config_dict)
        self.network = self.build_network(self.settings, self.n_items)
        self.histories, self.content = dataset.split.train, None
        if self.settings.use_time and self.histories.times is None:
            raise InputError("use_time needs a split in time, as with --config_files=time")
        if dataset.item_table:
            item_ids = dataset.item_ids[: dataset.described_item_num].tolist()
            self.content = Content.of(dataset.item_table, item_ids)
            self.content.add_to(self.network)
        self.read_histories = dataset.history_reader
        self.folds = Folds(self.network, self.histories, np.random.default_rng(config["seed"]))
        self.sampler = CatalogueSampler(self.histories, self.n_items, self.settings.softmax_samples)
        self.seed = config["seed"]
        self.unaveraged_weights: Tensor | None = None  # where the next epoch starts from

        self._scorer: Scorer | None = None
        self.register_load_state_dict_post_hook(WPGRec._forget_tables)

    @classmethod
    def build_network(
        cls, settings: WPGRecSettings, item_count: int, **stages: nn.Module
    ) -> WPGRecNetwork:
        """The network, with `stages` in place of the stock ones. Loading a model calls this too."""
        return build_network(settings, item_count, **stages)

    def calculate_loss(self, interaction: Interaction) -> Tensor:
        """The mean loss of a batch. Each row is scored on a graph that lacks its user."""
        self._scorer = None
        self.folds.begin_step()
        all_targets, losses = interaction[self.POS_ITEM_ID].cpu().numpy(), []
        for part in self._parts(interaction):
            targets = all_targets[part.places]
            sample = self.sampler.draw(targets)
            prediction = self.network.predict(part.prefixes, part.rows, targets, part.graph, sample)
            losses.append(self.network.loss(prediction) * (len(targets) / len(all_targets)))
        return sum(losses[1:], losses[0])

    calculate_loss.reads_on_host = True  # type: ignore[attr-defined]

    def forward(self, interaction: Interaction) -> Tensor:
        """z_u of each row of a training batch, as `calculate_loss` makes it: (rows, width)."""
        vectors, users, places = self.network.look_up(), [], []
        for part in self._parts(interaction):
            users.append(self.network(part.prefixes, vectors, part.graph).users[part.rows])
            places.append(part.places)
        return torch.cat(users)[to_device_of(vectors.table, np.argsort(np.concatenate(places)))]

    def predict(self, interaction: Interaction) -> Tensor:
        return self.scorer.pair_scores(self._known(interaction), interaction[self.ITEM_ID])

    def full_sort_predict(self, interaction: Interaction) -> Tensor:
        return self.scorer.scores(self._known(interaction))

    @property
    def scorer(self) -> Scorer:
        """The network on the whole training graph, made anew after the weights have changed."""
        if self._scorer is None:
            graph = TrainingGraph(self.network, self.histories).tables()
            self._scorer = Scorer(self.network, graph, self.evidence)
        return self._scorer

    @cached_property
    def evidence(self) -> Evidence | None:
        if not self.network.correction:
            return None
        return Evidence.of(self.settings, self.histories, self.n_items, features_of(self.network))

    def learn_from_held_out(self, queries: Queries) -> None:
        """Let the correction learn from `queries` too, once they have served their test."""
        if self.network.correction:
            fit_correction(self.scorer, queries, self.seed, afresh=False)

    def continue_from(self, earlier: WPGRecNetwork, numbers: Ints) -> None:
        """Take the weights of a network of fewer items, whose item n is `numbers[n]` here."""
        weights = self.network.state_dict()
        for name, weight in earlier.state_dict().items():
            if weight.shape == weights[name].shape:
                weights[name].copy_(weight)
            else:
                weights[name][to_device_of(weight, numbers)] = weight
        self._forget_tables()

    def optimiser_options(self, name: str) -> dict[str, float]:
        """How the weight `name` departs from the rest. `pace` is its share of the learning rate."""
        if name.startswith("network.embeddings.") and self.settings.embedding_decay is not None:
            return {"weight_decay": self.settings.embedding_decay}
        if name in ("network.fusion.weight", "network.propagation.theta"):
            return {"pace": _SHARED_PACE}
        return {}

    def saved_tensors(self) -> dict[str, Tensor]:
        """What a saved model needs beside the weights."""
        parts = {"graph.": self.scorer.graph, "content.": self.content, "": self.evidence}
        return {
            prefix + name: tensor
            for prefix, part in parts.items()
            for name, tensor in (part.tensors() if part else {}).items()
        }

    @classmethod
    def memory_parts(cls, config: Config, split: Split) -> dict[str, int]:
        """Lower bounds on the floats that training needs, each under the advice that lowers it."""
        settings, items = cls.settings_class.read(config.final_config_dict), split.item_count
        lengths = split.train.lengths
        longest = min(int(lengths.max()), settings.MAX_ITEM_LIST_LENGTH)
        rows = min(config["train_batch_size"], int(lengths.sum()))
        with torch.device("meta"):
            network = cls.build_network(settings, items)
        weights = sum(weight.numel() for weight in network.parameters())
        return {
            f"the weights for {items - 1:,} items: lower embedding_size": _COPIES * weights,
            "a batch: lower train_batch_size or MAX_ITEM_LIST_LENGTH": (
                16 * rows * (longest + settings.embedding_size)
            ),
        }

    def parameters(self, recurse: bool = True) -> Iterator[nn.Parameter]:
        """In the order in which checkpoints hold the optimiser's state."""
        named = self.named_parameters(recurse=recurse)
        ranked = sorted(named, key=lambda pair: stored_rank(pair[0].removeprefix("network.")))
        return (weight for _, weight in ranked)

    def train(self, mode: bool = True) -> Self:
        if mode or self.training:
            self._forget_tables()
        return super().train(mode)

    def _apply(self, *args: Any, **kwargs: Any) -> Self:  # a move to another device or type
        self._forget_tables()
        return super()._apply(*args, **kwargs)

    def _forget_tables(self, *_: object) -> None:
        self._scorer = None
        self.folds.renew(0)

    def _known(self, interaction: Interaction) -> Histories:
        """Each row's history. With features, it keeps the new items that have any."""
        histories = self.read_histories(interaction, untrained=self.content is not None)
        return histories.only(np.isin(histories.items, self.scorer.known, kind="table"))

    def _parts(self, interaction: Interaction) -> Iterator[Part]:
        users = interaction[self.USER_ID].cpu().numpy()
        return parts_by_fold(interaction, users, self.read_histories, self.folds, self.histories)


class WPGRecPlus(WPGRec):
    """The same code, with the extensions switched on by its property file."""

    automatic_settings = staticmethod(plus_settings)
