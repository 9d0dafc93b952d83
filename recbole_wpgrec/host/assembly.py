"""RecBole's parts, put together for our commands."""

import copy
import logging
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from tempfile import gettempdir
from typing import Any, NamedTuple

import numpy as np
import recbole.trainer.trainer as stock_trainers
import torch
from recbole.config import Config
from recbole.data import data_preparation
from recbole.data.dataloader import TrainDataLoader
from recbole.trainer import Trainer
from recbole.utils import KGDataLoaderState, init_seed

from recbole_wpgrec.data.split import TRAIN
from recbole_wpgrec.errors import InputError
from recbole_wpgrec.files import own_or_shipped, read_yaml, require_plain_name
from recbole_wpgrec.host import keys
from recbole_wpgrec.host.configuration import CommandConfig, begin, choose_settings
from recbole_wpgrec.host.dataset import ProtocolDataset, create_dataset
from recbole_wpgrec.host.evaluation import masked_scores
from recbole_wpgrec.host.loaders import RankingLoader
from recbole_wpgrec.host.own_loop import has_own_loop
from recbole_wpgrec.host.registry import ModelClass, find_model, is_stock, trainer_class
from recbole_wpgrec.host.trackers import Silent

logger = logging.getLogger(__name__)

Files = str | Path | Sequence[str | Path] | None


class Loaders(NamedTuple):
    train: TrainDataLoader
    valid: RankingLoader
    test: RankingLoader


@contextmanager
def _recboles_checks() -> Iterator[None]:
    """RecBole reports bad configuration and data as a ValueError."""
    try:
        yield
    except InputError:
        raise
    except ValueError as error:
        raise InputError(str(error)) from error


def merge_settings(files: Files, *stronger: Mapping[str, Any] | None) -> dict[str, Any]:
    """Merge YAML files and then mappings; the later wins. `ratio` and `days` are shipped files.

    The keys that the files gave are listed under `FROM_FILES`, which `configure` takes out again.
    """
    paths = [files] if isinstance(files, str | Path) else files or []
    from_files = {**read_yaml(own_or_shipped(path, "protocol")) for path in paths}
    given = {**layer for layer in stronger if layer}
    listed = [*given.pop(keys.FROM_FILES, ()), *(key for key in from_files if key not in given)]
    return from_files | given | ({keys.FROM_FILES: listed} if listed else {})


def configure(
    model: str | ModelClass | None, dataset: str | None, settings: Mapping[str, Any]
) -> Config:
    """Resolve and check a run's configuration. `settings` may name the model and the dataset."""
    values = dict(settings)
    named_model, named_dataset = values.pop("model", "WPGRec"), values.pop("dataset", "ml-100k")
    dataset = require_plain_name(dataset or named_dataset, "dataset")
    with _recboles_checks():
        config = CommandConfig(find_model(model or named_model), dataset, config_dict=values)
    if is_stock(config.model_class) and "pretrain" in str(config["train_stage"]):
        raise InputError(
            f"{config.model} ranks nothing in train_stage {config['train_stage']}. Start that "
            "stage with RecBole's run_recbole"
        )
    if config["time_limit"] and has_own_loop(trainer_class(config)):
        raise InputError(f"time_limit cannot stop {config.model}'s trainer, which has its own fit")
    return config


def read_dataset(config: Config, trains: int = TRAIN) -> ProtocolDataset:
    """Read, filter and split the data. `trains` is the last part that is trained on."""
    init_seed(config["seed"], config["reproducibility"])
    begin(config)
    with _recboles_checks():
        return create_dataset(config, trains)


def load_data(
    config: Config, trains: int = TRAIN, *, dataset: ProtocolDataset | None = None
) -> Loaders:
    """Make the loaders from the files, or from a copy of what `read_dataset` has returned.

    That dataset's configuration must have the same model, seed, protocol and `DATASET_KEYS`.
    """
    dataset = read_dataset(config, trains) if dataset is None else _copy_for(config, dataset)
    init_seed(config["seed"], config["reproducibility"])
    with _recboles_checks():
        return Loaders(*data_preparation(config, dataset))


