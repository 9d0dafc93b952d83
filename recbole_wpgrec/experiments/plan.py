"""An experiment: which models run on which datasets with which seeds."""

import logging
import re
from collections import Counter
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, ConfigDict, Field, model_validator

from recbole_wpgrec.config import Seed, Settings
from recbole_wpgrec.data.benchmarks import canonical_name
from recbole_wpgrec.errors import InputError
from recbole_wpgrec.experiments.sources import own_classes
from recbole_wpgrec.experiments.space import Space, changed, read_space, require_valid
from recbole_wpgrec.host.assembly import Files, configure, merge_settings, require_known_keys
from recbole_wpgrec.host.keys import FROM_FILES, UnknownKeyError
from recbole_wpgrec.host.registry import find_model
from recbole_wpgrec.host.stock import Config
from recbole_wpgrec.models.wpgrec import WPGRec

logger = logging.getLogger(__name__)

# All models of a comparison must agree on these, or their figures could not stand side by side.
_SHARED_KEYS = (
    *("eval_args", "exclude_history", "metrics", "topk", "data_path", "rm_dup_inter"),
    *("val_interval", "user_inter_num_interval", "item_inter_num_interval"),
    *("USER_ID_FIELD", "ITEM_ID_FIELD", "TIME_FIELD", "RATING_FIELD", "benchmark_filename"),
)
_OWN_KEYS = {"model", "dataset", "seed", "evaluate_test"}  # the comparison sets these


def _listed(value: Any) -> list:
    return list(value) if isinstance(value, list | tuple | range) else [value]


Seeds = Annotated[list[Seed], Field(min_length=1), BeforeValidator(_listed)]
Trials = Annotated[int, Field(ge=0), BeforeValidator(lambda value: 0 if value is False else value)]
Paths = Annotated[list[str | Path], BeforeValidator(_listed)]


class Variant(Settings):
    """A row of the table: a model under a name, with settings of its own."""

    model_config = ConfigDict(extra="allow")

    model: Any
    name: str = ""
    config: dict[str, Any] = Field(default_factory=dict)
    config_files: Paths = Field(default_factory=list)
    tune: Trials | None = None
    space: str | Path | dict[str, Any] | None = None
    seeds: Seeds | None = None
    datasets: Annotated[list[str], BeforeValidator(_listed)] | None = None
    baseline: bool | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_bare_model(cls, entry: Any) -> Any:
        return entry if isinstance(entry, dict) else {"model": entry}

    @property
    def label(self) -> str:
        return self.name or find_model(self.model).__name__

    @property
    def is_own(self) -> bool:
        model_class = find_model(self.model)
        return model_class in own_classes(model_class)

    @property
    def settings(self) -> dict[str, Any]:
        return self.config | (self.model_extra or {})

    def runs_on(self, dataset: str) -> bool:
        return not self.datasets or canonical_name(dataset) in map(canonical_name, self.datasets)


class Published(Settings):
    """Figures from a paper, which are shown apart and never ranked with the measured ones."""

    model_config = ConfigDict(extra="forbid")

    name: str
    source: str
    figures: dict[str, dict[str, float]]  # by dataset and metric


@dataclass(frozen=True)
class Cell:
    """One run: a model on a dataset with a seed."""

    variant: Variant
    config: Config
    folder: Path

    @property
    def dataset(self) -> str:
        return self.config.dataset

    @property
    def seed(self) -> int:
        return self.config["seed"]

    @property
    def settings(self) -> dict[str, Any]:
        return self.config.variable_config_dict

    @property
    def split_seed(self) -> int | None:
        """The seed, if the split is drawn at random."""
        return self.seed if self.config["eval_args"]["order"] == "RO" else None

    def __str__(self) -> str:
        return f"{self.variant.label} on {self.dataset}, seed {self.seed}"


@dataclass(frozen=True)
class Series:
    """A model on a dataset: its search, if it has one, and then a cell for each seed."""

    variant: Variant
    config: Config  # of the first seed, before the search
    seeds: list[int]
    folder: Path
    space: Space
    trials: int

    def cells(self, choice: dict[str, Any]) -> list[Cell]:
        return [
            Cell(
                self.variant, changed(self.config, choice | {"seed": n}), self.folder / f"seed-{n}"
            )
            for n in self.seeds
        ]

    def __str__(self) -> str:
        return f"{self.variant.label} on {self.config.dataset}"


