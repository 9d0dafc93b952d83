"""From the cells' folders to the figures of a results table."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from recbole.evaluator.register import smaller_metrics

from recbole_wpgrec.evaluation.significance import Gain, holm, paired_gain
from recbole_wpgrec.experiments.outputs import RESULT, TOPK, USERS
from recbole_wpgrec.experiments.plan import Cell, Published
from recbole_wpgrec.files import read_json


@dataclass(frozen=True)
class Outcome:
    """A cell with its `result.json` and `test_users.csv`, or with why it failed."""

    cell: Cell
    result: dict[str, Any] = field(default_factory=dict)
    users: pd.DataFrame = field(default_factory=pd.DataFrame)
    coverage: float = 0  # the share of the catalogue in the top-10 lists
    failure: str | None = None

    @classmethod
    def read(cls, cell: Cell) -> Self:
        result = read_json(cell.folder / RESULT)
        users, lists = (
            pd.read_csv(cell.folder / name, dtype={"user_id": str, "item_id": str}, na_filter=False)
            for name in (USERS, TOPK)
        )
        return cls(
            cell, result, users, lists.item_id[lists["rank"] <= 10].nunique() / result["items"]
        )


def long_table(outcomes: list[Outcome]) -> pd.DataFrame:
    rows = [
        (outcome.cell.variant.label, outcome.cell.dataset, outcome.cell.seed, metric, value)
        for outcome in outcomes
        for metric, value in outcome.result.get("test", {}).items()
    ]
    return pd.DataFrame(rows, columns=["model", "dataset", "seed", "metric", "value"])


@dataclass(frozen=True)
class Row:
    """One model on one dataset, over its seeds."""

    name: str
    is_baseline: bool
    finished: list[Outcome]
    failed: list[Outcome]

    def values(self, metric: str) -> np.ndarray:
        return np.array([outcome.result["test"][metric] for outcome in self.finished])

    def by_user(self, metric: str) -> pd.Series:
        """Each user's figure, averaged over the seeds."""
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
    def of(cls, dataset: str, outcomes: list[Outcome], published: list[Published]) -> Self:
        by_name: dict[str, Row] = {}
        for outcome in outcomes:
            if (cell := outcome.cell).dataset == dataset:
                name = cell.variant.label
                row = by_name.setdefault(name, Row(name, cell.variant.is_baseline, [], []))
                (row.failed if outcome.failure else row.finished).append(outcome)
        return cls(dataset, list(by_name.values()), [p for p in published if dataset in p.figures])

    @property
    def measured(self) -> list[Row]:
        return [row for row in self.rows if row.finished]

    @property
    def metrics(self) -> list[str]:
        """All metrics at the first length, then all at the next."""
        names = self.measured[0].finished[0].result["test"] if self.measured else []
        return sorted(names, key=lambda name: int(name.partition("@")[2] or 0))

    def places(self, metric: str) -> dict[str, int]:
        """Each measured row's place, from 1; equal means share one."""
        means = pd.Series({row.name: row.values(metric).mean() for row in self.measured})
        smaller = metric.partition("@")[0] in smaller_metrics
        return means.round(12).rank(method="dense", ascending=smaller).astype(int).to_dict()

    def contrasts(self) -> list[Contrast]:
        """Each model that is no baseline against the best baseline; Holm's family is all these."""
        baselines = [row for row in self.measured if row.is_baseline]
        found = []
        for row in self.measured:
            if row.is_baseline or not baselines:
                continue
            for metric in filter(row.finished[0].users.columns.__contains__, self.metrics):
                best = baselines[np.argmax([other.values(metric).mean() for other in baselines])]
                if pair := _on_same_splits(row, best):
                    ours, theirs = (side.by_user(metric).to_numpy() for side in pair)
                    found.append(Contrast(row.name, best.name, metric, paired_gain(ours, theirs)))
        adjusted = holm(np.array([contrast.gain.p for contrast in found]))
        return [replace(c, gain=replace(c.gain, p=p)) for c, p in zip(found, adjusted, strict=True)]


def _on_same_splits(*rows: Row) -> list[Row] | None:
    """A random split changes with the seed, so then only the seeds of both rows can be paired."""
    shared = set.intersection(*({o.cell.split_seed for o in row.finished} for row in rows))
    paired = [
        replace(row, finished=[o for o in row.finished if o.cell.split_seed in shared])
        for row in rows
    ]
    return paired if shared else None
