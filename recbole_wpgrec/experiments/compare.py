"""Models × datasets × seeds, on one split and one ranking routine."""

import logging
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from filelock import FileLock

from recbole_wpgrec import parallel
from recbole_wpgrec.errors import InputError
from recbole_wpgrec.experiments.outputs import CHECKPOINT, RESULT, USER_FACTS, run_id
from recbole_wpgrec.experiments.plan import Cell, Experiment
from recbole_wpgrec.experiments.progress import read_checkpoint
from recbole_wpgrec.experiments.report import write_report
from recbole_wpgrec.experiments.report.summary import Outcome, long_table
from recbole_wpgrec.experiments.worker import LOG, run_cell
from recbole_wpgrec.files import make_folder, own_or_shipped, read_json, read_yaml
from recbole_wpgrec.host.assembly import Files, load_data, merge_settings
from recbole_wpgrec.runtime import logging_to_stderr, require_count

logger = logging.getLogger(__name__)


def compare(
    experiment: str | Path | None = None,
    *,
    out: str | Path,
    models: Any = None,
    datasets: Any = None,
    seeds: Any = None,
    jobs: int = 1,
    shard: str = "1/1",
    threads: int | None = None,
    config_files: Files = None,
    config_dict: dict[str, Any] | None = None,
    **settings: Any,
) -> pd.DataFrame:
    """Run the cells that `out` lacks, write the tables and the report, and return `results.csv`.

    `experiment` is a file, or the name of a shipped one; the other arguments win over it. `jobs`
    cells run at once, with `threads` each. A `shard`, "i/n", runs every n-th cell, and reports on
    all that have finished. The frame's `attrs["failures"]` maps each failed cell to the reason.
    """
    parallel.require_alone("compare")
    content = read_yaml(own_or_shipped(experiment, "experiment")) if experiment else {}
    given = {"models": models, "datasets": datasets, "seeds": seeds}
    plan = Experiment.read(content | {k: v for k, v in given.items() if v is not None}, experiment)
    flags = merge_settings(config_files, config_dict, settings)
    cells = plan.cells(Path(out), flags)
    own = _share(shard, len(cells))
    each = max(torch.get_num_threads() // require_count("jobs", jobs), 1)
    each = each if threads is None else require_count("threads", threads)

    with logging_to_stderr():
        for config in {cell.dataset: cell.config for cell in cells}.values():
            load_data(config)  # a missing or bad dataset stops here, and not in every cell
        # Not in the pool: a digest parses a model's source, and Python's parser is not thread-safe.
        identities = [run_id(cell.config) for cell in cells]
        with ThreadPoolExecutor(jobs) as pool:
            done = pool.map(lambda n: _complete(cells[n], identities[n], each), own)
            ran = dict(zip(own, done, strict=True))
        make_folder(Path(out))
        with FileLock(Path(out, ".report.lock")):  # the last shard to write has seen all others
            found = (ran.get(n) or _finished(cells[n], identities[n]) for n in range(len(cells)))
            outcomes = _on_one_split([outcome for outcome in found if outcome])
            write_report(Path(out), plan, outcomes, missing=len(cells) - len(outcomes))
    frame = long_table(outcomes)
    frame.attrs["failures"] = {str(each.cell): each.failure for each in outcomes if each.failure}
    return frame


def _share(shard: str, count: int) -> range:
    """Both 0 and n name the last share, as job arrays count from 0 or from 1."""
    numbers = re.fullmatch(r"(\d+)/([1-9]\d*)", str(shard))
    if not numbers or int(numbers[1]) > int(numbers[2]):
        raise InputError(f"shard = {shard!r}: expected one like 2/8")
    index, shares = map(int, numbers.groups())
    return range((index - 1) % shares, count, shares)


def _finished(cell: Cell, identity: str) -> Outcome | None:
    with suppress(InputError, FileNotFoundError):
        if read_json(cell.folder / RESULT).get("run_id") == identity:
            return Outcome.read(cell)
    return None


def _complete(cell: Cell, identity: str, threads: int) -> Outcome:
    if outcome := _finished(cell, identity):
        logger.info("Kept %s", cell)
        return outcome
    resume = False
    with suppress(InputError):
        resume = read_checkpoint(cell.folder / CHECKPOINT)["progress"]["run_id"] == identity

    logger.info("%s %s", "Resuming" if resume else "Running", cell)
    if failure := run_cell(cell, resume, threads):
        logger.error("%s failed: %s (see %s)", cell, failure, cell.folder / LOG)
        return Outcome(cell, failure=failure)
    return Outcome.read(cell)


def _on_one_split(outcomes: list[Outcome]) -> list[Outcome]:
    """Fail the cells whose model filtered the data for itself, as knowledge-graph models do."""
    first: dict[tuple[str, int | None], Outcome] = {}
    checked = []
    for outcome in outcomes:
        cell, failure = outcome.cell, None
        if not outcome.failure:
            other = first.setdefault((cell.dataset, cell.split_seed), outcome)
            if not outcome.users[list(USER_FACTS)].equals(other.users[list(USER_FACTS)]):
                failure = f"its split differs from that of {other.cell.variant.label}"
        checked.append(Outcome(cell, failure=failure) if failure else outcome)
    return checked
