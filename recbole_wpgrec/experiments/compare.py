"""Models × datasets × seeds, on one split and one ranking routine."""

import logging
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from filelock import FileLock

from recbole_wpgrec import folders, parallel
from recbole_wpgrec.errors import InputError
from recbole_wpgrec.experiments import cells
from recbole_wpgrec.experiments.identity import Identity
from recbole_wpgrec.experiments.plan import Cell, Experiment, Series, pick_entries
from recbole_wpgrec.experiments.report import REPORT_FILES, write_report
from recbole_wpgrec.experiments.report.summary import Outcome, Tuning, long_table
from recbole_wpgrec.experiments.run import labelled
from recbole_wpgrec.experiments.space import describe
from recbole_wpgrec.experiments.worker import Job, run_jobs
from recbole_wpgrec.files import own_or_shipped, read_yaml
from recbole_wpgrec.host.assembly import Files, load_data, merge_settings
from recbole_wpgrec.runtime import logging_to_stderr, require_count

logger = logging.getLogger(__name__)

_REPORT_LOCK = ".report.lock"
_USER_FACTS = ["user_id", "history_length", "target_popularity"]  # these follow from the split
_ADVICE = "Use another --out, or --overwrite to replace what differs"


def compare(
    experiment: str | Path | None = None,
    *,
    out: str | Path,
    models: Any = None,
    datasets: Any = None,
    seeds: Any = None,
    tune: int | None = None,
    overwrite: bool = False,
    jobs: int = 1,
    shard: str = "1/1",
    threads: int | None = None,
    config_files: Files = None,
    config_dict: dict[str, Any] | None = None,
    **settings: Any,
) -> pd.DataFrame:
    """Run the cells that `out` lacks, write the tables and the report, and return `results.csv`.

    `experiment` is a file, or the name of a shipped one; the other arguments win over it. With
    `tune`, each model first gets so many trials on each dataset. Cells that ran with other settings
    are replaced only with `overwrite`. `jobs` cells run at once, with `threads` each. A `shard`,
    "i/n", runs an n-th of the work, and reports on all that has finished. The frame's
    `attrs["failures"]` maps each failed cell to the reason.
    """
    parallel.require_alone("compare")
    in_files, folder = merge_settings(config_files), Path(out)
    content = {f"{key}s": in_files[key] for key in ("model", "dataset") if key in in_files}
    content |= read_yaml(own_or_shipped(experiment, "experiment")) if experiment else {}
    if models is not None:
        models = pick_entries(content.get("models", []), models)
    given = {"models": models, "datasets": datasets, "seeds": seeds, "tune": tune}
    plan = Experiment.read(content | {k: v for k, v in given.items() if v is not None}, experiment)
    flags = merge_settings(None, config_dict, settings)
    index, shares = _read_shard(shard)
    each = max(torch.get_num_threads() // require_count("jobs", jobs), 1)
    each = each if threads is None else require_count("threads", threads)
    if not ((folder / _REPORT_LOCK).exists() or any(folder.glob("*/*/seed-*"))):
        folders.refuse_foreign(folder / name for name in REPORT_FILES)

    with logging_to_stderr():
        comparison = _Comparison(plan.series(folder, config_files, flags), overwrite)
        with folders.locked(folder, f".shard-{index}-of-{shares}.lock"):
            run_jobs(comparison.jobs(index, shares), jobs, each)
            with FileLock(folder / _REPORT_LOCK):  # the last shard to write has seen all others
                outcomes = _on_one_split(list(comparison.outcomes()))
                write_report(folder, plan, outcomes, missing=comparison.size - len(outcomes))
    frame = long_table(outcomes)
    frame.attrs["failures"] = {str(each.cell): each.failure for each in outcomes if each.failure}
    return frame


def _read_shard(shard: str) -> tuple[int, int]:
    """Count from 0. Both 0 and n name the last share, as job arrays count from 0 or from 1."""
    numbers = re.fullmatch(r"(\d+)/([1-9]\d*)", str(shard))
    if not numbers or int(numbers[1]) > int(numbers[2]):
        raise InputError(f"shard = {shard!r}: expected one like 2/8")
    index, shares = map(int, numbers.groups())
    return (index - 1) % shares, shares


class _Comparison:
    """Decides what is left to run. All that has finished is read from the folders."""

    def __init__(self, plan: list[Series], overwrite: bool) -> None:
        fingerprints: dict[str, str] = {}
        self.plan: list[tuple[Series, Identity]] = []
        for series in plan:
            dataset = series.config.dataset
            if dataset not in fingerprints:
                load_data(series.config)  # a bad dataset stops here, and not in every cell
            identity = Identity.of(series.config, fingerprints.get(dataset))
            fingerprints[dataset] = identity.fingerprint
            self.plan.append((series, identity))
        self.overwrite, self.size = overwrite, sum(len(series.seeds) for series in plan)
        self.failures: dict[Path, str] = {}  # by the folder of the cell, or of the series
        self.ended = self.own = 0

    def jobs(self, index: int, shares: int) -> list[Job]:
        """Each shard takes every n-th cell, or search with all its cells."""
        units: list[tuple[Series, Identity, list[Cell]]] = []
        for series, identity in self.plan:
            groups = [[]] if series.trials else [[cell] for cell in series.cells({})]
            units += [(series, identity, group) for group in groups]
        jobs, obstacles = [], []
        for series, identity, group in units[index::shares]:
            self.own += len(group or series.seeds)
            if series.trials and not (group := self._tuned_cells(series, identity)):
                obstacles.append(cells.search_obstacle(series, identity))
                jobs.append(self._search_job(series, identity))
            obstacles += [cells.obstacle(c, identity.with_settings(c.config)) for c in group]
            jobs += self._cell_jobs(group, identity)
        if (named := [text for text in obstacles if text]) and not self.overwrite:
            more = f", and so do {len(named) - 1} more folders" if named[1:] else ""
            raise InputError(f"{named[0]} holds other work{more}. {_ADVICE}")
        return jobs

    def outcomes(self) -> Iterator[Outcome]:
        for series, identity in self.plan:
            found = cells.found_by(series, identity) if series.trials else None
            tuning = found and Tuning(
                found.trials, found.choice, found.score, describe(series.space)
            )
            for cell in series.cells(found.choice if found else {}):
                if failure := self.failures.get(cell.folder) or self.failures.get(series.folder):
                    yield Outcome(cell, failure=failure)
                elif (found or not series.trials) and cells.is_finished(
                    cell, identity.with_settings(cell.config)
                ):
                    yield Outcome.read(cell, tuning)

    def _tuned_cells(self, series: Series, identity: Identity) -> list[Cell]:
        found = cells.found_by(series, identity)
        return series.cells(found.choice) if found else []

    def _search_job(self, series: Series, identity: Identity) -> Job:
        log = series.folder / cells.SEARCH / cells.LOG

        def then(failure: str | None) -> Iterator[Job]:
            if failure:
                self.failures[series.folder] = f"the search: {failure}"
                self.ended += len(series.seeds)
                logger.error("The search for %s failed: %s (see %s)", series, failure, log)
            for cell in self._tuned_cells(series, identity):
                obstacle = cells.obstacle(cell, identity.with_settings(cell.config))
                if obstacle and not self.overwrite:  # more trials have found a new best
                    self._end(cell, f"{obstacle} holds other work. {_ADVICE}")
                else:
                    yield from self._cell_jobs([cell], identity)

        return Job(f"the search for {series}", cells.search_work(series, identity), log, then)

    def _cell_jobs(self, group: list[Cell], of_series: Identity) -> Iterator[Job]:
        for cell in group:
            identity = of_series.with_settings(cell.config)
            if cells.is_finished(cell, identity):
                self.ended += 1
                logger.info("Kept %s", cell)
            else:
                work = cells.cell_work(cell, identity)
                yield Job(str(cell), work, cell.folder / cells.LOG, partial(self._end, cell))

    def _end(self, cell: Cell, failure: str | None) -> list[Job]:
        self.ended += 1
        count = f"[{self.ended}/{self.own}]"
        if failure:
            self.failures[cell.folder] = failure
            logger.error("%s %s failed: %s (see %s)", count, cell, failure, cell.folder / cells.LOG)
        elif result := folders.Folder(cell.folder).result():
            metric = cell.config["valid_metric"].lower()
            parts = (f"{p} {result[p][metric]:.4f}" for p in ("valid", "test") if result[p])
            name = labelled(str(cell), result)
            logger.info(
                "%s %s: %s %s; %.0f s", count, name, metric, ", ".join(parts), result["seconds"]
            )
        return []


def _on_one_split(outcomes: list[Outcome]) -> list[Outcome]:
    """Fail the cells whose model filtered the data for itself, as knowledge-graph models do."""
    first: dict[tuple, Outcome] = {}
    checked = []
    for outcome in outcomes:
        cell, failure = outcome.cell, None
        if not outcome.failure:
            other = first.setdefault((cell.dataset, cell.split_seed, outcome.refit), outcome)
            if not outcome.users[_USER_FACTS].equals(other.users[_USER_FACTS]):
                failure = f"its split differs from that of {other.cell.variant.label}"
        checked.append(Outcome(cell, failure=failure) if failure else outcome)
    return checked
