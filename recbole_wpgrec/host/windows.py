"""Sequential rows that point into the log, and get their windows only when they are batched."""

from typing import Any

import numpy as np
import torch
from recbole.data.interaction import Interaction
from torch import Tensor

from recbole_wpgrec.data.histories import Histories, Ints, spans

HISTORY_START, HISTORY_END = "history_start", "history_end"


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


def whole_histories(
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
