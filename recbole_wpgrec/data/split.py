"""The one split of a log into training, validation and test rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from recbole_wpgrec.data.histories import Histories, Ints
from recbole_wpgrec.data.times import EARLIEST, LATEST
from recbole_wpgrec.errors import InputError

TRAIN, VALID, TEST = 0, 1, 2
PART_NAMES = ("training", "validation", "test")

_DAY = 86_400


@dataclass(frozen=True)
class SplitRule:
    """How rows are held out: each user's last two, a share of all, or the last days."""

    kind: Literal["LS", "RS", "days"]
    sizes: tuple[float, ...] = ()  # the shares of the three parts, or the days
    shuffled: bool = False
    per_user: bool = False

    @classmethod
    def from_eval_args(cls, args: dict[str, Any]) -> Self:
        """Read RecBole's `eval_args`."""
        if unknown := args.keys() - {"split", "order", "group_by", "mode"}:
            raise InputError(f"eval_args: unknown key {unknown.pop()}")
        if args["mode"] not in ("full", {"valid": "full", "test": "full"}):
            raise InputError(
                f"eval_args: mode = {args['mode']!r}, but the protocol ranks the whole catalogue. "
                "Use mode: full"
            )
        group_by = str(args["group_by"]).lower()
        match args["split"], args["order"], group_by:
            case {"LS": "valid_and_test", **rest}, "TO", "user" if not rest:
                return cls("LS")
            case {"days": days, **rest}, "TO", _ if not rest and _positive(days):
                return cls("days", (days,))
            case {"RS": [_, _] | [_, _, _] as shares, **rest}, "TO" | "RO", "user" | "none" if (
                not rest and all(map(_positive, shares))
            ):
                sizes = [share / sum(shares) for share in shares]
                if len(sizes) == 2:  # validation is cut from the training part by the same rule
                    kept, held = sizes
                    sizes = [kept * kept, kept * held, held]
                return cls("RS", tuple(sizes), args["order"] == "RO", group_by == "user")
        raise InputError(
            f"eval_args = {args!r}: split must be {{LS: valid_and_test}} or {{days: N}} with "
            "order TO, or {RS: [train, test]} or {RS: [train, valid, test]} with order TO or RO"
        )

    def __str__(self) -> str:
        if self.kind == "LS":
            return "chronological leave-one-out"
        if self.kind == "days":
            return f"the last {self.sizes[0]:g} days held out"
        order = "random" if self.shuffled else "last"
        scope = "each user's" if self.per_user else "all"
        return f"the {order} {100 * self.sizes[TEST]:.3g}% of {scope} rows held out"

    def assign(self, users: Ints, times: NDArray[np.float64], seed: int) -> Ints:
        """Return the part of each row of a log that is in time order."""
        if self.kind == "days":
            days_ago = _days_ago(times)
            return (days_ago < self.sizes[0]).astype(np.int64) + (days_ago < 2 * self.sizes[0])
        order = np.arange(len(users))
        if self.shuffled:
            np.random.default_rng(seed).shuffle(order)
        groups = users[order] if self.per_user or self.kind == "LS" else np.zeros_like(users)
        later = pd.Series(groups).groupby(groups).cumcount(ascending=False).to_numpy()
        size = np.bincount(groups)[groups]
        test, valid = (
            (1, 1)
            if self.kind == "LS"
            else (np.maximum(np.rint(size * self.sizes[part]), 1) for part in (TEST, VALID))
        )
        parts = np.empty_like(order)
        is_oldest = later == size - 1  # it trains, so that every target has a history
        parts[order] = np.select(
            [is_oldest, later < test, later < test + valid], [TRAIN, TEST, VALID], TRAIN
        )
        return parts

    def keeps(self, users: Ints, items: Ints, parts: Ints) -> NDArray[np.bool_]:
        """Which rows stay: outside leave-one-out, those whose user and item both train."""
        if self.kind == "LS":
            return np.ones(len(parts), dtype=bool)
        return np.isin(users, users[parts == TRAIN]) & np.isin(items, items[parts == TRAIN])


def _positive(value: object) -> bool:
    return isinstance(value, int | float) and value > 0


def _days_ago(times: NDArray[np.float64]) -> NDArray[np.float64]:
    latest = times.max()
    if latest < EARLIEST:
        raise InputError(
            f"a split by days needs real timestamps, but the latest time here is {latest:.15g}: "
            "this dataset holds only the order of its rows"
        )
    unit = next((unit for unit in (1, 1e3, 1e6) if latest / unit < LATEST), 1e9)
    return (latest - times) / unit / _DAY


@dataclass(frozen=True)
class Split:
    """A numbered log, sorted by user and then time, with the part of each row.

    User 0 and item 0 are RecBole's padding: they are counted and have no rows.
    """

    users: Ints
    items: Ints
    parts: Ints
    user_count: int
    item_count: int

    def history_rows(self, part: int) -> Ints:
        """The rows known when `part` is predicted: test histories include the validation rows."""
        return np.flatnonzero(self.parts < max(part, VALID))

    def histories(self, part: int) -> Histories:
        return self._group(self.history_rows(part))

    def targets(self, part: int) -> Histories:
        return self._group(np.flatnonzero(self.parts == part)).distinct

    @cached_property
    def train(self) -> Histories:
        return self.histories(TRAIN)

    def _group(self, rows: Ints) -> Histories:
        lengths = np.bincount(self.users[rows], minlength=self.user_count)
        return Histories.from_lengths(self.items[rows], lengths)
