"""RecBole's configuration under the protocol: completed, and checked before anything trains."""

import copy
import json
import logging
import os
import re
from pathlib import Path
from typing import Any

from recbole.config import Config
from recbole.evaluator.register import metric_information, metrics_dict
from recbole.utils import ModelType

from recbole_wpgrec.config import RunSettings, validated
from recbole_wpgrec.data.atomic import read_header
from recbole_wpgrec.data.benchmarks import NAMED_DATASETS
from recbole_wpgrec.data.split import Split, SplitRule
from recbole_wpgrec.errors import InputError, suggestion
from recbole_wpgrec.files import PROPERTIES, read_yaml
from recbole_wpgrec.host.automatic import TYPICAL, Shape
from recbole_wpgrec.host.defaults import (
    PROTOCOL,
    declared_defaults,
    declared_keys,
    defaults_for_stored,
    protocol_defaults,
)
from recbole_wpgrec.host.keys import FROM_FILES, Values, sort_keys
from recbole_wpgrec.host.registry import our_ancestors
from recbole_wpgrec.runtime import choose_device

logger = logging.getLogger(__name__)


class CommandConfig(Config):
    """The configuration of our commands: always the protocol, no `eval` and no `sys.argv`."""

    def _convert_config_dict(self, config_dict: dict[str, Any]) -> dict[str, Any]:
        return copy.deepcopy(config_dict)

    def _load_cmd_line(self) -> dict[str, Any]:
        return {}

    def _init_device(self) -> None:
        """RecBole ignores `use_gpu`, and overwrites the devices that a scheduler has granted."""
        gpu_id = self.external_config_dict.get("gpu_id", "all")
        device = choose_device(gpu_id if self["use_gpu"] else None)
        self.final_config_dict.update(single_spec=True, local_rank=0, device=device)


def final_values(config: Config) -> dict[str, Any]:
    """Merge the defaults and what is given: under the protocol if it holds, or as RecBole does."""
    listed = config.external_config_dict.pop(FROM_FILES, ())
    config.keys_from_files = {*config.file_config_dict, *listed}
    config.notes, config.undeclared = [], []
    values = _merge(config)
    if values.get("refit") and not isinstance(config, CommandConfig):
        raise InputError(
            "refit needs a second training, which RecBole's entry points do not do. "
            "Use recbole_wpgrec.run, or set refit: false"
        )
    return values


def _merge(config: Config) -> dict[str, Any]:
    given, stock = config.external_config_dict, config.internal_config_dict
    if _follows_protocol(config):
        config.internal_config_dict = protocol_defaults(config)
        try:
            return _resolve(config)
        except InputError as error:
            if _needs_protocol(config) or given.keys() & (read_yaml(PROTOCOL).keys() - stock):
                raise
            config.notes = [f"The plugin's protocol does not apply. {error}"]
    config.internal_config_dict = stock | declared_defaults(config.model_class)
    return config.internal_config_dict | given


def _needs_protocol(config: Config) -> bool:
    return isinstance(config, CommandConfig) or bool(our_ancestors(config.model_class))


def _follows_protocol(config: Config) -> bool:
    chosen = config.external_config_dict.get("exact_protocol")
    predicts_labels = "AUC" in config.internal_config_dict["metrics"]
    if _needs_protocol(config):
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


def _resolve(config: Config) -> Values:
    """Complete and check the values of a configuration under the protocol."""
    defaults, model = config.internal_config_dict, config.model_class
    is_command = isinstance(config, CommandConfig)
    if not is_command and "local_rank" in config.external_config_dict:
        raise InputError("local_rank cannot be used: under the protocol, torchrun starts processes")
    passed_over = sort_keys(config, is_command)
    given = {k: v for k, v in config.external_config_dict.items() if k not in passed_over}
    match given.get("eval_args"):
        case {"split": {"time": _}}:
            defaults = defaults | read_yaml(PROPERTIES / "protocol" / "time.yaml")

    values = copy.deepcopy(defaults | given) | {"save_dataset": False, "save_dataloaders": False}
    for key, kind in (("metrics", str), ("topk", int)):
        if isinstance(values[key], kind):
            values[key] = [values[key]]
    if isinstance(values["data_path"], os.PathLike):
        values["data_path"] = os.fspath(values["data_path"])
    stand_ins = _automatic(config, values, TYPICAL)  # until the data is loaded
    if values["exclude_history"] == "auto":
        stand_ins["exclude_history"] = True
    RunSettings.read(values | stand_ins)
    if settings_class := getattr(model, "settings_class", None):
        validated(settings_class, values | stand_ins)
    _check_types(given | stand_ins, defaults, unless=declared_keys(model))

    _complete_eval_args(config, values)
    _follow_repeatable(config, values)
    if values.get("loss_type") == "CE" and not hasattr(model, "input_type"):
        if given.get("train_neg_sample_args") is not None:
            raise InputError("train_neg_sample_args must be empty: loss_type CE takes no negatives")
        values["train_neg_sample_args"] = None
    measured = _with_protocol_metrics(values)
    config.resolved = copy.deepcopy(values | measured)
    del config.resolved["MODEL_TYPE"]
    if not _needs_protocol(config):
        _require_times(config, values)
        return Values(values | stand_ins)  # the protocol's metrics join when the run begins
    return Values(values | stand_ins | measured)


