"""From a file or a frame to a table of cells, whose index is the line of each row."""

import glob
import json
import lzma
import re
import zipfile
import zlib
from array import array
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from io import TextIOWrapper
from itertools import chain, islice
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any, Literal, TypeAlias

import duckdb
import numpy as np
import pandas as pd
from fsspec.implementations.local import LocalFileSystem

from recbole_wpgrec.data.columns import Role
from recbole_wpgrec.data.database import open_database
from recbole_wpgrec.errors import InputError
from recbole_wpgrec.files import reading

MAX_LINE = 4_000_000  # characters
MAX_TITLE_LINES = 50

Source: TypeAlias = str | Path | pd.DataFrame
Lines = Iterator[tuple[int, str]]  # those that are not blank, each with its number

_ARCHIVE_MEMBERS = ("ratings.dat", "user_taggedartists-timestamps.dat")
_SEPARATOR = re.compile(r"::|[,;\t|]")
_BLANK = ",;|\ufeff\xa0 \t\n"  # a spreadsheet saves an empty row as its separators
_UNIT = "\x1f"  # stands for `::`
_READ_ERRORS = (LookupError, duckdb.Error, zipfile.BadZipFile, zlib.error, lzma.LZMAError)


@dataclass(frozen=True)
class Cells:
    """Without a header, the columns are called "1", "2" and so on."""

    name: str
    layout: Literal["frame", "parquet", "json", "delimited", "::", "sequences"]
    table: pd.DataFrame
    has_header: bool = True


def read_cells(source: Source, roles: Sequence[Role], encoding: str) -> Cells:
    """Read `source`. A header is the first line that names all `roles`."""
    if isinstance(source, pd.DataFrame):
        table = source.set_axis(pd.RangeIndex(1, len(source) + 1, name="row"))
        return Cells("The frame", "frame", table.rename(columns=str, copy=False))
    if not isinstance(source, str | PathLike):
        raise InputError(f"Expected a file's path or a pandas frame, not a {type(source).__name__}")
    path = Path(source)
    if path.suffix.lower() in (".xlsx", ".xls", ".ods"):
        raise InputError(f"{path} is a workbook: save its sheet as CSV")
    with reading(path, *_READ_ERRORS):
        if path.suffix.lower() in (".parquet", ".pq"):
            return Cells(str(path), "parquet", _read_parquet(path))
        with _open(path) as file:
            return _read_text(str(path), _lines(path, TextIOWrapper(file, encoding)), roles)


def _open(path: Path) -> IO[bytes]:
    if path.suffix != ".zip":
        return LocalFileSystem().open(str(path), compression="infer")
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not re.search(r"^__MACOSX|/$", name)]
        names = [name for name in names if Path(name).name in _ARCHIVE_MEMBERS] or names
        if len(names) != 1:
            raise InputError(f"{path} holds {len(names)} files: unpack the one to read")
        return archive.open(names[0])


def _lines(path: Path, text: IO[str]) -> Lines:
    for number, line in enumerate(iter(partial(text.readline, MAX_LINE + 1), ""), 1):
        if len(line) > MAX_LINE:
            raise InputError(f"{path}, line {number} is longer than {MAX_LINE:,} characters")
        if "\0" in line:
            raise UnicodeError(f"line {number} holds a zero byte")
        if line.strip(_BLANK):
            yield number, line.lstrip("\ufeff")


def _read_text(name: str, lines: Lines, roles: Sequence[Role]) -> Cells:
    head = list(islice(lines, MAX_TITLE_LINES + 1))
    if not head:
        raise InputError(f"{name} holds no rows")
    first = head[0][1].strip()
    if first.startswith(("{", "[{")) or first == "[":
        return Cells(name, "json", _read_json_lines(name, chain(head, lines)))
    headers = (
        index
        for index, (_, line) in enumerate(head)
        if all(role.candidates(_SEPARATOR.split(line)) for role in roles)
    )
    positional = any((role.given or "").isdecimal() for role in roles)
    start = None if positional else next(headers, None)
    is_numbers = all(map(str.isdecimal, first.split()))
    if is_numbers and len(roles) > 1 and not any(role.given for role in roles):
        return Cells(name, "sequences", _read_sequences(name, chain(head, lines)))

    has_colons = "::" in head[start or 0][1]
    table = _read_delimited(name, chain(head[start:], lines), has_colons)
    if start is not None:
        table = table.iloc[1:].set_axis(table.iloc[0].fillna("").str.strip(), axis=1)
    return Cells(name, "::" if has_colons else "delimited", table, start is not None)


