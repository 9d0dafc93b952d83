"""Which rows of a log count: those that `val_interval` keeps, and those that have a user."""

import logging
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from recbole_wpgrec.data.columns import EVENT, QUANTITY, Role
from recbole_wpgrec.data.values import as_numbers, as_texts, id_text, numbers, place
from recbole_wpgrec.errors import InputError, suggestion

logger = logging.getLogger(__name__)

MissingUsers = Literal["skip", "keep"]
Mask = NDArray[np.bool_]

EXAMPLE = """--val_interval='{Quantity: "(0,inf)", event_type: [view, purchase]}'"""
_FILTERED = Role("--val_interval", ())
_BOUND = r"\s*([+-]?(?:inf|(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?))\s*"
_INTERVAL = re.compile(rf"\s*([\[(]){_BOUND},{_BOUND}([\])])\s*", re.IGNORECASE)
_TRUTHS = {True: "true yes on", False: "false no off"}  # the words that YAML reads as these
_NOBODY = re.compile(
    r"|-1?|\?|\\N|#?n/a|<?na>?|nan|null|none|nil|undefined|unknown|missing|guest|anonymous"
    r"|\(not set\)",
    re.IGNORECASE,
)
_CROWD = 5  # times the rows of the median user
_SHOWN = 8  # values in a line of counts


def within(source: str, table: pd.DataFrame, conditions: Mapping[str, Any]) -> pd.DataFrame:
    """The rows that meet all `conditions`, which are spelled as in RecBole's `val_interval`."""
    for name, condition in conditions.items():
        column = table[replace(_FILTERED, given=name).require(table.columns, source)]
        is_range = isinstance(condition, str) and condition.lstrip().startswith(("(", "["))
        kept = (_in_intervals if is_range else _among)(source, column, condition)
        if not kept.any():
            raise InputError(
                f"{source}: val_interval leaves no row. {column.name!r} holds {_counts(column)}"
            )
        dropped = "" if kept.all() or is_range else f": {_counts(column[~kept])}"
        logger.info(
            "Dropped %s rows whose %r is not in %s%s",
            f"{np.sum(~kept):,}", column.name, condition, dropped,
        )  # fmt: skip
        table = table[kept]
    return table


def _in_intervals(source: str, column: pd.Series, intervals: str) -> Mask:
    """An empty cell lies in no interval."""
    matches = [_INTERVAL.fullmatch(text) for text in intervals.split(";")]
    if not all(matches):
        raise InputError(f"val_interval: {intervals!r} is not an interval. Write it as {EXAMPLE}")
    values = numbers(source, column, may_be_empty=True).to_numpy(float)
    kept = np.zeros(len(values), dtype=bool)
    for opening, low, high, closing in (match.groups() for match in matches if match):
        above = values >= float(low) if opening == "[" else values > float(low)
        kept |= above & (values <= float(high) if closing == "]" else values < float(high))
    return kept


def _among(source: str, column: pd.Series, values: Any) -> Mask:
    values = values if isinstance(values, list | tuple) else [values]
    _refuse_unquoted_interval(column, values)
    is_dates = pd.api.types.is_datetime64_any_dtype(column)
    codes, texts = as_texts(source, column.astype("string") if is_dates else column)
    kept = np.zeros(len(texts), dtype=bool)
    for value in values:
        if isinstance(value, bool):
            matches = pd.Index(texts).str.lower().isin(_TRUTHS[value].split())
        else:
            matches = texts == (id_text(value) or str(value))
        if not matches.any():
            hint = suggestion(value, texts[:1000])
            logger.warning("%s: no row has %r in %r.%s", source, value, column.name, hint)
        kept |= matches
    return kept[codes]


def _refuse_unquoted_interval(column: pd.Series, values: Any) -> None:
    """RecBole takes `[3, 5]` for an interval or for two values, by a type that a file lacks."""
    if len(values) == 2 and type(values[0]) in (int, float):
        low, high = as_numbers(pd.Series(values, dtype=object))
        if as_numbers(column).between(low, high, inclusive="neither").any():
            first, last = values
            raise InputError(
                f"val_interval: {column.name!r} has values between {first} and {last}. Write "
                f'"[{first},{last}]" for the interval, or ["{first}", "{last}"] for the two values'
            )


def with_users(
    source: str, table: pd.DataFrame, column: str, missing: MissingUsers | None
) -> pd.DataFrame:
    """Keep visitors without an id, or with one such as `NULL`, from becoming one user."""
    codes, texts = as_texts(source, table[column])
    rows = np.bincount(codes, minlength=len(texts))
    is_nobody = np.array([bool(_NOBODY.fullmatch(text)) for text in texts]) & (rows > 0)
    if missing == "keep":
        is_nobody &= texts == ""
    if not is_nobody.any():
        return table
    nobodies = table[column][is_nobody[codes]]
    found = f"{len(nobodies):,} of {len(table):,} rows have no user ({_counts(nobodies)})"
    if missing == "skip":
        if len(nobodies) == len(table):
            raise InputError(f"{source}: {found}. Choose another column with --user_column")
        logger.info("%s: %s, and are skipped", source, found)
        return table[~is_nobody[codes]]

    others = rows[~is_nobody & (rows > 0)]
    is_crowd = rows > (_CROWD * np.median(others) if len(others) else 1)
    if (is_refused := (is_nobody & (is_crowd | (texts == "")))[codes]).any():
        first = int(is_refused.argmax())
        text = texts[codes[first]]
        cell = f'"{text}"' if text else "an empty cell"
        advice = ["--missing_users=skip leaves them out"] * bool(len(others))
        advice += [f"--missing_users=keep takes {cell} for one user"] * bool(text)
        advice += ["--user_column chooses another column"]
        raise InputError(
            f'{place(source, table.index, first)}: {cell} in column "{column}" names '
            f"nobody, and {found}. {'; '.join(advice)}"
        )
    logger.warning(
        "%s: each of these is taken for one user: %s. If they stand for visitors without an id, "
        "add --missing_users=skip", source, _counts(nobodies),
    )  # fmt: skip
    return table


def report_kinds(table: pd.DataFrame) -> None:
    """Every row counts as interest, so say how many are returns, or events of each kind."""
    for name, column in table.items():
        if EVENT.candidates([name]):
            logger.info(
                "%r holds %s. Every row counts as interest; --val_interval chooses among them",
                name, _counts(column),
            )  # fmt: skip
        elif QUANTITY.candidates([name]):
            values = as_numbers(column)
            if returns := (values <= 0).sum():
                logger.warning(
                    "%r is 0 or less in %s of %s rows, which count as interest like the others. "
                    """If they are returns, add --val_interval='{%s: "(0,inf)"}'""",
                    name, f"{returns:,}", f"{len(values):,}", name,
                )  # fmt: skip
            else:
                logger.info("%r is above 0 in %s rows", name, f"{(values > 0).sum():,}")


def _counts(column: pd.Series) -> str:
    counts = column.astype("string").fillna("").str.strip().value_counts()
    shown = [f"{n:,} {repr(text[:40]) if text else 'empty'}" for text, n in counts[:_SHOWN].items()]
    return ", ".join(shown) + (f" and {counts[_SHOWN:].sum():,} others" * (len(counts) > _SHOWN))
