"""Training and evaluating one model."""

import logging
import time
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import Any, NamedTuple

import torch

from recbole_wpgrec import folders, parallel
from recbole_wpgrec.data.split import VALID
from recbole_wpgrec.errors import InputError
from recbole_wpgrec.experiments import machine
from recbole_wpgrec.experiments.identity import Identity
from recbole_wpgrec.experiments.progress import Progress
from recbole_wpgrec.files import write_csv
from recbole_wpgrec.folders import RESULT, TOPK, USERS, Folder
from recbole_wpgrec.host.assembly import (
    Files,
    Loaders,
    configure,
    create_trainer,
    load_data,
    merge_settings,
)
from recbole_wpgrec.host.configuration import describe_protocol
from recbole_wpgrec.host.evaluation import Ranking, rank
from recbole_wpgrec.host.loaders import RankingLoader
from recbole_wpgrec.host.memory import require_memory
from recbole_wpgrec.host.registry import ModelClass, is_closed_form
from recbole_wpgrec.host.state import export
from recbole_wpgrec.host.stock import Config, TrainDataLoader, Trainer
from recbole_wpgrec.host.trackers import tracking
from recbole_wpgrec.host.training import Epoch, format_metrics
from recbole_wpgrec.models.wpgrec import WPGRec
from recbole_wpgrec.runtime import logging_to_stderr, torch_threads

logger = logging.getLogger(__name__)

RUN_FILES = (RESULT, TOPK, USERS)

Result = dict[str, Any]


class Run(NamedTuple):
    """A finished run, with the model that was tested and the data on which that trained."""

    result: Result
    trainer: Trainer
    loaders: Loaders
    ranking: Ranking | None  # of the test


def run(
    model: str | ModelClass | None = None,
    dataset: str | None = None,
    *,
    out: str | Path | None = None,
    config_files: Files = None,
    config_dict: dict[str, Any] | None = None,
    resume: bool = False,
    overwrite: bool = False,
    threads: int | None = None,
    **settings: Any,
) -> Result:
    """Train and evaluate `model` (WPGRec) on `dataset` (ml-100k); return `result.json`'s content.

    Any configuration key is a keyword, and wins over `config_dict` and `config_files`. Files are
    written only if `out` names a folder. One that holds a run needs `resume` or `overwrite`.
    """
    config = configure(model, dataset, merge_settings(config_files, config_dict, settings))
    if parallel.is_launched() and not issubclass(config.model_class, WPGRec):
        raise InputError(f"torchrun trains WPGRec and WPGRecPlus, not {config.model}")
    claim = folders.claim(out, resume, overwrite, RUN_FILES)
    only_reading = nullcontext(Folder(Path(out), resume) if out else None)
    with (
        claim if parallel.is_first() else only_reading as folder,
        logging_to_stderr(),
        torch_threads(threads),
        parallel.process_group(config["device"]),
    ):
        identity = Identity.of(config)
        finished = folder and folder.finished(identity)
        return finished or execute(config, folder, identity).result


