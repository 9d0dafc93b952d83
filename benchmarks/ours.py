"""WPGRec and WPGRecPlus under the clock. Each function runs in a process of its own."""

from collections import deque
from functools import partial
from itertools import count
from statistics import median
from typing import Any

import numpy as np
import torch
from recbole.config import Config

from benchmarks.harness import Bench, Curve, peak_gigabytes, seconds
from recbole_wpgrec import Recommender
from recbole_wpgrec.experiments.progress import Progress
from recbole_wpgrec.experiments.run import execute
from recbole_wpgrec.host.assembly import Loaders, configure, create_trainer, load_data
from recbole_wpgrec.host.evaluation import rank
from recbole_wpgrec.host.state import export
from recbole_wpgrec.models.trainer import WPGRecTrainer
from recbole_wpgrec.nn.loss import softmax_dtype

SINGLE_USERS = 200


def config_of(bench: Bench, model: str, **settings: Any) -> Config:
    fixed = {"data_path": bench.data_path, "show_progress": False, "evaluate_test": False}
    return configure(model, bench.dataset, fixed | settings)


def precisions() -> list[str]:
    """float32, and bfloat16 too where it is native."""
    like = torch.empty(0, device="cuda" if torch.cuda.is_available() else "cpu")
    return ["float32", "bfloat16"] if softmax_dtype("auto", like) != like.dtype else ["float32"]


def epoch(bench: Bench, precision: str) -> tuple[float, int, float]:
    """Return the seconds of WPGRec's epoch, its rows, and the operations of its softmax."""
    config = config_of(
        bench, "WPGRec", MAX_ITEM_LIST_LENGTH=bench.window, softmax_precision=precision
    )
    train_data = load_data(config).train
    trainer, rows = create_trainer(config, train_data.dataset), len(train_data.dataset)
    operations = 3 * 2 * rows * trainer.model.network.embeddings.numel()  # scores, two gradients
    return seconds(lambda: trainer._train_epoch(train_data, 0)), rows, operations


def product_rate(bench: Bench, precision: str) -> float:
    """Operations a second in a large square matrix product."""
    device = "cuda" if torch.cuda.is_available() else "cpu"
    square = torch.randn(2048, 2048, dtype=getattr(torch, precision), device=device)
    return 2 * len(square) ** 3 / seconds(lambda: (square @ square)[0, 0].item(), repeats=5)


def curve(bench: Bench, goal: float) -> Curve:
    """WPGRecPlus under ever longer time limits, until a run reaches `goal` or its last epoch."""
    points = []
    for attempt in count():
        config = config_of(bench, "WPGRecPlus", time_limit=2 * 1.5**attempt, eval_step=10**6)
        loaders = load_data(config)
        building = seconds(partial(create_trainer, config, loaders.train.dataset))
        result = execute(config, loaders=loaders)
        training = sum(epoch["train_seconds"] for epoch in result["curve"])
        points.append((building + training, result["valid"]["ndcg@10"]))
        if points[-1][1] >= goal or result["converged"]:
            break
    return points


def loading(bench: Bench) -> float:
    """From the file to the last batch of an epoch, on the loader that any RecBole model gets."""
    config = config_of(bench, "SASRec", MAX_ITEM_LIST_LENGTH=bench.window)
    return seconds(lambda: deque(load_data(config).train, 0))


def briefly_trained(bench: Bench, model: str, window: int) -> tuple[WPGRecTrainer, Loaders]:
    config = config_of(bench, model, MAX_ITEM_LIST_LENGTH=window, time_limit=8)
    loaders = load_data(config)
    trainer = create_trainer(config, loaders.train.dataset)
    Progress("").train(trainer, loaders.train, None, None)
    return trainer, loaders


def serving(bench: Bench, model: str) -> tuple[float, float, float]:
    """Return users a second in evaluation and in `recommend`, and the seconds of one history."""
    trainer, loaders = briefly_trained(bench, model, bench.window)
    evaluating = seconds(lambda: rank(trainer.model, loaders.valid).metrics())

    recommender = Recommender(export(trainer.model, trainer.config, loaders.train.dataset))
    recommending = seconds(recommender.recommend)
    user_ids, histories = recommender.known_histories(None)
    times = []
    for user in np.random.default_rng(0).choice(len(user_ids), SINGLE_USERS):
        history = recommender.item_ids[histories.take(np.array([user])).items].tolist()
        times.append(seconds(partial(recommender.recommend, {"user": history})))
    return len(loaders.valid.users) / evaluating, len(user_ids) / recommending, median(times)


def peak_memory(bench: Bench, model: str, window: int) -> float:
    """Gigabytes, over all stages of a run whose training is cut short."""
    trainer, loaders = briefly_trained(bench, model, window)
    if trainer.model.lags:
        trainer._withheld.fit_correction()
    rank(trainer.model, loaders.valid).metrics()
    return peak_gigabytes()
