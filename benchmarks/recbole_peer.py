"""RecBole's SASRec under the clock. Each function runs in a process of its own."""

from collections import deque
from functools import partial
from itertools import accumulate, islice

import numpy as np
from recbole.config import Config
from recbole.data import create_dataset, data_preparation
from recbole.utils.case_study import full_sort_topk

from benchmarks.harness import Bench, Curve, seconds
from benchmarks.ours import config_of
from recbole_wpgrec.data.histories import in_pieces
from recbole_wpgrec.experiments.run import execute
from recbole_wpgrec.host.assembly import create_trainer

BATCH_SIZES = (256, 2048)  # the BSARec paper's, and RecBole's default
EVAL_BATCH_SIZES = (256, 4096)  # one that fits the cache, and RecBole's default


def stock_config(bench: Bench) -> Config:
    """RecBole's own reader, loaders and evaluation, with none of the plugin's changes."""
    settings = {
        "exact_protocol": False,
        "data_path": bench.data_path,
        "load_col": {"inter": ["user_id", "item_id", "timestamp"]},
        "MAX_ITEM_LIST_LENGTH": bench.window,
        "train_neg_sample_args": None,
        "metrics": ["Hit", "NDCG"],
        "topk": [10, 20],
        "valid_metric": "NDCG@10",
    }
    return Config("SASRec", config_of(bench, "SASRec").dataset, config_dict=settings)


def stock_loaders(config: Config) -> tuple:
    return data_preparation(config, create_dataset(config))


def epoch(bench: Bench) -> tuple[float, int]:
    """Return the seconds of an epoch at the faster batch size, and its rows."""
    config = stock_config(bench)
    stock_loader = stock_loaders(config)[0]
    dataset, times = stock_loader.dataset, []
    for size in BATCH_SIZES:
        config["train_batch_size"] = size
        loader = type(stock_loader)(config, dataset, None, shuffle=True)
        train = create_trainer(config, dataset)._train_epoch
        train(islice(loader, 1), 0)  # warm up
        steps = min(-(-bench.rows // size) or len(loader), len(loader))
        share = min(steps * size / len(dataset), 1)
        times.append(seconds(partial(train, islice(loader, steps), 0)) / share)
    return min(times), len(dataset)


def curve(bench: Bench) -> Curve:
    """To the early stop or the time limit, under our ranking."""
    settings = {"MAX_ITEM_LIST_LENGTH": bench.window, "time_limit": 60 * bench.minutes}
    epochs = execute(config_of(bench, "SASRec", train_batch_size=256, **settings))["curve"]
    times = accumulate(epoch["train_seconds"] for epoch in epochs)
    return [(time, epoch["valid"]["ndcg@10"]) for time, epoch in zip(times, epochs, strict=True)]


def loading(bench: Bench) -> float:
    config = stock_config(bench)
    return seconds(lambda: deque(stock_loaders(config)[0], 0))


def serving(bench: Bench) -> tuple[float, float]:
    """Return users a second in evaluation and in `full_sort_topk`, at the faster batch size."""
    config = stock_config(bench)
    train_data, stock_loader, _ = stock_loaders(config)
    trainer = create_trainer(config, train_data.dataset)
    dataset, rates = stock_loader.dataset[: bench.rows or None], []
    dataset = stock_loader.dataset.copy(dataset)
    users = dataset.inter_feat[dataset.uid_field].numpy()
    for size in EVAL_BATCH_SIZES:
        config["eval_batch_size"] = trainer.test_batch_size = size
        loader = type(stock_loader)(config, dataset, None)
        evaluating = seconds(partial(trainer.evaluate, loader, load_best_model=False))
        recommending = sum(
            seconds(partial(full_sort_topk, batch, trainer.model, loader, 10, config["device"]))
            for batch in in_pieces(users, size)
        )
        rates.append([len(users) / evaluating, len(users) / recommending])
    return tuple(np.max(rates, axis=0))
