"""The epoch loop of every model under the protocol."""

import logging
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from recbole.data.dataloader import TrainDataLoader
from recbole.trainer import Trainer
from recbole.utils import init_seed

from recbole_wpgrec import parallel
from recbole_wpgrec.host.evaluation import rank
from recbole_wpgrec.host.fast import Method, choose_method
from recbole_wpgrec.host.loaders import RankingLoader

logger = logging.getLogger(__name__)


class _OutOfTimeError(Exception):
    """Ends an epoch between two steps."""


@dataclass(frozen=True)
class Epoch:
    number: int  # from 1
    loss: float | None  # None if the time limit cut the epoch short
    train_seconds: float
    valid: dict[str, float] | None
    is_best: bool
    stopped_by: Literal["patience", "epochs", "time_limit"] | None


def format_metrics(figures: dict[str, float]) -> str:
    return "  ".join(f"{name} {value:.4f}" for name, value in figures.items())


def train_epochs(
    trainer: Trainer,
    train_data: TrainDataLoader,
    valid_data: RankingLoader | None,
    show_progress: bool,
    seconds_spent: float = 0,
) -> Iterator[Epoch]:
    """Train until validation has not gained `stopping_step` times in a row, or a limit is met.

    Unlike RecBole's loop, this one compares unrounded figures and counts a plateau as no gain.
    Each epoch is seeded on its own, so a resumed run repeats an unbroken one.
    """
    config = trainer.config
    deadline = time.monotonic() + (config["time_limit"] or np.inf) - seconds_spent
    if config["train_neg_sample_args"].get("dynamic"):
        train_data.get_model(trainer.model)
    show_progress = show_progress and sys.stderr.isatty()
    method = choose_method(trainer, train_data)
    for number in range(trainer.start_epoch + 1, trainer.epochs + 1):
        seed = int(np.random.SeedSequence([config["seed"], number]).generate_state(1)[0])
        init_seed(seed, config["reproducibility"])
        if hasattr(train_data, "generator"):
            train_data.generator.manual_seed(seed)
        started = time.monotonic()
        loss = _train_until(deadline, method, number - 1, seed, show_progress)
        train_seconds = time.monotonic() - started

        stopped_by: Any = None
        if number == trainer.epochs and loss is not None:
            stopped_by = "epochs"
        elif _is_past(deadline):
            stopped_by = "time_limit"
        valid, is_best = None, not (valid_data and trainer.eval_step)
        if valid_data and trainer.eval_step and (stopped_by or number % trainer.eval_step == 0):
            with method.validating():
                valid = rank(trainer.model, valid_data, show_progress).metrics()
            is_best = _record(trainer, valid)
            if trainer.cur_step >= trainer.stopping_step and loss is not None:
                stopped_by = "patience"

        report = f": {format_metrics(valid)}" + " *" * is_best if valid else ""
        logger.info("Epoch %d, %.1f s%s", number, train_seconds, report)
        yield Epoch(number, loss, train_seconds, valid, is_best, stopped_by)
        if stopped_by:
            return


def _is_past(deadline: float) -> bool:
    return deadline < np.inf and parallel.anyone(time.monotonic() > deadline)


def _train_until(
    deadline: float, method: Method, index: int, seed: int, show_progress: bool
) -> float | None:
    def check_time(*_: object) -> None:
        if _is_past(deadline):
            raise _OutOfTimeError

    with method.trainer.optimizer.register_step_post_hook(check_time):
        try:
            return float(np.sum(method.train_epoch(index, seed, show_progress)))
        except _OutOfTimeError:
            return None


def _record(trainer: Trainer, valid: dict[str, float]) -> bool:
    """Keep the best figures where RecBole's checkpoints expect them; return whether these are."""
    score, best = valid[trainer.valid_metric], trainer.best_valid_score
    is_best = score > best if trainer.valid_metric_bigger else score < best
    trainer.cur_step = 0 if is_best else trainer.cur_step + 1
    if is_best:
        trainer.best_valid_score, trainer.best_valid_result = score, valid
    return is_best
