"""The one split of a log into training, validation and test rows."""

from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from recbole_wpgrec.data.histories import Histories, Ints, Times
from recbole_wpgrec.data.queries import MOST_VISITS, Queries
from recbole_wpgrec.data.times import real_seconds
from recbole_wpgrec.data.visits import CUT_SHARE, cut_time, repeat_share
from recbole_wpgrec.errors import InputError

TRAIN, VALID, TEST = 0, 1, 2
SHOWN = 3  # a row that only stands in the history of a held-out row
PART_NAMES = ("training", "validation", "test")

_DAY = 86_400

Cut = float | datetime  # a share of the rows, or a date


@dataclass(frozen=True)
class SplitRule:
    """How rows are held out: by user, by share, by days, at a cut in time, or in given files."""

    kind: Literal["LS", "RS", "days", "time", "files"]
    sizes: tuple[float, ...] = ()  # the shares of the three parts, or the days
    shuffled: bool = False
    per_user: bool = False
    validates: bool = True
    cuts: tuple[Cut, ...] = ()  # where validation begins, and where the test begins
    most_visits: int = MOST_VISITS
    most_users: int | None = None  # who are judged

    @classmethod
    def from_eval_args(cls, args: dict[str, Any], files: list[str] | None = None) -> Self:
        """Read RecBole's `eval_args`, and its `benchmark_filename`."""
        if unknown := args.keys() - {"split", "order", "group_by", "mode"}:
            raise InputError(f"eval_args: unknown key {unknown.pop()}")
        if args["mode"] not in ("full", {"valid": "full", "test": "full"}):
            raise InputError(
                f"eval_args: mode = {args['mode']!r}, but the protocol ranks the whole catalogue. "
                "Use mode: full"
            )
        if files is not None:
            return cls._of_files(files, args["split"])
        match args["split"]:
            case {"users": most, **split} if type(most) is int and most > 0:
                return replace(cls.from_eval_args(args | {"split": split}), most_users=most)
        group_by = str(args["group_by"]).lower()
        match args["split"], args["order"], group_by:
            case {"LS": "valid_and_test" | "test_only" as held, **rest}, "TO", _ if not rest:
                return cls("LS", validates=held == "valid_and_test")
            case {"days": days, **rest}, "TO", _ if not rest and _positive(days):
                return cls("days", (days,))
            case {"time": cuts, **rest}, "TO", _:
                return cls._of_time(cuts, rest)
            case {"RS": [_, _] | [_, _, _] as shares, **rest}, "TO" | "RO", "user" | "none" if (
                not rest and all(map(_positive, shares[::2] if shares[1:-1] == [0] else shares))
            ):
                sizes = [share / sum(shares) for share in shares]
                if len(sizes) == 2:  # validation is cut from the training part by the same rule
                    kept, held = sizes
                    sizes = [kept * kept, kept * held, held]
                shuffled, per_user = args["order"] == "RO", group_by == "user"
                return cls("RS", tuple(sizes), shuffled, per_user, validates=sizes[VALID] > 0)
        raise InputError(
            f"eval_args = {args!r}: split must be {{LS: valid_and_test}}, {{LS: test_only}}, "
            "{time: SHARE or DATE} or {days: N} with order TO, or {RS: [train, test]} or "
            "{RS: [train, valid, test]} with order TO or RO"
        )

    @classmethod
    def _of_files(cls, files: list[str], split: object) -> Self:
        if not isinstance(files, list) or len(files) not in (2, 3):
            raise InputError(
                f"benchmark_filename = {files!r}: expected [train, valid, test] or [train, test]"
            )
        if isinstance(split, dict) and split.keys() & {"time", "days"}:
            raise InputError(f"benchmark_filename gives the split, so it cannot also be {split}")
        return cls("files", validates=len(files) == 3)

    @classmethod
    def _of_time(cls, when: object, options: dict[Any, Any]) -> Self:
        validates, most = options.pop("validation", True), options.pop("visits", MOST_VISITS)
        if options or not isinstance(validates, bool) or type(most) is not int or most < 1:
            raise InputError(
                "eval_args: beside time, split takes validation (true or false), and the most "
                "users, and visits of one user, that are judged (whole numbers from 1)"
            )
        cuts = [*map(_as_cut, when if isinstance(when, list) and len(when) == 2 else [when])]
        if len(cuts) == 1:
            cuts.insert(0, cuts[0] if isinstance(cuts[0], float) else CUT_SHARE)
        return cls("time", validates=validates, cuts=tuple(cuts), most_visits=most)

    def __str__(self) -> str:
        sample = f" for at most {self.most_users:,} users" if self.most_users else ""
        return self._name() + sample

    def _name(self) -> str:
        if self.kind == "LS":
            return "chronological leave-one-out"
        if self.kind == "files":
            return "the split of the given files"
        if self.kind == "days":
            return f"the last {self.sizes[0]:g} days held out"
        if self.kind == "time":
            cut = self.cuts[-1]
            start = f"the time of the {100 * cut:g}% row" if isinstance(cut, float) else cut
            return f"the visits from {start} on held out"
        order = "random" if self.shuffled else "last"
        scope = "each user's" if self.per_user else "all"
        return f"the {order} {100 * self.sizes[TEST]:.3g}% of {scope} rows held out"

    def assign(self, users: Ints, times: Times, seed: int) -> Ints:
        """Return the part of each row of a log that is in time order."""
        if self.kind == "time":
            return self._assign_by_cuts(self.seconds(times))
        if self.kind == "days":
            seconds = self.seconds(times)
            days_ago = (seconds.max() - seconds) / _DAY
            return (days_ago < self.sizes[0]).astype(np.int64) + (days_ago < 2 * self.sizes[0])
        if self.kind == "RS" and not (self.shuffled or self.per_user):
            self.seconds(times)  # positions cannot order the rows of different users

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
            [is_oldest, later < test, later < test + valid * self.validates],
            [TRAIN, TEST, VALID],
            TRAIN,
        )
        return parts

    def _assign_by_cuts(self, seconds: Times) -> Ints:
        parts = np.full(len(seconds), TRAIN)
        for part in (TEST, VALID) if self.validates else (TEST,):
            cut, remaining = self.cuts[part - VALID], parts == TRAIN
            if remaining.any():
                rows = seconds[remaining]
                start = cut_time(rows, cut) if isinstance(cut, float) else cut.timestamp()
                parts[remaining & (seconds >= start)] = part
        return parts

    def seconds(self, times: Times) -> Times:
        """The times as seconds since 1970; a log that has only positions is refused."""
        if (seconds := real_seconds(times)) is None:
            raise InputError(
                f"A split with {self} needs real timestamps, but the latest time here is "
                f"{times.max():.15g}: this dataset holds only the order of each user's rows"
            )
        return seconds

    def keeps(self, users: Ints, items: Ints, parts: Ints) -> NDArray[np.bool_]:
        """Which rows stay. A split by shares or days keeps those whose user and item both train."""
        if self.kind in ("LS", "time"):
            return np.ones(len(parts), dtype=bool)
        kept = np.isin(users, users[parts == TRAIN])
        return kept if self.kind == "files" else kept & np.isin(items, items[parts == TRAIN])


