"""A search space: for each configuration key, a list of choices or a range."""

from pathlib import Path
from typing import Any, Self

import optuna
from pydantic import ConfigDict, model_validator

from recbole_wpgrec.config import Settings
from recbole_wpgrec.errors import InputError
from recbole_wpgrec.files import PROPERTIES, own_or_shipped, read_yaml
from recbole_wpgrec.host.assembly import configure, require_known_keys
from recbole_wpgrec.host.registry import is_closed_form
from recbole_wpgrec.host.stock import DATASET_KEYS, Config

# Searching these would change the exam instead of the model.
_PROTOCOL_KEYS = {*read_yaml(PROPERTIES / "protocol" / "default.yaml"), *DATASET_KEYS}
_PROTOCOL_KEYS |= {"model", "dataset", "repeatable"}


class Range(Settings):
    """Whole numbers if both ends are, and the key's default is no float."""

    model_config = ConfigDict(extra="forbid")

    low: int | float
    high: int | float
    log: bool = False

    @model_validator(mode="after")
    def _is_ordered(self) -> Self:
        if self.low > self.high or (self.log and self.low <= 0):
            raise ValueError("expected low <= high, and low > 0 with log")
        return self


Space = dict[str, Range | list[Any]]


def read_space(space: str | Path | dict[str, Any] | None, config: Config) -> Space:
    """Read a mapping, a file or a shipped space; by default the one for the model."""
    if space is None:
        ancestors = config.model_class.__mro__
        shipped = (PROPERTIES / "search" / f"{cls.__name__}.yaml" for cls in ancestors)
        space = next(filter(Path.is_file, shipped), "default")
        if space == "default" and is_closed_form(config.model_class):  # it has no learning rate
            return {}
    entries = space if isinstance(space, dict) else read_yaml(own_or_shipped(space, "search"))
    found: Space = {}
    for key, entry in entries.items():
        if key in _PROTOCOL_KEYS:
            raise InputError(f"{key} belongs to the protocol and cannot be searched")
        if isinstance(entry, dict):
            span = Range.read(entry, source=key)
            is_real = isinstance(config[key], float)
            found[key] = span.model_copy(update={"low": float(span.low)}) if is_real else span
        elif (
            isinstance(entry, list) and entry and not any(isinstance(c, list | dict) for c in entry)
        ):
            found[key] = entry
        else:
            raise InputError(f"{key} = {entry!r}: expected [a, b, ...] or {{low: a, high: b}}")
    return found


def changed(config: Config, settings: dict[str, Any]) -> Config:
    """A new configuration of the same model and dataset, in which `settings` win."""
    return configure(config.model_class, config.dataset, config.variable_config_dict | settings)


def require_valid(space: Space, config: Config) -> None:
    for key, entry in space.items():
        for value in extremes(entry):
            trial = changed(config, {key: value})
        require_known_keys(trial)


def format_choice(choice: dict[str, Any]) -> str:
    return ", ".join(
        f"{key}={value:.3g}" if isinstance(value, float) else f"{key}={value}"
        for key, value in choice.items()
    )


def describe(space: Space) -> str:
    """For a reader, who wants to know what was tried."""
    texts = []
    for key, entry in space.items():
        if isinstance(entry, list):
            texts.append(f"{key} in {{{', '.join(map(str, entry))}}}")
        else:
            texts.append(f"{key} from {entry.low:g} to {entry.high:g}" + " (log)" * entry.log)
    return "; ".join(texts)


def extremes(entry: Range | list[Any]) -> list[Any]:
    """The values that, if valid, make all of `entry` valid."""
    return [entry.low, entry.high] if isinstance(entry, Range) else entry


def contains(entry: Range | list[Any], value: Any) -> bool:
    if isinstance(entry, list):
        return value in entry
    return isinstance(value, int | float) and entry.low <= value <= entry.high


def suggest(trial: optuna.Trial, key: str, entry: Range | list[Any]) -> Any:
    if isinstance(entry, list):
        return trial.suggest_categorical(key, entry)
    if isinstance(entry.low, int) and isinstance(entry.high, int):
        return trial.suggest_int(key, entry.low, entry.high, log=entry.log)
    return trial.suggest_float(key, entry.low, entry.high, log=entry.log)
