"""What all timings share: a clock, a fresh process for each, and Markdown tables."""

import logging
import os
import subprocess
import sys
import time
import warnings
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from statistics import median
from typing import Any

import torch

from recbole_wpgrec.experiments.machine import peak_memory_mb
from recbole_wpgrec.files import read_yaml
from recbole_wpgrec.runtime import reuse_freed_memory

ROOT = Path(__file__).parents[1]

Row = dict[str, str]
Curve = list[tuple[float, float]]  # seconds of training, and the validation NDCG@10 after them


@dataclass(frozen=True)
class Bench:
    """The conditions that all contestants share."""

    dataset: str
    data_path: Path
    threads: int = 1
    precision: str = "float32"  # of the softmax
    window: int = 50
    seconds: float = 4  # of steps, from which an epoch is extrapolated
    minutes: float = 30  # for a peer's training
    users: int = 4096  # from whom a slow ranking is extrapolated
    tuned: Path = ROOT / "docs" / "results" / "baselines"  # holds MODEL-DATASET.yaml
    models: tuple[str, ...] = ("SASRec", "GRU4Rec")  # of RecBole's, to be timed both ways
    stock: bool = False  # whether SASRec in RecBole's way is a peer too
    checkout: Path | None = None  # of another version
    checkout_python: Path | None = None  # of that version's environment
    rectools: Path | None = None  # the Python of its environment

    def settings(self, **changes: Any) -> dict[str, Any]:
        return {
            "data_path": str(self.data_path),
            "softmax_precision": self.precision,
            "show_progress": False,
            "evaluate_test": False,
        } | changes

    def tuned_settings(self, model: str) -> dict[str, Any]:
        chosen = read_yaml(self.tuned / f"{model}-{self.dataset}.yaml")
        ours = {"model", "dataset", *self.settings()}
        return {key: value for key, value in chosen.items() if key not in ours}

    def python(self, *arguments: object, checkout: Path = ROOT) -> str:
        """Run Python on the code in `checkout`, and return what it prints."""
        changes = {"OMP_NUM_THREADS": str(self.threads), "PYTHONPATH": str(checkout)}
        python = (checkout != ROOT and self.checkout_python) or sys.executable
        command = [*map(str, (python, "-P", *arguments))]
        done = subprocess.run(command, env=os.environ | changes, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(f"{command} failed:\n{done.stderr}")
        return done.stdout

    def wpgrec(self, *arguments: object, checkout: Path = ROOT) -> float:
        """Run a command from the shell, and return its seconds."""
        return seconds(lambda: self.python("-m", "recbole_wpgrec", *arguments, checkout=checkout))

    def fresh[Result](self, measure: Callable[..., Result], *arguments: Any) -> Result:
        """Call `measure(self, *arguments)` in a new process: one model's run slows the next."""
        with ProcessPoolExecutor(1, None, _set_up, (self.threads,), max_tasks_per_child=1) as pool:
            return pool.submit(measure, self, *arguments).result()


def _set_up(threads: int) -> None:
    del sys.argv[1:]  # RecBole would read them
    warnings.simplefilter("ignore", FutureWarning)
    logging.disable(logging.INFO)
    torch.set_num_threads(threads)
    torch.optim.Adam([torch.zeros(1)])  # the first optimiser spends seconds on imports
    if torch.cuda.is_available():  # and so does the first product on a GPU
        torch.eye(2, device="cuda").matrix_power(2).cpu()
    reuse_freed_memory()  # as in our commands; the peers gain too


def seconds(work: Callable[[], object], repeats: int = 1) -> float:
    """The median time of `work`, which must wait for its result if it runs on a GPU."""
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return median(times)


def curve_of(result: dict[str, Any]) -> Curve:
    epochs = result["curve"]
    times = accumulate(epoch["train_seconds"] for epoch in epochs)
    return [(t, e["valid"]["ndcg@10"]) for t, e in zip(times, epochs, strict=True) if e["valid"]]


def best_of(curve: Curve) -> tuple[float, float]:
    return max(curve, key=lambda point: point[1])


def time_to(goal: float, curve: Curve) -> float:
    return next((time for time, ndcg in curve if ndcg >= goal), float("inf"))


def peak_gigabytes() -> float:
    return peak_memory_mb() * 2**20 / 1e9


def print_table(title: str, rows: Iterable[Row]) -> None:
    """Each row appears as soon as it is measured."""
    print(f"\n{title}\n")
    for number, row in enumerate(rows):
        for cells in [row.values()] if number else [row, ["---"] * len(row), row.values()]:
            print("|", " | ".join(cells), "|", flush=True)
