"""Fitting a model to a log: first with the newest rows held out, then on all of it."""

import gc
import hashlib
import logging
import math
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
import torch

from recbole_wpgrec import folders, parallel
from recbole_wpgrec.data.benchmarks import Counts, keep_core
from recbole_wpgrec.data.cells import Source
from recbole_wpgrec.data.items import format_items, read_item_table
from recbole_wpgrec.data.logs import Log, read_log
from recbole_wpgrec.data.options import ReadOptions
from recbole_wpgrec.data.split import TEST, VALID
from recbole_wpgrec.data.visits import CUT_SHARE, cut_time
from recbole_wpgrec.errors import InputError
from recbole_wpgrec.experiments.identity import Identity
from recbole_wpgrec.experiments.judgement import judge
from recbole_wpgrec.experiments.progress import Progress
from recbole_wpgrec.experiments.run import build, execute
from recbole_wpgrec.folders import HELD_OUT, RESULT, Folder
from recbole_wpgrec.host.assembly import Files, configure, load_data, merge_settings
from recbole_wpgrec.host.evaluation import Ranking, rank
from recbole_wpgrec.host.state import export
from recbole_wpgrec.host.stock import Config
from recbole_wpgrec.models.wpgrec import WPGRec
from recbole_wpgrec.runtime import logging_to_stderr, torch_threads
from recbole_wpgrec.serving.saved import SavedModel

logger = logging.getLogger(__name__)

Predict = Literal["visit", "item"]

_DATASET = "log"
_OWN_KEYS = {"dataset", "data_path", "eval_args", "evaluate_test", "refit", "benchmark_filename"}
_MOST_USERS = 20_000  # that are judged; more would only take longer
_LATER_SHARE = 0.25  # of the first training's epochs, for the one on all rows


def fit(
    source: Source,
    *,
    out: str | Path | None = None,
    predict: Predict | None = None,
    item_features: Source | None = None,
    core: int | None = None,
    resume: bool = False,
    overwrite: bool = False,
    threads: int | None = None,
    config_files: Files = None,
    config_dict: dict[str, Any] | None = None,
    **settings: Any,
) -> tuple[SavedModel, type]:
    """Return the model and its class. `settings` holds `ReadOptions` and configuration keys."""
    parallel.require_alone("fit")
    reading, settings = ReadOptions.split(merge_settings(config_files, config_dict, settings))
    with (
        folders.claim(out, resume, overwrite, [RESULT]) as folder,
        logging_to_stderr(),
        torch_threads(threads),
    ):
        config = _configure(source, item_features, predict, core, reading, settings)
        identity = Identity.of(config, _fingerprint(config))
        if folder and folder.finished(identity):
            return SavedModel.load(folder.path), config.model_class
        if folder:
            folder.begin(identity)
        saved = _fit_twice(config, folder, identity)
        if folder:
            saved.save(folder.draft)
            figures = {"held_out": saved.held_out, "verdict": saved.verdict}
            folder.commit({"model": config.model, **figures, **identity.record})
        return saved, config.model_class


def _configure(
    source: Source,
    item_features: Source | None,
    predict: Predict | None,
    core: int | None,
    reading: ReadOptions,
    settings: dict[str, Any],
) -> Config:
    """Check the settings, read the tables, and return a configuration that holds them."""
    if fixed := settings.keys() & _OWN_KEYS:
        raise InputError(f"{min(fixed)} is set by fit; to choose it, use prepare and run")
    if predict not in (None, "visit", "item"):
        raise InputError(f"predict = {predict!r}: expected visit or item")
    has_features = item_features is not None
    if settings.get("use_item_features", has_features) != has_features:
        raise InputError("fit sets use_item_features itself, when it is given --item_features")
    settings = {"model": "WPGRecPlus", "exclude_history": "auto"} | settings
    settings["use_item_features"] = has_features
    config = configure(None, _DATASET, settings)
    if not issubclass(config.model_class, WPGRec):
        raise InputError(f"fit trains WPGRecPlus or WPGRec, not {config.model}")

    table = None if item_features is None else read_item_table(item_features, reading)
    log = read_log(source, reading)
    logger.info("Read %s", Counts.of(log.rows.user_id, log.rows.item_id))
    if core is not None:
        log = log._replace(rows=keep_core(log.rows, core))
    # A schedule leaves no epoch to be chosen, unless the user asks for that.
    asks = any(settings.get(key) for key in ("eval_step", "stopping_step", "valid_metric"))
    validates = asks or not config["decay_share"]
    config = configure(None, _DATASET, _protocol(log, predict, validates) | settings)
    config.log, config.item_table = log.rows, table
    return config


