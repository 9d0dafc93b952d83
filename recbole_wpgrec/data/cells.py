"""From files or a frame to a table of cells, whose index says where each row stands."""

import glob
import json
import lzma
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path
from typing import Any, Literal

import pandas as pd
lazy import duckdb

from recbole_wpgrec.data.columns import Role, find_header
from recbole_wpgrec.data.database import open_database
from recbole_wpgrec.data.delimited import BLANK, find_layout, lines_of, read_rows
from recbole_wpgrec.data.options import ReadOptions
from recbole_wpgrec.data.sequences import is_sequence_file, read_sequences
from recbole_wpgrec.data.sources import STANDARD_INPUT, list_files, read_blocks
from recbole_wpgrec.errors import InputError
from recbole_wpgrec.files import reading

MAX_TITLE_LINES = 50

type Source = str | Path | pd.DataFrame
Layout = Literal["frame", "parquet", "workbook", "json", "delimited", "::", "sequences"]

_READ_ERRORS = (LookupError, zipfile.BadZipFile, zlib.error, lzma.LZMAError)
_JSON = re.compile(r"\s*(\[\s*)?\{")


@dataclass(frozen=True)
class Cells:
    """Without a header, the columns are called "1", "2" and so on."""

    name: str
    layout: Layout
    table: pd.DataFrame
    has_header: bool = True


def read_cells(source: Source, roles: Sequence[Role], options: ReadOptions) -> Cells:
    """Read `source`. A header is the first line that names all `roles`."""
    if isinstance(source, pd.DataFrame):
        return Cells("The frame", "frame", _by_row(source).rename(columns=str, copy=False))
    parts = [*_read_file(path, roles, options) for path in list_files(source)]
    parts = [part for part in parts if not part.table.empty] or parts[:1]
    if not parts:
        raise InputError(f"{_name(Path(source))} holds no rows")
    if len(parts) == 1:
        return parts[0]
    first = parts[0]
    for part in parts:
        if part.layout != "json" and sorted(part.table) != sorted(first.table):
            raise InputError(
                f"{part.name} has the columns {list(part.table)}, but {first.name} has "
                f"{list(first.table)}. Name one file, or a pattern such as 'logs/*.csv'"
            )
    table = pd.concat({part.name: part.table for part in parts})
    return replace(first, name=str(source), table=table)


def _name(path: Path) -> str:
    return "Standard input" if path == STANDARD_INPUT else str(path)


def _read_file(path: Path, roles: Sequence[Role], options: ReadOptions) -> list[Cells]:
    with reading(path, *_READ_ERRORS):
        match path.suffix.lower():
            case ".parquet" | ".pq":
                return [Cells(str(path), "parquet", _read_parquet(path))]
            case ".xlsx" | ".xlsm":
                return _read_workbook(path, roles)
            case ".xls" | ".ods":
                raise InputError(f"{path} cannot be read: save it as .xlsx or as CSV")
        name = _name(path)
        return _read_text(name, read_blocks(path, name, options.encoding), roles, options)


def _read_text(
    name: str, blocks: Iterator[str], roles: Sequence[Role], options: ReadOptions
) -> list[Cells]:
    opening = next(blocks, "")
    blocks = chain([opening], blocks)
    head = dict(islice(_filled_lines([opening]), MAX_TITLE_LINES + 1))
    if not head:
        return []
    if _JSON.match(opening):
        return [Cells(name, "json", _read_json(name, _filled_lines(blocks), roles))]
    numbers, lines = list(head), list(head.values())
    if len(roles) > 1 and is_sequence_file(lines[0], options):
        return [Cells(name, "sequences", read_sequences(name, _filled_lines(blocks), options))]
    separator, start = find_layout(lines, roles)
    rows = read_rows(name, blocks, separator, numbers[start or 0], options.quotes)
    return [_headed(name, "::" if separator == "::" else "delimited", rows, start is not None)]


def _filled_lines(blocks: Iterable[str]) -> Iterator[tuple[int, str]]:
    return ((n, line) for n, line in enumerate(lines_of(blocks), 1) if line.strip(BLANK))


