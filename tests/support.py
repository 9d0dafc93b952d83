"""Generated data and small settings for the tests."""

from pathlib import Path

import numpy as np
import pandas as pd

from recbole_wpgrec.data.histories import Histories
from recbole_wpgrec.files import PROPERTIES, read_yaml
from recbole_wpgrec.host.assembly import configure, create_trainer, load_data
from recbole_wpgrec.nn.settings import WPGRecSettings

QUICK = {"epochs": 2, "MAX_ITEM_LIST_LENGTH": 6, "train_batch_size": 64, "show_progress": False}
DAY = 86_400


def random_log(users=40, items=60, seed=0):
    """Walks along a ring of items, with ratings and times over 40 days, in shuffled rows."""
    rng = np.random.default_rng(seed)
    rows = []
    for user in range(users):
        length = rng.integers(5, 17)
        walk = (rng.integers(items) + np.cumsum(rng.choice([1, 1, 1, 2, 3], length))) % items
        times = 1_600_000_000 + np.sort(rng.choice(40 * DAY, length, replace=False))
        ratings = rng.integers(1, 6, length)
        rows += zip([f"u{user}"] * length, [f"i{i}" for i in walk], ratings, times, strict=True)
    log = pd.DataFrame(rows, columns=["user_id", "item_id", "rating", "timestamp"])
    return log.sample(frac=1, random_state=seed, ignore_index=True)


def write_dataset(log, name="toy", root="dataset"):
    path = Path(root, name, f"{name}.inter")
    path.parent.mkdir(parents=True, exist_ok=True)
    header = [f"{column}:{'token' if column.endswith('_id') else 'float'}" for column in log]
    log.to_csv(path, sep="\t", header=header, index=False)
    return path


def sequences(log):
    """Each user's items in time order."""
    return (
        log.sort_values("timestamp", kind="stable").groupby("user_id").item_id.agg(list).to_dict()
    )


def histories_of(*lists):
    items = np.array([item for items in lists for item in items], dtype=np.int64)
    return Histories.from_lengths(items, np.array([len(items) for items in lists]))


def timed(*users):
    """Histories from (item, time) pairs."""
    plain = histories_of(*([item for item, _ in rows] for rows in users))
    times = np.array([time for rows in users for _, time in rows], float)
    return Histories(plain.items, plain.offsets, times)


def as_lists(histories):
    return [part.tolist() for part in np.split(histories.items, histories.offsets[1:-1])]


def wpgrec_settings(**changes):
    defaults = read_yaml(PROPERTIES / "model" / "WPGRec.yaml") | {"MAX_ITEM_LIST_LENGTH": 12}
    defaults["exclude_history"] = True
    small = {"embedding_size": 6, "attention_size": 3, "softmax_precision": "float32"}
    return WPGRecSettings.read(defaults | small | {"dropout_prob": 0.0} | changes)


def assemble(model="WPGRec", dataset="toy", **settings):
    """Return a trainer and the three loaders."""
    config = configure(model, dataset, QUICK | settings)
    loaders = load_data(config)
    return create_trainer(config, loaders.train._dataset), *loaders


def read_lists(folder):
    ids = {"user_id": str, "item_id": str}
    return pd.read_csv(Path(folder, "test_topk.csv"), dtype=ids, keep_default_na=False)
