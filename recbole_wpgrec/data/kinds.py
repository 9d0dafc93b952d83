"""What a column of an item table holds, and its cells in the one form of that kind."""

import logging
import re
from collections.abc import Callable
from typing import Any, Literal

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from recbole_wpgrec.data.columns import plain
from recbole_wpgrec.data.options import ReadOptions
from recbole_wpgrec.data.times import read_times
from recbole_wpgrec.data.values import NO_VALUE, as_numbers, id_text, numbers, place, require

logger = logging.getLogger(__name__)

Kind = Literal["category", "categories", "text", "number", "vector"]

_TEXT_NAME = re.compile(
    r"title|desc(ription)?$|text$|summary|plot|overview|abstract|^(item|product|prod|track)?name$"
)
_NUMBER_NAME = re.compile(
    r"year|price|cost|count$|^age$|length|duration|runtime|minutes|weight|height|width|pages|"
    r"rating|score|rank|stock|quantity|votes|budget|revenue|time|date"
)
_CATEGORY_NAME = re.compile(r"id$|code$|brand|categor|genre|type|class|group|author|artist|tag")
_BETWEEN_VALUES = re.compile(r"[|;,>\[\]{}]")
_BETWEEN_NUMBERS = re.compile(r"[|;,\[\](){}]")
_YEAR = r"(?:19|20)\d\d"
_MONTH = r"(?:[01]?\d|(?i:jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec)\w*)"
_DATE = (
    rf"(?:{_YEAR}[-/.]\d\d?[-/.]\d\d?|(?:\d\d?[-/. ]{_MONTH}|{_MONTH}[-/. ]\d\d?,?)[-/. ]{_YEAR})"
    r"(?:[ T]\d\d?:\d\d.*)?"
)
_HINT = "; --feature_types sets another type"
_SAMPLE = 2000  # cells, spread over the column


def is_named_as_text(name: str) -> bool:
    return bool(_TEXT_NAME.search(plain(name)))


