"""The one reader of interaction logs, and of the lists of items that go with them."""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import chain
from typing import Annotated, Any, NamedTuple, Self

import numpy as np
import pandas as pd
from pydantic import BeforeValidator, ConfigDict

from recbole_wpgrec.config import Settings
from recbole_wpgrec.data.cells import Cells, Source, read_cells
from recbole_wpgrec.data.columns import CLOCK, ITEM, RATING, TIME, TITLE, USER
from recbole_wpgrec.data.times import DateOrder, seconds
from recbole_wpgrec.data.values import ids, listed_ids, numbers, require
from recbole_wpgrec.errors import InputError

logger = logging.getLogger(__name__)

NO_COLUMN = "none"
ColumnName = Annotated[
    str | None, BeforeValidator(lambda name: name if name is None else str(name))
]

_MOVIELENS = ["user_id", "item_id", "rating", "timestamp"]


class ReadOptions(Settings):
    """What a file cannot always say for itself; docs/data.md explains each."""

    model_config = ConfigDict(extra="forbid")

    encoding: str = "utf-8"
    user_column: ColumnName = None
    item_column: ColumnName = None
    time_column: ColumnName = None
    rating_column: ColumnName = None
    title_column: ColumnName = None
    date_order: DateOrder | None = None
    timezone: str | None = None

    @classmethod
    def split(cls, values: dict[str, Any]) -> tuple[Self, dict[str, Any]]:
        """Return the options among `values`, and the rest."""
        rest = {key: value for key, value in values.items() if key not in cls.model_fields}
        return cls.read({key: values[key] for key in values.keys() - rest}), rest


class Log(NamedTuple):
    """`rows` has `user_id`, `item_id`, `timestamp` and perhaps `rating`, in the source's order."""

    rows: pd.DataFrame
    format: str


def read_log(source: Source, options: ReadOptions, with_ratings: bool = False) -> Log:
    user, item = replace(USER, given=options.user_column), replace(ITEM, given=options.item_column)
    cells = read_cells(source, [user, item], options.encoding)
    table, name = cells.table, cells.name
    if table.empty:
        raise InputError(f"{name} holds no interactions")
    if cells.layout == "::" and not cells.has_header and table.shape[1] == 4 and not user.given:
        table = table.set_axis(_MOVIELENS, axis=1)
    elif not cells.has_header and not (user.given and item.given and user.given.isdecimal()):
        first = max(table.head(5).to_numpy().tolist(), key=lambda row: pd.notna(row).sum())
        raise InputError(
            f"{name}: no line names a column of users and one of items; it starts with {first}. "
            "Choose them with --user_column and --item_column, by name or, where there is no "
            "header, by number from 1"
        )

    names = table.columns
    chosen = {"user_id": user.require(names, name), "item_id": item.require(names, name)}
    if chosen["user_id"] == chosen["item_id"]:
        raise InputError(f"{name}: users and items cannot both be the column {chosen['user_id']}")
    rows = {field: ids(name, table[column]) for field, column in chosen.items()}
    rating = replace(RATING, given=options.rating_column)
    if with_ratings and rating.given != NO_COLUMN and (column := rating.find(names, name)):
        chosen["rating"] = column
        rows["rating"] = numbers(name, table[column], may_be_empty=True).astype(float)
    times = _time_cells(name, table, [*chosen.values()], options.time_column)
    rows["timestamp"] = (
        pd.Series(np.arange(1, len(table) + 1), table.index)
        if times is None
        else seconds(name, times, options.date_order, options.timezone)
    )
    logger.info(
        "%s: users in %r, items in %r, %s", name, chosen["user_id"], chosen["item_id"],
        "in the order of the rows" if times is None else f"times in {times.name!r}",
    )  # fmt: skip
    frame = pd.DataFrame({field: column.to_numpy() for field, column in rows.items()})
    return Log(frame, _format(cells, chosen["user_id"], chosen["item_id"]))


def _time_cells(
    source: str, table: pd.DataFrame, taken: list[str], given: str | None
) -> pd.Series | None:
    """One column, a date beside a clock, or a day, a month and a year. None is the rows' order."""
    names = table.columns
    if given == NO_COLUMN:
        return None
    if column := replace(TIME, given=given).find(names, source):
        clock = CLOCK.find(names.drop(column), source)
        if clock and ":" in str(table[clock].iloc[0]) and ":" not in str(table[column].iloc[0]):
            require(source, table[clock], table[clock].notna(), "a time")
            joined = table[column].astype("string") + " " + table[clock].astype("string")
            return joined.rename(f"{column} {clock}")
        return table[column]
    if {"year", "month", "day"} <= set(names):
        year, month, day = (table[part].astype("string") for part in ("year", "month", "day"))
        return (year + "-" + month + "-" + day).rename("year month day")
    if others := [name for name in names if name and name not in taken + RATING.candidates(names)]:
        raise InputError(
            f"{source}: does one of the columns {others} hold the times? Choose it with "
            f"--time_column, or take the rows' order with --time_column={NO_COLUMN}"
        )
    return None


def _format(cells: Cells, user: str, item: str) -> str:
    """The publishers' formats have names, as the benchmarks' recipes apply to them alone."""
    match cells.layout, user, item:
        case "json", "reviewerID", "asin":
            return "Amazon reviews"
        case "delimited", "userID", "artistID":
            return "Last.fm tags"
        case "::", _, _ if not cells.has_header:
            return "MovieLens ratings"
    return "sequences" if cells.layout == "sequences" else "a table"


def read_histories(
    source: Source | Mapping[Any, Iterable[object]], options: ReadOptions
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the users' ids, their items' ids in one row by user and time, and the lengths."""
    if not isinstance(source, Mapping):
        log = read_log(source, options).rows
        users, user_ids = pd.factorize(log.user_id.to_numpy())
        order = np.lexsort((log.timestamp, users))
        return user_ids, log.item_id.to_numpy()[order], np.bincount(users)
    if not all(map(pd.api.types.is_list_like, source.values())):
        raise InputError("histories: expected a list of items for each user")
    lists = [list(items) for items in source.values()]
    item_ids = listed_ids(chain.from_iterable(lists), "histories").to_numpy()
    return listed_ids(source, "users").to_numpy(), item_ids, np.array([*map(len, lists)], np.int64)


def read_items(source: Source, options: ReadOptions, with_titles: bool = False) -> pd.DataFrame:
    """Read `item_id`, and `title` if asked. Without a header they are the first two columns."""
    item = ITEM.preferring(options.item_column)
    cells = read_cells(source, [item], options.encoding)
    table, name = cells.table, cells.name
    column = item.require(table.columns, name) if cells.has_header else "1"
    items = pd.DataFrame({"item_id": ids(name, table[column])})
    if with_titles:
        title = replace(TITLE, given=options.title_column or (None if cells.has_header else "2"))
        items["title"] = table[title.require(table.columns, name)].astype("string").str.strip()
    return items
