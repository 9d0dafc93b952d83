"""A saved model that makes lists."""

import logging
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from recbole_wpgrec import folders
from recbole_wpgrec.data.cells import Source
from recbole_wpgrec.data.histories import Histories, Ints, in_pieces
from recbole_wpgrec.data.items import read_item_table
from recbole_wpgrec.data.options import ReadOptions
from recbole_wpgrec.data.values import listed_ids
from recbole_wpgrec.errors import InputError
from recbole_wpgrec.evaluation.ranking import exclude, list_table, pairs, rows_at_once, top_k
from recbole_wpgrec.evaluation.rules import Trending
from recbole_wpgrec.runtime import require_count
from recbole_wpgrec.serving.audience import HistorySource, Memory
from recbole_wpgrec.serving.catalogue import ItemList, Items, Numbering, Titles
from recbole_wpgrec.serving.saved import SavedModel
from recbole_wpgrec.serving.verdict import describe
lazy from recbole_wpgrec.experiments.fit import fit

logger = logging.getLogger(__name__)


class Recommender:
    """Comes from `fit` or `load`, and can serve many threads at once.

    docs/recommending.md explains each argument.
    """

    def __init__(self, saved: SavedModel, model: type | None = None) -> None:
        self.saved, self.model_class, self.scorer = saved, model, saved.scorer(model)
        self.items = Items(saved.item_ids)
        self.memory = Memory(Numbering(saved.user_ids), self.items, saved.histories())

    @classmethod
    def fit(cls, log: Source, **options: Any) -> Self:
        """Measure WPGRecPlus on the newest rows of a frame or a file, then train it on all rows."""
        return cls(*fit(log, **options))

    @classmethod
    def load(cls, path: str | Path, model: type | None = None) -> Self:
        """Open the folder that `fit`, `save` or `wpgrec run` wrote. A subclass needs its class."""
        saved = SavedModel.load(path)
        try:
            return cls(saved, model)
        except (KeyError, TypeError, RuntimeError) as error:  # a part is missing or misshapen
            cause = f"does not fit the class {model.__name__}" if model else "is damaged"
            raise InputError(f"The model in {path} {cause}: {error}") from None

    def save(self, path: str | Path, overwrite: bool = False) -> None:
        with folders.claim(path, overwrite=overwrite) as folder:
            assert folder is not None
            folder.begin()
            self.saved.save(folder.draft)
            folder.commit()

    @property
    def held_out(self) -> pd.DataFrame:
        """The test figures of the model and of the simple rules, before it trained on all rows."""
        return pd.DataFrame(self.saved.held_out).T

    @property
    def report(self) -> str:
        """What `fit` prints: `held_out`, how it was measured, and how far the model leads."""
        return describe(self.held_out, self.saved.verdict)

    def with_items(self, item_features: Source, **reading: Any) -> Self:
        """The same model with a newer table of items, whose new ones it can list at once."""
        if (content := self.saved.content()) is None:
            raise InputError("This model reads no item features: fit it with --item_features")
        table = read_item_table(item_features, ReadOptions.read(reading), content.encoder.kinds)
        new_ids = table.new_ids(self.saved.item_ids[1:]).tolist()
        logger.info("%s has %d items, %d of them new", table.name, len(table.ids), len(new_ids))
        content = content.updated(table, self.saved.item_ids + new_ids)
        return type(self)(self.saved.with_content(content, new_ids), self.model_class)

    def recommend(
        self, histories: HistorySource | None = None, k: int = 10, **options: Any
    ) -> pd.DataFrame:
        """Return `user_id, rank, item_id, score` for a log of `histories`, or the known users.

        `options` are those of `batches`.
        """
        return pd.concat(self.batches(histories, k, **options), ignore_index=True)

    def batches(
        self,
        histories: HistorySource | None = None,
        k: int = 10,
        *,
        users: Iterable[object] | None = None,
        append: bool = False,
        items: ItemList | None = None,
        exclude_items: ItemList | None = None,
        item_features: Source | None = None,
        titles: Titles | None = None,
        exclude_history: bool | None = None,
        **reading: Any,
    ) -> Iterator[pd.DataFrame]:
        """Yield the lists of `recommend`, a bounded number of users at a time."""
        model = self if item_features is None else self.with_items(item_features, **reading)
        options = ReadOptions.read(reading)
        if exclude_history is None:
            exclude_history = self.saved.config["exclude_history"]
        if not isinstance(exclude_history, bool):
            raise InputError(f"exclude_history = {exclude_history!r}: expected true or false")
        user_ids, chosen = model.memory.audience(histories, users, append, options)
        if not len(chosen):
            raise InputError("There is no user to make a list for")
        lister = _Lister(model.items, k, items, exclude_items, titles, options)
        fallback = "popular" if self.memory.histories.times is None else "trending"
        _warn(user_ids[chosen.lengths == 0], f"have no known item, and get the {fallback} items")
        marks, unserved = histories is not None or not chosen.lengths.all(), []

        for rows in in_pieces(np.arange(len(chosen)), rows_at_once(len(model.items))):
            batch = chosen.take(rows)
            scores = exclude(model._scores(batch), pairs(batch) if exclude_history else None)
            table, lengths = lister.table(user_ids[rows], scores)
            if marks:
                table["source"] = np.where(batch.lengths, "model", fallback).repeat(lengths)
            unserved.append(user_ids[rows[lengths == 0]])
            yield table
        _warn(np.concatenate(unserved), "get no list, as every item is excluded for them")

    def similar(
        self,
        item: object = None,
        k: int = 10,
        *,
        items: ItemList | None = None,
        exclude_items: ItemList | None = None,
        item_features: Source | None = None,
        titles: Titles | None = None,
        **reading: Any,
    ) -> pd.DataFrame:
        """Return `item_id, rank, similar_item_id, score` for one `item`, several, or each.

        The score is the cosine between the two items' vectors.
        """
        model = self if item_features is None else self.with_items(item_features, **reading)
        lister = _Lister(model.items, k, items, exclude_items, titles, ReadOptions.read(reading))
        vectors, tables = torch.nn.functional.normalize(model.scorer.items), []
        for some in in_pieces(model._item_numbers(item), rows_at_once(len(vectors))):
            scores = model.scorer.without_unlistable(vectors[some] @ vectors.T)
            itself = torch.arange(len(some)), torch.from_numpy(some)
            tables.append(lister.table(model.items.ids[some], exclude(scores, itself))[0])
        names = {"user_id": "item_id", "item_id": "similar_item_id"}
        return pd.concat(tables, ignore_index=True).rename(columns=names)

    def item_vectors(self) -> pd.DataFrame:
        """A row for each item. Its product with a user's vector is the network's score."""
        numbers = self._item_numbers(None)
        index = pd.Index(self.items.ids[numbers], name="item_id")
        return pd.DataFrame(self.scorer.items[numbers].numpy(), index)

    def user_vectors(
        self,
        histories: HistorySource | None = None,
        *,
        users: Iterable[object] | None = None,
        append: bool = False,
        **reading: Any,
    ) -> pd.DataFrame:
        """A row for each user that `recommend` would serve; NaN for one without a known item."""
        user_ids, chosen = self.memory.audience(histories, users, append, ReadOptions.read(reading))
        vectors = np.full((len(chosen), self.scorer.items.shape[1]), np.nan, np.float32)
        if len(rows := np.flatnonzero(chosen.lengths)):
            vectors[rows] = self.scorer.users(chosen.take(rows)).numpy()
        return pd.DataFrame(vectors, pd.Index(user_ids, name="user_id"))

    def _item_numbers(self, items: object) -> Ints:
        """Of `items`, or of all that can be listed, in the order of their ids."""
        if items is None:
            numbers = self.items.in_order()
            return numbers[np.isin(numbers, self.scorer.known)]
        asked = listed_ids(items, "item")
        numbers = self.items.numbers(asked)
        if not len(numbers):
            raise InputError("There is no item to make a list for")
        if len(unknown := asked[~np.isin(numbers, self.scorer.known)]):
            raise InputError(f"The model does not know the item {unknown.iloc[0]!r}")
        return numbers

    def _scores(self, histories: Histories) -> Tensor:
        if histories.lengths.all():
            return self.scorer.scores(histories)
        scores = self._fallback.repeat(len(histories), 1)
        if len(rows := np.flatnonzero(histories.lengths)):
            scores[rows] = self.scorer.scores(histories.take(rows))
        return scores

    @cached_property
    def _fallback(self) -> Tensor:
        """For an empty history: each item's share of the newest rows or, without times, of all."""
        known = self.memory.histories
        if known.times is None:
            weights: np.ndarray = np.bincount(known.items, minlength=len(self.items))
        else:
            weights = Trending(known, len(self.items)).trend
        return self.scorer.without_unlistable(torch.tensor(weights / weights.sum())[None].float())


class _Lister:
    """Turns scores into a table of lists, as a caller asked for them."""

    def __init__(
        self,
        items: Items,
        k: int,
        allowed: ItemList | None,
        excluded: ItemList | None,
        titles: Titles | None,
        options: ReadOptions,
    ) -> None:
        self.ids, self.k = items.ids, min(require_count("topk", k), len(items) - 1)
        self.barred = torch.from_numpy(items.barred(allowed, excluded, options))
        self.titles = None if titles is None else items.titles(titles, options)

    def table(self, owners: np.ndarray, scores: Tensor) -> tuple[pd.DataFrame, Ints]:
        """The lists of `owners`, and the length of each."""
        if self.barred.any():
            scores.masked_fill_(self.barred, -torch.inf)
        values, best = (tensor.numpy() for tensor in top_k(scores, self.k))
        table = list_table(owners, self.ids, best, values)
        if self.titles is not None:
            table["title"] = self.titles[best[best > 0]]
        return table, np.count_nonzero(best, axis=1)


def _warn(user_ids: np.ndarray, fate: str) -> None:
    if len(user_ids):
        count, examples = f"{len(user_ids):,}", user_ids[:3].tolist()
        logger.warning("%s of the users, such as %s, %s", count, examples, fate)