def choose_kind(column: pd.Series) -> Kind | Literal["ignore"]:
    """A guess, which is printed and can be overruled."""
    name, filled = plain(column.name), column[_is_filled(column)]
    sample = filled.iloc[:: len(filled) // _SAMPLE + 1]
    if filled.empty or not name or name.startswith("unnamed"):  # the last two are a frame's index
        return "ignore"
    if sample.map(is_list_like).any():
        if _are_vectors(sample):
            return "vector"
        return "text" if is_named_as_text(name) else "categories"
    texts = sample.astype(str).str.strip()
    if texts.str.match(r"https?://").mean() > 0.5:
        return "ignore"
    if _are_dates(sample):
        return "number"

    is_measure = _NUMBER_NAME.search(name)
    is_category = _CATEGORY_NAME.search(name) and not is_measure
    repeats = 2 * filled.nunique() <= len(filled)
    values = as_numbers(_bare(sample))
    if np.isfinite(values).mean() > (0.5 if is_measure else 0.99) and not is_named_as_text(name):
        if is_category:
            return "categories" if texts.str.contains(",").any() else "category"
        return "category" if repeats and not (is_measure or (values % 1 > 0).any()) else "number"
    if _are_vectors(sample):
        return "vector"
    if is_named_as_text(name):
        return "text"
    if _are_lists(texts, bool(is_category)):
        return "categories"
    are_codes = texts.str.fullmatch(r"[!-~]+").all()
    are_labels = texts.str.len().mean() < 40 and (repeats or is_category)
    return "category" if are_codes or are_labels else "text"


def _are_lists(texts: pd.Series, is_category: bool) -> bool:
    """Prose has commas too, but what stands between them is long, and seldom comes again."""
    lists = texts.map(_values)
    several, values = (lists.map(len) > 1).mean(), lists.explode().dropna()
    if not several:
        return False
    words = 1 + values.str.count("_").mean()
    if texts.str.contains(r"\||^\[|^\d+(?: \d+)+$").mean() > 0.01:
        return words < 6
    return several > 0.2 and words < 3 and (is_category or 2 * values.nunique() <= len(values))


def _are_vectors(sample: pd.Series) -> bool:
    """Lists of whole numbers are taken for categories, unless they repeat a number."""
    vectors = [_vector(cell) for cell in sample.head(100)]
    widths = [len(vector) for vector in vectors]
    if (width := max(widths, key=widths.count)) < 2 or 2 * widths.count(width) <= len(widths):
        return False
    if any((vector % 1 != 0).any() for vector in vectors):
        return True
    repeating = sum(len(set(vector)) < len(vector) for vector in vectors)
    return min(widths) == max(widths) > 2 and 2 * repeating > len(vectors)


def convert(source: str, column: pd.Series, kind: Kind, options: ReadOptions) -> np.ndarray:
    """Numbers are floats, vectors a matrix, and the rest text. NaN or "" is a missing cell.

    Several categories are words between spaces, as in RecBole's files.
    """
    is_filled = _is_filled(column)
    filled = column[is_filled]
    if kind == "vector":
        vectors = [_vector(cell) for cell in filled]
        widths = np.array([len(vector) for vector in vectors], dtype=int)
        width = np.bincount(widths, minlength=1).argmax()
        what = f"a vector of {width} numbers" if width else "a vector"
        require(source, filled, (widths == width) & (widths > 0), what + _HINT)
        matrix = np.full((len(column), width), np.nan, np.float32)
        matrix[is_filled] = np.reshape(vectors, (len(vectors), width))
        return matrix
    if kind == "number":
        floats = np.full(len(column), np.nan)
        floats[is_filled] = _numbers(source, filled, options) if len(filled) else []
        return floats
    texts = np.full(len(column), "", dtype=object)
    texts[is_filled] = [_SPELLINGS[kind](cell) for cell in filled]
    return texts


def _is_filled(column: pd.Series) -> np.ndarray:
    def is_filled(cell: Any) -> bool:
        if isinstance(cell, str):
            return cell.strip() not in NO_VALUE and cell != "[]"
        return cell != {} if isinstance(cell, dict) else not np.all(pd.isna(cell))

    return np.array([*map(is_filled, column)], dtype=bool)


def _are_dates(cells: pd.Series) -> bool:
    return cells.astype(str).str.strip().str.fullmatch(_DATE).all()


def _numbers(source: str, filled: pd.Series, options: ReadOptions) -> np.ndarray:
    """Dates are seconds. A few cells that are no numbers count as missing."""
    require(source, filled, ~filled.map(is_list_like).astype(bool), "a number" + _HINT)
    if _are_dates(filled.head(10)):
        return read_times(source, filled, options.date_order, options.timezone)[0]
    cells = _bare(filled)
    is_number = np.isfinite(as_numbers(cells).to_numpy(float))
    if is_number.mean() <= 0.5:
        require(source, filled, is_number, "a number" + _HINT)
    if not is_number.all():
        first = int(is_number.argmin())
        logger.warning(
            "%s: %r in %r is no number, and counts as missing (%d in all)",
            place(source, filled.index, first), filled.iloc[first], filled.name, np.sum(~is_number),
        )  # fmt: skip
    floats = np.full(len(cells), np.nan)
    floats[is_number] = numbers(source, cells[is_number])
    return floats


def _bare(cells: pd.Series) -> pd.Series:
    """Prices without their currency, and without thousands marks where one cell shows them."""
    if pd.api.types.is_numeric_dtype(cells):
        return cells.astype(float)
    texts = cells.astype(str).str.strip(" \xa0$€£¥%")
    for marks, point in ((",", r"\."), (".", ","), (" \xa0\u202f'", "[.,]")):
        if texts.str.fullmatch(rf"-?[1-9]\d{{0,2}}(?:[{marks}]\d{{3}})+{point}\d+").any():
            return texts.str.replace(rf"[{marks}](?=\d{{3}})", "", regex=True)
    return texts


def _vector(cell: Any) -> np.ndarray:
    """Empty if `cell` holds anything but finite numbers."""
    entries = _BETWEEN_NUMBERS.sub(" ", cell).split() if isinstance(cell, str) else cell
    try:
        with np.errstate(over="ignore"):
            vector = np.array(entries, np.float32, ndmin=1)
    except TypeError, ValueError:
        return np.empty(0)
    return vector if vector.ndim == 1 and np.isfinite(vector).all() else np.empty(0)


def _text(cell: Any) -> str:
    if is_list_like(cell):
        return " ".join(filter(None, map(_text, cell.values() if isinstance(cell, dict) else cell)))
    return "" if pd.isna(cell) else " ".join((id_text(cell) or str(cell)).split())


def _values(cell: Any) -> list[str]:
    if isinstance(cell, dict):
        cell = [f"{key}={_text(value)}" for key, value in cell.items()]
    if is_list_like(cell):
        return [*_values(entry) for entry in cell]
    text = _text(cell)
    parts = text.split() if text.replace(" ", "").isdecimal() else _BETWEEN_VALUES.split(text)
    return [value for part in parts if (value := part.strip(" '\"").replace(" ", "_"))]


_SPELLINGS: dict[Kind, Callable[[Any], str]] = {
    "category": _text,
    "categories": lambda cell: " ".join(_values(cell)),
    "text": _text,
}
