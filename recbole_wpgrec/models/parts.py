"""From RecBole's training batch to the prefixes that the network reads."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from recbole.data.interaction import Interaction

from recbole_wpgrec.data.batches import Prefixes
from recbole_wpgrec.data.histories import Histories, Ints
from recbole_wpgrec.host.windows import HISTORY_END, HISTORY_START, HistoryReader
from recbole_wpgrec.nn.chebyshev import GraphTables
from recbole_wpgrec.nn.graphs import Folds


class Part(NamedTuple):
    """The rows of a batch whose users are in one fold."""

    places: Ints  # of the rows in the batch
    prefixes: Prefixes  # their distinct histories
    rows: Ints  # each row's place among those
    graph: GraphTables | None  # without the fold


def parts_by_fold(
    batch: Interaction, users: Ints, read: HistoryReader, folds: Folds, training: Histories
) -> Iterator[Part]:
    """Rows that are prefixes of the `training` histories share their work. Others do not."""
    histories, owners, sizes = training, users, _prefix_sizes(batch, users, read, training)
    if sizes is None:
        histories = read(batch)
        owners, sizes = np.arange(len(histories)), histories.lengths
    window, run_size = folds.network.window, folds.network.settings.prefixes_per_run
    ends = histories.offsets[owners] + sizes
    order = np.argsort(ends, kind="stable")
    for fold in np.unique(folds.of_user[users]):
        places = order[folds.of_user[users[order]] == fold]
        _, distinct, rows = np.unique(ends[places], return_index=True, return_inverse=True)
        some = places[distinct]
        prefixes = Prefixes.of(histories, owners[some], sizes[some], window, run_size)
        yield Part(places, prefixes, rows, folds.tables(fold))


def _prefix_sizes(
    batch: Interaction, users: Ints, read: HistoryReader, training: Histories
) -> Ints | None:
    """How many training items each row has seen; None if a row was made or changed by hand."""
    if HISTORY_START not in batch:
        return None
    fields = HISTORY_START, HISTORY_END, read.item_field, read.length_field
    starts, ends, windows, lengths = (batch[field].cpu().numpy() for field in fields)
    steps = np.arange(windows.shape[1])
    unchanged = (
        np.array_equal(starts, training.offsets[users])
        and np.all(ends <= training.offsets[users + 1])
        and np.array_equal(lengths, np.minimum(ends - starts, len(steps)))
        and np.array_equal(
            windows,
            training.items.take((ends - lengths)[:, None] + steps, mode="clip")
            * (steps < lengths[:, None]),
        )
    )
    return ends - starts if unchanged else None
