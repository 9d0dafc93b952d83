"""A model's ids of users or items, and what a caller's tables say about them."""

import logging
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from recbole_wpgrec.data.cells import Source
from recbole_wpgrec.data.histories import Ints
from recbole_wpgrec.data.items import read_items
from recbole_wpgrec.data.options import ReadOptions
from recbole_wpgrec.data.queries import Mask
from recbole_wpgrec.data.values import id_index, listed_ids
from recbole_wpgrec.errors import InputError

logger = logging.getLogger(__name__)

type ItemList = Source | Iterable[object]
type Titles = Source | Mapping[Any, str]


class Numbering:
    """`ids[n]` is the id of number n. Number 0 is padding, and stands for any unknown id."""

    def __init__(self, ids: list[str]) -> None:
        self.ids, self._index = np.array(ids, dtype=object), id_index(ids[1:])
        self.numbers(self.ids[-1:])  # pandas builds its table on first use, unsafely for threads

    def __len__(self) -> int:
        return len(self.ids)

    def numbers(self, ids: pd.Series | np.ndarray) -> Ints:
        return 1 + self._index.get_indexer(ids)

    def as_stored(self, ids: np.ndarray) -> np.ndarray:
        """In the model's own spelling, which in format 1 may be `7.0` for `7`."""
        numbers = self.numbers(ids)
        return np.where(numbers, self.ids[numbers], ids)

    def in_order(self) -> Ints:
        """All numbers, in the order of their ids."""
        return 1 + np.argsort(self.ids[1:])


class Items(Numbering):
    def titles(self, titles: Titles, options: ReadOptions) -> np.ndarray:
        """Each item's title, or "" if it has none."""
        if isinstance(titles, Mapping):
            titles = pd.DataFrame({"item_id": titles.keys(), "title": titles.values()})
        table = read_items(titles, options, with_titles=True).dropna()
        names = np.full(len(self), "", dtype=object)
        names[self.numbers(table.item_id)] = table.title
        if missing := np.sum(names[1:] == ""):
            logger.warning("%s of %s items have no title", f"{missing:,}", f"{len(self) - 1:,}")
        return names

    def barred(
        self, allowed: ItemList | None, excluded: ItemList | None, options: ReadOptions
    ) -> Mask:
        """Which items may not be listed."""
        barred = np.full(len(self), allowed is not None)
        if allowed is not None:
            numbers = self._listed(allowed, "items", options)
            if not numbers.any():
                raise InputError("The model knows none of the allowed items")
            barred[numbers] = False
        if excluded is not None:
            barred[self._listed(excluded, "exclude_items", options)] = True
        return barred

    def _listed(self, items: ItemList, name: str, options: ReadOptions) -> Ints:
        is_table = isinstance(items, str | Path | pd.DataFrame)
        ids = read_items(items, options).item_id if is_table else listed_ids(items, name)
        numbers = self.numbers(ids)
        if len(unknown := ids[numbers == 0]):
            logger.warning(
                "Skipped %d of the %d ids in %s, which the model does not know, such as %s",
                len(unknown), len(ids), name, unknown.head(3).tolist(),
            )  # fmt: skip
        return numbers