def _protocol(log: Log, predict: Predict | None, validates: bool) -> dict[str, Any]:
    obstacle = None if predict == "item" else _obstacle_to_a_cut(log)
    if obstacle and predict:
        raise InputError(f"{obstacle}, so it has no next visit to predict. Use --predict=item")
    if obstacle:
        logger.warning("%s, so fit predicts the next row, as with --predict=item", obstacle)
    if predict != "item" and not obstacle:
        split: dict[str, Any] = {"time": CUT_SHARE, "validation": validates, "users": _MOST_USERS}
        return {
            "eval_args": {"split": split},
            "metrics": ["Hit", "NDCG", "Recall"],
            "refit": validates,
        }
    if log.rows.user_id.value_counts().iloc[0] < 3 + validates:
        raise InputError(
            f"No user has {3 + validates} interactions: two to learn from, and the rest to hold out"
        )
    split = {"LS": "valid_and_test" if validates else "test_only", "users": _MOST_USERS}
    return {"eval_args": {"split": split}}


def _obstacle_to_a_cut(log: Log) -> str | None:
    if not log.has_real_times:
        return "The log has no real times"
    times = log.rows.timestamp
    returns = times[times > times.groupby(log.rows.user_id).transform("min")]
    cut = cut_time(times.to_numpy())
    if not (returns.min() < cut <= returns.max()):
        return "The log lacks returning users before or in its newest tenth"
    return None


def _fingerprint(config: Config) -> str:
    digest = hashlib.sha256(pd.util.hash_pandas_object(config.log, index=False).to_numpy())
    digest.update(format_items(config.item_table) if config.item_table else b"")
    return digest.hexdigest()


def _fit_twice(config: Config, folder: Folder | None, identity: Identity) -> SavedModel:
    first, ranking, epochs = _measure(config, folder and folder.part(HELD_OUT), identity)
    held_out, verdict = judge(config.model, ranking)
    torch.manual_seed(config["seed"])
    first.learn_from_held_out(ranking.loader.queries)
    network, item_ids = first.network, ranking.loader.dataset.item_ids
    del first, ranking
    gc.collect()  # their memory is needed

    train_data = load_data(config, trains=TEST).train
    del config.log
    config["epochs"], config["withheld_share"] = math.ceil(_LATER_SHARE * epochs), 0.0
    logger.info("Training on all rows, for %d more epochs", config["epochs"])
    progress = Progress.start(identity, folder)
    trainer, dataset = build(config, train_data, progress), train_data.dataset
    numbers = pd.Index(dataset.item_ids[1:]).get_indexer(item_ids[1 : network.item_count])
    trainer.model.continue_from(network, np.append(0, 1 + numbers))
    del network
    progress.train(trainer, train_data, None, folder.checkpoint if folder else None)
    return replace(export(trainer.model, config, dataset), held_out=held_out, verdict=verdict)


def _measure(
    config: Config, folder: Folder | None, identity: Identity
) -> tuple[WPGRec, Ranking, int]:
    """The model that has not seen the newest rows, its lists for them, and its number of epochs."""
    if not (folder and (result := folder.finished(identity))):
        run = execute(config, folder, identity)
        assert run.ranking is not None
        return run.trainer.model, run.ranking, run.result["best_epoch"]
    loaders = load_data(config)  # it also chooses the `auto` settings
    if result["refit"]:
        loaders = load_data(config, trains=VALID)
    model = build(config, loaders.train, Progress.start(identity)).model
    model.network.load_state_dict(SavedModel.load(folder.path).group("network"))
    return model, rank(model, loaders.test), result["best_epoch"]
