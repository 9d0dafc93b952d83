"""The work on a log of a million rows, and on one of ten times the size."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks import ours
from benchmarks.harness import Bench, Row, peak_gigabytes, seconds
from benchmarks.logs import Size, write_log
from benchmarks.ratios import MODELS
from recbole_wpgrec import Recommender, prepare

SIZES = Size(1_000_000, 50_000, 10_000), Size(10_000_000, 500_000, 100_000)

Figures = dict[str, float]


def scale(bench: Bench) -> Iterator[Row]:
    """Seconds (* extrapolated) and peak gigabytes of `prepare` and of a training epoch"""

    def measure(own: Bench, log: Path) -> Figures:
        figures = own.fresh(_prepare, log)
        for model in MODELS:
            taken, peak = own.fresh(ours.epochs, own.fresh(ours.epoch_task, model))
            figures |= {f"{model}, an epoch's steps *": taken, f"{model}, GB": peak}
        return figures

    return _by_size(bench, measure)


def scale_fit(bench: Bench) -> Iterator[Row]:
    """Seconds (* extrapolated) and peak gigabytes of `fit`, with its training cut short"""
    return _by_size(bench, lambda own, log: own.fresh(_fit, log) | own.fresh(_recommend))


def _by_size(bench: Bench, measure: Callable[[Bench, Path], Figures]) -> Iterator[Row]:
    columns = {}
    for size in SIZES:
        with TemporaryDirectory() as folder:
            own = replace(bench, dataset="generated", data_path=Path(folder))
            columns[str(size)] = measure(own, write_log(size, Path(folder, "log.csv")))
    for stage in columns[str(size)]:
        yield {"stage": stage} | {size: f"{cells[stage]:,.1f}" for size, cells in columns.items()}


def _prepare(bench: Bench, log: Path) -> Figures:
    taken = seconds(lambda: prepare(log, name=bench.dataset, data_path=bench.data_path))
    return {"`prepare`": taken, "`prepare`, GB": peak_gigabytes()}


def _fit(bench: Bench, log: Path) -> Figures:
    """It writes its checkpoints and its model."""
    settings = {"time_limit": bench.seconds, "softmax_precision": bench.precision}
    taken = seconds(lambda: Recommender.fit(log, out=bench.data_path / "model", **settings))
    return {"`fit`": taken, "`fit`, GB": peak_gigabytes()}


def _recommend(bench: Bench) -> Figures:
    recommender = Recommender.load(bench.data_path / "model")
    known = recommender.saved.user_ids[1:]
    users = np.random.default_rng(0).permutation(known)[: bench.users].tolist()
    taken = seconds(lambda: recommender.recommend(users=users)) * len(known) / len(users)
    return {"`recommend` for all users *": taken, "`recommend`, GB": peak_gigabytes()}
