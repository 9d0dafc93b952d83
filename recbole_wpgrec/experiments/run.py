"""Training and evaluating one model."""

import logging
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from recbole.config import Config
from recbole.utils import ModelType

from recbole_wpgrec import folders, parallel
from recbole_wpgrec.errors import InputError
from recbole_wpgrec.experiments import outputs
from recbole_wpgrec.experiments.outputs import CHECKPOINT, TOPK, USERS
from recbole_wpgrec.experiments.progress import Progress
from recbole_wpgrec.files import write_csv
from recbole_wpgrec.host.assembly import (
    Files,
    Loaders,
    configure,
    create_trainer,
    load_data,
    merge_settings,
)
from recbole_wpgrec.host.configuration import describe_protocol
from recbole_wpgrec.host.evaluation import rank
from recbole_wpgrec.host.memory import require_memory
from recbole_wpgrec.host.registry import ModelClass
from recbole_wpgrec.host.state import export
from recbole_wpgrec.host.training import Epoch, format_metrics
from recbole_wpgrec.models.wpgrec import WPGRec
from recbole_wpgrec.runtime import logging_to_stderr, torch_threads

logger = logging.getLogger(__name__)

Result = dict[str, Any]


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
    folder = folders.claim(out, resume, overwrite)
    if parallel.is_launched() and not issubclass(config.model_class, WPGRec):
        raise InputError(f"torchrun trains WPGRec and WPGRecPlus, not {config.model}")
    with logging_to_stderr(), torch_threads(threads), parallel.process_group(config["device"]):
        finished = folder and resume and folders.finished(folder, outputs.run_id(config))
        return finished or execute(config, folder, resume)


def execute(
    config: Config,
    folder: Path | None = None,
    resume: bool = False,
    on_epoch: Callable[[Epoch], None] = lambda epoch: None,
    loaders: Loaders | None = None,
) -> Result:
    started = time.monotonic()
    progress = Progress(outputs.run_id(config))
    train_data, valid_data, test_data = loaders or load_data(config)
    require_memory(config, valid_data.dataset.split)
    loaded = time.monotonic()
    trainer = create_trainer(config, train_data._dataset)
    progress.seconds, progress.fit_seconds = time.monotonic() - started, time.monotonic() - loaded
    if folder:
        folders.begin(folder, resume)
    progress.train(trainer, train_data, valid_data, folder and folder / CHECKPOINT, on_epoch)
    trained = time.monotonic()

    model, dataset, show = trainer.model, valid_data.dataset, config["show_progress"]
    valid = trainer.best_valid_result or rank(model, valid_data, show).metrics()
    logger.info("Validation, epoch %d: %s", progress.best_epoch, format_metrics(valid))
    ranking = rank(model, test_data, show) if config["evaluate_test"] else None
    folder = folder if parallel.is_first() else None
    if folder:
        export(model, config, dataset).save(folder)
        if ranking:
            write_csv(folder / TOPK, outputs.topk_table(ranking))
            write_csv(folder / USERS, outputs.user_table(ranking))

    closed_form = config["MODEL_TYPE"] == ModelType.TRADITIONAL
    ends_its_schedule = bool(config["decay_share"]) and progress.stopped_by == "epochs"
    result = {
        "model": config.model,
        "dataset": config.dataset,
        "seed": config["seed"],
        "epochs": len(progress.curve),
        "best_epoch": progress.best_epoch,
        "stopped_by": progress.stopped_by,
        "converged": closed_form or progress.stopped_by == "patience" or ends_its_schedule,
        "seconds": progress.seconds + time.monotonic() - trained,
        "fit_seconds": progress.fit_seconds,
        "peak_memory_mb": outputs.peak_memory_mb(),
        "valid": valid,
        "test": ranking and ranking.metrics(),
        "protocol": describe_protocol(config),
        "items": dataset.item_num - 1,
        "dropped": dataset.dropped,
        "curve": progress.curve,
        "config": config.resolved | config.chosen,
        "fingerprint": outputs.data_fingerprint(config),
        "run_id": progress.run_id,
        "device": str(config["device"]),
        "processes": parallel.count(),
        "threads": torch.get_num_threads(),
        "versions": outputs.versions(),
    }
    if folder:
        folders.finish(folder, result)
    return result
