"""The one evaluation loader, and negative samplers that see only training rows."""

import logging
from typing import Any

import numpy as np
import torch
from recbole.config import Config
from recbole.data.dataloader import FullSortEvalDataLoader
from recbole.data.dataloader.abstract_dataloader import AbstractDataLoader
from recbole.data.interaction import Interaction
from recbole.data.utils import _create_sampler
from torch import Tensor

from recbole_wpgrec.data.histories import Ints
from recbole_wpgrec.data.split import PART_NAMES, TEST
from recbole_wpgrec.evaluation.ranking import Pairs, pairs, rows_at_once
from recbole_wpgrec.host.dataset import ProtocolDataset

logger = logging.getLogger(__name__)


class RankingLoader(FullSortEvalDataLoader):
    """One row for each user with a target in `part`, and the same exclusions for every model."""

    def __init__(
        self, config: Config, dataset: ProtocolDataset, *_: Any, part: int, shuffle: bool = False
    ) -> None:
        self.uid_field, self.iid_field, self.part = dataset.uid_field, dataset.iid_field, part
        self.users, self.rows = np.unique(dataset.inter_feat[self.uid_field], return_index=True)
        self.histories = dataset.split.histories(part).take(self.users)
        self.targets = dataset.split.targets(part).take(self.users)
        self.sample_size = len(self.users)
        AbstractDataLoader.__init__(self, config, dataset, sampler=None)

        if config["exclude_history"] and (part != TEST or config["evaluate_test"]):
            repeats = self.histories.holds(self.targets.owners, self.targets.items).sum()
            logger.log(
                logging.WARNING if repeats else logging.INFO,
                "%d of %d %s targets repeat an excluded item and count as misses",
                repeats, len(self.targets.items), PART_NAMES[part],
            )  # fmt: skip

    def _init_batch_size_and_step(self) -> None:
        self.step = min(self.config["eval_batch_size"], rows_at_once(self._dataset.item_num))
        self.set_batch_size(self.step)

    def collate_fn(
        self, index: Ints | list[int]
    ) -> tuple[Interaction, Pairs | None, Tensor, Tensor]:
        """Return RecBole's batch: the inputs, the exclusions, and the targets' rows and items."""
        index, dataset = np.asarray(index), self._dataset
        if self.is_sequential:
            inputs = self.transform(dataset, dataset[self.rows[index]])
        else:
            inputs = dataset.join(
                Interaction({self.uid_field: torch.from_numpy(self.users[index])})
            )
        excluded = pairs(self.histories.take(index)) if self.config["exclude_history"] else None
        return inputs, excluded, *pairs(self.targets.take(index))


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
