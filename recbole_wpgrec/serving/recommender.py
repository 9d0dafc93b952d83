"""A saved model that makes lists."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from recbole_wpgrec import folders, parallel
from recbole_wpgrec.data.cells import Source
from recbole_wpgrec.data.histories import Histories, Ints, in_pieces
from recbole_wpgrec.data.logs import ReadOptions, read_histories, read_items
from recbole_wpgrec.data.values import listed_ids
from recbole_wpgrec.errors import InputError
from recbole_wpgrec.evaluation.ranking import exclude, list_table, pairs, rows_at_once, top_k
from recbole_wpgrec.experiments.fit import HELD_OUT, fit
from recbole_wpgrec.host.assembly import Files, merge_settings
from recbole_wpgrec.runtime import logging_to_stderr, require_count, torch_threads
from recbole_wpgrec.serving.saved import SavedModel

logger = logging.getLogger(__name__)


class Recommender:
    """Comes from `fit` or `load`. docs/recommending.md explains each argument."""

    def __init__(self, saved: SavedModel) -> None:
        self.saved, self.scorer, self.histories = saved, saved.scorer(), saved.histories()
        self.user_ids = np.array(saved.user_ids, dtype=object)
        self.item_ids = np.array(saved.item_ids, dtype=object)

    @classmethod
    def fit(
        cls,
        log: Source,
        *,
        out: str | Path | None = None,
        resume: bool = False,
        overwrite: bool = False,
        core: int | None = None,
        threads: int | None = None,
        config_files: Files = None,
        config_dict: dict[str, Any] | None = None,
        **settings: Any,
    ) -> Self:
        """Measure WPGRecPlus on held-out rows of a frame or a file, then train it on all rows."""
        parallel.require_alone("fit")
        folder = folders.claim(out, resume, overwrite)
        folders.claim(folder and folder / HELD_OUT, resume, overwrite)
        settings = merge_settings(config_files, config_dict, settings)
        with logging_to_stderr(), torch_threads(threads):
            return cls(fit(log, folder, resume, core, settings))

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Open the folder that `fit`, `save` or `wpgrec run` wrote."""
        saved = SavedModel.load(path)
        try:
            return cls(saved)
        except (KeyError, TypeError, RuntimeError) as error:  # a part is missing or misshapen
            raise InputError(f"The model in {path} is damaged: {error}") from None

    def save(self, path: str | Path, overwrite: bool = False) -> None:
        folders.claim(path, overwrite=overwrite)
        self.saved.save(Path(path))
        folders.forget_run(Path(path))

    @property
    def held_out(self) -> pd.DataFrame:
        """The test figures of the model, and of popularity, before it trained on all rows."""
        return pd.DataFrame(self.saved.held_out).T

    def recommend(
        self,
        histories: Source | Mapping[Any, Iterable[object]] | None = None,
        k: int = 10,
        **options: Any,
    ) -> pd.DataFrame:
        """Return `user_id, rank, item_id, score` for a log of `histories`, or the known users.

        `options` are those of `batches`.
        """
        return pd.concat(self.batches(histories, k, **options), ignore_index=True)

    def batches(
        self,
        histories: Source | Mapping[Any, Iterable[object]] | None = None,
        k: int = 10,
        *,
        users: Iterable[object] | None = None,
        items: Source | Iterable[object] | None = None,
        titles: Source | Mapping[Any, str] | None = None,
        exclude_history: bool | None = None,
        **reading: Any,
    ) -> Iterator[pd.DataFrame]:
        """Yield the lists of `recommend`, a bounded number of users at a time."""
        k = min(require_count("topk", k), len(self.item_ids) - 1)
        options = ReadOptions.read(reading)
        if exclude_history is None:
            exclude_history = self.saved.config["exclude_history"]
        if not isinstance(exclude_history, bool):
            raise InputError(f"exclude_history = {exclude_history!r}: expected true or false")
        if histories is None:
            user_ids, chosen = self.known_histories(users)
        elif users is not None:
            raise InputError("Give either histories or known users, not both")
        else:
            user_ids, chosen = self._new_histories(*read_histories(histories, options))
        if not len(chosen):
            raise InputError("There is no user to make a list for")
        barred = None if items is None else self._barred(items, options)
        names = None if titles is None else self.titles(titles, options)

        for rows in in_pieces(np.arange(len(chosen)), rows_at_once(len(self.item_ids))):
            batch = chosen.take(rows)
            scores = exclude(self._scores(batch), pairs(batch) if exclude_history else None)
            if barred is not None:
                scores.masked_fill_(barred, -torch.inf)
            values, best = (tensor.numpy() for tensor in top_k(scores, k))
            table = list_table(user_ids[rows], self.item_ids, best, values)
            if names is not None:
                table["title"] = names[best[best > 0]]
            if histories is not None:
                table["source"] = np.where(batch.lengths, "model", "popular")[best.nonzero()[0]]
            yield table

    def known_histories(self, users: Iterable[object] | None) -> tuple[np.ndarray, Histories]:
        """The ids and histories of `users`, or of all in the order of their ids."""
        if users is None:
            numbers = 1 + np.argsort(self.user_ids[1:])
        else:
            asked = listed_ids(users, "users")
            numbers = 1 + self._user_index.get_indexer(asked)
            if not numbers.all():
                raise InputError(
                    f"The model does not know the user {asked[numbers.argmin()]!r}; "
                    "recommend takes the history of a new one with --histories"
                )
        return self.user_ids[numbers], self.histories.take(numbers)

    def titles(self, titles: Source | Mapping[Any, str], options: ReadOptions) -> np.ndarray:
        """Each item's title, or "" if it has none."""
        if isinstance(titles, Mapping):
            titles = pd.DataFrame({"item_id": titles.keys(), "title": titles.values()})
        table = read_items(titles, options, with_titles=True).dropna()
        names = np.full(len(self.item_ids), "", dtype=object)
        names[self.item_numbers(table.item_id)] = table.title
        if missing := np.sum(names[1:] == ""):
            logger.warning("%s of %s items have no title", f"{missing:,}", f"{len(names) - 1:,}")
        return names

    def _new_histories(
        self, user_ids: np.ndarray, item_ids: np.ndarray, lengths: Ints
    ) -> tuple[np.ndarray, Histories]:
        items = self.item_numbers(item_ids)
        histories = Histories.from_lengths(items, lengths).only(items > 0)
        if unknown := np.sum(items == 0):
            logger.warning(
                "Skipped %s of %s rows, whose item is unknown. Histories left empty, which get "
                "the popular items: %s",
                *(f"{count:,}" for count in (unknown, len(items), np.sum(histories.lengths == 0))),
            )
        return user_ids, histories

    def _barred(self, items: Source | Iterable[object], options: ReadOptions) -> Tensor:
        is_table = isinstance(items, str | Path | pd.DataFrame)
        allowed = read_items(items, options).item_id if is_table else listed_ids(items, "items")
        numbers = self.item_numbers(allowed)
        if not numbers.any():
            raise InputError(
                f"The model knows none of the allowed items: {allowed.head(3).tolist()}"
            )
        if unknown := np.sum(numbers == 0):
            logger.warning(
                "Skipped %d of %d allowed items, which are unknown", unknown, len(numbers)
            )
        barred = torch.ones(len(self.item_ids), dtype=torch.bool)
        barred[numbers] = False
        return barred

    def _scores(self, histories: Histories) -> Tensor:
        """An empty history scores each item by its share of all interactions."""
        if histories.lengths.all():
            return self.scorer.scores(histories)
        scores = self._popularity.repeat(len(histories), 1)
        if len(rows := np.flatnonzero(histories.lengths)):
            scores[rows] = self.scorer.scores(histories.take(rows))
        return scores

    def item_numbers(self, items: pd.Series | np.ndarray) -> Ints:
        """0 for an unknown item."""
        return 1 + self._item_index.get_indexer(items)

    @cached_property
    def _user_index(self) -> pd.Index:
        return pd.Index(self.user_ids[1:])

    @cached_property
    def _item_index(self) -> pd.Index:
        return pd.Index(self.item_ids[1:])

    @cached_property
    def _popularity(self) -> Tensor:
        counts = np.bincount(self.histories.items, minlength=len(self.item_ids))
        return torch.from_numpy(counts / counts.sum()).float()
