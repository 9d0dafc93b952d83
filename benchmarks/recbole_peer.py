"""RecBole's own loaders and ranking, timed. Each function runs in a process of its own."""

from collections import deque
from functools import partial

import numpy as np
from recbole.config import Config
from recbole.data import create_dataset, data_preparation
from recbole.utils.case_study import full_sort_topk

from benchmarks.harness import Bench, seconds
from benchmarks.ours import config_of
from recbole_wpgrec.data.histories import in_pieces
from recbole_wpgrec.host.assembly import create_trainer

EVAL_BATCH_SIZES = (256, 4096)  # one that fits the cache, and RecBole's default


def stock_config(bench: Bench) -> Config:
    """RecBole's own reader, loaders and evaluation, with none of the plugin's changes."""
    settings = {
        "exact_protocol": False,
        "data_path": str(bench.data_path),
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


def loading(bench: Bench) -> float:
    config = stock_config(bench)
    return seconds(lambda: deque(stock_loaders(config)[0], 0))


def serving(bench: Bench) -> tuple[float, float]:
    """Return users a second in evaluation and in `full_sort_topk`, at the faster batch size."""
    config = stock_config(bench)
    train_data, stock_loader, _ = stock_loaders(config)
    trainer = create_trainer(config, train_data.dataset)
    dataset, rates = stock_loader.dataset[: bench.users], []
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
