"""Reads columns of times, and counts the time from one to another. Months and years follow the calendar."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from tmlekit._base.arrays import Floats, Indices, Name
from tmlekit._base.errors import DataError, OptionError, did_you_mean, listing
from tmlekit.data.table import DAY, EPOCH, Column, Table
from tmlekit.files.cells import Doubt
from tmlekit.files.dates import read_dates
from tmlekit.files.dtypes import as_text
from tmlekit.files.zones import zone_of

DAYS_IN = {"days": 1.0, "weeks": 7.0, "months": 365.25 / 12, "years": 365.25}
MONTHS_IN = {"months": 1, "years": 12}
MILLISECONDS_IN_DAY = 86_400_000
SINGLE_PRECISION = 2 * float(np.finfo(np.float32).eps)


def read_clock(table: Table, name: Name, role: str) -> Column:
    """A column of times: numbers as they were typed, and dates or durations in days. It may have gaps."""
    column = table.column(name)
    if column.labels is not None:
        column = _from_labels(column, column.labels, role)
    column.gaps()
    if column.clock is None:
        return replace(column, values=_as_typed(column.values))
    return replace(column, zone=zone_of(table.raw(name))) if column.clock == "dates" else column


def _from_labels(column: Column, labels: tuple[Any, ...], role: str) -> Column:
    """A few labels are levels in any other role, even if they are numbers or dates."""
    if all(isinstance(label, int | float) for label in labels):
        return Column(column.name, column.relabel(labels), column.rows)
    try:
        dates = read_dates(as_text(pd.Series([str(label).strip() for label in labels])), None)
    except Doubt:
        raise DataError(
            f"The {role} {column.name!r} must hold numbers, durations or dates that can be read in one way, such as "
            f"2024-01-31, not {listing(labels)}."
        ) from None
    return Column(column.name, column.relabel((dates - EPOCH) / DAY), column.rows, clock="dates")


def _as_typed(values: Floats) -> Floats:
    """Single precision holds 0.1 as 0.10000000149, and still does once a reader has widened it."""
    with np.errstate(over="ignore"):
        single = values.astype(np.float32)
    if not np.array_equal(single, values, equal_nan=True):
        return values
    distinct, positions = np.unique(single, return_inverse=True)
    return np.where(values == values.round(), values, distinct.astype(str).astype(float)[positions])


def require_one_clock(first: Column, other: Column) -> None:
    """Refuse two columns of times that cannot be subtracted."""
    if other.clock != first.clock:
        raise DataError(
            f"{first.name!r} holds {first.clock or 'numbers'}, but {other.name!r} holds {other.clock or 'numbers'}. "
            "All times must be of one kind."
        )
    if other.zone != first.zone:
        raise DataError(
            f"{first.name!r} and {other.name!r} are not in one time zone ({first.zone or 'none'}, and "
            f"{other.zone or 'none'}), so hours could be gained or lost between them. Give both the zone in which "
            "they were recorded, or write both as local times without a zone."
        )


def unit_of(times: Column, unit: str | None) -> str | None:
    """What elapsed times will count. For numbers it is only a name."""
    if times.clock is None:
        return unit
    if unit is not None and unit not in DAYS_IN:
        raise OptionError(f"Dates and durations cannot be counted in {unit!r}. {did_you_mean(unit, DAYS_IN)}")
    return unit or "days"


def elapsed(origin: Floats, later: Floats, clock: str | None, unit: str | None) -> Floats:
    """The time from each origin to a later time on the same clock."""
    if clock is None:
        return later - origin
    unit = unit or "days"
    if clock == "durations":
        return (later - origin) / DAYS_IN[unit]
    start, end = np.broadcast_arrays(_moments(origin), _moments(later))
    if unit in MONTHS_IN:
        return _months_between(start, end) / MONTHS_IN[unit]
    return np.asarray((end - start) / DAY / DAYS_IN[unit])


def _moments(days: Floats) -> Any:
    return EPOCH + np.rint(days * MILLISECONDS_IN_DAY).astype("timedelta64[ms]")


def _months_between(start: Any, end: Any) -> Floats:
    """The whole months up to the last monthly anniversary, and the share of the way to the next."""
    whole = (end.astype("datetime64[M]") - start.astype("datetime64[M]")).astype(np.intp)
    whole -= _months_later(start, whole) > end
    last, following = _months_later(start, whole), _months_later(start, whole + 1)
    return np.asarray(whole + (end - last) / (following - last))


def _months_later(start: Any, months: Indices) -> Any:
    later = start.copy()
    for rows in pd.Series(months).groupby(months).indices.values():
        later[rows] = pd.DatetimeIndex(start[rows]) + pd.DateOffset(months=int(months[rows[0]]))
    return later


def onto(marks: Any, times: Floats) -> Floats:
    """Times in which those that miss a mark, such as a horizon, only through rounding are moved onto it."""
    marks = np.asarray(marks, dtype=float)
    nearest = marks[np.searchsorted((marks[:-1] + marks[1:]) / 2, times)]
    return np.where(np.abs(times - nearest) <= SINGLE_PRECISION * np.abs(nearest), nearest, times)
