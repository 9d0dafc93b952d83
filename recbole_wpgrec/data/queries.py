"""What a model is asked: for a history, the items that come next."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from recbole_wpgrec.data.histories import Histories, Ints, in_pieces, spans
from recbole_wpgrec.data.visits import visit_starts

MOST_VISITS = 20  # of a user

Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Queries:
    """Query `n` shows the oldest `lengths[n]` items that `users[n]` has in `log`.

    Histories stay in the log until a batch needs them, as a user's queries share most of theirs.
    """

    log: Histories
    users: Ints  # ascending
    lengths: Ints
    targets: Histories  # a set for each query
    repeats: Mask  # for each target: it is in the history
    known: Mask  # for each item number: the item is in the catalogue
    is_new: Mask  # for each query: its user has no training row

    @classmethod
    def of_visits(cls, log: Histories, asked: Mask, trains: Mask, known: Mask, most: int) -> Self:
        """A query for each visit that follows a known item, of the entries that are `asked`."""
        starts, sizes = np.unique(visit_starts(log)[asked], return_counts=True)
        users = np.searchsorted(log.offsets, starts, "right") - 1
        origins = log.offsets[users]
        known_before = np.concatenate([[0], np.cumsum(known[log.items])])
        kept = np.flatnonzero(known_before[starts] > known_before[origins])
        kept = kept[_sample(users[kept], most)]

        starts, sizes = starts[kept], sizes[kept]
        places = spans(starts, sizes)
        return cls(
            log=log,
            users=users[kept],
            lengths=starts - origins[kept],
            targets=log.stretches(starts, sizes),
            repeats=log.distinct_before[places + 1] == log.distinct_before[places],
            known=known,
            is_new=~trains[origins[kept]],
        )

    def __len__(self) -> int:
        return len(self.users)

    def take(self, index: Ints) -> Self:
        places = spans(self.targets.offsets[index], self.targets.lengths[index])
        return replace(
            self,
            users=self.users[index],
            lengths=self.lengths[index],
            targets=self.targets.take(index),
            repeats=self.repeats[places],
            is_new=self.is_new[index],
        )

    def of_some_users(self, most: int) -> Ints:
        """The queries of a fixed sample of at most `most` users."""
        users = self.judged_users[_sample(np.zeros_like(self.judged_users), most)]
        return np.flatnonzero(np.isin(self.users, users))

    def whole_histories(self, index: Ints) -> Histories:
        return self.log.stretches(self.log.offsets[self.users[index]], self.lengths[index])

    def histories(self, index: Ints) -> Histories:
        """The histories of the queries at `index`, without the items that are not known."""
        whole = self.whole_histories(index)
        return whole.only(self.known[whole.items])

    def batches(self, size: int) -> list[Ints]:
        """All queries, in batches of few history lengths, which are scored faster."""
        return in_pieces(np.argsort(self.lengths, kind="stable"), size)

    @cached_property
    def judged_users(self) -> Ints:
        return np.unique(self.users)

    def by_user(self, values: NDArray) -> NDArray[np.float64]:
        """For each of `judged_users`, the mean of their queries' `values` that are not NaN."""
        owners = np.searchsorted(self.judged_users, self.users)
        with np.errstate(invalid="ignore"):
            return np.bincount(owners, np.nan_to_num(values)) / np.bincount(
                owners, ~np.isnan(values)
            )

    def summary(self) -> dict[str, int | float]:
        """Who and what is judged. A target is unlistable if it is not in the catalogue."""
        targets = max(len(self.targets.items), 1)
        return {
            "users": len(self.judged_users),
            "new_users": len(np.unique(self.users[self.is_new])),
            "visits": len(self),
            "targets": len(self.targets.items),
            "unlistable_share": float(np.sum(~self.known[self.targets.items]) / targets),
            "repeat_share": float(self.repeats.sum() / targets),
        }


def later_visits(
    log: Histories,
    start: float,
    end: float = np.inf,
    known: Mask | None = None,
    most: int = MOST_VISITS,
) -> Queries:
    """The visits of `log` from `start` until before `end`, each with all strictly earlier rows.

    `known` marks the item numbers of the catalogue: by default, the items from before `start`.
    """
    assert log.times is not None
    trains = log.times < start
    if known is None:
        known = np.bincount(log.items[trains], minlength=log.items.max() + 1) > 0
    return Queries.of_visits(log, ~trains & (log.times < end), trains, known, most)


def _sample(users: Ints, most: int) -> Mask:
    """At most `most` places of each user. The seed is fixed, so that all runs meet the same."""
    order = np.lexsort((np.random.default_rng(0).random(len(users)), users))
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(users)) - np.searchsorted(users, users)
    return ranks < most