def _positive(value: object) -> bool:
    return isinstance(value, int | float) and value > 0


def _as_cut(value: object) -> Cut:
    if isinstance(value, float) and 0 < value < 1:
        return value
    if isinstance(value, str | date):
        with suppress(ValueError):
            when = datetime.fromisoformat(str(value))
            return when.replace(tzinfo=when.tzinfo or UTC)
    raise InputError(
        f"eval_args: time = {value!r}: expected a share such as 0.9, a date such as 2024-03-01, or "
        "a list of two: where validation begins, and where the test begins"
    )


@dataclass(frozen=True)
class Split:
    """A numbered log, sorted by user and then time, with the part of each row.

    User 0 and item 0 are RecBole's padding: they are counted and have no rows. Each user is asked
    once for all their held-out rows of a part.
    """

    users: Ints
    items: Ints
    parts: Ints
    user_count: int
    item_count: int
    times: Times | None = None

    def history_rows(self, part: int) -> Ints:
        """The rows known when `part` begins: before the test, the validation rows too."""
        is_counted = (self.users < self.user_count) & (self.items < self.item_count)
        return np.flatnonzero((self.parts < max(part, VALID)) & is_counted)

    def histories(self, part: int) -> Histories:
        return self._group(self.history_rows(part))

    @cached_property
    def train(self) -> Histories:
        return self.histories(TRAIN)

    def repeat_share(self) -> float:
        """How often returning users repeat an item, in the rows before the test."""
        return repeat_share(self._group(np.flatnonzero(self.parts < TEST)))

    def queries(self, part: int) -> tuple[Queries, Ints]:
        """The queries of a held-out part, and the row of each one's first target."""
        rows = np.flatnonzero(self.parts == part)
        log = self.train if part == VALID else self.histories(part)
        users, first = np.unique(self.users[rows], return_index=True)
        targets = self._group(rows).distinct.take(users)
        repeats = log.holds(users[targets.owners], targets.items)
        known, is_new = np.ones(self.item_count, dtype=bool), np.zeros(len(users), dtype=bool)
        return Queries(log, users, log.lengths[users], targets, repeats, known, is_new), rows[first]

    @property
    def shown_rows(self) -> Ints:
        """The rows that the histories of held-out rows are made of, with those of the training."""
        return self.history_rows(TEST)

    def pointers(self, queries: Queries, part: int) -> tuple[Ints, Ints]:
        """Where each history starts and ends, in the training rows followed by `shown_rows`."""
        starts = queries.log.offsets[queries.users] + (part == TEST) * len(self.train.items)
        return starts, starts + queries.lengths

    def _group(self, rows: Ints | slice) -> Histories:
        lengths = np.bincount(self.users[rows], minlength=self.user_count)
        times = None if self.times is None else self.times[rows]
        return Histories.from_lengths(self.items[rows], lengths, times)


@dataclass(frozen=True)
class LiveSplit(Split):
    """A split that asks for each held-out visit, and shows all of its user's earlier rows.

    Users and items that do not train are numbered from `user_count` and `item_count` on.
    """

    most_visits: int = MOST_VISITS

    @cached_property
    def log(self) -> Histories:
        return self._group(slice(None))

    def queries(self, part: int) -> tuple[Queries, Ints]:
        known = np.arange(max(int(self.items.max()) + 1, self.item_count)) < self.item_count
        asked, trains = self.parts == part, self.parts == TRAIN
        queries = Queries.of_visits(self.log, asked, trains, known, self.most_visits)
        return queries, self.log.offsets[queries.users] + queries.lengths

    @property
    def shown_rows(self) -> Ints:
        return np.flatnonzero(self.items < self.item_count)

    def pointers(self, queries: Queries, part: int) -> tuple[Ints, Ints]:
        starts = self.log.offsets[queries.users]
        places = np.searchsorted(self.shown_rows, [starts, starts + queries.lengths])
        return places[0] + len(self.train.items), places[1] + len(self.train.items)
