"""From the cells' folders to the figures of a results table."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from recbole_wpgrec.evaluation.significance import Gain, holm, paired_gain
from recbole_wpgrec.experiments.plan import Cell, Experiment, Published
from recbole_wpgrec.experiments.run import labelled
from recbole_wpgrec.files import read_json
from recbole_wpgrec.folders import RESULT, TOPK, USERS
from recbole_wpgrec.host.stock import smaller_metrics

SIGNIFICANCE = 0.05


class Tuning(NamedTuple):
    """The search that chose a cell's settings."""

    trials: int
    choice: dict[str, Any]
    score: float
    space: str


@dataclass(frozen=True)
class Outcome:
    """A cell with its `result.json` and `test_users.csv`, or with why it failed."""

    cell: Cell
    result: dict[str, Any] = field(default_factory=dict)
    users: pd.DataFrame = field(default_factory=pd.DataFrame)
    coverage: float = 0  # the share of the catalogue in the top-10 lists
    tuning: Tuning | None = None
    failure: str | None = None

    @classmethod
    def read(cls, cell: Cell, tuning: Tuning | None = None) -> Self:
        result = read_json(cell.folder / RESULT)
        users, lists = (
            pd.read_csv(cell.folder / name, converters={"user_id": str, "item_id": str})
            for name in (USERS, TOPK)
        )
        coverage = lists.item_id[lists["rank"] <= 10].nunique() / result["items"]
        return cls(cell, result, users, coverage, tuning)

    @property
    def refit(self) -> bool:
        return self.result.get("refit", False)


def long_table(outcomes: list[Outcome]) -> pd.DataFrame:
    """Each test figure, beside what a table has to say about its run."""
    columns = ["model", "dataset", "seed", "metric", "value", "refit", "use_item_features"]
    columns += ["trials", "converged", "stopped_by", "fit_seconds"]
    rows = [
        {"refit": False, "use_item_features": False}
        | outcome.result
        | {"model": outcome.cell.variant.label, "metric": metric, "value": value}
        | {"trials": outcome.tuning.trials if outcome.tuning else 0}
        for outcome in outcomes
        for metric, value in outcome.result.get("test", {}).items()
    ]
    return pd.DataFrame(rows, columns=columns).round({"fit_seconds": 1})


@dataclass(frozen=True)
class Row:
    """One model on one dataset, over its seeds."""

    name: str
    is_baseline: bool
    finished: list[Outcome]
    failed: list[Outcome]

    @property
    def title(self) -> str:
        return labelled(self.name, self.finished[0].result if self.finished else {})

    @property
    def tuning(self) -> Tuning | None:
        return self.finished[0].tuning if self.finished else None

    def values(self, metric: str) -> np.ndarray:
        return np.array([outcome.result["test"][metric] for outcome in self.finished])

    def by_user(self, metric: str) -> pd.Series:
        """Each user's figure, averaged over the seeds. It is NaN without a target of its kind."""
        users = pd.concat([outcome.users for outcome in self.finished])
        return users.groupby("user_id")[metric].mean()

    @property
    def cut_short_by(self) -> set[str]:
        results = (outcome.result for outcome in self.finished)
        return {result["stopped_by"] for result in results if not result["converged"]}


@dataclass(frozen=True)
class Contrast:
    model: str
    baseline: str
    metric: str
    gain: Gain


@dataclass(frozen=True)
class Summary:
    """The comparison on one dataset."""

    dataset: str
    rows: list[Row]
    published: list[Published]

    @classmethod
    def of(cls, dataset: str, outcomes: list[Outcome], experiment: Experiment) -> Self:
        by_name: dict[str, Row] = {}
        for outcome in outcomes:
            if (cell := outcome.cell).dataset == dataset:
                name = cell.variant.label
                if name not in by_name:
                    by_name[name] = Row(name, experiment.is_baseline(cell.variant), [], [])
                row = by_name[name]
                (row.failed if outcome.failure else row.finished).append(outcome)
        published = [paper for paper in experiment.published if dataset in paper.figures]
        return cls(dataset, list(by_name.values()), published)

    @property
    def measured(self) -> list[Row]:
        return [row for row in self.rows if row.finished]

    @property
    def metrics(self) -> list[str]:
        """All metrics at the first length, then all at the next."""
        names = self.measured[0].finished[0].result["test"] if self.measured else []
        return sorted(names, key=lambda name: int(name.partition("@")[2] or 0))

    @property
    def asked_metrics(self) -> list[str]:
        """Without those that the protocol adds to every run, if `metrics` or `topk` is set."""
        given = self.measured[0].finished[0].cell.settings if self.measured else {}
        names, lengths = (
            np.atleast_1d(given.get(key, [])).astype(str) for key in ("metrics", "topk")
        )
        return [
            metric
            for metric in self.metrics
            for name, _, k in [metric.partition("@")]
            if (not names.size or name in np.char.lower(names))
            and (not lengths.size or k in lengths)
        ]

    def places(self, metric: str) -> dict[str, int]:
        """Each measured row's place, from 1; equal means share one."""
        means = pd.Series({row.name: row.values(metric).mean() for row in self.measured})
        smaller = metric.partition("@")[0] in smaller_metrics
        return (
            means.round(12).rank(method="dense", ascending=smaller).fillna(0).astype(int).to_dict()
        )

    @cached_property
    def contrasts(self) -> list[Contrast]:
        """Each model under test against the best baseline that trained on the same rows.

        Holm's family is all of these.
        """
        found = []
        for row in self.measured:
            first = row.finished[0]
            rivals = [
                r for r in self.measured if r.is_baseline and r.finished[0].refit == first.refit
            ]
            if row.is_baseline or not rivals:
                continue
            for metric in filter(first.users.columns.__contains__, self.asked_metrics):
                best = rivals[np.argmax([other.values(metric).mean() for other in rivals])]
                if pair := _on_same_splits(row, best):
                    users = pd.concat([side.by_user(metric) for side in pair], axis=1).dropna()
                    gain = paired_gain(*users.to_numpy().T)
                    found.append(Contrast(row.title, best.title, metric, gain))
        adjusted = holm(np.array([contrast.gain.p for contrast in found]))
        return [replace(c, gain=replace(c.gain, p=p)) for c, p in zip(found, adjusted, strict=True)]

    def is_significant(self, row: Row, metric: str) -> bool:
        gains = (c.gain for c in self.contrasts if (c.model, c.metric) == (row.title, metric))
        return any(gain.p < SIGNIFICANCE and not gain.gain < 0 for gain in gains)


def _on_same_splits(*rows: Row) -> list[Row] | None:
    """A random split changes with the seed, so then only the seeds of both rows can be paired."""
    shared = set.intersection(*({o.cell.split_seed for o in row.finished} for row in rows))
    paired = [
        replace(row, finished=[o for o in row.finished if o.cell.split_seed in shared])
        for row in rows
    ]
    return paired if shared else None
