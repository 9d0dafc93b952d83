"""The one reader of interaction logs."""

import logging
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from recbole_wpgrec.data.cells import Cells, Source, read_cells
from recbole_wpgrec.data.columns import ITEM, RATING, SEQUENCE, USER
from recbole_wpgrec.data.filters import report_kinds, with_users, within
from recbole_wpgrec.data.options import NO_COLUMN, ReadOptions
from recbole_wpgrec.data.sequences import spread
from recbole_wpgrec.data.time_columns import time_cells
from recbole_wpgrec.data.times import read_times
from recbole_wpgrec.data.values import ids, numbers
from recbole_wpgrec.errors import InputError

logger = logging.getLogger(__name__)

_NO_DATES = "which are no dates and give only an order"
_MOVIELENS = ["user_id", "item_id", "rating", "timestamp"]


class Log(NamedTuple):
    """`rows` has `user_id`, `item_id`, `timestamp` and perhaps `rating`, in the source's order."""

    rows: pd.DataFrame
    format: str
    has_real_times: bool  # seconds since 1970; other times give only an order


def read_log(source: Source, options: ReadOptions, with_ratings: bool = False) -> Log:
    cells, chosen = _read_columns(source, options)
    table, name, names = cells.table, cells.name, cells.table.columns
    # RecBole's own names for the fields hold too, whatever the file calls them.
    conditions = {
        key if key in names else chosen.get(key, key): condition
        for key, condition in (options.val_interval or {}).items()
    }
    on_times = {key: conditions.pop(key) for key in conditions.keys() & {"timestamp"} - {*names}}
    table = within(name, table, conditions)
    if cells.layout != "sequences" or options.sequence_column:  # else all ids are numbers
        table = with_users(name, table, chosen["user_id"], options.missing_users)
    rows = {field: ids(name, table[column]).to_numpy() for field, column in chosen.items()}
    rating = replace(RATING, given=options.rating_column)
    if with_ratings and rating.given != NO_COLUMN and (column := rating.find(names, name)):
        chosen["rating"] = column
        rows["rating"] = numbers(name, table[column], may_be_empty=True).to_numpy(float)

    times = time_cells(name, table, [*chosen.values()], options.time_column)
    if times is not None:
        rows["timestamp"], are_real = read_times(name, times, options.date_order, options.timezone)
        told = f"times in {times.name!r}, {_span(rows['timestamp']) if are_real else _NO_DATES}"
    else:
        groups = rows["user_id"] if cells.layout == "sequences" else np.zeros(len(table), int)
        rows["timestamp"] = table.groupby(groups, sort=False).cumcount().to_numpy() + 1
        are_real, told = False, "in the order of the rows"
    logger.info(
        "%s: users in %r, items in %r, %s", name, chosen["user_id"], chosen["item_id"], told
    )
    report_kinds(table)
    frame = within(name, pd.DataFrame(rows), on_times).reset_index(drop=True)
    return Log(frame, _format(cells, chosen["user_id"], chosen["item_id"]), are_real)


def _read_columns(source: Source, options: ReadOptions) -> tuple[Cells, dict[str, str]]:
    """Return cells with one item in each row, and the columns of `user_id` and `item_id`."""
    user = replace(USER, given=options.user_column)
    item = replace(ITEM, usual=ITEM.usual + SEQUENCE.usual, given=options.item_column)
    if options.sequence_column:
        item = replace(SEQUENCE, given=options.sequence_column)
    cells = read_cells(source, [user, item], options)
    table, name = cells.table, cells.name
    if table.empty:
        raise InputError(f"{name} holds no interactions")
    if cells.layout == "sequences":
        return cells, {"user_id": "user_id", "item_id": "item_id"}
    if cells.layout == "::" and not cells.has_header and table.shape[1] == 4 and not user.given:
        cells = replace(cells, table=(table := table.set_axis(_MOVIELENS, axis=1)))
    elif not cells.has_header and not all((role.given or "").isdecimal() for role in (user, item)):
        first = table.iloc[0].tolist()
        raise InputError(
            f"{name}: no line names a column of users and one of items; it starts with "
            f"{first[:9]}. Choose them with --user_column and --item_column, by name or, where "
            "there is no header, by number from 1. For lines of a user and all their items, add "
            "--sequence_column=2"
        )

    users, items = user.require(table.columns, name), item.require(table.columns, name)
    if users == items:
        raise InputError(f"{name}: users and items cannot both be the column {users}")
    if options.sequence_column or pd.api.types.is_list_like(table[items].iloc[0]):
        cells = replace(cells, table=spread(name, table, items))
    elif not item.given and SEQUENCE.candidates([items]):
        raise InputError(
            f"{name}: if each cell of {items!r} lists a user's items, choose it with "
            "--sequence_column. Otherwise choose the column of single items with --item_column"
        )
    return cells, {"user_id": users, "item_id": items}


def _span(seconds: np.ndarray) -> str:
    first, last = np.array([seconds.min(), seconds.max()], np.int64).astype("datetime64[s]")
    return f"from {first.astype('datetime64[D]')} to {last.astype('datetime64[D]')}"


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
