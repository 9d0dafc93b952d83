"""Time a training epoch of WPGRec beside RecBole's SASRec: same data, window and threads.

    python benchmarks/epoch.py --datasets=lastfm,beauty,sports,ml-1m --threads=1

WPGRec trains a whole epoch, with all stages on. SASRec runs on RecBole's own loader and trainer,
at the faster of two batch sizes; its epoch is extrapolated from `--rows` rows (0 for all).
Each figure comes from a fresh process, as one model's run slows the next one's.
"""

import argparse
import sys
import time
import warnings
from collections.abc import Iterable
from concurrent.futures import ProcessPoolExecutor
from itertools import islice

import torch
from recbole.config import Config
from recbole.data import create_dataset, data_preparation
from recbole.trainer import Trainer

from recbole_wpgrec.host.assembly import configure, create_trainer, load_data
from recbole_wpgrec.runtime import reuse_freed_memory

SASREC_BATCH_SIZES = (256, 2048)  # the BSARec paper's, and RecBole's default


def timed(trainer: Trainer, batches: Iterable) -> float:
    started = time.perf_counter()
    trainer._train_epoch(batches, 0)  # it returns the loss, so a GPU has finished too
    return time.perf_counter() - started


def set_up(threads: int) -> None:
    del sys.argv[1:]  # RecBole would read them
    warnings.simplefilter("ignore", FutureWarning)
    torch.set_num_threads(threads)
    reuse_freed_memory()  # as in our training loop; both models gain


def wpgrec_epoch(name: str, data_path: str) -> tuple[float, int]:
    """Return the seconds of an epoch, and its rows."""
    config = configure("WPGRec", name, {"data_path": data_path})
    train_data = load_data(config)[0]
    return timed(create_trainer(config, train_data.dataset), train_data), len(train_data.dataset)


def sasrec_epoch(name: str, data_path: str, rows: int) -> tuple[float, int]:
    ours = configure("WPGRec", name, {"data_path": data_path})
    settings = {
        "exact_protocol": False,
        "data_path": data_path,
        "load_col": {"inter": ["user_id", "item_id", "timestamp"]},
        "MAX_ITEM_LIST_LENGTH": ours["MAX_ITEM_LIST_LENGTH"],
        "train_neg_sample_args": None,
    }
    config = Config("SASRec", ours.dataset, config_dict=settings)
    stock_loader = data_preparation(config, create_dataset(config))[0]
    dataset, seconds = stock_loader.dataset, []
    for size in SASREC_BATCH_SIZES:
        config["train_batch_size"] = size
        loader = type(stock_loader)(config, dataset, None, shuffle=True)
        trainer = create_trainer(config, loader.dataset)
        timed(trainer, islice(loader, 1))  # warm up
        steps = min(-(-rows // size) or len(loader), len(loader))
        seconds.append(
            timed(trainer, islice(loader, steps)) * len(dataset) / min(steps * size, len(dataset))
        )
    return min(seconds), len(dataset)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--datasets", default="ml-100k")
    parser.add_argument("--data_path", default="dataset")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rows", type=int, default=4096)
    arguments = parser.parse_args()
    pool = ProcessPoolExecutor(1, None, set_up, (arguments.threads,), max_tasks_per_child=1)

    print("| dataset | rows an epoch | SASRec (s) | WPGRec (s) | ratio |")
    print("| --- | --- | --- | --- | --- |")
    for dataset in arguments.datasets.split(","):
        where = dataset, arguments.data_path
        ours, rows = pool.submit(wpgrec_epoch, *where).result()
        theirs, their_rows = pool.submit(sasrec_epoch, *where, arguments.rows).result()
        if rows != their_rows:
            sys.exit(f"{dataset}: the two models do not train on equally many rows")
        print(
            f"| {dataset} | {rows:,} | {theirs:,.0f} | {ours:.1f} | {theirs / ours:.1f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
