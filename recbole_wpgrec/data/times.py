"""Times, however they are spelled, as seconds since 1970."""

import re
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
lazy import duckdb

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
        text.regexp_extract('\d\d?:\d\d.*').regexp_replace(' ([+-])', '\1')
            -- DuckDB 1 reads a zone only after seconds.
            .regexp_replace('^(\d\d?:\d\d)([Z+-])', '\1:00\2') AS clock
    FROM (SELECT n, trim(replace(text, chr(8239), ' ')) AS text FROM texts)
), dated AS (
    SELECT n, clock, CASE
        WHEN regexp_matches(day, '^\d{4} ') THEN try_strptime(day, '%Y %m %d')
        WHEN regexp_matches(day, '^\d{8}$') THEN try_strptime(day, '%Y%m%d')
        ELSE try_strptime(day, $days) END::DATE || ' ' || clock AS iso
    FROM parts
)
SELECT epoch_us(coalesce(
    TRY_CAST(trim(iso) AS TIMESTAMPTZ),
    try_strptime(iso, ['%Y-%m-%d %I:%M:%S %p', '%Y-%m-%d %I:%M %p'])::TIMESTAMPTZ
)) / 1e6 AS seconds, regexp_matches(clock, '[^\d:.\sAPMapm]') AS has_zone
FROM dated ORDER BY n
"""


def real_seconds(times: ArrayLike) -> NDArray[np.float64] | None:
    """Seconds since 1970 from epoch times of any unit, or None if `times` give only an order."""
    ticks = np.asarray(times)
    units = 1000 ** np.searchsorted([10**11, 10**14, 10**17], np.abs(ticks), "right")
    if not EARLIEST <= (ticks / units).max(initial=0) < LATEST:
        return None
    return _divided(ticks, units)


def _divided(ticks: np.ndarray, units: Any) -> NDArray[np.float64]:
    """Ticks that a float of seconds could not tell apart are moved to its next values."""
    scaled = ticks // units + ticks % units / units
    if np.min(units) == 10**9 and ticks.min() > 0:
        _, first, places = np.unique(ticks, return_index=True, return_inverse=True)
        steps = np.arange(len(first))
        bits = np.maximum.accumulate(scaled[first].view(np.int64) - steps) + steps
        return bits.view(np.float64)[places]
    return scaled


def read_times(
    source: object, column: pd.Series, date_order: DateOrder | None, timezone: str | None
) -> tuple[np.ndarray, bool]:
    """Return the times, and whether they are seconds since 1970. Other numbers stay as they are."""
    if pd.api.types.is_datetime64_any_dtype(column):
        require(source, column, column.notna(), "a time")
        ticks = pd.to_datetime(column, utc=True).astype("int64").to_numpy()
        units = np.timedelta64(1, "s") // np.timedelta64(1, column.dt.unit)
        return _tidy(_divided(ticks, units)), True
    is_number = np.isfinite(as_numbers(column.iloc[:101]).to_numpy(float))
    if 2 * is_number.sum() < len(is_number):
        return _tidy(_from_dates(source, column, date_order, timezone)), True

    values = numbers(source, column, what="a time")
    if values.dtype.kind == "f" and not pd.api.types.is_numeric_dtype(column):
        rounded = column.astype(str).str.fullmatch(_ROUNDED)
        require(source, column, ~rounded, "an exact time: a spreadsheet has rounded it")
    plain = _tidy(values.to_numpy())
    if values.between(19_000_101, 21_001_231).all():  # days written as 20200403
        days = pd.to_datetime(plain.astype(str), format="%Y%m%d", errors="coerce")
        if not days.hasnans:
            return ((days - pd.Timestamp(0)) // pd.Timedelta("1s")).to_numpy(), True
    seconds = real_seconds(plain)
    return (plain, False) if seconds is None else (_tidy(seconds), True)


def _tidy(values: np.ndarray) -> np.ndarray:
    is_whole = values.dtype.kind == "f" and ((values % 1 == 0) & (np.abs(values) < 2**53)).all()
    return values.astype("int64") if is_whole else values


def _from_dates(
    source: object, column: pd.Series, date_order: DateOrder | None, timezone: str | None
) -> NDArray[np.float64]:
    codes, distinct = pd.factorize(column.astype("string").fillna("").astype(object))
    with open_database() as database:
        try:
            database.execute("SET TimeZone = ?", [timezone or "UTC"])
        except duckdb.Error:
            raise InputError(f"timezone = {timezone!r}: expected one like Europe/Paris") from None
        database.register("texts", pd.DataFrame({"n": range(len(distinct)), "text": distinct}))
        readings = {
            order: database.execute(_PARSE, {"days": _ORDERED_DAYS[order] + _PLAIN_DAYS}).df()
            for order in ([date_order] if date_order else _possible_orders(distinct))
        }

    best = max(readings.values(), key=lambda reading: reading.seconds.count())
    require(source, column, best.seconds.notna().to_numpy()[codes], "a time")
    whole = {order: dates for order, dates in readings.items() if dates.seconds.notna().all()}
    hint = " or ".join(f"--date_order={order}" for order in whole)
    for other in whole.values():
        agree = (other.seconds == best.seconds).to_numpy()[codes]
        require(source, column, agree, f"clear in the order of day, month and year: add {hint}")
    if best.has_zone.any() and not timezone:
        what = "in a known time zone, as other times name theirs: add one like --timezone=UTC"
        require(source, column, best.has_zone.to_numpy()[codes], what)
    return best.seconds.to_numpy()[codes]


def _possible_orders(dates: pd.Index) -> list[str]:
    if dates.str.match(r"\s*\d{4}\D").all():
        return ["ymd"]
    is_dotted = re.match(r"\s*\d\d?\.", dates[0])  # who puts the month first writes no dots
    orders = ["dmy"] if is_dotted else ["dmy", "mdy"]
    may_lead_with_year = dates.str.match(r"\s*\d\d\D+\d\d?\D+\d\d?(?!\d)").all()
    return [*orders, "ymd"] if may_lead_with_year else orders
