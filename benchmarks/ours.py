"""Models under our protocol and the clock. Each function runs in a process of its own."""

from collections import deque
from functools import cache, partial
from itertools import count
from math import ceil
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch

from benchmarks import steps
from benchmarks.harness import Bench, Curve, peak_gigabytes, seconds
from recbole_wpgrec import Recommender, run
from recbole_wpgrec.experiments.identity import Identity
from recbole_wpgrec.experiments.run import execute
from recbole_wpgrec.host.assembly import configure, create_trainer, load_data
from recbole_wpgrec.host.evaluation import rank
from recbole_wpgrec.host.state import export
from recbole_wpgrec.host.stock import Config

SINGLE_USERS = 200
SQUARE = 2048  # the side of the matrices whose product gives the peak rate


def config_of(bench: Bench, model: str, **settings: Any) -> Config:
    return configure(model, bench.dataset, bench.settings(**settings))


@cache
def size_of(bench: Bench) -> tuple[int, int]:
    """The training rows and the items of a sequential model."""
    dataset = load_data(config_of(bench, "SASRec")).train.dataset
    return len(dataset), dataset.item_num


def epoch_task(bench: Bench, model: str, **settings: Any) -> dict[str, Any]:
    """The arguments of `steps.epoch_seconds`."""
    config = config_of(bench, model, **settings)
    if config.resolved["train_batch_size"] == "auto":
        load_data(config)  # chooses it
    batch_size = config["train_batch_size"]
    task = {"model": model, "dataset": bench.dataset, "train_batch_size": batch_size}
    task |= {"limit": bench.seconds, "steps": ceil(size_of(bench)[0] / batch_size)}
    return task | bench.settings(**settings)


def epochs(_: Bench, *tasks: dict[str, Any]) -> tuple[float, float]:
    """Return the seconds of the fastest of these epochs, and the peak gigabytes of all."""
    return min(steps.epoch_seconds(**task) for task in tasks), peak_gigabytes()


def result(bench: Bench, model: str, settings: dict[str, Any]) -> dict[str, Any]:
    return run(model, bench.dataset, **bench.settings(**settings))


def product_rate(bench: Bench) -> float:
    """Operations a second in a large square matrix product."""
    device = "cuda" if torch.cuda.is_available() else "cpu"
    square = torch.randn(SQUARE, SQUARE, dtype=getattr(torch, bench.precision), device=device)
    return 2 * len(square) ** 3 / seconds(lambda: (square @ square)[0, 0].item(), repeats=5)


def curve(bench: Bench, goal: float) -> Curve:
    """WPGRecPlus under ever longer time limits, until a run reaches `goal` or its last epoch."""
    points = []
    for attempt in count():
        settings = {"time_limit": 2 * 1.5**attempt, "eval_step": 10**6}
        config = config_of(bench, "WPGRecPlus", **settings)
        building = seconds(partial(create_trainer, config, load_data(config).train.dataset))
        found = result(bench, "WPGRecPlus", settings)
        training = sum(epoch["train_seconds"] for epoch in found["curve"])
        points.append((building + training, found["valid"]["ndcg@10"]))
        if points[-1][1] >= goal or found["converged"]:
            break
    return points


def loading(bench: Bench) -> float:
    """From the file to the last batch of an epoch, on the loader that any RecBole model gets."""
    config = config_of(bench, "SASRec", MAX_ITEM_LIST_LENGTH=bench.window)
    return seconds(lambda: deque(load_data(config).train, 0))


def serving(bench: Bench, model: str) -> tuple[float, float, float]:
    """Return users a second in evaluation and in `recommend`, and the seconds of one history."""
    config = config_of(bench, model, MAX_ITEM_LIST_LENGTH=bench.window, time_limit=bench.seconds)
    finished = execute(config, None, Identity.of(config))
    trainer, (train, valid, _) = finished.trainer, finished.loaders
    evaluating = seconds(lambda: rank(trainer.model, valid).metrics())

    saved = export(trainer.model, config, train.dataset)
    recommender, histories, times = Recommender(saved), valid.histories, []
    recommending = seconds(recommender.recommend)
    for user in np.random.default_rng(0).permutation(len(histories))[:SINGLE_USERS, None]:
        history = [saved.item_ids[item] for item in histories.take(user).items]
        times.append(seconds(partial(recommender.recommend, {"user": history})))
    return len(histories) / evaluating, (len(saved.user_ids) - 1) / recommending, median(times)


def peak_memory(bench: Bench, model: str, window: int) -> float:
    """Gigabytes, over all stages of a run of one epoch that writes its files."""
    with TemporaryDirectory() as folder:
        result(bench, model, {"MAX_ITEM_LIST_LENGTH": window, "epochs": 1, "out": folder})
    return peak_gigabytes()
