"""Trainers that bring their own `fit`, in our commands."""

import time
from collections.abc import Iterator
from tempfile import TemporaryDirectory
from typing import Any

from recbole.data.dataloader import TrainDataLoader
from recbole.trainer import Trainer

from recbole_wpgrec.host.loaders import RankingLoader
from recbole_wpgrec.host.state import restore, snapshot
from recbole_wpgrec.host.training import Epoch, train_epochs


def has_own_loop(trainer: type[Trainer]) -> bool:
    return trainer.fit is not Trainer.fit


def epochs_of(
    trainer: Trainer,
    train_data: TrainDataLoader,
    valid_data: RankingLoader | None,
    show_progress: bool,
    seconds_spent: float = 0,
) -> Iterator[Epoch]:
    """Train in the protocol's loop, or in the trainer's own if it has one."""
    if has_own_loop(type(trainer)):
        return _own_epochs(trainer, train_data, valid_data, show_progress)
    return train_epochs(trainer, train_data, valid_data, show_progress, seconds_spent)


def _own_epochs(
    trainer: Trainer,
    train_data: TrainDataLoader,
    valid_data: RankingLoader | None,
    show_progress: bool,
) -> Iterator[Epoch]:
    """`fit` cannot be paused, so its epochs are reported once it is over, with their mean time."""
    saved: dict[str, Any] = {}

    def keep_in_memory(epoch: int, *_: Any, **__: Any) -> None:
        saved.update(number=epoch + 1, state=snapshot(trainer.model))

    started = time.monotonic()
    trainer._save_checkpoint = keep_in_memory
    with TemporaryDirectory() as trainer.checkpoint_dir:
        trainer.fit(train_data, valid_data, saved=True, show_progress=show_progress)
    if saved:
        restore(trainer.model, saved["state"])

    last = max(len(trainer.train_loss_dict), saved.get("number", 0)) or trainer.epochs
    seconds = (time.monotonic() - started) / last
    end: Any = "patience" if last < trainer.epochs else "epochs"
    for number in range(1, last + 1):
        loss, is_best = trainer.train_loss_dict.get(number - 1), number == saved.get("number", last)
        valid = trainer.best_valid_result if is_best else None
        yield Epoch(
            number, loss and float(loss), seconds, valid, is_best, end if number == last else None
        )
