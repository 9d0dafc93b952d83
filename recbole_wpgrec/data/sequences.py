"""Logs that hold all of a user's items in one line, or in one cell."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from recbole_wpgrec.data.options import ReadOptions
from recbole_wpgrec.data.values import require
from recbole_wpgrec.errors import InputError

_ENTRY = re.compile(r"""[^\s,;|\[\]'"]+""")
_NUMBERS = re.compile(r"[\d\s.,;|\[\]]+")


def is_sequence_file(first_line: str, options: ReadOptions) -> bool:
    """Only numbers between spaces are taken for one unasked."""
    if options.sequence_column:
        has_times = (options.time_column or "").isdecimal()
        return (
            options.sequence_column == "2" and options.user_column in (None, "1") and not has_times
        )
    if options.user_column or options.item_column:
        return False
    entries = first_line.split()
    return len(entries) > 1 and all(map(str.isdecimal, entries))


def read_sequences(
    name: str, lines: Iterable[tuple[int, str]], options: ReadOptions
) -> pd.DataFrame:
    """A line is a user and then all of that user's items, or every line is a user and one item."""
    split = _ENTRY.findall if options.sequence_column else str.split
    numbers, users, lengths = [], [], []
    items: list[str] = []
    for number, line in lines:
        entries = split(line)
        if len(entries) < 2 or not (options.sequence_column or "".join(entries).isdecimal()):
            raise InputError(
                f"{name}, line {number}: expected a user's number and then item numbers, but found "
                f"{line.strip()[:60]!r}"
                + ". For other ids, add --sequence_column=2"
                * (len(entries) > 1)
            )
        numbers.append(number)
        users.append(entries[0].removesuffix(":"))
        lengths.append(len(entries) - 1)
        items += entries[1:]
    if len(items) > len(users) and (again := pd.Index(users).duplicated()).any():
        raise InputError(
            f"{name}, line {numbers[again.argmax()]}: user {users[again.argmax()]} appears again, "
            "but a sequence file has one line a user. For a table without a header, number its "
            f"columns, as in --user_column=1 --item_column=2 --time_column={lengths[0] + 1}, or "
            "--time_column=none if it has no times"
        )
    return pd.DataFrame(
        {"user_id": np.repeat(np.array(users, dtype=object), lengths), "item_id": items},
        index=pd.Index(np.repeat(numbers, lengths), name="line"),
    )


def spread(source: str, table: pd.DataFrame, column: str) -> pd.DataFrame:
    """One row for each entry of the lists in `column`, and of the lists that run beside them."""
    lists = {name: cells.map(_entries) for name, cells in table.items() if name}
    lengths = lists[column].map(len)
    require(source, table[column], lengths > 0, "a list of items")
    beside = {column: lists[column]}
    for name, cells in lists.items():
        first = table[name].iloc[0]
        is_list = is_list_like(first) or _NUMBERS.fullmatch(str(first))
        if is_list and (cells.map(len) == lengths).all():
            beside[name] = cells
    return table.assign(**beside).explode(list(beside))


def _entries(cell: object) -> list[object]:
    if isinstance(cell, str):
        return _ENTRY.findall(cell)
    return list(cell) if is_list_like(cell) else [] if pd.isna(cell) else [cell]  # type: ignore[call-overload]
