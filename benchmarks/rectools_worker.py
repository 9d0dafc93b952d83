"""Trains RecTools' SASRec with a full softmax, and prints each answer as a line of JSON.

    python rectools_worker.py LOG THREADS SETTINGS curve SECONDS
    python rectools_worker.py LOG THREADS SETTINGS single USERS

SETTINGS are its model's keywords, as JSON.
It runs in RecTools' environment, so it imports nothing of ours.
"""

import json
import logging
import sys
import time
import warnings
from statistics import median
from typing import Self

import numpy as np
import pandas as pd
import torch
from pytorch_lightning import Callback, Trainer, seed_everything
from rectools.dataset import Dataset
from rectools.models import SASRecModel

LIST_LENGTH = 20


class Reporter(Callback):
    """Reports every user's list after each epoch. Its clock stands still meanwhile."""

    def __init__(self, dataset: Dataset, limit: float) -> None:
        self.dataset, self.limit, self.started = dataset, limit, time.perf_counter()
        self.model: SASRecModel

    def __deepcopy__(self, _: dict) -> Self:  # RecTools copies its trainer
        return self

    def on_train_batch_end(self, trainer: Trainer, *_: object) -> None:
        trainer.should_stop = time.perf_counter() - self.started > self.limit

    def on_train_epoch_end(self, _: Trainer, module: torch.nn.Module) -> None:
        seconds, users = time.perf_counter() - self.started, self.dataset.user_id_map.external_ids
        self.model.is_fitted = True
        table = self.model.recommend(users, self.dataset, LIST_LENGTH, filter_viewed=True)
        lists = np.zeros((len(users), LIST_LENGTH), int)
        lists[table["user_id"], table["rank"] - 1] = table["item_id"]
        print(json.dumps({"seconds": seconds, "lists": lists.tolist()}), flush=True)
        input()
        module.train()
        self.started = time.perf_counter() - seconds


def sasrec(settings: dict, **options: object) -> SASRecModel:
    quiet = {"enable_progress_bar": False, "enable_model_summary": False, "logger": False}
    trainer = Trainer(devices=1, enable_checkpointing=False, **quiet, **options)
    return SASRecModel(loss="softmax", get_trainer_func=lambda: trainer, **settings)


def single(dataset: Dataset, settings: dict, count: int) -> None:
    model, times = sasrec(settings, max_steps=2).fit(dataset), []
    for user in np.random.default_rng(0).choice(dataset.user_id_map.external_ids, count):
        started = time.perf_counter()
        model.recommend([user], dataset, 10, filter_viewed=True)
        times.append(time.perf_counter() - started)
    print(json.dumps({"seconds": median(times)}), flush=True)


def main(path: str, threads: str, settings: str, task: str, amount: str) -> None:
    warnings.simplefilter("ignore")
    logging.disable(logging.INFO)
    torch.set_num_threads(int(threads))
    seed_everything(42)
    log = pd.DataFrame(dict(np.load(path)))
    dataset = Dataset.construct(log.assign(weight=1, datetime=pd.to_datetime(log.index, unit="s")))
    if task == "single":
        single(dataset, json.loads(settings), int(amount))
    else:
        reporter = Reporter(dataset, float(amount))
        reporter.model = sasrec(json.loads(settings), max_epochs=-1, callbacks=[reporter])
        reporter.model.fit(dataset)


if __name__ == "__main__":
    main(*sys.argv[1:])