def _numbered(numbers: Iterable[int]) -> pd.Index:
    return pd.Index(np.asarray(numbers, np.int64), name="line")


def _read_delimited(name: str, lines: Lines, has_colons: bool) -> pd.DataFrame:
    """DuckDB sniffs the first row only: given all, it would take bad rows for a title."""
    numbers = array("q")
    with TemporaryDirectory() as folder, open_database() as database:
        copy, top = Path(folder, "all.csv"), Path(folder, "top.csv")
        with copy.open("w", encoding="utf-8", newline="") as file:
            for number, line in lines:
                text = line.replace("::", _UNIT) if has_colons else line
                file.write(text)
                if not numbers:
                    top.write_text(text, "utf-8")
                numbers.append(number)
        quote = "" if has_colons else '"'
        dialect: dict[str, Any] = {"quote": quote, "escape": quote, "comment": "", "header": False}
        dialect |= {"max_line_size": 4 * MAX_LINE} | ({"delim": _UNIT} if has_colons else {})
        [(dialect["delim"], columns)] = _call(
            database, "SELECT Delimiter, Columns FROM sniff_csv", top, dialect
        ).fetchall()
        dialect["columns"] = {str(number + 1): "VARCHAR" for number in range(len(columns))}
        dialect |= {"auto_detect": False, "strict_mode": True, "store_rejects": True}
        table = _call(database, "FROM read_csv", copy, dialect).df()
        if rejected := database.execute(
            "SELECT line_byte_position, column_idx, error_message FROM reject_errors ORDER BY 1, 2"
        ).fetchone():
            position, column, problem = rejected
            number = numbers[copy.read_bytes()[:position].count(b"\n")]
            raise InputError(f"{name}, line {number}, column {column}: {problem}")
    starts = np.arange(len(table))
    if len(table) < len(numbers):  # quoted cells hold line breaks
        breaks = sum(table[column].fillna("").str.count("\n") for column in table)
        starts += np.cumsum(breaks) - breaks
    return table.set_axis(_numbered(np.asarray(numbers)[starts]))


def _call(
    database: duckdb.DuckDBPyConnection, function: str, path: Path, options: dict[str, Any]
) -> duckdb.DuckDBPyConnection:
    named = ", ".join(f"{key} = ?" for key in options)
    return database.execute(f"{function}(?, {named})", [str(path), *options.values()])


def _read_json_lines(name: str, lines: Lines) -> pd.DataFrame:
    """Numbers stay text, as a 19-digit id would not survive as a float."""
    decode, rows = json.JSONDecoder(parse_int=str).decode, {}
    for number, line in lines:
        try:
            rows[number] = dict(decode(line).items())
        except (ValueError, AttributeError, RecursionError):
            raise InputError(
                f"{name}, line {number} is not a JSON object; JSON Lines has one on each line"
            ) from None
    return pd.DataFrame(list(rows.values()), _numbered(list(rows)), dtype=object)


def _read_parquet(path: Path) -> pd.DataFrame:
    with open_database() as database:
        rows = database.read_parquet(glob.escape(str(path.resolve(strict=True))))
        columns = [  # pandas would get these types as floats or bytes
            f"#{n}::VARCHAR" if kind.id in ("decimal", "hugeint", "uuid", "blob") else f"#{n}"
            for n, kind in enumerate(rows.types, 1)
        ]
        table = rows.project(", ".join(columns)).df().set_axis(rows.columns, axis=1)
    return table.set_axis(pd.RangeIndex(1, len(table) + 1, name="row"))


def _read_sequences(name: str, lines: Lines) -> pd.DataFrame:
    """One line a user: the user, then the items in order. The position stands in for a time."""
    sequences: dict[str, list[str]] = {}
    numbers = []
    for number, line in lines:
        user, *items = line.split()
        if not items or not (user + "".join(items)).isdecimal():
            raise InputError(
                f"{name}, line {number}: expected a user's number and then item numbers, "
                f"but found {line.strip()[:60]!r}"
            )
        if sequences.setdefault(user, items) is not items:
            raise InputError(
                f"{name}, line {number}: user {user} appears again, but a sequence file has one "
                "line a user. For a table without a header, number its columns, as in "
                "--user_column=1 --item_column=2 --time_column=4"
            )
        numbers.append(number)
    lengths = [len(items) for items in sequences.values()]
    return pd.DataFrame(
        {
            "user_id": np.repeat(np.array(list(sequences), dtype=object), lengths),
            "item_id": [item for items in sequences.values() for item in items],
            "timestamp": np.concatenate([np.arange(1, length + 1) for length in lengths]),
        },
        index=_numbered(np.repeat(numbers, lengths)),
    )
