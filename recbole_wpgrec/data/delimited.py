"""Text with a row on each line, and cells between separators."""

import csv
import re
from array import array
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from io import StringIO
from itertools import chain
from typing import Literal

import numpy as np
import pandas as pd

from recbole_wpgrec.data.columns import Role, find_header
from recbole_wpgrec.data.sources import MAX_LINE
from recbole_wpgrec.errors import InputError

BLANK = ",;|\xa0 \t\n"  # a spreadsheet saves an empty row as its separators
SPACES = " "

_SEPARATORS = ("::", "\t", ",", ";", "|")
_UNIT = "\x1f"  # stands for a separator that is not one character, and for none


def lines_of(blocks: Iterable[str]) -> Iterator[str]:
    return chain.from_iterable(map(StringIO, blocks))


def find_layout(head: list[str], roles: Sequence[Role]) -> tuple[str, int | None]:
    """Return the separator of these first lines, and which of them is the header, if any is."""
    present = [separator for separator in _SEPARATORS if any(separator in line for line in head)]
    fallback = SPACES if len(roles) > 1 else _UNIT  # an id in a list may hold spaces
    readings = {sep: [_split(line, sep) for line in head] for sep in (*present, fallback)}
    headers = {
        separator: start
        for separator, rows in readings.items()
        if (start := find_header(rows, roles)) is not None
    }
    if headers:
        separator = max(
            headers,
            key=lambda sep: (sep != SPACES, -headers[sep], len(readings[sep][headers[sep]])),
        )
        return separator if len(readings[separator][headers[separator]]) > 1 else _UNIT, headers[
            separator
        ]

    def evidence(separator: str) -> tuple[bool, bool, int]:
        widths = [len(row) for row in readings[separator]]
        return len(set(widths)) == 1, separator in ("::", "\t"), widths[0]

    splitting = [separator for separator in present if len(readings[separator][0]) > 1]
    return max(splitting, key=evidence, default=fallback), None


def _split(line: str, separator: str) -> list[str]:
    if separator in (SPACES, "::"):
        return line.split(None if separator == SPACES else separator)
    with suppress(csv.Error):
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    return [line]


def read_rows(
    name: str, blocks: Iterable[str], separator: str, first: int, quotes: bool | None
) -> pd.DataFrame:
    """Read from line `first` on. Its width is every row's, and the index is each row's line."""
    if separator == SPACES:
        blocks = (re.sub(r"(?m)^[ \t]+|[ \t]+$", "", block) for block in blocks)
        blocks, quotes = (re.sub(r"[ \t]+", _UNIT, block) for block in blocks), False
    elif separator == "::":
        blocks, quotes = (block.replace("::", _UNIT) for block in blocks), False
    delimiter = _UNIT if separator in (SPACES, "::") else separator
    if quotes is not False:
        blocks = (_without_spaces_after_quotes(block, delimiter) for block in blocks)
    lines = lines_of(blocks)
    for _ in range(first - 1):
        next(lines)

    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))
    quoting: Literal[0, 3] = csv.QUOTE_NONE if quotes is False else csv.QUOTE_MINIMAL
    rows = csv.reader(
        lines, delimiter=delimiter, quoting=quoting, skipinitialspace=True, strict=True
    )
    starts, line = array("q", [first]), first
    try:
        cells = next(rows)  # all in one list, as millions of small ones are slow
        width, line = len(cells), first + rows.line_num
        for row in rows:
            if len(row) == width and row[0].strip(BLANK):
                cells += row
                starts.append(line)
            elif "".join(row).strip(BLANK):
                if len(row) < width or "".join(row[width:]).strip():
                    raise InputError(
                        f"{name}, line {line}: expected {width} cells, as in line {first}, "
                        f"but found {len(row)}"
                    )
                cells += row[:width]
                starts.append(line)
            line = first + rows.line_num
    except csv.Error as error:
        raise InputError(
            f"{name}, line {line}: a quote is not closed where its cell ends ({error}). "
            "If quotes are part of the text, add --quotes=false"
        ) from None

    grid = np.array(cells, dtype=object).reshape(-1, width)
    table = pd.DataFrame(grid, pd.Index(np.asarray(starts), name="line"), dtype=object)
    if quotes is None:
        _refuse_swallowed_rows(name, table, np.diff(starts, append=line) > 1, delimiter)
    return table


def _without_spaces_after_quotes(block: str, delimiter: str) -> str:
    edge = re.escape(delimiter) + r"\n"
    if not re.search(rf'" +[{edge}]', block):
        return block
    return re.sub(rf'(?<![^{edge}]) *("(?:[^"]|"")*+")(?: +(?=[{edge}]))?', r"\1", block)


def _refuse_swallowed_rows(
    name: str, table: pd.DataFrame, spans_lines: np.ndarray, delimiter: str
) -> None:
    """Two stray quotes make one cell of the rows between them. Each line is then a whole row."""
    swallowing = []
    for line, *cells in table[spans_lines].itertuples():
        lines = delimiter.join(cells).split("\n")
        if len(lines) > 1:
            if any(text.count(delimiter) != len(cells) - 1 for text in lines if text.strip(BLANK)):
                return  # a real line break in a cell, so this file does quote
            swallowing.append((line, line + len(lines) - 1))
    if swallowing:
        start, end = swallowing[0]
        raise InputError(
            f"{name}, line {start}: a quote opens here and closes in line {end}. Add "
            "--quotes=false if these lines are rows, or --quotes=true if they are one row"
        )
