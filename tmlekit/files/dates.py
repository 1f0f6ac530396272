"""Reads a column of dates that are all written alike, where that can be done in one way only."""

import re
from contextlib import suppress
from datetime import date
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from tmlekit._base.arrays import Indices, Mask
from tmlekit.files.cells import Doubt
from tmlekit.files.dtypes import MICROSECONDS
from tmlekit.files.numbers import fits
from tmlekit.files.zones import without_zones

MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
WORD = rf"(?i:{'|'.join(MONTHS)})\pL*"
MONTH = rf"(?P<m>{WORD})\.?"
DAY = r"(?P<d>\d\d?)(?:st|nd|rd|th|\.)?"
YEAR = r"(?P<y>\d{4}|\d\d)"
FULL_YEAR = r"(?P<y>(?:1[5-9]|2\d)\d\d)"
WEEKDAY = r"(?:(?i:mon|tue|wed|thu|fri|sat|sun)\pL*,? )?"
TIME = r"(?:(?:[T :]|, )(?P<time>.+))?"

# Each form is some patterns that may share a column. 01/02/2024 beside 2024-01-02 may not: a spreadsheet that has
# turned only some of a column into dates has swapped their days and months.
YEAR_FIRST = (rf"(?P<y>\d{{4}})[-/.](?P<m>\d\d?|{WORD})[-/.](?P<d>\d\d?){TIME}",)
WORDED = (rf"{WEEKDAY}{DAY}[-/ ]?{MONTH}(?:[-/ ]|, )?{YEAR}{TIME}", rf"{WEEKDAY}{MONTH}[- ]{DAY},?[- ]{YEAR}{TIME}")
MONTHLY = (rf"{FULL_YEAR}[-/](?P<m>\d\d)", rf"(?P<m>\d\d?)[-/]{FULL_YEAR}", rf"{MONTH}[- ]?{FULL_YEAR}")
ORDERS = {
    "%d/%m/%Y": (rf"(?P<d>\d\d?)[-/.](?P<m>\d\d?)[-/.]{YEAR}{TIME}",),
    "%m/%d/%Y": (rf"(?P<m>\d\d?)[-/.](?P<d>\d\d?)[-/.]{YEAR}{TIME}",),
    "%y/%m/%d": (rf"(?P<y>\d\d)[-/](?P<m>\d\d?)[-/](?P<d>\d\d?){TIME}",),
}
OTHER_LANGUAGE = r"\d\d?\.?[- ]\pL{3,}\.?[- ]\d{4}"
MONTH_AND_NUMBER = rf"{WORD}[- ]\d\d"  # a day, or a year
DATE = re.sub(r"\?P<\w+>", "?:", "|".join([*YEAR_FIRST, *WORDED, *MONTHLY, *ORDERS["%d/%m/%Y"], OTHER_LANGUAGE]))
YEARS_IN_DIGITS = (1800, 2200)  # outside them, digits are more likely an amount
MOST_SHORT_YEARS = 90  # a wider span of two-digit years may well hold one that is a century out


def are_dates(texts: Any, are_many: bool) -> bool:
    """Whether most of these distinct texts look like dates."""
    if fits(texts, r"\d{4}[-/]\d\d").all():
        years = [(int(text[:4]), int(text[5:])) for text in texts.to_pylist()]
        if all((first + 1) % 100 == second for first, second in years):
            return False  # seasons, such as 2010-11
    return bool(fits(texts, f"{DATE}|{MONTH_AND_NUMBER}" if are_many else DATE).mean() > 0.5)


def read_dates(texts: Any, date_format: str | None) -> Any:
    """The texts as ``datetime64[us]`` by the local clock. ``date_format`` gives the order of day and month."""
    texts = without_zones(texts)
    with suppress(pa.ArrowInvalid):
        texts[:100].cast(MICROSECONDS)  # a cast that fails is slow, so fail on a few
        return texts.cast(MICROSECONDS).to_numpy(zero_copy_only=False)
    orders = [order for order in ORDERS if date_format is None or _fields(order) == _fields(date_format)]
    forms = {"year first": YEAR_FIRST, "worded": WORDED, "monthly": MONTHLY} | {key: ORDERS[key] for key in orders}
    readings = {name: _read_form(texts, patterns) for name, patterns in forms.items()}
    if date_format is not None and all(np.isnat(dates).any() for dates, _ in readings.values()):
        readings["as given"] = in_format(texts, date_format), np.zeros(len(texts), dtype=bool)

    whole = [name for name, (dates, _) in readings.items() if not np.isnat(dates).any()]
    if not whole:
        odd = min((np.isnat(dates) for dates, _ in readings.values()), key=np.count_nonzero)
        if odd.all():
            option = "give their form with `date_format`, in the codes of strftime"
            raise Doubt(odd, "holds dates in a form that is not known:", "Write them as 2024-01-31", option)
        what = f"holds dates, but some are impossible or unlike {date_format or texts.filter(~odd)[0].as_py()!r}:"
        raise Doubt(odd, what, "Correct these", "name them under `missing`")
    dates, is_short = readings[whole[0]]
    if (differs := np.any([readings[name][0] != dates for name in whole], axis=0)).any():
        option = "give the order, with " + " or ".join(f"`date_format={name!r}`" for name in whole)
        raise Doubt(differs, "holds dates that can be read in two ways:", "Write them as 2024-01-31", option)
    if is_short.any() and np.ptp(dates[is_short].astype("datetime64[Y]").astype(int)) > MOST_SHORT_YEARS:
        raise Doubt(is_short, "holds dates whose century is in doubt:", "Write the years in full")
    return dates


