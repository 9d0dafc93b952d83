"""Batches in which the prefixes of one window lie together, so that one pass serves them all."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from recbole.data.dataloader import TrainDataLoader
from recbole.data.dataset import Dataset
from recbole.data.interaction import Interaction
from recbole.data.transform import Equal

from recbole_wpgrec.data.histories import Ints, in_pieces
from recbole_wpgrec.host.windows import HISTORY_END, HISTORY_START, WindowedRows

CARRIER = "carrier_row"  # for each row of a batch, the row whose window begins with its own


def _least_context(window: int) -> int:
    """How many items a row sees, at least, of a history that is longer than the window."""
    return max(window // 4, 1)


def has_plain_windows(loader: TrainDataLoader) -> bool:
    """Whether a batch's windows are the stretches of the log that its rows point to."""
    dataset = loader._dataset
    return type(loader.transform) is Equal and type(dataset).__getitem__ is Dataset.__getitem__


def assign_passes(rows: WindowedRows, rng: np.random.Generator | None) -> Ints:
    """Number the rows' passes from 0.

    A user's rows whose history fits the window share one pass. The later ones are cut into
    passes whose windows overlap, at places that `rng` draws.
    """
    starts, ends = rows[HISTORY_START].numpy(), rows[HISTORY_END].numpy()
    stride = rows.window - _least_context(rows.window) + 1
    origins, users = np.unique(starts, return_inverse=True)
    shifts = rng.integers(stride, size=len(origins))[users] if rng else 0
    surplus = ends - starts - rows.window
    blocks = np.where(surplus > 0, (surplus - 1 + shifts) // stride + 1, 0)
    return np.unique(users * (blocks.max() + 1) + blocks, return_inverse=True)[1]


def shared_batch(loader: TrainDataLoader, rows: Ints, passes: Ints) -> Interaction:
    """RecBole's batch of `rows`, with each window made to begin where its carrier's does.

    `passes` holds the pass of each of `rows`. The carrier is a pass's row of longest history.
    """
    dataset, batch = loader._dataset, loader.collate_fn(rows)
    log, starts, ends = dataset.inter_feat, batch[HISTORY_START], batch[HISTORY_END]
    order = np.lexsort((ends[: len(rows)].numpy(), passes))
    passes = np.tile(passes, len(batch) // len(rows))  # RecBole repeats the rows for each negative
    first = torch.from_numpy(order[np.searchsorted(passes[order], passes)])
    carriers = torch.from_numpy(order[np.searchsorted(passes[order], passes, "right") - 1])

    fits = ends[carriers] - starts <= log.window
    starts = torch.where(fits, starts, ends[first] - _least_context(log.window))
    windows = WindowedRows({HISTORY_START: starts, HISTORY_END: ends}, log.sources, log.window)
    for field in log.sources:
        batch[field] = windows[field]
    batch[dataset.item_list_length_field], batch[CARRIER] = ends - starts, carriers
    return batch


@dataclass(frozen=True)
class SharedBatches:
    """An epoch of the loader's rows in batches of the loader's size, shuffled pass by pass."""

    loader: TrainDataLoader
    seed: int

    def __len__(self) -> int:
        return len(self.loader)

    def __iter__(self) -> Iterator[Interaction]:
        rng = np.random.default_rng(self.seed) if self.loader.shuffle else None
        passes = assign_passes(self.loader._dataset.inter_feat, rng)
        if rng:
            passes = rng.permutation(passes.max() + 1)[passes]
        for rows in in_pieces(np.argsort(passes, kind="stable"), self.loader.step):
            yield shared_batch(self.loader, rows, passes[rows])
