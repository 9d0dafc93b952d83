"""The one evaluation loader, and negative samplers that see only training rows."""

import logging
from functools import cached_property
from typing import Any

import numpy as np
import torch
from recbole.config import Config
from recbole.data.dataloader import FullSortEvalDataLoader
from recbole.data.dataloader.abstract_dataloader import AbstractDataLoader
from recbole.data.interaction import Interaction
from recbole.data.utils import _create_sampler
from torch import Tensor

from recbole_wpgrec.data.histories import Histories, Ints
from recbole_wpgrec.data.split import PART_NAMES, TEST, VALID
from recbole_wpgrec.errors import InputError
from recbole_wpgrec.evaluation.ranking import Pairs, pairs, rows_at_once
from recbole_wpgrec.evaluation.rules import Trending
from recbole_wpgrec.host.dataset import ProtocolDataset

logger = logging.getLogger(__name__)


class RankingLoader(FullSortEvalDataLoader):
    """One row for each query of `part`, and the same exclusions for every model.

    A split without that part gives a loader of length 0.
    """

    def __init__(
        self, config: Config, dataset: ProtocolDataset, *_: Any, part: int, shuffle: bool = False
    ) -> None:
        self.uid_field, self.iid_field, self.part = dataset.uid_field, dataset.iid_field, part
        self.queries = dataset.queries
        self.users, self.targets = self.queries.users, self.queries.targets
        self.sample_size = len(self.queries)
        AbstractDataLoader.__init__(self, config, dataset, sampler=None)
        awaits_refit = config["refit"] and VALID in dataset.split.parts
        if self.sample_size and (part != TEST or (config["evaluate_test"] and not awaits_refit)):
            self._describe()

    def _describe(self) -> None:
        name = PART_NAMES[self.part]
        if self._dataset.rule.kind == "time":
            facts = self.queries.summary()
            logger.info(
                "The %s judges %d visits of %d users, %d of them new. %.1f%% of its targets do not "
                "train, and %.1f%% repeat an item of their user",
                name, facts["visits"], facts["users"], facts["new_users"],
                100 * facts["unlistable_share"], 100 * facts["repeat_share"],
            )  # fmt: skip
        if self.config["exclude_history"]:
            repeats = self.queries.repeats.sum()
            logger.log(
                logging.WARNING if repeats else logging.INFO,
                "%d of %d %s targets repeat an excluded item and count as misses",
                repeats, len(self.targets.items), name,
            )  # fmt: skip

    @property
    def histories(self) -> Histories:
        """A copy of every query's history."""
        return self.queries.histories(np.arange(len(self.queries)))

    @cached_property
    def trend(self) -> Tensor:
        """The scores for users whom a general model does not know."""
        logger.info(
            "In the %s, users who do not train get the trending items", PART_NAMES[self.part]
        )
        return torch.from_numpy(Trending(self._dataset.split.train, self._dataset.item_num).trend)

    def newest_queries(self, users: Ints) -> Ints:
        if len(absent := np.setdiff1d(users, self._dataset.query_users)):
            raise InputError(f"These users have no held-out item: {absent.tolist()}")
        order = np.argsort(self._dataset.query_users, kind="stable")
        return order[np.searchsorted(self._dataset.query_users[order], users, "right") - 1]

    def _init_batch_size_and_step(self) -> None:
        self.step = min(self.config["eval_batch_size"], rows_at_once(self._dataset.item_num))
        self.set_batch_size(self.step)

    def inputs(self, index: Ints) -> Interaction:
        dataset = self._dataset
        if self.is_sequential:
            return self.transform(dataset, dataset[index])
        users = torch.from_numpy(dataset.query_users[index])
        return dataset.join(Interaction({self.uid_field: users}))

    def excluded(self, index: Ints, item_count: int) -> Pairs | None:
        """The rows and items to leave out of lists of the first `item_count` numbers."""
        if not self.config["exclude_history"]:
            return None
        histories = self.queries.whole_histories(index)
        return pairs(histories.only(histories.items < item_count))

    def collate_fn(
        self, index: Ints | list[int]
    ) -> tuple[Interaction, Pairs | None, Tensor, Tensor]:
        """Return RecBole's batch: the inputs, the exclusions, and the targets' rows and items."""
        index = np.asarray(index)
        excluded = self.excluded(index, self._dataset.item_num)
        return self.inputs(index), excluded, *pairs(self.targets.take(index))


def create_samplers(
    config: Config, _: ProtocolDataset, parts: list[ProtocolDataset]
) -> tuple[Any, None, None]:
    """RecBole's samplers take the items' popularity from all rows, the test rows among them."""
    args, train = config["train_neg_sample_args"], parts[0]
    nothing = train.copy(train.inter_feat[:0])
    sampler = _create_sampler(
        train, [train, nothing, nothing], args["distribution"], config["repeatable"], args["alpha"]
    )
    return sampler and sampler.set_phase("train"), None, None
