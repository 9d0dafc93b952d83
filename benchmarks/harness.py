"""What all timings share: a clock, a fresh process for each, and Markdown tables."""

import sys
import time
import warnings
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from statistics import median
from typing import Any, TypeVar

import torch

from recbole_wpgrec.experiments.outputs import peak_memory_mb
from recbole_wpgrec.runtime import reuse_freed_memory

Result = TypeVar("Result")
Row = dict[str, str]
Curve = list[tuple[float, float]]  # seconds of training, and the validation NDCG@10 after them


@dataclass(frozen=True)
class Bench:
    """The conditions that all contestants share."""

    dataset: str
    data_path: str
    threads: int
    window: int
    minutes: float  # for a peer's training
    rows: int  # from which RecBole's epoch is extrapolated
    rectools: str | None  # the Python of its environment

    def fresh(self, measure: Callable[..., Result], *arguments: Any) -> Result:
        """Call `measure(self, *arguments)` in a new process: one model's run slows the next."""
        with ProcessPoolExecutor(1, None, _set_up, (self.threads,), max_tasks_per_child=1) as pool:
            return pool.submit(measure, self, *arguments).result()


def _set_up(threads: int) -> None:
    del sys.argv[1:]  # RecBole would read them
    warnings.simplefilter("ignore", FutureWarning)
    torch.set_num_threads(threads)
    torch.optim.Adam([torch.zeros(1)])  # the first optimiser spends seconds on imports
    reuse_freed_memory()  # as in our training loop; the peers gain too


def seconds(work: Callable[[], object], repeats: int = 1) -> float:
    """The median time of `work`, which must wait for its result if it runs on a GPU."""
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return median(times)


def peak_gigabytes() -> float:
    return peak_memory_mb() * 2**20 / 1e9


def print_table(title: str, rows: Iterable[Row]) -> None:
    """Each row appears as soon as it is measured."""
    print(f"\n{title}\n")
    for number, row in enumerate(rows):
        for cells in [row.values()] if number else [row, ["---"] * len(row), row.values()]:
            print("|", " | ".join(cells), "|", flush=True)
