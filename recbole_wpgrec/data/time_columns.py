"""Which columns of a log hold its times: one, or a day beside a clock."""

from dataclasses import replace

import pandas as pd

from recbole_wpgrec.data.columns import RATING, TIME, plain
from recbole_wpgrec.data.options import NO_COLUMN
from recbole_wpgrec.data.values import as_numbers, require
from recbole_wpgrec.errors import InputError

_CLOCK = r"\d\d?:\d\d.*"
_MIDNIGHT = r"0?0:00(?::00(?:\.0+)?)?|12:00(?::00)?\s?AM"
_DAY_AND_ZONE = rf"^([^:]+?)(?:[ T,]+(?:{_MIDNIGHT})( ?(?:Z|UTC|[+-][\d:]+))?)?$"


def time_cells(
    source: str, table: pd.DataFrame, taken: list[str], given: str | None
) -> pd.Series | None:
    """Return each row's time as one cell, or None for the order of the rows."""
    if given == NO_COLUMN:
        return None
    names, clocks = table.columns, _clocks(table)
    if given and given not in names and given.count(",") == 1:
        day, hour = (replace(TIME, given=part).require(names, source) for part in given.split(","))
        return _joined(source, table[day], clocks.get(hour, table[hour]))

    choices = names if given else [name for name in names if name not in clocks]
    if column := replace(TIME, given=given).find(choices, source):
        times = table[column]
    elif {"year", "month", "day"} <= set(names):
        year, month, day_of_month = (_texts(table[part]) for part in ("year", "month", "day"))
        times = (year + "-" + month + "-" + day_of_month).rename("year month day")
    elif others := [name for name in names if name not in ("", *taken, *RATING.candidates(names))]:
        raise InputError(
            f"{source}: does one of the columns {others} hold the times? Choose it with "
            f"--time_column, or take the rows' order with --time_column={NO_COLUMN}"
        )
    else:
        return None

    partners = ("time", "hour", plain(times.name).replace("date", "time"))
    beside = [name for name in names if name != column and plain(name) in partners]
    rivals = [*beside, *clocks] if not given and plain(column).endswith("date") else []
    clock = next((name for name in beside if name in clocks), None)
    if not (clock or rivals) or not _are_days(times):
        return times
    if clock:
        return _joined(source, times, clocks[clock])
    better = f"{column},{rivals[0]}" if rivals[0] in clocks else rivals[0]
    raise InputError(
        f"{source}: {column!r} holds only days. Add --time_column={better!r} if {rivals[0]!r} "
        f"says when each row happened, or else --time_column={column!r}"
    )


def _texts(column: pd.Series) -> pd.Series:
    return column.astype("string").str.strip().str.removeprefix("0 days ")  # a timedelta


def _clocks(table: pd.DataFrame) -> dict[str, pd.Series]:
    """The columns, such as `order_time`, that hold times of day; `hour` comes with its minutes."""
    clocks = {}
    for name, column in table.items():
        if not plain(name).endswith(("time", "hour", "clock", "timeofday")):
            continue
        first = _texts(column.head(100))
        if first.str.fullmatch(_CLOCK, na=False).any():
            clocks[name] = column
        elif plain(name) == "hour" and first.str.fullmatch(r"[012]?\d", na=False).all():
            by_name = {plain(other): cells for other, cells in table.items()}
            minute, second = (
                _texts(by_name[part]).str.zfill(2) if part in by_name else "00"
                for part in ("minute", "second")
            )
            clocks[name] = (_texts(column) + ":" + minute + ":" + second).rename(name)
    return clocks


def _are_days(column: pd.Series) -> bool:
    """Whether no cell has a time of day, other than midnight."""
    distinct = _texts(pd.Series(column.dropna().astype("string").unique()))
    epochs = as_numbers(distinct[distinct.str.fullmatch(r"\d{9,}(\.\d+)?")])
    return distinct.str.fullmatch(_DAY_AND_ZONE).all() and (epochs % 86_400 == 0).all()


def _joined(source: str, days: pd.Series, clock: pd.Series) -> pd.Series:
    """Join days, which a spreadsheet or a database may have put at midnight, to times of day."""
    hours = _texts(clock)
    require(source, clock, hours.str.fullmatch(_CLOCK, na=False), "a time of day")
    codes, distinct = pd.factorize(days.astype("string").fillna(""))
    parts = _texts(pd.Series(distinct)).str.extract(_DAY_AND_ZONE).fillna("")
    day, zone = (parts[number].to_numpy()[codes] for number in (0, 1))
    require(source, days, day != "", "a day without a time of day")
    return (day + " " + hours + zone).rename(f"{days.name},{clock.name}")
