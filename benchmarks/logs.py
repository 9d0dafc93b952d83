"""Generated logs, with skewed popularity and activity."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

_FAMILIAR = 0.5  # the share of rows whose item is near the row before


class Size(NamedTuple):
    interactions: int
    users: int
    items: int

    def __str__(self) -> str:
        return f"{self.interactions:,} rows, {self.users:,} users, {self.items:,} items"


def write_log(size: Size, path: Path) -> Path:
    """Every user and item appears, and one user has a hundredth of all rows."""
    rng = np.random.default_rng(0)
    heavy, activity = size.interactions // 100, rng.lognormal(size=size.users - 1)
    spare = size.interactions - heavy - 5 * len(activity)
    lengths = [heavy, *(5 + rng.multinomial(spare, activity / activity.sum()))]
    popularity = 1 / np.arange(10, size.items + 10)
    items = rng.choice(size.items, size.interactions, p=popularity / popularity.sum())
    near = (np.roll(items, 1) + rng.integers(1, 9, len(items))) % size.items
    items = np.where(rng.random(len(items)) < _FAMILIAR, near, items)
    items[rng.choice(len(items), size.items, replace=False)] = np.arange(size.items)
    users, times = np.repeat(np.arange(size.users), lengths), 1_600_000_000 + np.arange(len(items))
    pd.DataFrame({"user_id": users, "item_id": items, "timestamp": times}).to_csv(path, index=False)
    return path
