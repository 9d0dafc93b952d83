"""Training and evaluating one model."""

import json
import logging
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from recbole.config import Config
from recbole.utils import ModelType

from recbole_wpgrec.errors import InputError
from recbole_wpgrec.experiments import outputs
from recbole_wpgrec.experiments.outputs import CHECKPOINT, RESULT, TOPK, USERS
from recbole_wpgrec.experiments.progress import Progress, require_same_run
from recbole_wpgrec.files import make_folder, read_json, write_csv, write_text
from recbole_wpgrec.host.assembly import (
    Files,
    configure,
    create_trainer,
    load_data,
    read_config_files,
)
from recbole_wpgrec.host.configuration import describe_protocol
from recbole_wpgrec.host.evaluation import rank
from recbole_wpgrec.host.registry import ModelClass
from recbole_wpgrec.host.state import export, restore
from recbole_wpgrec.host.training import Epoch, format_metrics, train_epochs
from recbole_wpgrec.runtime import logging_to_stderr, torch_threads
from recbole_wpgrec.storage import MODEL_FILE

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
    config = configure(
        model, dataset, read_config_files(config_files) | (config_dict or {}) | settings
    )
    if resume and (out is None or overwrite):
        raise InputError("--resume needs --out, the folder to continue, and no --overwrite")
    with logging_to_stderr(), torch_threads(threads):
        if out is None:
            return execute(config)
        folder = Path(out)
        if resume and (folder / RESULT).exists():
            result = read_json(folder / RESULT)
            require_same_run(folder / RESULT, result.get("run_id"), outputs.run_id(config))
            return result
        if not (resume or overwrite) and any(
            (folder / name).exists() for name in (RESULT, CHECKPOINT, MODEL_FILE)
        ):
            raise InputError(f"{folder} holds a run: use another --out, --resume or --overwrite")
        return execute(config, folder, resume)


def execute(
    config: Config,
    folder: Path | None = None,
    resume: bool = False,
    on_epoch: Callable[[Epoch], None] = lambda epoch: None,
) -> Result:
    started = time.monotonic()
    progress = Progress(outputs.run_id(config))
    train_data, valid_data, test_data = load_data(config)
    fit_started = time.monotonic()
    trainer = create_trainer(config, train_data)
    if folder:
        make_folder(folder)
        if resume and (folder / CHECKPOINT).exists():
            progress.resume(folder / CHECKPOINT, trainer)
            started, fit_started = started - progress.seconds, fit_started - progress.fit_seconds
        for name in (RESULT, TOPK, USERS, MODEL_FILE):
            (folder / name).unlink(missing_ok=True)

    show = config["show_progress"]
    if not progress.stopped_by:
        for epoch in train_epochs(trainer, train_data, valid_data, show, progress.fit_seconds):
            now = time.monotonic()
            progress.record(epoch, trainer, now - started, now - fit_started)
            if folder:
                progress.save(folder / CHECKPOINT, trainer)
            on_epoch(epoch)

    model, dataset = trainer.model, valid_data.dataset
    restore(model, progress.best)
    valid = trainer.best_valid_result or rank(model, valid_data, show).metrics()
    logger.info("Validation, epoch %d: %s", progress.best_epoch, format_metrics(valid))
    ranking = rank(model, test_data, show) if config["evaluate_test"] else None
    if folder:
        export(model, config, dataset).save(folder)
        if ranking:
            write_csv(folder / TOPK, outputs.list_table(ranking))
            write_csv(folder / USERS, outputs.user_table(ranking))

    closed_form = config["MODEL_TYPE"] == ModelType.TRADITIONAL
    result = {
        "model": config.model,
        "dataset": config.dataset,
        "seed": config["seed"],
        "epochs": len(progress.curve),
        "best_epoch": progress.best_epoch,
        "stopped_by": progress.stopped_by,
        "converged": closed_form or progress.stopped_by == "patience",
        "seconds": time.monotonic() - started,
        "fit_seconds": progress.fit_seconds,
        "peak_memory_mb": outputs.peak_memory_mb(),
        "valid": valid,
        "test": ranking and ranking.metrics(),
        "protocol": describe_protocol(config),
        "items": dataset.item_num - 1,
        "dropped": dataset.dropped,
        "curve": progress.curve,
        "config": config.resolved,
        "fingerprint": outputs.data_fingerprint(config),
        "run_id": progress.run_id,
        "device": str(config["device"]),
        "threads": torch.get_num_threads(),
        "versions": outputs.versions(),
    }
    if folder:
        write_text(
            folder / RESULT, json.dumps(result, indent=2, default=str)
        )  # last: it marks the end
        (folder / CHECKPOINT).unlink()
    return result
