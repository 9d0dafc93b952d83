"""Readers for the publishers' files and for sequence files.

Each returns a log in file order, with the columns `user_id`, `item_id`, `timestamp` and perhaps
`rating`, indexed by line number.
"""

import csv
import json
import zipfile
from collections.abc import Callable
from gzip import decompress
from io import StringIO
from pathlib import Path

import numpy as np
import pandas as pd

from recbole_wpgrec.data.atomic import numbers, reading, require
from recbole_wpgrec.errors import InputError

_ARCHIVE_MEMBERS = ("ratings.dat", "user_taggedartists-timestamps.dat")
_AMAZON = {
    "reviewerID": "user_id", "asin": "item_id", "overall": "rating", "unixReviewTime": "timestamp"
}  # fmt: skip

Lines = dict[int, str]  # the lines that are not blank, by their number


def read_source(path: Path, encoding: str = "utf-8-sig") -> tuple[str, pd.DataFrame]:
    """Return the name of the file's format, told from its first line, and its log."""
    with reading(path):
        text = StringIO(_unpack(path).decode(encoding), newline=None)
    lines = {number: line for number, raw in enumerate(text, 1) if (line := raw.strip())}
    if not lines:
        raise InputError(f"{path} holds no interactions")
    number, first = next(iter(lines.items()))
    readers: list[tuple[bool, str, Callable[[Path, Lines], pd.DataFrame]]] = [
        (first.startswith("{"), "Amazon reviews", _read_amazon),
        ("::" in first, "MovieLens ratings", _read_movielens),
        (first.split()[:2] == ["userID", "artistID"], "Last.fm tags", _read_lastfm),
        (all(map(str.isdecimal, first.split())), "sequences", _read_sequences),
    ]
    for matches, name, reader in readers:
        if matches:
            return name, reader(path, lines)
    raise InputError(
        f"{path}, line {number}: {first[:60]!r} starts neither a sequence file (a user's number, "
        "then item numbers), MovieLens ratings, Last.fm tags nor Amazon reviews"
    )


def _unpack(path: Path) -> bytes:
    if path.suffix == ".gz":
        return decompress(path.read_bytes())
    if path.suffix != ".zip":
        return path.read_bytes()
    try:
        with zipfile.ZipFile(path) as archive:
            for member in archive.namelist():
                if Path(member).name in _ARCHIVE_MEMBERS:
                    return archive.read(member)
    except zipfile.BadZipFile as error:
        raise InputError(f"{path}: {error}") from None
    raise InputError(f"{path} holds neither {' nor '.join(_ARCHIVE_MEMBERS)}")


def _table(path: Path, lines: Lines, separator: str, columns: list[str]) -> pd.DataFrame:
    for number, line in lines.items():
        if (cells := line.count(separator) + 1) != len(columns):
            raise InputError(f"{path}, line {number}: expected {len(columns)} cells, not {cells}")
    if not lines:
        raise InputError(f"{path} holds no interactions")
    table = pd.read_csv(
        StringIO("\n".join(lines.values()).replace(separator, "\x1f")),
        sep="\x1f",  # the fast parser takes only one character
        names=columns,
        dtype={"user_id": str, "item_id": str},
        quoting=csv.QUOTE_NONE,
        keep_default_na=False,
        na_values=[""],
        low_memory=False,
    )
    return _checked(path, table.set_axis(list(lines)))


def _checked(path: Path, table: pd.DataFrame) -> pd.DataFrame:
    for name in table:
        if name in ("user_id", "item_id"):
            require(path, table[name], table[name].notna(), "an id")
            table[name] = table[name].astype(str).str.strip()
        else:
            table[name] = numbers(path, table[name], may_be_empty=name == "rating")
    return table


def _read_movielens(path: Path, lines: Lines) -> pd.DataFrame:
    return _table(path, lines, "::", ["user_id", "item_id", "rating", "timestamp"])


def _read_lastfm(path: Path, lines: Lines) -> pd.DataFrame:
    header = lines.pop(next(iter(lines))).split()
    table = _table(path, lines, "\t", ["user_id", "item_id", *header[2:]])
    if {"year", "month", "day"} <= set(header):
        dates = pd.to_datetime(table[["year", "month", "day"]], errors="coerce")
        require(path, table["day"], dates.notna(), "a day of that month and year")
        table["timestamp"] = (dates - pd.Timestamp(0)) // pd.Timedelta(milliseconds=1)
    if "timestamp" not in table:
        raise InputError(f"{path} has no times; use user_taggedartists-timestamps.dat")
    return table[["user_id", "item_id", "timestamp"]]


def _read_amazon(path: Path, lines: Lines) -> pd.DataFrame:
    rows = []
    for number, line in lines.items():
        try:
            review = json.loads(line)
            rows.append([review.get(key) for key in _AMAZON])
        except (ValueError, AttributeError):
            raise InputError(f"{path}, line {number} is not a JSON object") from None
    table = pd.DataFrame(rows, index=list(lines), columns=list(_AMAZON), dtype=object)
    for key in ("reviewerID", "asin", "unixReviewTime"):
        require(path, table[key], table[key].notna(), "allowed")
    return _checked(path, table.rename(columns=_AMAZON))


def _read_sequences(path: Path, lines: Lines) -> pd.DataFrame:
    """One line a user: the user, then the items in order. The position stands in for a time."""
    sequences: dict[str, list[str]] = {}
    for number, line in lines.items():
        user, *items = line.split()
        if not items or not (user + "".join(items)).isdecimal():
            raise InputError(
                f"{path}, line {number}: expected a user's number and then item numbers, "
                f"but found {line[:60]!r}"
            )
        if sequences.setdefault(user, items) is not items:
            raise InputError(
                f"{path}, line {number}: user {user} appears again, "
                "but a sequence file has one line a user"
            )
    lengths = [len(items) for items in sequences.values()]
    return pd.DataFrame(
        {
            "user_id": np.repeat(np.array(list(sequences), dtype=object), lengths),
            "item_id": [item for items in sequences.values() for item in items],
            "timestamp": np.concatenate([np.arange(1, length + 1) for length in lengths]),
        },
        index=np.repeat(list(lines), lengths),
    )
