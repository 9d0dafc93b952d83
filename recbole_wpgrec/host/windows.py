"""Sequential rows that point into the log, and get their windows only when they are batched."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from recbole.config import Config
from recbole.data.interaction import Interaction
from torch import Tensor

from recbole_wpgrec.data.histories import Histories, Ints, Times, spans
from recbole_wpgrec.data.split import LiveSplit, Split

HISTORY_START, HISTORY_END = "history_start", "history_end"
VISIT_START = "visit_start"  # where a query's visit begins in the whole log


class WindowedRows(Interaction):
    """A row's history is `source[HISTORY_START : HISTORY_END]`, for each of `sources`.

    Indexing by rows gives an ordinary batch. A list field asked for by name, as a few of
    RecBole's models do, is built for all rows once.
    """

    def __init__(self, columns: dict[str, Tensor], sources: dict[str, Tensor], window: int) -> None:
        super().__init__(columns)
        self.sources, self.window = sources, window

    def __contains__(self, field: str) -> bool:
        return field in self.sources or super().__contains__(field)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, str):
            if index in self.sources and index not in self.interaction:
                self[index] = self._windows(index, self.interaction)
            return self.interaction[index]
        columns = {field: column[index] for field, column in self.interaction.items()}
        return Interaction(
            columns | {field: self._windows(field, columns) for field in self.sources}
        )

    def _windows(self, field: str, columns: dict[str, Tensor]) -> Tensor:
        start, end = columns[HISTORY_START][..., None], columns[HISTORY_END][..., None]
        positions = torch.maximum(start, end - self.window) + torch.arange(self.window)
        windows = self.sources[field][torch.minimum(positions, end - 1)]
        windows[positions >= end] = 0
        return windows


@dataclass(frozen=True)
class HistoryReader:
    """Gives a model the whole history of each row of a batch, however short the window is."""

    item_field: str
    length_field: str
    items: Ints
    times: Times | None
    log: Histories | None  # under a cut in time, with the items that do not train

    @classmethod
    def of(cls, config: Config, split: Split, rows: Ints) -> Self:
        fields = config["ITEM_ID_FIELD"] + config["LIST_SUFFIX"], config["ITEM_LIST_LENGTH_FIELD"]
        if isinstance(split, LiveSplit) and split.times is not None:
            return cls(*fields, split.items[rows], split.times[rows], split.log)
        return cls(*fields, split.items[rows], None, None)

    def __call__(self, batch: Interaction, untrained: bool = False) -> Histories:
        """With `untrained`, a query's history keeps the items that are beyond the catalogue."""
        if untrained and self.log is not None and VISIT_START in batch:
            ends = batch[VISIT_START].cpu().numpy()
            starts = self.log.offsets[np.searchsorted(self.log.offsets, ends) - 1]
            return self.log.stretches(starts, ends - starts)
        windows, lengths = batch[self.item_field], batch[self.length_field]
        histories = _whole_histories(batch, windows, lengths, self.items)
        if self.times is None or HISTORY_START not in batch:
            return histories
        times = self.times[spans(batch[HISTORY_START].cpu().numpy(), histories.lengths)]
        return Histories(histories.items, histories.offsets, times)


def _whole_histories(
    batch: Interaction, windows: Tensor, window_lengths: Tensor, source: Ints
) -> Histories:
    """Return each row's window, after the older items that the row points to, if it does."""
    lengths = window_lengths.cpu().numpy()
    if not lengths.all():
        raise ValueError("a history must hold at least one item")
    recent = windows.cpu().numpy()[np.arange(windows.shape[1]) < lengths[:, None]]
    if HISTORY_START not in batch:
        return Histories.from_lengths(recent, lengths)
    starts, ends = batch[HISTORY_START].cpu().numpy(), batch[HISTORY_END].cpu().numpy()
    older = np.maximum(ends - starts - windows.shape[1], 0)
    histories = Histories.from_lengths(np.empty((older + lengths).sum(), np.int64), older + lengths)
    histories.items[spans(histories.offsets[:-1], older)] = source[spans(starts, older)]
    histories.items[spans(histories.offsets[:-1] + older, lengths)] = recent
    return histories