def _headed(name: str, layout: Layout, rows: pd.DataFrame, has_header: bool) -> Cells:
    if not has_header:
        return Cells(name, layout, rows.rename(columns=lambda column: str(column + 1)), False)
    header, table = rows.iloc[0], rows.iloc[1:]
    alike = table[table[0].to_numpy() == header[0]]
    if len(alike):  # files that were joined end to end repeat their header
        table = table.drop(alike.index[(alike == header).all(axis=1)])
    return Cells(name, layout, table.set_axis([str(cell).strip() for cell in header], axis=1))


def _by_row(table: pd.DataFrame) -> pd.DataFrame:
    return table.set_axis(pd.RangeIndex(1, len(table) + 1, name="row"))


def _read_workbook(path: Path, roles: Sequence[Role]) -> list[Cells]:
    """Every sheet with a header or, if none has one, the first."""
    sheets = []
    book = pd.read_excel(path, None, header=None, dtype=object, na_filter=False, engine="openpyxl")
    for title, sheet in book.items():
        rows = _by_row(sheet).map(_workbook_cell)
        rows = rows[(rows != "").any(axis=1)]
        if len(rows):
            start = find_header(
                rows.head(MAX_TITLE_LINES + 1).astype(str).to_numpy().tolist(), roles
            )
            name = f"{path}, sheet {title!r}"
            sheets.append(_headed(name, "workbook", rows.iloc[start:], start is not None))
    return [sheet for sheet in sheets if sheet.has_header] or sheets[:1]


def _workbook_cell(cell: Any) -> str | float:
    """As in a text file. A number too long to be exact stays a float, which no id may be."""
    if isinstance(cell, int) and abs(cell) >= 2**53:
        return float(cell)
    return "" if pd.isna(cell) else str(cell).strip()


def _read_json(name: str, lines: Iterator[tuple[int, str]], roles: Sequence[Role]) -> pd.DataFrame:
    """Numbers stay text, as a 19-digit id would not survive as a float."""
    decode, rows = json.JSONDecoder(parse_int=str).decode, {}
    for number, line in lines:
        try:
            rows[number] = dict(decode(line).items())
        except ValueError, AttributeError, RecursionError:
            problem = f"{name}, line {number} is not a JSON object; JSON Lines has one on each line"
            if rows:
                raise InputError(problem) from None
            try:
                document = decode(line + "".join(text for _, text in lines))
            except (ValueError, RecursionError) as error:
                raise InputError(f"{problem}. Nor is the file one document: {error}") from None
            return _from_document(name, document, roles)
    if len(rows) == 1 and all(isinstance(cell, list | dict) for cell in rows[number].values()):
        return _from_document(name, rows[number], roles)
    return pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="line"), dtype=object)


def _from_document(name: str, document: Any, roles: Sequence[Role]) -> pd.DataFrame:
    """A list of rows, a mapping of columns, each user's items, or each item's attributes."""
    values = list(document.values()) if isinstance(document, dict) else document
    are_rows = all(isinstance(value, dict) for value in values)
    if isinstance(document, list):
        if not are_rows:
            raise InputError(f"{name}: expected a list of JSON objects")
    elif not (are_rows or all(isinstance(value, list) for value in values)):
        document = [document]
    elif all(role.candidates(document) for role in roles):
        return _by_row(pd.DataFrame(document, dtype=object))
    elif are_rows:
        document = [{"item_id": key} | row for key, row in document.items()]
    else:
        columns = ("user_id", "item_id") if len(roles) > 1 else ("item_id", "values")
        document = dict(zip(columns, (list(document), values), strict=True))
    return _by_row(pd.DataFrame(document, dtype=object))


def _read_parquet(path: Path) -> pd.DataFrame:
    with reading(path, duckdb.Error), open_database() as database:
        rows = database.read_parquet(glob.escape(str(path.resolve(strict=True))))
        columns = [  # pandas would get these types as floats or bytes
            f"#{n}::VARCHAR" if kind.id in ("decimal", "hugeint", "uuid", "blob") else f"#{n}"
            for n, kind in enumerate(rows.types, 1)
        ]
        return _by_row(rows.project(", ".join(columns)).df().set_axis(rows.columns, axis=1))
