"""An experiment: which models run on which datasets with which seeds."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, ConfigDict, Field, model_validator
from recbole.config import Config

from recbole_wpgrec.config import Seed, Settings
from recbole_wpgrec.data.benchmarks import canonical_name
from recbole_wpgrec.errors import InputError
from recbole_wpgrec.host.assembly import configure
from recbole_wpgrec.host.configuration import UnknownKeyError
from recbole_wpgrec.host.registry import find_model
from recbole_wpgrec.models.wpgrec import WPGRec

# All models of a comparison must agree on these, or their figures could not stand side by side.
_SHARED_KEYS = (
    *("eval_args", "exclude_history", "metrics", "topk", "data_path", "rm_dup_inter"),
    *("val_interval", "user_inter_num_interval", "item_inter_num_interval"),
    *("USER_ID_FIELD", "ITEM_ID_FIELD", "TIME_FIELD", "RATING_FIELD"),
)


def _listed(value: Any) -> list:
    return list(value) if isinstance(value, list | tuple | range) else [value]


Seeds = Annotated[list[Seed], Field(min_length=1), BeforeValidator(_listed)]


class Variant(Settings):
    """A row of the table: a model under a name, with settings of its own."""

    model_config = ConfigDict(extra="allow")

    model: Any
    name: str = ""
    config: dict[str, Any] = Field(default_factory=dict)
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
    def is_baseline(self) -> bool:
        if self.baseline is None:
            return not issubclass(find_model(self.model), WPGRec)
        return self.baseline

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


class Experiment(Settings):
    """An experiment file. Any other key in it is a setting for all models that have it."""

    model_config = ConfigDict(extra="allow")

    title: str = "Comparison"
    models: Annotated[list[Variant], Field(min_length=1), BeforeValidator(_listed)]
    datasets: Annotated[list[str], Field(min_length=1), BeforeValidator(_listed)]
    seeds: Seeds = Field(default_factory=lambda: [42, 43, 44])
    config: dict[str, Any] = Field(default_factory=dict)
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

    def cells(self, out: Path, flags: dict[str, Any]) -> list[Cell]:
        """Check every cell's configuration: a variant's settings, over `flags`, over the file's."""
        shared = self.config | (self.model_extra or {}) | flags
        cells = []
        unused: dict[str, InputError] = {}
        for dataset, variant in product(self.datasets, self.models):
            if not variant.runs_on(dataset):
                continue
            settings = shared | variant.settings
            if clash := settings.keys() & {"model", "dataset", "seed", "evaluate_test"}:
                raise InputError(
                    f"{clash.pop()} is set by the comparison: use models, datasets, seeds"
                )
            for seed in variant.seeds or self.seeds:
                config = _configure(variant, dataset, settings | {"seed": seed}, unused)
                folder = out / config.dataset / folder_name(variant.label) / f"seed-{seed}"
                cells.append(Cell(variant, config, folder))
        for key, error in unused.items():
            if not any(key in cell.settings for cell in cells):
                raise error
        _require_one_protocol(cells)
        return cells


def folder_name(label: str) -> str:
    return re.sub(r"[^\w.=+-]+", "_", label).strip("._")[:100] or "model"


def _configure(
    variant: Variant, dataset: str, settings: dict[str, Any], unused: dict[str, InputError]
) -> Config:
    """Leave out the shared settings that this model lacks, and note them in `unused`."""
    while True:
        try:
            return configure(variant.model, dataset, settings)
        except UnknownKeyError as error:
            if error.key in variant.settings:
                raise
            unused.setdefault(error.key, error)
            del settings[error.key]


def _require_one_protocol(cells: list[Cell]) -> None:
    if not cells:
        raise InputError("No model is left to run on these datasets")
    first: dict[str, Cell] = {}
    for cell, key in product(cells, _SHARED_KEYS):
        other = first.setdefault(cell.dataset, cell)
        if cell.config[key] != other.config[key]:
            raise InputError(
                f"{key} differs between {other.variant.label} and {cell.variant.label}; "
                "set it once, for the whole comparison"
            )
