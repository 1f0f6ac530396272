"""Refuses times that only look like times: dates that are held as numbers, and codes that stand for "never"."""

import re

import numpy as np
import pyarrow as pa

from tmlekit._base.arrays import Floats, Indices
from tmlekit._base.errors import DataError
from tmlekit.data.table import DAY, EPOCH, Column
from tmlekit.files.dates import in_format

DIGIT_FORMATS = ("%Y%m%d", "%d%m%Y", "%m%d%Y", "%Y%m", "%y%m%d", "%d%m%y", "%m%d%y", "%Y%m%d%H%M", "%Y%m%d%H%M%S")
LEAST_IN_DIGITS = 100_000
LEAST_COUNT_OF_DAYS = 5_000  # above any age, year, or count of weeks since 1960
EXCEL_SERIALS = (30_000, 60_000)  # 1982 to 2064, and above today's counts of days since 1960
LONGER_UNIT = re.compile("we|wk|mo|quarter|ye|yr", re.IGNORECASE)
VALUES_TRIED = 200
USUAL_CODE = re.compile(r"99+[78]?(\.9+)?|888+|777+")
NEIGHBOURS = 10
FEW_ROWS = 3
FAR_AHEAD = 5 * 365  # days


def refuse_dates_as_numbers(starts: Column, times: Column, unit: str | None) -> None:
    """Refuse numbers whose differences would not be times in the unit that is meant."""
    if times.clock is not None:
        return
    names = " and ".join(dict.fromkeys([repr(starts.name), repr(times.name)]))
    typical = float(np.nanmedian(starts.values))
    if typical >= LEAST_IN_DIGITS and (form := _digit_format(np.append(starts.values, times.values))):
        raise DataError(
            f"The numbers in {names} are dates written in digits, whose differences are not times. Read the file with "
            f"`date_format={form!r}`, or convert them to dates."
        )
    is_serial = EXCEL_SERIALS[0] <= typical <= EXCEL_SERIALS[1]
    is_longer_unit = unit is not None and LONGER_UNIT.match(unit) is not None
    if (is_serial and unit is None) or (is_longer_unit and typical >= LEAST_COUNT_OF_DAYS):
        source = "excel" if is_serial else "sas"
        raise DataError(
            f"The numbers in {names} look like dates held as counts of days, so their differences are days"
            f"{f' and not {unit}' if unit else ''}. Read the file with `date_format={source!r}`, or convert them to "
            "dates. Or count in days, with `unit='days'`."
        )


def _digit_format(values: Floats) -> str | None:
    distinct = np.unique(values[~np.isnan(values)])
    texts = pa.array([f"{value:.15g}" for value in distinct[:: max(1, len(distinct) // VALUES_TRIED)]])
    shares = {form: float(np.mean(~np.isnat(in_format(texts, form)))) for form in DIGIT_FORMATS}
    best = max(shares, key=shares.__getitem__)
    return best if shares[best] > 0.5 else None


def refuse_stand_ins(exits: Column) -> None:
    """Refuse a code such as 9999 or 2099-12-31, which would count those who were lost as followed to the end."""
    values, counts = np.unique(exits.values[~np.isnan(exits.values)], return_counts=True)
    if exits.clock == "dates":
        today = (np.datetime64("today") - EPOCH) / DAY
        suspects = 1 + np.flatnonzero((values[1:] > today) & (np.diff(values) > FAR_AHEAD))
        found = [at for at in suspects.tolist() if _stands_apart(values, at)]
    else:
        suspects = np.flatnonzero(counts >= FEW_ROWS)
        found = [at for at in suspects.tolist() if _is_code(values, counts, at)]
    if found:
        value = values[found[0]]
        shown = EPOCH + np.timedelta64(int(value), "D") if exits.clock == "dates" else f"{value:.15g}"
        exits.refuse(
            exits.values == value,
            f"{shown}, which looks like a code and not a time,",
            "Give the time at which each was last seen. If they were all followed to the study's end, give that.",
        )


def _is_code(values: Floats, counts: Indices, at: int) -> bool:
    if not USUAL_CODE.fullmatch(f"{values[at]:.15g}"):
        return bool(at >= NEIGHBOURS and values[at] > 100 * values[at - 1] > 0)
    # A real end of study has no times after it, so a heap among other times is a code too.
    around = np.append(counts[max(at - NEIGHBOURS, 0) : at], counts[at + 1 : at + 1 + NEIGHBOURS])
    is_heap = at < len(values) - 1 and counts[at] >= 10 * around.max()
    return is_heap or _stands_apart(values, at)


def _stands_apart(values: Floats, at: int) -> bool:
    """Whether the step up to a value is longer than the few steps before it together."""
    before = values[max(at - NEIGHBOURS, 0) : at]
    return len(before) > 1 and bool(values[at] - before[-1] > before[-1] - before[0])