class Experiment(Settings):
    """An experiment file. Any other key in it is a setting for all models that have it."""

    model_config = ConfigDict(extra="allow")

    title: str = "Comparison"
    models: Annotated[list[Variant], Field(min_length=1), BeforeValidator(_listed)]
    datasets: Annotated[list[str], Field(min_length=1), BeforeValidator(_listed)]
    seeds: Seeds = Field(default_factory=lambda: [42, 43, 44])
    tune: Trials = 0
    config: dict[str, Any] = Field(default_factory=dict)
    config_files: Paths = Field(default_factory=list)
    published: list[Published] = Field(default_factory=list)

    @model_validator(mode="after")
    def _rows_are_distinct(self) -> Self:
        for variant in self.models:
            own = find_model(variant.model).__name__
            if variant.label != own and variant.label in ("WPGRec", "WPGRecPlus"):
                raise ValueError(f"a {own} may not stand under the name {variant.label}")
        rows = [
            ("models", [folder_name(v.label).lower() for v in self.models if v.runs_on(dataset)])
            for dataset in self.datasets
        ]
        datasets = [canonical_name(dataset) for dataset in self.datasets]
        for key, names in [("datasets", datasets), ("seeds", [*map(str, self.seeds)]), *rows]:
            if repeated := [name for name, count in Counter(names).items() if count > 1]:
                raise ValueError(
                    f"{key}: {repeated[0]} appears twice; each needs a name of its own"
                )
        return self

    def is_baseline(self, variant: Variant) -> bool:
        """Your own classes are under test or, if there are none, WPGRec and WPGRecPlus."""
        if variant.baseline is not None:
            return variant.baseline
        if any(other.is_own and not other.baseline for other in self.models):
            return not variant.is_own
        return not issubclass(find_model(variant.model), WPGRec)

    def series(self, out: Path, files: Files, flags: dict[str, Any]) -> list[Series]:
        """Check every configuration: a variant's settings, over `flags`, `files` and our own."""
        layers = (
            _settings_of(self.config_files),
            self.config,
            self.model_extra or {},
            _settings_of(files),
            flags,
        )
        shared, in_files = _merged(*layers), [_settings_of(v.config_files) for v in self.models]
        protocol = _all_measures(in_files) | {k: shared[k] for k in _SHARED_KEYS if k in shared}
        found, unused = [], dict[str, InputError]()
        for dataset, (variant, own) in product(
            self.datasets, zip(self.models, in_files, strict=True)
        ):
            if not variant.runs_on(dataset):
                continue
            settings = _merged(shared, own, protocol, variant.settings)
            if clash := settings.keys() & _OWN_KEYS:
                raise InputError(
                    f"{clash.pop()} is set by the comparison: use models, datasets, seeds"
                )
            seeds = variant.seeds or self.seeds
            config = _configure(
                variant, dataset, settings | {"seed": seeds[0]}, own | variant.settings, unused
            )
            folder = out / config.dataset / folder_name(variant.label)
            trials = self.tune if variant.tune is None else variant.tune
            space = _space(variant, config) if trials else {}
            found.append(Series(variant, config, seeds, folder, space, trials if space else 0))
        for key, error in unused.items():
            if not any(key in series.config.variable_config_dict for series in found):
                raise error
        _require_one_protocol(found)
        return found


def pick_entries(entries: Any, models: Any) -> list:
    """A model that is named as some of an experiment's `entries` takes their settings."""
    written = [entry for entry in _listed(entries) if isinstance(entry, dict)]
    picked = []
    for model in _listed(models):
        own = [e for e in written if _name_of(e.get("name") or e.get("model")) == _name_of(model)]
        is_class = model != _name_of(model)  # which then runs, whatever the entries name
        picked += [entry | {"model": model} if is_class else entry for entry in own] or [model]
    return picked


def _name_of(model: Any) -> Any:
    """Nothing is imported, as an entry that is not picked may name a class that is not here."""
    if isinstance(model, str) and re.fullmatch(r"\S+:\w+", model):
        return model.rpartition(":")[2]
    return getattr(model, "__name__", model)


def _settings_of(files: Files) -> dict[str, Any]:
    """A file that was written for one run names its model, dataset and seed. Those give way."""
    settings = merge_settings(files)
    if "seed" in settings:
        logger.info("The comparison's seeds apply, not the seed of %s", files)
    return {key: value for key, value in settings.items() if key not in _OWN_KEYS}


def _merged(*layers: dict[str, Any]) -> dict[str, Any]:
    """The later wins, and it stays known which keys came from files."""
    merged: dict[str, Any] = {}
    for layer in layers:
        earlier = [key for key in merged.get(FROM_FILES, ()) if key not in layer]
        merged |= layer | {FROM_FILES: [*earlier, *layer.get(FROM_FILES, ())]}
    return merged


def _all_measures(files: list[dict[str, Any]]) -> dict[str, list]:
    """Each model's own file may ask for other metrics. All models then get all of them."""
    asked = {
        key: list(dict.fromkeys(*_listed(file.get(key, [])) for file in files))
        for key in ("metrics", "topk")
    }
    return {key: values for key, values in asked.items() if values}


def folder_name(label: str) -> str:
    return re.sub(r"[^\w.=+-]+", "_", label).strip("._")[:100] or "model"


def _space(variant: Variant, config: Config) -> Space:
    """The model's shipped space leaves out the keys that are set. A variant's own does not."""
    space = read_space(variant.space, config)
    if variant.space is None:
        space = {
            key: entry for key, entry in space.items() if key not in config.variable_config_dict
        }
    require_valid(space, config)
    return space


def _configure(
    variant: Variant,
    dataset: str,
    settings: dict[str, Any],
    own: dict[str, Any],
    unused: dict[str, InputError],
) -> Config:
    """Leave out the shared settings that this model lacks, and note them in `unused`."""
    while True:
        try:
            config = configure(variant.model, dataset, settings)
            require_known_keys(config)
            return config
        except UnknownKeyError as error:
            if own.keys() & error.keys:
                raise
            for key in error.keys:
                unused.setdefault(key, error)
                del settings[key]


def _require_one_protocol(found: list[Series]) -> None:
    if not found:
        raise InputError("No model is left to run on these datasets")
    first: dict[str, Series] = {}
    for series, key in product(found, _SHARED_KEYS):
        other = first.setdefault(series.config.dataset, series)
        if series.config[key] != other.config[key]:
            raise InputError(
                f"{key} differs between {other.variant.label} and {series.variant.label}; "
                "set it once, for the whole comparison"
            )
