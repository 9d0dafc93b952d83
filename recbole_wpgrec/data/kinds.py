"""What a column of an item table holds, and its cells in the one form of that kind."""

import re
from collections.abc import Callable
from typing import Any, Literal

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from recbole_wpgrec.data.columns import plain
from recbole_wpgrec.data.values import NO_VALUE, as_numbers, id_text, numbers, require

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
_ISO_DAY = r"\d{4}-\d\d-\d\d"
_SAMPLE = 2000  # cells, spread over the column


def is_named_as_text(name: str) -> bool:
    return bool(_TEXT_NAME.search(plain(name)))


def choose_kind(column: pd.Series) -> Kind | Literal["ignore"]:
    """A guess, which is printed and can be overruled."""
    name, filled = plain(column.name), column[_is_filled(column)]
    sample = filled.iloc[:: len(filled) // _SAMPLE + 1]
    if filled.empty or not name or name.startswith("unnamed"):  # the last two are a frame's index
        return "ignore"
    if _are_vectors(sample):
        return "vector"
    if sample.map(is_list_like).any():
        return "text" if is_named_as_text(name) else "categories"
    texts = sample.astype(str).str.strip()
    if texts.str.match(r"https?://").mean() > 0.5:
        return "ignore"
    if is_named_as_text(name):
        return "text"
    repeats = 2 * filled.nunique() <= len(filled)
    if texts.str.match(_ISO_DAY).all() and _seconds(filled).notna().all():
        return "number"
    if as_numbers(sample).notna().all() and np.isfinite(values := as_numbers(filled)).all():
        if _CATEGORY_NAME.search(name) and not _NUMBER_NAME.search(name):
            return "categories" if texts.str.contains(",").any() else "category"
        is_code = (values % 1 == 0).all() and repeats and not _NUMBER_NAME.search(name)
        return "category" if is_code else "number"

    lists = texts.map(_values)
    if (lists.map(len) > 1).any():
        values = lists.explode().dropna()
        is_marked = texts.str.contains(r"\||^\[|^\d+( \d+)+$").mean() > 0.01
        are_short = values.str.count("_").mean() < 2 and (lists.map(len) > 1).mean() > 0.2
        are_shared = 2 * values.nunique() <= len(values) or _CATEGORY_NAME.search(name)
        if is_marked or (are_short and are_shared):
            return "categories"
    are_codes = texts.str.fullmatch(r"[!-~]+").all()
    is_brief = texts.str.len().mean() < 40
    return (
        "category"
        if are_codes or (is_brief and (repeats or _CATEGORY_NAME.search(name)))
        else "text"
    )


def _are_vectors(sample: pd.Series) -> bool:
    """Lists of whole numbers are taken for categories, unless they repeat a number."""
    vectors = [_vector(cell) for cell in sample.head(100)]
    widths = [len(vector) for vector in vectors]
    if min(widths) < 2 or 2 * widths.count(widths[0]) <= len(widths):
        return False
    if any((vector % 1 != 0).any() for vector in vectors):
        return True
    return (
        len(set(widths)) == 1
        and widths[0] > 2
        and 2 * sum(len(set(v)) < len(v) for v in vectors) > len(vectors)
    )


def convert(source: str, column: pd.Series, kind: Kind) -> np.ndarray:
    """Numbers are floats, vectors a matrix, and the rest text. NaN or "" is a missing cell.

    Several categories are words between spaces, as in RecBole's files.
    """
    is_filled = _is_filled(column)
    filled, hint = column[is_filled], "; --feature_types sets another type"
    if kind == "vector":
        vectors = [_vector(cell) for cell in filled]
        widths = np.array([len(vector) for vector in vectors], dtype=int)
        width = np.bincount(widths, minlength=1).argmax()
        what = f"a vector of {width} numbers" if width else "a vector"
        require(source, filled, (widths == width) & (widths > 0), what + hint)
        matrix = np.full((len(column), width), np.nan, np.float32)
        matrix[is_filled] = np.reshape(vectors, (len(vectors), width))
        return matrix
    if kind == "number":
        floats = np.full(len(column), np.nan)
        require(source, filled, ~filled.map(is_list_like).astype(bool), "a number" + hint)
        if len(filled) and re.match(_ISO_DAY, str(filled.iloc[0]).strip()):
            floats[is_filled] = _seconds(filled)
            require(source, filled, np.isfinite(floats[is_filled]), "a date" + hint)
        else:
            floats[is_filled] = numbers(source, filled, what="a number" + hint)
        return floats
    texts = np.full(len(column), "", dtype=object)
    texts[is_filled] = [_SPELLINGS[kind](cell) for cell in filled]
    return texts


def _is_filled(column: pd.Series) -> np.ndarray:
    def is_filled(cell: Any) -> bool:
        if isinstance(cell, str):
            return cell.strip() not in NO_VALUE and cell != "[]"
        return len(cell) > 0 if is_list_like(cell) else not pd.isna(cell)

    return np.array([*map(is_filled, column)], dtype=bool)


def _seconds(dates: pd.Series) -> pd.Series:
    parsed = pd.to_datetime(
        dates.astype(str).str.strip(), format="ISO8601", utc=True, errors="coerce"
    )
    return (parsed - pd.Timestamp(0, tz="UTC")).dt.total_seconds()


def _vector(cell: Any) -> np.ndarray:
    """Empty if `cell` holds anything but finite numbers."""
    entries = _BETWEEN_NUMBERS.sub(" ", cell).split() if isinstance(cell, str) else cell
    try:
        with np.errstate(over="ignore"):
            vector = np.array(entries, np.float32, ndmin=1)
    except (TypeError, ValueError):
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
        return [value for entry in cell for value in _values(entry)]
    text = _text(cell)
    parts = text.split() if text.replace(" ", "").isdecimal() else _BETWEEN_VALUES.split(text)
    return [value for part in parts if (value := part.strip(" '\"").replace(" ", "_"))]


_SPELLINGS: dict[Kind, Callable[[Any], str]] = {
    "category": _text,
    "categories": lambda cell: " ".join(_values(cell)),
    "text": _text,
}
