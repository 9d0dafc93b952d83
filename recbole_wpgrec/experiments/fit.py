"""Fitting WPGRecPlus to a log: first with the newest items held out, then on all of it."""

import copy
import logging
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from recbole.config import Config
from recbole.model.general_recommender.pop import Pop

from recbole_wpgrec import folders
from recbole_wpgrec.data.atomic import format_interactions
from recbole_wpgrec.data.benchmarks import Counts, keep_core
from recbole_wpgrec.data.cells import Source
from recbole_wpgrec.data.logs import ReadOptions, read_log
from recbole_wpgrec.data.split import TRAIN, SplitRule
from recbole_wpgrec.errors import InputError
from recbole_wpgrec.experiments import outputs
from recbole_wpgrec.experiments.outputs import CHECKPOINT
from recbole_wpgrec.experiments.progress import Progress
from recbole_wpgrec.experiments.run import execute
from recbole_wpgrec.host.assembly import Loaders, configure, create_trainer, load_data
from recbole_wpgrec.host.evaluation import rank
from recbole_wpgrec.host.state import export
from recbole_wpgrec.models.wpgrec import WPGRec
from recbole_wpgrec.serving.saved import SavedModel

logger = logging.getLogger(__name__)

COMMON_REPEATS = 0.05  # of the training rows
HELD_OUT = "held-out"  # the folder of the first run
_DATASET = "log"


def fit(
    source: Source, folder: Path | None, resume: bool, core: int | None, settings: dict[str, Any]
) -> SavedModel:
    """`settings` holds `ReadOptions` and configuration keys."""
    reading, settings = ReadOptions.split(settings)
    if fixed := settings.keys() & {"dataset", "data_path", "eval_args", "evaluate_test"}:
        raise InputError(f"{fixed.pop()} is set by fit; to choose it, use prepare and run")
    settings = {"model": "WPGRecPlus"} | settings
    if not issubclass(configure(None, _DATASET, settings).model_class, WPGRec):
        raise InputError(f"fit trains WPGRecPlus or WPGRec, not {settings['model']}")

    log = read_log(source, reading).rows
    logger.info("Read %s", Counts.of(log.user_id, log.item_id))
    if core is not None:
        log = keep_core(log, core)
    if log.user_id.value_counts().iloc[0] < 4:
        raise InputError("No user has four interactions: two to learn from, and two to hold out")
    settings["exclude_history"] = _excludes_history(log, settings.get("exclude_history"))

    with TemporaryDirectory() as data_path:
        Path(data_path, _DATASET).mkdir()
        Path(data_path, _DATASET, f"{_DATASET}.inter").write_bytes(format_interactions(log))
        del log
        config = configure(None, _DATASET, settings | {"data_path": data_path})
        return _fit_twice(config, folder, resume)


def _excludes_history(log: pd.DataFrame, given: bool | None) -> bool:
    log = log.sort_values("timestamp", kind="stable")
    parts = SplitRule("LS").assign(pd.factorize(log.user_id)[0], log.timestamp.to_numpy(), seed=0)
    share = log[parts == TRAIN].duplicated(["user_id", "item_id"]).mean()
    excludes = bool(share < COMMON_REPEATS) if given is None else given
    logger.info(
        "%.1f%% of the training rows repeat an item of their user. Lists %s what a user has had%s",
        100 * share,
        "leave out" if excludes else "may hold",
        f"; --exclude_history={str(not excludes).lower()} overrules this" if given is None else "",
    )
    return excludes


def _fit_twice(config: Config, folder: Path | None, resume: bool) -> SavedModel:
    identity = outputs.run_id(config)
    if folder and resume and folders.finished(folder, identity):
        return SavedModel.load(folder)
    loaders, first_folder = load_data(config), folder and folder / HELD_OUT
    first = first_folder and resume and folders.finished(first_folder, identity)
    if folder:
        folders.begin(folder, resume)
    first = first or execute(config, first_folder, resume, loaders=loaders)
    popularity = rank(Pop(config, loaders.train.dataset), loaders.test).metrics()
    figures = {config.model: first["test"], "popularity": popularity}

    # A correction needs an epoch without the newest items, and the network one with them.
    config["epochs"] = max(first["best_epoch"], min(config["epochs"], 2))
    logger.info("Training on all rows, for %d epochs", config["epochs"])
    saved = replace(_fit_everything(config, loaders, Progress(identity), folder), held_out=figures)
    if folder:
        saved.save(folder)
        folders.finish(folder, {"model": config.model, "held_out": figures, "run_id": identity})
    return saved


def _fit_everything(
    config: Config, loaders: Loaders, progress: Progress, folder: Path | None
) -> SavedModel:
    dataset = copy.copy(loaders.train.dataset)
    dataset.split = replace(dataset.split, parts=np.full_like(dataset.split.parts, TRAIN))
    trainer = create_trainer(config, dataset)
    progress.train(trainer, loaders.train, None, folder and folder / CHECKPOINT)
    return export(trainer.model, config, dataset)
