"""Training RecBole's sequential models faster, with their classes unchanged.

There are three shortcuts: all prefixes of a window in one pass (`passes`), no padding
(`grouping`) and a fused softmax (`softmax`). A model takes those that pass a trial (`check`).
"""

import inspect
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from recbole.data.dataloader import TrainDataLoader
from recbole.model.abstract_recommender import SequentialRecommender
from recbole.trainer import Trainer

from recbole_wpgrec.host.fast.check import TIGHT_GROUPS, Check
from recbole_wpgrec.host.fast.layers import faster_layers, fuse_adam
from recbole_wpgrec.host.fast.passes import SharedBatches
from recbole_wpgrec.host.fast.shortcuts import Shortcuts
from recbole_wpgrec.host.registry import is_ours
from recbole_wpgrec.host.windows import WindowedRows

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Method:
    """How a trainer's model is trained and validated. Without shortcuts it is RecBole's way."""

    trainer: Trainer
    loader: TrainDataLoader
    training: Shortcuts | None = None
    ranking: Shortcuts | None = None

    def train_epoch(self, index: int, seed: int, show_progress: bool) -> Any:
        model, shortcuts = self.trainer.model, self.training
        if shortcuts is None:
            return self.trainer._train_epoch(self.loader, index, show_progress=show_progress)
        batches = SharedBatches(self.loader, seed) if shortcuts.shared_fields else self.loader
        fuse_adam(self.trainer.optimizer)
        with faster_layers(model):
            return self.trainer._train_epoch(
                batches, index, lambda batch: shortcuts.loss(model, batch)[0], show_progress
            )

    @contextmanager
    def validating(self) -> Iterator[None]:
        if self.ranking is None:
            yield
            return
        with faster_layers(self.trainer.model), self.ranking.encoding(self.trainer.model):
            yield

    def __str__(self) -> str:
        training, ranking = self.training or Shortcuts(), self.ranking or Shortcuts()
        taken = {
            "all prefixes of a window in one pass": training.shared_fields,
            "no padding": training.encoder,
            "a fused softmax": training.softmax,
            "faster layers": self.training,
            "validation without padding": ranking.encoder,
        }
        return ", ".join(name for name, used in taken.items() if used) or "no shortcut is exact"


def choose_method(trainer: Trainer, loader: TrainDataLoader) -> Method:
    """Try the shortcuts on the trainer's model, and keep those that give RecBole's results."""
    model, config = trainer.model, trainer.config
    if not config["fast_training"] or not isinstance(model, SequentialRecommender):
        return Method(trainer, loader)
    if getattr(trainer._train_epoch, "__func__", None) is not Trainer._train_epoch:
        if not is_ours(type(trainer)):
            logger.info("Fast training: off, as %s has its own epoch", type(trainer).__name__)
        return Method(trainer, loader)
    if type(loader) is not TrainDataLoader or type(loader._dataset.inter_feat) is not WindowedRows:
        logger.info("Fast training: off, as the batches are not the protocol's own")
        return Method(trainer, loader)

    check = Check(model, loader)
    unpadded = [Shortcuts(name, group_sizes=TIGHT_GROUPS) for name in _encoders(model)]
    training = _choose_training(check, unpadded)
    ranking = next(filter(check.scores_alike, unpadded), None)
    if training:
        precision = training.softmax and config["softmax_precision"]
        training = replace(training, softmax=precision, group_sizes=None)
    method = Method(trainer, loader, training, ranking and Shortcuts(ranking.encoder))
    logger.info("Fast training: %s", method)
    return method


def _choose_training(check: Check, unpadded: list[Shortcuts]) -> Shortcuts | None:
    candidates: list[tuple[Shortcuts, str | None]] = []
    if check.can_share and check.rows_are_independent():
        dataset = check.loader._dataset
        fields = (*dataset.inter_feat.sources, dataset.item_list_length_field, dataset.uid_field)
        candidates += [(replace(each, shared_fields=fields), "one_pass") for each in unpadded]
    candidates += [*((each, "no_padding") for each in unpadded), (Shortcuts(), None)]
    for shortcuts, needed in candidates:
        if check.trains_alike(shortcuts, needed):
            fused = replace(shortcuts, softmax="float32")
            return fused if check.trains_alike(fused, "softmax") else shortcuts
    return None


def _encoders(model: SequentialRecommender) -> list[str]:
    """The methods that may turn windows into vectors: `forward`, and any that picks a step."""
    methods = inspect.getmembers(type(model), inspect.isfunction)
    picking = {name for name, method in methods if "gather_indexes" in method.__code__.co_names}
    return [
        "forward",
        *sorted(picking - {"forward", "calculate_loss", "predict", "full_sort_predict"}),
    ]
