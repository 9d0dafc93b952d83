"""Cells as ids and as numbers. A column's index says where each cell stands in its source."""

import re
from collections.abc import Iterable
from contextlib import suppress
from decimal import Decimal
from numbers import Integral
from typing import Any
from uuid import UUID

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from recbole_wpgrec.errors import InputError

MAX_ID = 10_000  # characters
_THOUSANDS = r"\s*[+-]?[1-9]\d{0,2},\d{3}\s*"
_WHOLE = re.compile(r"(0|-?[1-9]\d*)\.0+")
NO_VALUE = ("", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "None", "-", "\\N")


def require(source: object, column: pd.Series, valid: ArrayLike, what: str) -> None:
    """Stop at the first cell that is not `valid`."""
    if not np.all(valid):
        first = int(np.argmin(np.asarray(valid)))
        cell = column.iloc[first]
        found = (
            "an empty cell"
            if pd.isna(cell) is True or not str(cell).strip()
            else f'"{str(cell)[:60]}"'
        )
        raise InputError(
            f'{place(source, column.index, first)}: {found} in column "{column.name}" is not {what}'
        )


def place(source: object, index: pd.Index, position: int) -> str:
    """Such as `log.csv, line 12`. A table of several files has each row's file in its index."""
    file, row = index[position] if index.nlevels == 2 else (source, index[position])
    return f"{file}, {index.names[-1] or 'line'} {row}"


def id_text(cell: object) -> str:
    """A whole number is its digits, even where pandas has made it `7.0`. "" is no id."""
    if isinstance(cell, float):
        return "" if not abs(cell) < 2**53 else f"{cell:.0f}" if cell.is_integer() else str(cell)
    text = str(cell).strip() if isinstance(cell, str | Integral | Decimal | UUID) else ""
    if "." in text and (whole := _WHOLE.fullmatch(text)):
        return whole[1]
    return "" if "\0" in text or "\r" in text else text


def as_texts(source: object, column: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """Return each cell's place among the texts, and the texts, spelled as ids. "" is empty."""
    try:
        codes, distinct = pd.factorize(column)
    except TypeError:  # a list or a mapping in a cell
        require(source, column, column.map(pd.api.types.is_scalar), "an id")
        raise
    cells = [*distinct.tolist(), ""]
    codes %= len(cells)  # an empty cell was −1
    texts = np.array([*map(id_text, cells)], dtype=object)
    is_valid = texts != ""
    is_valid[~is_valid] = [not str(cells[code]).strip() for code in np.flatnonzero(~is_valid)]
    require(source, column, is_valid[codes], "an id")
    return codes, texts


def ids(source: object, column: pd.Series) -> pd.Series:
    """Return `column` as text, without spaces around it."""
    codes, texts = as_texts(source, column)
    lengths = np.array([len(text) for text in texts])[codes]
    require(source, column, lengths > 0, "an id")
    require(source, column, lengths <= MAX_ID, f"an id of at most {MAX_ID:,} characters")
    # Copies: the originals lie scattered among the table's cells, and would pin all its memory.
    texts = np.array("\0".join(texts).split("\0"), dtype=object)
    return pd.Series(texts[codes], column.index, object, column.name)


def id_index(stored: Iterable[str]) -> pd.Index:
    """Finds what the reader returns among stored ids, which may spell a whole number `7.0`."""
    texts = list(stored)
    dotted = [number for number, text in enumerate(texts) if "." in text]
    taken = set(texts if dotted else ())
    for number in dotted:
        if (plain := id_text(texts[number])) not in taken:
            taken.add(plain)
            texts[number] = plain
    return pd.Index(texts, dtype=object)


def as_numbers(column: pd.Series) -> pd.Series:
    """Whole numbers stay exact, a decimal comma is a point, and what is no number is NaN."""
    if pd.api.types.infer_dtype(column, skipna=False) == "string":
        with suppress(ValueError, OverflowError, TypeError):  # several times faster than pandas
            return pd.Series(column.to_numpy().astype(np.int64), column.index, name=column.name)
    parsed = pd.to_numeric(column, errors="coerce")
    if parsed.isna().any() and not pd.api.types.is_numeric_dtype(column):
        text = column.astype("string").str.strip().str.replace(",", ".")
        parsed = pd.to_numeric(text.astype(object), errors="coerce")
    return pd.Series(parsed.to_numpy(), column.index, name=column.name)


def numbers(
    source: object, column: pd.Series, may_be_empty: bool = False, what: str = "a number"
) -> pd.Series:
    parsed = as_numbers(column)
    valid = np.isfinite(parsed.to_numpy(float))
    if may_be_empty and not valid.all():
        valid |= column.astype("string").fillna("").str.strip().isin(NO_VALUE).to_numpy()
    require(source, column, valid, what)
    if parsed.dtype.kind == "f" and not pd.api.types.is_numeric_dtype(column):
        with_comma = column[column.astype(str).str.contains(",", regex=False)]
        is_clear = ~with_comma.astype(str).str.fullmatch(_THOUSANDS)
        if not is_clear.any():
            require(source, with_comma, is_clear, "clear: its comma may mark thousands or decimals")
    return parsed


def listed_ids(values: Any, name: str) -> pd.Series:
    """The ids in the argument `name`: one, or many."""
    listed = [values] if np.isscalar(values) else list(values)
    return ids(name, pd.Series(listed, pd.RangeIndex(len(listed), name="position"), object, name))