def in_format(texts: Any, date_format: str) -> Any:
    """The dates that are written just as ``date_format`` says, with NaT for the other texts."""
    written, is_fitting = without_zones(texts), np.ones(len(texts), dtype=bool)
    if (example := date(2000, 1, 1).strftime(date_format)).isdigit():
        # A number loses its first zero. Shorter ones could be parted into fields in several ways.
        is_fitting = fits(written, rf"\d{{{len(example) - 1},{len(example)}}}")
        written = pc.utf8_lpad(written, len(example), "0")
    local_format = re.sub(" ?%[zZ]$|Z$", "", date_format)
    moments = pd.to_datetime(written.to_pylist(), format=local_format, errors="coerce", utc=True).tz_localize(None)
    if example.isdigit():
        is_fitting &= (moments.year >= YEARS_IN_DIGITS[0]) & (moments.year <= YEARS_IN_DIGITS[1])
    return np.where(is_fitting, moments.to_numpy().astype("datetime64[us]"), np.datetime64("NaT"))


def _fields(date_format: str) -> list[str]:
    return re.findall("%([dmy])", date_format.replace("%M", "").lower())


def _read_form(texts: Any, patterns: tuple[str, ...]) -> tuple[Any, Mask]:
    """The dates, with NaT where a text does not fit or is impossible; and which have a year of two digits."""
    dates, is_short = np.full(len(texts), "NaT", "datetime64[us]"), np.zeros(len(texts), dtype=bool)
    for pattern in patterns:
        if not (fitting := fits(texts, pattern)).any():
            continue
        found = pc.extract_regex(texts.filter(fitting), f"^{pattern}$")
        parts = {field.name: found.field(field.name) for field in found.type}
        year, month = np.asarray(parts["y"].cast(pa.int64())), _months(parts["m"])
        day = np.asarray(parts["d"].cast(pa.int64())) if "d" in parts else 1
        short = np.asarray(pc.utf8_length(parts["y"])) == 2
        this_year = date.today().year
        year = np.where(short, this_year - (this_year - year) % 100, year)  # records are of the past
        months = (12 * (year - 1970) + month - 1).astype("datetime64[M]")
        days = months.astype("datetime64[D]") + (day - 1)
        exists = (month >= 1) & (month <= 12) & (days.astype("datetime64[M]") == months)
        moments = days + _times(parts["time"]) if "time" in parts else days
        dates[fitting], is_short[fitting] = np.where(exists, moments, np.datetime64("NaT")), short
    return dates, is_short


def _months(texts: Any) -> Indices:
    encoded = texts.dictionary_encode()
    names = encoded.dictionary.to_pylist()
    numbers = [int(name) if name.isdigit() else MONTHS.index(name[:3].casefold()) + 1 for name in names]
    return np.array(numbers).take(np.asarray(encoded.indices))


def _times(texts: Any) -> Any:
    """Times of day, as the time since midnight. Blank is midnight."""
    encoded = texts.dictionary_encode()
    written = pd.Series([f"2000-01-01 {time}".strip() for time in encoded.dictionary.to_pylist()])
    moments = pd.to_datetime(written, format="ISO8601", errors="coerce", utc=True)
    if moments.hasnans:
        has_clock = written.str.fullmatch(r"\S+ \d\d?:[\d:.]+ ?(?:[AaPp][Mm])?")
        moments = moments.fillna(pd.to_datetime(written[has_clock], format="mixed", errors="coerce", utc=True))
    since_midnight = moments.dt.tz_localize(None).to_numpy().astype("datetime64[us]") - np.datetime64("2000-01-01")
    return since_midnight[np.asarray(encoded.indices)]