def execute(config: Config, folder: Folder | None, identity: Identity) -> Run:
    """Let validation choose an epoch, refit if asked to, test, and commit the files to `folder`."""
    progress, started = Progress.start(identity, folder), time.monotonic()
    loaders = load_data(config)  # also chooses the `auto` settings, which a refit keeps
    refits = bool(config["refit"] and loaders.valid)
    extras = {"refit": refits, "use_item_features": config["use_item_features"]}
    logger.info("%s on %s", labelled(config.model, extras), config.dataset)
    if refits and only_refits(config):
        del loaders
        loaders = load_data(config, trains=VALID)
    progress.seconds += 0 if progress.curve else time.monotonic() - started
    trainer = build(config, loaders.train, progress)
    if folder and parallel.is_first():
        folder.begin(identity)

    checkpoint, draft = (folder.checkpoint, folder.draft) if folder else (None, None)
    with tracking(config, draft) as trackers:
        selection = progress.selection or select(
            trainer, loaders.train, loaders.valid, progress, checkpoint, trackers.log_epoch
        )
        if refits and loaders.valid:
            del trainer, loaders  # their memory is needed
            progress = progress if progress.selection else progress.for_refit(selection)
            trainer, loaders = _refit(config, progress, selection["best_epoch"], checkpoint)
        trained, ranking = time.monotonic(), None
        if config["evaluate_test"]:
            ranking = rank(trainer.model, loaders.test, config["show_progress"])
        test = ranking.metrics() if ranking else None
        trackers.log_figures(selection["valid"], test)

    dataset = loaders.test.dataset
    result = {
        "model": config.model,
        "dataset": config.dataset,
        "seed": config["seed"],
        **extras,
        "test": test,
        **selection,
        "refit_epochs": len(progress.curve) if refits else None,
        "seconds": progress.seconds + time.monotonic() - trained,
        "fit_seconds": progress.fit_seconds,
        "peak_memory_mb": machine.peak_memory_mb(),
        "protocol": describe_protocol(config),
        "items": dataset.item_num - 1,
        "dropped": dataset.dropped,
        "judged": ranking and loaders.test.queries.summary(),
        "config": config.resolved | config.chosen,
        "fingerprint": identity.fingerprint,
        "run_id": identity.run_id,
        "device": str(config["device"]),
        "processes": parallel.count(),
        "threads": torch.get_num_threads(),
        "versions": machine.versions(),
    }
    if progress.stopped_by == "time_limit":  # the refit's, too
        result |= {"stopped_by": "time_limit", "converged": is_closed_form(config.model_class)}
    if folder and parallel.is_first():
        export(trainer.model, config, dataset).save(folder.draft)
        if ranking:
            write_csv(folder.draft / TOPK, ranking.list_table())
            write_csv(folder.draft / USERS, ranking.user_table())
        folder.commit(result)
    return Run(result, trainer, loaders, ranking)


def build(config: Config, train_data: TrainDataLoader, progress: Progress) -> Trainer:
    """A trainer with a new model. Building counts as training: it is all that EASE does."""
    started = time.monotonic()
    require_memory(config, train_data._dataset.split)
    trainer = create_trainer(config, train_data._dataset)
    progress.spend(0 if progress.curve else time.monotonic() - started)
    return trainer


def select(
    trainer: Trainer,
    train_data: TrainDataLoader,
    valid_data: RankingLoader,
    progress: Progress,
    checkpoint: Path | None,
    on_epoch: Callable[[Epoch], None],
) -> Result:
    """Train, leave the model of the best epoch, and return what the result says about that."""
    config, valid = trainer.config, None
    progress.train(trainer, train_data, valid_data or None, checkpoint, on_epoch)
    if valid_data:
        show = config["show_progress"]
        valid = trainer.best_valid_result or rank(trainer.model, valid_data, show).metrics()
        logger.info("Validation, epoch %d: %s", progress.best_epoch, format_metrics(valid))
    ends_its_schedule = bool(config["decay_share"]) and progress.stopped_by == "epochs"
    return {
        "valid": valid,
        "epochs": len(progress.curve),
        "best_epoch": progress.best_epoch,
        "stopped_by": progress.stopped_by,
        "converged": is_closed_form(config.model_class)
        or progress.stopped_by == "patience"
        or ends_its_schedule,
        "curve": progress.curve,
        "fit_seconds": progress.fit_seconds,
    }


def _refit(
    config: Config, progress: Progress, best_epoch: int, checkpoint: Path | None
) -> tuple[Trainer, Loaders]:
    """A falling learning rate is made for its whole schedule, so that is not cut short."""
    loaders = load_data(config, trains=VALID)
    if not config["decay_share"]:
        config["epochs"] = best_epoch
    logger.info("Refit: %d epochs on the training and validation rows", config["epochs"])
    trainer = build(config, loaders.train, progress)
    progress.train(trainer, loaders.train, None, checkpoint)
    return trainer, loaders


def only_refits(config: Config) -> bool:
    """If validation chooses no epoch, a refit needs no training before it."""
    return bool(config["refit"]) and config.resolved["eval_step"] == 0


def labelled(name: str, result: Result) -> str:
    """Add to a model's name what it had beyond the ids of the training rows."""
    labels = {"refit": "refit", "use_item_features": "item features"}
    extras = ", ".join(label for key, label in labels.items() if result.get(key))
    return f"{name} ({extras})" if extras else name
