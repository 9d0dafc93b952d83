"""Times, however they are spelled, as seconds since 1970."""

import re
from typing import Literal

import duckdb
import numpy as np
import pandas as pd

from recbole_wpgrec.data.database import open_database
from recbole_wpgrec.data.values import as_numbers, numbers, require
from recbole_wpgrec.errors import InputError

DateOrder = Literal["dmy", "mdy", "ymd"]

EARLIEST, LATEST = 1e8, 1e10  # 1973 and 2286; seconds outside these are not taken for dates
_ROUNDED = r"\s*\d([.,]\d{1,5})?E\+\d\d\s*"  # 1.60233E+12

# Days, once their separators are spaces. %y comes first, as %Y would take 20 for the year 20.
_PLAIN_DAYS = ["%d %b %y", "%d %b %Y", "%b %d %Y", "%d %B %Y", "%B %d %Y", "%a %d %b %Y"]
_ORDERED_DAYS = {
    "dmy": ["%d %m %y", "%d %m %Y"],
    "mdy": ["%m %d %y", "%m %d %Y"],
    "ymd": ["%y %m %d"],
}
_PARSE = r"""
WITH parts AS (
    SELECT n,
        text.regexp_replace('[ T,]+\d\d?:\d\d.*', '').regexp_replace('[ ./,-]+', ' ', 'g') AS day,
        text.regexp_extract('\d\d?:\d\d.*').regexp_replace(' ([+-])', '\1') AS clock
    FROM (SELECT n, trim(replace(text, chr(8239), ' ')) AS text FROM texts)
), dated AS (
    SELECT n, clock, CASE
        WHEN regexp_matches(day, '^\d{4} ') THEN try_strptime(day, '%Y %m %d')
        ELSE try_strptime(day, $days) END::DATE || ' ' || clock AS iso
    FROM parts
)
SELECT epoch_us(coalesce(
    TRY_CAST(trim(iso) AS TIMESTAMPTZ),
    try_strptime(iso, ['%Y-%m-%d %I:%M:%S %p', '%Y-%m-%d %I:%M %p'])::TIMESTAMPTZ
)) / 1e6 AS seconds, regexp_matches(clock, '[^\d:.\sAPMapm]') AS has_zone
FROM dated ORDER BY n
"""


def seconds(
    source: object, column: pd.Series, date_order: DateOrder | None, timezone: str | None
) -> pd.Series:
    """Numbers that are no dates, such as positions, stay as they are."""
    if pd.api.types.is_datetime64_any_dtype(column):
        require(source, column, column.notna(), "a time")
        ticks = pd.to_datetime(column, utc=True).astype("int64")
        return _in_seconds(ticks, np.timedelta64(1, "s") // np.timedelta64(1, column.dt.unit))
    is_number = np.isfinite(as_numbers(column.iloc[:101]).to_numpy(float))
    if 2 * is_number.sum() < len(is_number):
        return _tidy(_from_dates(source, column, date_order, timezone))

    values = numbers(source, column, what="a time")
    if values.dtype.kind == "f" and column.dtype == object:
        rounded = column.astype(str).str.fullmatch(_ROUNDED)
        require(source, column, ~rounded, "an exact time: a spreadsheet has rounded it")
    return _from_epoch(values)


def _from_epoch(values: pd.Series) -> pd.Series:
    """Seconds from milli-, micro- or nanoseconds, or from days written as 20200403."""
    if values.between(19_000_101, 21_001_231).all():
        days = pd.to_datetime(values.astype(str), format="%Y%m%d", errors="coerce")
        return values if days.isna().any() else (days - pd.Timestamp(0)) // pd.Timedelta("1s")
    units = 1000 ** np.searchsorted([10**11, 10**14, 10**17], values.abs().to_numpy(), "right")
    are_dates = units.max() > 1 and (values / units).abs().max() < LATEST
    return _in_seconds(values, units) if are_dates else _tidy(values)


def _in_seconds(ticks: pd.Series, units: np.ndarray | np.int64) -> pd.Series:
    """Ticks that a float of seconds could not tell apart stay as they are."""
    scaled = ticks // units + ticks % units / units
    loses_order = units.min() == units.max() and scaled.nunique() < ticks.nunique()
    return ticks if loses_order else _tidy(scaled)


def _tidy(values: pd.Series) -> pd.Series:
    is_whole = values.dtype.kind == "f" and ((values % 1 == 0) & (values.abs() < 2**53)).all()
    return values.astype("int64") if is_whole else values


def _from_dates(
    source: object, column: pd.Series, date_order: DateOrder | None, timezone: str | None
) -> pd.Series:
    codes, distinct = pd.factorize(column.astype("string").fillna("").astype(object))
    first = distinct[0].strip()
    orders = ["dmy", "mdy", *(["ymd"] if re.match(r"\d\d-", first) else [])]
    if distinct.str.match(r"\s*\d{4}\D").all():
        orders = ["ymd"]
    with open_database() as database:
        try:
            database.execute("SET TimeZone = ?", [timezone or "UTC"])
        except duckdb.Error:
            raise InputError(f"timezone = {timezone!r}: expected one like Europe/Paris") from None
        database.register("texts", pd.DataFrame({"n": range(len(distinct)), "text": distinct}))
        readings = {
            order: database.execute(_PARSE, {"days": _ORDERED_DAYS[order] + _PLAIN_DAYS}).df()
            for order in ([date_order] if date_order else orders)
        }

    best = max(readings.values(), key=lambda reading: reading.seconds.count())
    require(source, column, best.seconds.notna().to_numpy()[codes], "a time")
    is_dotted = re.match(r"\d\d?\.", first)  # only those who put the day first write 03.04.2020
    for other in readings.values():
        if other.seconds.notna().all() and not is_dotted:
            agree = (other.seconds == best.seconds).to_numpy()[codes]
            hint = " or ".join(f"--date_order={order}" for order in readings)
            require(source, column, agree, f"clear, as day and month may be swapped: add {hint}")
    if best.has_zone.any() and not timezone:
        what = "in a known time zone, as other times name theirs: add one like --timezone=UTC"
        require(source, column, best.has_zone.to_numpy()[codes], what)
    return pd.Series(best.seconds.to_numpy()[codes], column.index)
