"""The defaults of a configuration, layer by layer. Each layer wins over those before it."""

import copy
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from recbole.config import Config

from recbole_wpgrec.files import PROPERTIES, read_yaml
from recbole_wpgrec.host.registry import is_ours, our_ancestors
from recbole_wpgrec.host.stock import STOCK_PROPERTIES

PROTOCOL = PROPERTIES / "protocol" / "default.yaml"


def protocol_defaults(config: Config) -> dict[str, Any]:
    """RecBole's defaults, then the protocol's, the model's, the dataset's and the tuned ones."""
    model, dataset, stock = config.model_class, config.dataset.lower(), config.internal_config_dict
    ours = [ancestor.__name__ for ancestor in our_ancestors(model)]
    parents = [] if ours or _stock_file(model).is_file() else model.__mro__[1:]
    values = _field_defaults(model, ours=True) | stock
    values |= _merged(
        [
            *map(_stock_file, reversed(parents)),
            PROTOCOL,
            *(PROPERTIES / "model" / f"{name}.yaml" for name in reversed(ours)),
            PROPERTIES / "dataset" / f"{dataset}.yaml",
            # Only the nearest: what was tuned for WPGRec does not suit WPGRecPlus.
            *(PROPERTIES / "tuned" / f"{name}-{dataset}.yaml" for name in ours[:1]),
        ]
    )
    values["load_col"] = stock["load_col"] | values["load_col"]  # a knowledge graph's files stay
    return values | declared_defaults(model)


def declared_defaults(model: type) -> dict[str, Any]:
    """What a user's class declares: its `settings_class`'s defaults, then its `defaults`."""
    values: dict[str, Any] = {}
    for ancestor in reversed(model.__mro__):
        if "settings_class" in vars(ancestor):
            inherited = _field_defaults(ancestor.__base__, ours=False).items()
            own = _field_defaults(ancestor, ours=False).items()
            values |= {key: value for key, value in own if (key, value) not in inherited}
        if isinstance(defaults := vars(ancestor).get("defaults"), dict):
            values |= defaults
    return copy.deepcopy(values)


def defaults_for_stored(model: type) -> dict[str, Any]:
    """Values for the keys that are newer than a checkpoint: in a base model, extensions are off."""
    files = [PROPERTIES / "model" / f"{base.__name__}.yaml" for base in our_ancestors(model)]
    return _field_defaults(model, ours=True) | _merged([PROTOCOL, *files])


def declared_keys(model: type) -> set[str]:
    return set(getattr(getattr(model, "settings_class", None), "model_fields", ()))


def _field_defaults(model: type | None, ours: bool) -> dict[str, Any]:
    """The defaults in the model's `settings_class`: of our fields, or of a user's."""
    settings = getattr(model, "settings_class", object)
    written = {
        key
        for cls in settings.__mro__
        if is_ours(cls) == ours
        for key in getattr(cls, "__annotations__", ())
    }
    return {
        key: field.get_default(call_default_factory=True)
        for key, field in getattr(settings, "model_fields", {}).items()
        if key in written and not field.is_required()
    }


def _stock_file(model: type) -> Path:
    return STOCK_PROPERTIES / "model" / f"{model.__name__}.yaml"


def _merged(files: Iterable[Path]) -> dict[str, Any]:
    return {**read_yaml(file) for file in files if file.is_file()}
