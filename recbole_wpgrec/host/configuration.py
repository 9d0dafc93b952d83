"""RecBole's configuration with our property files, and checked before anything trains."""

import copy
import inspect
import logging
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import recbole
import torch
from recbole.config import Config
from recbole.evaluator.register import metric_information, metrics_dict
from recbole.utils import argument_list

from recbole_wpgrec.config import RunSettings
from recbole_wpgrec.data.benchmarks import NAMED_DATASETS
from recbole_wpgrec.data.split import Split, SplitRule
from recbole_wpgrec.errors import InputError, suggestion
from recbole_wpgrec.files import PROPERTIES, read_yaml
from recbole_wpgrec.host.automatic import TYPICAL, Shape

logger = logging.getLogger(__name__)

STOCK_PROPERTIES = Path(recbole.__file__).parent / "properties"
_UNLISTED_KEYS = {"model", "dataset", "config_files", "encoding", "tail_ratio"}
_UNSUPPORTED_KEYS = {
    "benchmark_filename": "the protocol makes its own split",
    "local_rank": "the protocol trains in one process",
}


class CommandConfig(Config):
    """The configuration of our commands: always the protocol, no `eval` and no `sys.argv`."""

    def _convert_config_dict(self, config_dict: dict[str, Any]) -> dict[str, Any]:
        return copy.deepcopy(config_dict)

    def _load_cmd_line(self) -> dict[str, Any]:
        return {}

    def _init_device(self) -> None:
        """RecBole ignores `use_gpu`, and overwrites the devices that a scheduler has granted."""
        if "gpu_id" in self.external_config_dict:
            os.environ["CUDA_VISIBLE_DEVICES"] = str(self["gpu_id"])
        device = "cuda" if self["use_gpu"] and torch.cuda.is_available() else "cpu"
        self.final_config_dict.update(single_spec=True, local_rank=0, device=torch.device(device))


def _is_ours(model_class: type) -> bool:
    return model_class.__module__.startswith("recbole_wpgrec.")


def _follows_protocol(config: Config) -> bool:
    chosen = config.external_config_dict.get("exact_protocol")
    predicts_labels = "AUC" in config.internal_config_dict["metrics"]
    if isinstance(config, CommandConfig) or any(map(_is_ours, config.model_class.__mro__)):
        if predicts_labels:
            raise InputError(f"{config.model} predicts labels, and the protocol ranks items")
        if chosen not in (None, True):
            raise InputError(
                f"exact_protocol = {chosen!r}: only RecBole's models, started by RecBole, can "
                "leave the protocol. For unmasked ranking use exclude_history: false"
            )
        return True
    if chosen is not None:
        return bool(chosen)
    return config.dataset.lower() in NAMED_DATASETS and not predicts_labels


def add_properties(config: Config) -> None:
    """Lay the protocol's, the model's, the dataset's and the tuned properties over RecBole's."""
    if not _follows_protocol(config):
        return
    dataset = config.dataset.lower()
    files = [PROPERTIES / "protocol" / "default.yaml"]
    for ancestor in reversed(config.model_class.__mro__):  # a subclass inherits its defaults
        if _is_ours(ancestor):
            files.append(PROPERTIES / "model" / f"{ancestor.__name__}.yaml")
        elif ancestor is not config.model_class and not _stock_model_file(config.model).is_file():
            files.insert(0, _stock_model_file(ancestor.__name__))
    files.append(PROPERTIES / "dataset" / f"{dataset}.yaml")
    if _is_ours(config.model_class):
        files.append(PROPERTIES / "tuned" / f"{config.model}-{dataset}.yaml")
    for file in filter(Path.is_file, files):
        config.internal_config_dict.update(read_yaml(file))


def _stock_model_file(name: str) -> Path:
    return STOCK_PROPERTIES / "model" / f"{name}.yaml"


def resolve(config: Config, values: dict[str, Any]) -> dict[str, Any]:
    """Complete and check the merged `values` of a configuration under the protocol."""
    given = config.external_config_dict
    if isinstance(config, CommandConfig) or _is_ours(config.model_class):
        # RecBole's own entry points also take in the arguments of pytest or a notebook.
        _check_keys(config, {**config.file_config_dict, **config.variable_config_dict})
    for key, reason in _UNSUPPORTED_KEYS.items():
        if values.get(key) is not None:
            raise InputError(f"{key} cannot be used: {reason}")

    values = copy.deepcopy(values) | {"save_dataset": False, "save_dataloaders": False}
    for key, kind in (("metrics", str), ("topk", int)):
        if isinstance(values[key], kind):
            values[key] = [values[key]]
    if isinstance(values["data_path"], os.PathLike):
        values["data_path"] = os.fspath(values["data_path"])
    stand_ins = _automatic(config, values, TYPICAL)  # until the data is loaded
    RunSettings.read(values | stand_ins)
    if settings_class := getattr(config.model_class, "settings_class", None):
        settings_class.read(values | stand_ins)
    _check_types(given | stand_ins, config.internal_config_dict)

    values["eval_args"] = _complete_eval_args(values["eval_args"], config.internal_config_dict)
    _complete_metrics(values)
    if values.get("loss_type") == "CE" and not hasattr(config.model_class, "input_type"):
        if given.get("train_neg_sample_args") is not None:
            raise InputError("train_neg_sample_args must be empty: loss_type CE takes no negatives")
        values["train_neg_sample_args"] = None
    config.resolved = {k: copy.deepcopy(v) for k, v in values.items() if k != "MODEL_TYPE"}
    return values | stand_ins