def begin(config: Config) -> None:
    """Say in the log what applies. RecBole sets up its log only after the configuration."""
    if isinstance(config, CommandConfig) and config["state"].upper() != "INFO":
        logging.getLogger("recbole_wpgrec").setLevel(config["state"].upper())
    for note in vars(config).pop("notes", ()):
        logger.warning(note)
    if config["exact_protocol"]:
        config.final_config_dict.update({key: config.resolved[key] for key in ("metrics", "topk")})
        logger.info("Device: %s", config["device"])
    else:
        logger.info("RecBole splits and evaluates in its own way")


def leave_protocol(config: Config, reason: str) -> None:
    """Hand a run to RecBole, for a script that has brought parts of its own."""
    if _needs_protocol(config) or config.external_config_dict.get("exact_protocol"):
        raise InputError(f"{reason}. The protocol needs create_dataset and data_preparation")
    config.final_config_dict.update(
        {key: config.resolved[key] for key in ("metrics", "topk")},
        exact_protocol=False,
        metric_decimal_place=config["metric_decimal_place"] or 4,  # RecBole always rounds
    )
    logger.warning(
        "The plugin's protocol does not apply. %s, so RecBole evaluates in its own way, with "
        "eval_args %s", reason, config["eval_args"],
    )  # fmt: skip


def revive(config: Config) -> None:
    """Bring a checkpoint's configuration up to date. What was chosen for it stays chosen."""
    config.undeclared = []
    if config["exact_protocol"]:
        newer = defaults_for_stored(config.model_class)
        config.final_config_dict = newer | config.final_config_dict
        config.resolved = newer | config.resolved | vars(config).get("chosen", {})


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


def _check_types(given: dict[str, Any], defaults: dict[str, Any], unless: set[str]) -> None:
    """RecBole's models declare no types, so hold each value to the type of its default."""
    for key, value in given.items():
        default = None if key in unless else defaults.get(key)
        if type(default) is bool and not isinstance(value, bool | None):
            raise InputError(f"{key} = {value!r}: expected true or false")
        if _is_amount(default) and value is not None and not _is_amount(value):
            raise InputError(f"{key} = {value!r}: expected a number, 0 or more")


def _is_amount(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and value >= 0


def _complete_eval_args(config: Config, values: dict[str, Any]) -> None:
    """RecBole would fill up a partial `eval_args` from its random split."""
    args, defaults = values["eval_args"], config.internal_config_dict
    match args.get("split"):
        case {"RS": [_, _]}:
            defaults = read_yaml(PROPERTIES / "protocol" / "ratio.yaml")
        case {"RS": _} if "order" not in args:
            config.notes.append("eval_args has no order: TO applies, where RecBole would take RO.")
    args = {"mode": "full"} | defaults["eval_args"] | args
    is_sampled = re.search(r"(uni|pop)\d", str(args["mode"]))
    if is_sampled and isinstance(config, CommandConfig) and "eval_args" in config.keys_from_files:
        config.notes.append(
            f"eval_args asks for mode {args['mode']}, but the whole catalogue is ranked. The "
            "figures are lower than sampled ones, and cannot be compared with them."
        )
        args["mode"] = "full"
    values["eval_args"] = json.loads(json.dumps(args, default=str))  # YAML has dates, JSON not
    _split_rule(values)


def _split_rule(values: Config | dict[str, Any]) -> SplitRule:
    return SplitRule.from_eval_args(values["eval_args"], values["benchmark_filename"])


def _follow_repeatable(config: Config, values: dict[str, Any]) -> None:
    """RecBole's `repeatable` says what `exclude_history` does, the other way round."""
    given = config.external_config_dict
    if (repeatable := given.get("repeatable")) is not None:
        if "exclude_history" not in given:
            values["exclude_history"] = not repeatable
        elif values["exclude_history"] == repeatable:
            config.notes.append("exclude_history decides what a list may hold, not repeatable.")
    if values["MODEL_TYPE"] == ModelType.SEQUENTIAL:
        values["repeatable"] = True  # RecBole has no other sampler for sequences


def _require_times(config: Config, values: dict[str, Any]) -> None:
    """RecBole's own copy of Last.fm, for one, has none."""
    path = Path(values["data_path"], config.dataset, f"{config.dataset}.inter")
    dialect = values["field_separator"], values.get("encoding") or "utf-8"
    is_read = path.is_file() and not values["benchmark_filename"]
    if is_read and values["TIME_FIELD"] not in read_header(path, *dialect):
        raise InputError(f"{path} has no column {values['TIME_FIELD']}")


def _with_protocol_metrics(values: dict[str, Any]) -> dict[str, list]:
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
    return {
        "metrics": list(dict.fromkeys(rankable[name.lower()] for name in names)),
        "topk": sorted({10, 20, *values["topk"], int(monitored[2])}),
    }


def describe_protocol(config: Config) -> str:
    history = "without" if config["exclude_history"] else "including"
    rule, stop = _split_rule(config), f"early stopping on validation {config['valid_metric']}"
    return (
        f"Protocol: {rule}, full ranking {history} the user's history, "
        f"{stop if rule.validates else 'no validation'}"
    )
