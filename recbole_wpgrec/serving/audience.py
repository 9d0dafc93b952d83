"""Whom lists are made for: the users' ids, and their histories as the model reads them."""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from recbole_wpgrec.data.cells import Source
from recbole_wpgrec.data.histories import Histories, Times
from recbole_wpgrec.data.logs import read_log
from recbole_wpgrec.data.options import ReadOptions
from recbole_wpgrec.data.values import id_index, listed_ids
from recbole_wpgrec.data.visits import as_visits
from recbole_wpgrec.errors import InputError
from recbole_wpgrec.nn.evidence.dated import Clock
from recbole_wpgrec.serving.catalogue import Numbering

logger = logging.getLogger(__name__)

type HistorySource = Source | Mapping[Any, Iterable[object]]


class Audience(NamedTuple):
    user_ids: np.ndarray
    histories: Histories  # empty for a user of whom nothing is known

    def choose(self, users: Iterable[object]) -> Audience:
        """Those of `users`, in that order."""
        asked = listed_ids(users, "users").to_numpy()
        places = id_index(self.user_ids).get_indexer(asked)
        lengths = self.histories.lengths[places] * (places >= 0)
        return Audience(asked, self.histories.stretches(self.histories.offsets[places], lengths))


@dataclass(frozen=True)
class Memory:
    """What a model knows of its users. Its histories have times if it reads visits."""

    users: Numbering
    items: Numbering
    histories: Histories

    def audience(
        self,
        source: HistorySource | None,
        users: Iterable[object] | None,
        append: bool,
        options: ReadOptions,
    ) -> Audience:
        if source is None:
            if append:
                raise InputError("--append needs --histories, the rows to add")
            return self.known(users)
        if users is not None and not append:
            raise InputError("Give either histories or known users, not both, or else --append")
        given = self._read(source, options)
        if append:
            given = self._appended(given if users is None else given.choose(users))
        user_ids, histories = self.users.as_stored(given.user_ids), given.histories
        return Audience(user_ids, histories if histories.times is None else as_visits(histories))

    def known(self, users: Iterable[object] | None = None) -> Audience:
        """`users`, or all in the order of their ids."""
        if users is None:
            numbers = self.users.in_order()
            return Audience(self.users.ids[numbers], self.histories.take(numbers))
        asked = listed_ids(users, "users").to_numpy()
        return Audience(self.users.as_stored(asked), self.histories.take(self.users.numbers(asked)))

    def _read(self, source: HistorySource, options: ReadOptions) -> Audience:
        times = None
        if isinstance(source, Mapping):
            if not all(map(pd.api.types.is_list_like, source.values())):
                raise InputError("histories: expected a list of items for each user")
            lists = [list(items) for items in source.values()]
            user_ids, lengths = listed_ids(source, "users").to_numpy(), [*map(len, lists)]
            items = self.items.numbers(listed_ids(chain.from_iterable(lists), "histories"))
        else:
            log = read_log(source, options)
            users, user_ids = pd.factorize(log.rows.user_id.to_numpy())
            order = np.lexsort((log.rows.timestamp, users))
            items, lengths = (
                self.items.numbers(log.rows.item_id)[order],
                np.bincount(users).tolist(),
            )
            if log.has_real_times and self.histories.times is not None:
                times = log.rows.timestamp.to_numpy(float)[order]
        if unknown := np.sum(items == 0):
            counts = f"{unknown:,}", f"{len(items):,}"
            logger.warning("Skipped %s of %s rows, whose item is unknown", *counts)
        histories = Histories.from_lengths(items, np.array(lengths, np.int64), times)
        return Audience(user_ids, histories.only(items > 0))

    def _appended(self, given: Audience) -> Audience:
        """Rows with times take their place in time. Those without come last, as visits of one."""
        old, new = self.histories.take(self.users.numbers(given.user_ids)), given.histories
        owners, items = np.append(old.owners, new.owners), np.append(old.items, new.items)
        if old.times is None:
            order, times = np.argsort(owners, kind="stable"), None
        else:
            times = np.append(old.times, self._times_of(new))
            order = np.lexsort((times, owners))
            times = times[order]
        joined = Histories.from_lengths(items[order], old.lengths + new.lengths, times)
        return Audience(given.user_ids, joined)

    def _times_of(self, new: Histories) -> Times:
        if new.times is not None:
            return new.times
        return self._clock.end + self._clock.gap * (new.lengths[new.owners] - new.rows_after)

    @cached_property
    def _clock(self) -> Clock:
        return Clock.of(self.histories)