def _automatic(config: Config, values: dict[str, Any], shape: Shape) -> dict[str, Any]:
    choose = getattr(config.model_class, "automatic_settings", None)
    chosen = choose(shape) if choose else {}
    return {key: value for key, value in chosen.items() if values[key] == "auto"}


def choose_settings(config: Config, split: Split) -> None:
    """Give the keys that are `auto` their values, from the training part."""
    config.chosen = _automatic(config, config.resolved, Shape.of(split.train, split.item_count))
    config.final_config_dict.update(config.chosen)
    if config.chosen:
        logger.info(
            "Chosen for this data: %s", ", ".join(f"{k}={v}" for k, v in config.chosen.items())
        )


def known_keys(config: Config) -> set[str]:
    """RecBole's keys, ours, those of the model's property files, and any that its code reads."""
    known = {*config.internal_config_dict, *_UNLISTED_KEYS, *_UNSUPPORTED_KEYS}
    for group in ("general", "training", "evaluation", "dataset"):
        known.update(getattr(argument_list, f"{group}_arguments"))
    for ancestor in config.model_class.__mro__[:-2]:  # all but torch's Module and object
        if (source := class_source(ancestor)) is None:
            known.update(config.external_config_dict)
        else:
            known.update(re.findall(r"""config(?:\[["']|\.)(\w+)""", source))
    return known - {"device"}  # it follows from use_gpu and gpu_id


def class_source(cls: type) -> str | None:
    """The code of a class, unless it was typed into an interpreter."""
    try:
        return inspect.getsource(cls)
    except (OSError, TypeError):
        return None


def _check_keys(config: Config, keys: Iterable[str]) -> None:
    unlisted = [key for key in keys if key not in config.internal_config_dict]
    known = known_keys(config) if unlisted else set()
    for key in unlisted:
        if key not in known:
            raise UnknownKeyError(key, config.model, known)


class UnknownKeyError(InputError):
    def __init__(self, key: str, model: str, known: set[str]) -> None:
        super().__init__(f"{key} is not a configuration key of {model}.{suggestion(key, known)}")
        self.key = key


def _check_types(given: dict[str, Any], defaults: dict[str, Any]) -> None:
    """RecBole's models declare no types, so hold each value to the type of its default."""
    for key, value in given.items():
        default = defaults.get(key)
        if type(default) is bool and type(value) is not bool:
            raise InputError(f"{key} = {value!r}: expected true or false")
        if _is_amount(default) and value is not None and not _is_amount(value):
            raise InputError(f"{key} = {value!r}: expected a number, 0 or more")


def _is_amount(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and value >= 0


def _complete_eval_args(args: dict[str, Any], defaults: dict[str, Any]) -> dict[str, Any]:
    """RecBole would fill up a partial `eval_args` from its random split."""
    match args.get("split"):
        case {"RS": [_, _]}:
            defaults = read_yaml(PROPERTIES / "protocol" / "ratio.yaml")
    args = {"mode": "full"} | defaults["eval_args"] | args
    SplitRule.from_eval_args(args)
    return args


def _complete_metrics(values: dict[str, Any]) -> None:
    """Add the protocol's four figures, and the one that stops training, to those asked for."""
    monitored = re.fullmatch(r"(\w+)@([1-9]\d*)", values["valid_metric"])
    if not monitored:
        raise InputError(f"valid_metric = {values['valid_metric']!r}: expected one like NDCG@10")
    rankable = {
        name: metric.__name__
        for name, metric in metrics_dict.items()
        if not {"rec.meanrank", "rec.score"} & set(metric_information[name])
    }
    names = ["Hit", "NDCG", *values["metrics"], monitored[1]]
    for name in names:
        if name.lower() not in rankable:
            key = "metrics" if name in values["metrics"] else "valid_metric"
            hint = suggestion(name, rankable.values())
            raise InputError(f"{key}: {name} is not a metric of top-k lists.{hint}")
    values["metrics"] = list(dict.fromkeys(rankable[name.lower()] for name in names))
    values["topk"] = sorted({10, 20, *values["topk"], int(monitored[2])})


def describe_protocol(config: Config) -> str:
    history = "without" if config["exclude_history"] else "including"
    return (
        f"Protocol: {SplitRule.from_eval_args(config['eval_args'])}, full ranking {history} the "
        f"user's history, early stopping on validation {config['valid_metric']}"
    )
