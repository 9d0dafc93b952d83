"""Each stage of the work on a log of a million rows, and on one of ten times the size."""

import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.harness import Bench, Row, peak_gigabytes, seconds
from benchmarks.logs import Size, write_log
from benchmarks.ours import config_of
from benchmarks.ratios import MODELS
from recbole_wpgrec import Recommender, prepare
from recbole_wpgrec.experiments.identity import Identity
from recbole_wpgrec.experiments.progress import Progress
from recbole_wpgrec.host.assembly import create_trainer, load_data
from recbole_wpgrec.host.evaluation import rank
from recbole_wpgrec.host.loaders import RankingLoader
from recbole_wpgrec.host.state import export, snapshot

SIZES = Size(1_000_000, 50_000, 10_000), Size(10_000_000, 500_000, 100_000)
STEPS, USERS = 8, 5_000


class _EnoughError(Exception):
    """Ends an epoch after a few steps."""


def scale(bench: Bench) -> Iterator[Row]:
    """Seconds and peak gigabytes; what is marked * is extrapolated from a few steps or users"""
    columns = {}
    for size in SIZES:
        with TemporaryDirectory() as folder:
            own = replace(bench, dataset="generated", data_path=Path(folder))
            columns[str(size)] = own.fresh(_prepare, write_log(size, Path(folder, "log.csv")))
            for model in MODELS:
                columns[str(size)] |= own.fresh(_use, model)
    for stage in columns[str(size)]:
        yield {"stage": stage} | {size: f"{cells[stage]:,.1f}" for size, cells in columns.items()}


def _prepare(bench: Bench, log: Path) -> dict[str, float]:
    taken = seconds(lambda: prepare(log, name=bench.dataset, data_path=bench.data_path))
    return {"`prepare`": taken, "`prepare`, GB": peak_gigabytes()}


def _use(bench: Bench, model: str) -> dict[str, float]:
    config, started = config_of(bench, model), time.perf_counter()
    loaders = load_data(config)
    trainer = create_trainer(config, loaders.train.dataset)
    figures = {"loading and building": time.perf_counter() - started}

    ticks = [time.perf_counter()]

    def tick(*_: object) -> None:
        ticks.append(time.perf_counter())
        if len(ticks) > STEPS + 1:
            raise _EnoughError

    with trainer.optimizer.register_step_post_hook(tick), suppress(_EnoughError):
        trainer._train_epoch(loaders.train, 0)
    steps = len(loaders.train.dataset) / config["train_batch_size"]
    figures["until the first step"] = ticks[1] - ticks[0]
    figures["an epoch's steps *"] = (ticks[-1] - ticks[1]) / (len(ticks) - 2) * steps

    if withholding := trainer.curriculum.withholding:
        finishing = partial(trainer.curriculum.finish, withholding - 1)
        figures["fitting the correction"] = seconds(finishing)
    else:
        figures["graph tables"] = seconds(lambda: trainer.model.eval().scorer)
    progress = Progress.start(Identity.of(config))
    progress.best = snapshot(trainer.model)
    checkpoint = bench.data_path / "checkpoint.pt"
    figures["a checkpoint"] = seconds(lambda: progress.save(checkpoint, trainer))

    valid = loaders.valid.dataset
    sample = np.linspace(0, len(valid) - 1, USERS).astype(int)
    part = valid.copy(valid.inter_feat[sample])
    part.queries, part.query_users = valid.queries.take(sample), valid.query_users[sample]
    loader = RankingLoader(config, part, part=loaders.valid.part)
    share = USERS / len(loaders.valid.users)
    figures["evaluation *"] = seconds(lambda: rank(trainer.model, loader).metrics()) / share

    saved = export(trainer.model, config, valid)
    figures["saving"] = seconds(lambda: saved.save(bench.data_path))
    recommender = Recommender(saved)
    users = range(USERS)  # user 0 has the longest history
    figures["`recommend` *"] = seconds(lambda: recommender.recommend(users=users)) / share
    return {
        f"{model}, {stage}": value for stage, value in (figures | {"GB": peak_gigabytes()}).items()
    }
