"""RecBole's parts, put together for our commands."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import gettempdir
from typing import Any, NamedTuple
from unittest.mock import Mock, patch

from recbole.config import Config
from recbole.data import create_dataset, data_preparation
from recbole.data.dataloader import TrainDataLoader
from recbole.trainer import Trainer
from recbole.utils import init_seed

from recbole_wpgrec.errors import InputError
from recbole_wpgrec.files import own_or_shipped, read_yaml, require_plain_name
from recbole_wpgrec.host.configuration import CommandConfig
from recbole_wpgrec.host.dataset import ProtocolDataset
from recbole_wpgrec.host.loaders import RankingLoader
from recbole_wpgrec.host.registry import ModelClass, find_model, trainer_class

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
    """Merge YAML files and then mappings; the later wins. `ratio` and `days` are shipped files."""
    paths = [files] if isinstance(files, str | Path) else files or []
    layers = [*(read_yaml(own_or_shipped(path, "protocol")) for path in paths), *stronger]
    return {key: value for layer in layers for key, value in (layer or {}).items()}


def configure(
    model: str | ModelClass | None, dataset: str | None, settings: Mapping[str, Any]
) -> Config:
    """Resolve and check a run's configuration. `settings` may name the model and the dataset."""
    values = dict(settings)
    named_model, named_dataset = values.pop("model", "WPGRec"), values.pop("dataset", "ml-100k")
    dataset = require_plain_name(dataset or named_dataset, "dataset")
    with _recboles_checks():
        config = CommandConfig(find_model(model or named_model), dataset, config_dict=values)
    if trainer_class(config).fit is not Trainer.fit:
        raise InputError(f"{config.model} has its own training loop; start it with run_recbole")
    return config


def load_data(config: Config) -> Loaders:
    init_seed(config["seed"], config["reproducibility"])
    with _recboles_checks():
        return Loaders(*data_preparation(config, create_dataset(config)))


def create_trainer(config: Config, dataset: ProtocolDataset) -> Trainer:
    """Return a trainer with a new model. It leaves no folders in the working directory."""
    init_seed(config["seed"], config["reproducibility"])
    try:
        model = config.model_class(config, dataset).to(config["device"])
    except (ValueError, TypeError, AssertionError, NotImplementedError) as error:
        given = ", ".join(f"{key}={value}" for key, value in config.external_config_dict.items())
        raise InputError(f"{config.model} cannot be built ({given}): {error!r}") from error
    config["checkpoint_dir"] = gettempdir()  # never written to
    with patch("recbole.trainer.trainer.get_tensorboard", Mock()):
        return trainer_class(config)(config, model)