def _copy_for(config: Config, dataset: ProtocolDataset) -> ProtocolDataset:
    own = copy.deepcopy(dataset, {id(dataset.config): config})
    own.max_item_list_len = config["MAX_ITEM_LIST_LENGTH"]
    choose_settings(config, own.split)
    if config.resolved["exclude_history"] == "auto":
        config["exclude_history"] = dataset.config["exclude_history"]
        config.chosen["exclude_history"] = config["exclude_history"]
    return own


def create_trainer(config: Config, dataset: ProtocolDataset) -> Trainer:
    """Return a trainer with a new model. It leaves no folders in the working directory."""
    trainer = _build_trainer(config, dataset)
    require_known_keys(config)
    require_suitable_learner(trainer)
    return trainer


def _build_trainer(config: Config, dataset: ProtocolDataset) -> Trainer:
    init_seed(config["seed"], config["reproducibility"])
    if config["device"].type == "cuda" and config["device"].index is not None:
        torch.cuda.set_device(config["device"])  # for the models that call .cuda()
    # RecBole's models stumble over a missing field, file or package. A user's may have a bug.
    missing = (
        (KeyError, AttributeError, OSError, ImportError) if is_stock(config.model_class) else ()
    )
    refusals = (ValueError, TypeError, AssertionError, NotImplementedError)
    errors: tuple[type[Exception], ...] = (*refusals, *missing)
    try:
        with redirect_stdout(sys.stderr):  # some print, and standard output is for the result
            model = config.model_class(config, dataset).to(config["device"])
    except errors as error:
        if isinstance(error, ModuleNotFoundError):
            raise InputError(f"{config.model} needs the package {error.name}") from error
        given = ", ".join(f"{key}={value}" for key, value in config.external_config_dict.items())
        raise InputError(
            f"{config.model} cannot be built from the fields {', '.join(dataset.field2type)} and "
            f"the settings ({given}): {error!r}"
        ) from error
    with _without_files(config):
        return trainer_class(config)(config, model)


@contextmanager
def _without_files(config: Config) -> Iterator[None]:
    """RecBole's trainer makes its checkpoints' folder and opens its trackers as it is built."""
    before = config["checkpoint_dir"], stock_trainers.get_tensorboard, stock_trainers.WandbLogger
    config["checkpoint_dir"] = gettempdir()  # never written to
    stock_trainers.get_tensorboard = stock_trainers.WandbLogger = lambda _: Silent()
    try:
        yield
    finally:
        config["checkpoint_dir"], *trackers = before
        stock_trainers.get_tensorboard, stock_trainers.WandbLogger = trackers


def require_known_keys(config: Config) -> None:
    """Refuse the keys that a user's model neither declares nor reads.

    While any is unread, a model of its own is built, and tried on one batch.
    """
    if keys.unread_keys(config):
        train, _, test = load_data(config)
        model = _build_trainer(config, train._dataset).model
        if keys.unread_keys(config):
            if hasattr(train, "set_mode"):  # a knowledge graph's loader
                train.set_mode(KGDataLoaderState.RSKG)
            model.calculate_loss(next(iter(train)).to(config["device"]))
            masked_scores(model.eval(), test, np.arange(1))
        for note in keys.settle_unread_keys(config):
            logger.warning(note)


def require_suitable_learner(trainer: Trainer) -> None:
    """torch's SparseAdam would fail at the first step."""
    if isinstance(trainer.optimizer, torch.optim.SparseAdam) and not any(
        getattr(module, "sparse", False) for module in trainer.model.modules()
    ):
        raise InputError(
            f"learner = 'sparse_adam' needs sparse embeddings, which {trainer.config.model} lacks"
        )
