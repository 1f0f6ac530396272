"""Times of follow-up as people record them. Each table's risks are known exactly."""

from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pytest
from dateutil.relativedelta import relativedelta
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import tmlekit as tk
from tables import glms
from tmlekit.data.calendar import elapsed

# In each arm, a quarter of those left have the event at each of three visits. The rest leave at the third.
VISIT = np.tile(np.repeat([1, 2, 3, 3], [16, 12, 9, 27]), 4)
PEOPLE = pd.DataFrame({"status": np.tile(np.repeat([1, 0], [37, 27]), 4), "arm": np.repeat([0, 1], 128)})
RISKS = [0.25, 0.4375, 0.578125]
START = pd.Series(pd.Timestamp("2011-01-29") + pd.to_timedelta(np.random.default_rng(0).permutation(256) * 11, "D"))


def later(start, **step):
    return pd.Series([day + relativedelta(**step) * int(count) for day, count in zip(start, VISIT, strict=True)])


def risks(columns, horizons=(1, 2, 3), form=lambda table: table, **options):
    outcome = tk.TimeToEvent("time", "status", horizons, origin="start" if "start" in columns else None, **options)
    result = glms().fit(form(PEOPLE.assign(**columns)), outcome=outcome, treatment="arm", covariates=[])
    return result.curve("mean[1]").estimate


@pytest.mark.parametrize("unit", ["years", "months", "weeks", "days"])
@pytest.mark.parametrize("hour", [0, 9.2])
def test_events_on_anniversaries_fall_within_their_horizons(unit, hour):
    start = START + pd.Timedelta(minutes=round(60 * hour))
    assert_allclose(risks({"start": start, "time": later(start, **{unit: 1})}, unit=unit), RISKS, atol=1e-6)


@pytest.mark.parametrize("write", [lambda days: days.dt.strftime("%Y-%m"), lambda days: days.dt.to_period("M")])
@pytest.mark.parametrize("start", [START, pd.Series([pd.Timestamp("2010-11-01")] * 256)], ids=["many", "one"])
def test_dates_that_name_only_the_month(write, start):
    assert_allclose(risks({"start": write(start), "time": write(later(start, months=1))}, unit="months"), RISKS, 1e-5)


def test_durations_have_no_calendar_so_events_just_past_a_horizon_are_warned_of():
    with pytest.warns(tk.TmlekitWarning, match="events fall just after the horizon"):
        risks({"time": later(START, years=1) - START}, [1, 2], unit="years")


def test_everybody_is_censored_on_their_first_anniversary():
    start = pd.Series(pd.date_range("2021-01-01", periods=256))
    time = (start + pd.DateOffset(years=1)).mask(VISIT == 1, start + pd.Timedelta(days=100))
    assert_allclose(risks({"start": start, "time": time, "status": VISIT == 1}, [1], unit="years"), [0.25], 1e-5)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.dates(date(1900, 1, 1), date(2100, 1, 1)), st.integers(-30, 1200))
def test_whole_months_are_reached_on_their_day_and_not_before(start, months):
    origin, due = ((day - date(1970, 1, 1)).days for day in (start, start + relativedelta(months=months)))
    before, on, after = elapsed(np.array([origin], float), due + np.array([-1.0, 0, 1]), "dates", "months")
    assert months - 0.04 < before < on == months < after < months + 0.04


@pytest.mark.parametrize("step", [0.1, 1 / 12, 0.7])
@pytest.mark.parametrize("dtype", ["float32", "Float32", "float64"])
def test_single_precision(step, dtype):
    time = pd.Series((VISIT * step).astype(np.float32)).astype(dtype)
    assert_allclose(risks({"time": time}, step * np.arange(1, 4)), RISKS, 1e-5)


def test_ages_in_single_precision_and_horizons_in_it():
    age = np.linspace(40, 65.5, 256)
    assert_allclose(
        risks({"start": np.float32(age), "time": np.float32(age + VISIT / 10)}, [0.1, 0.2, 0.3]), RISKS, 1e-5
    )
    assert_allclose(risks({"time": VISIT * 0.7}, np.float32([0.7, 1.4, 2.1])), RISKS, 1e-5)


AUTUMN = pd.Series(pd.Timestamp("2023-10-16") + pd.to_timedelta(np.arange(256) % 20, "D"))
ZONED = {"start": AUTUMN, "time": later(AUTUMN, weeks=1)}
ZONED = {name: days.dt.tz_localize("America/New_York") for name, days in ZONED.items()}


@pytest.mark.parametrize(
    "form",
    [
        lambda table: table,
        pl.from_pandas,
        lambda table: table.astype({"start": str, "time": str}),
        lambda table: table.astype({"start": object, "time": object}),
        lambda table: table.convert_dtypes(dtype_backend="pyarrow"),
    ],
)
def test_a_week_is_a_week_when_the_clocks_change(form):
    assert_allclose(risks(ZONED, form=form, unit="weeks"), RISKS, 1e-5)


@pytest.mark.parametrize(
    "change",
    [
        {"start": AUTUMN},
        {"time": ZONED["time"].dt.tz_convert("UTC")},
        {"time": ZONED["time"].dt.tz_convert("UTC").astype(str), "start": AUTUMN},
    ],
)
def test_a_mixture_of_zones_is_refused(change):
    with pytest.raises(tk.DataError, match="'time' and 'start' are not in one time zone"):
        risks(ZONED | change, unit="weeks")


DATES = {"start": START, "time": later(START, months=1)}


@pytest.mark.parametrize("form", ["%Y%m%d", "%d%m%Y", "%Y%m", "%y%m%d"])
def test_dates_in_digits_are_not_subtracted(form):
    with pytest.raises(tk.DataError, match="'start' and 'time' are dates written in digits"):
        risks({name: days.dt.strftime(form).astype(int) for name, days in DATES.items()})


@pytest.mark.parametrize(("epoch", "unit"), [("1899-12-30", None), ("1899-12-30", "months"), ("1960-01-01", "years")])
def test_counts_of_days_are_not_taken_for_another_unit(epoch, unit):
    start = (START - pd.Timestamp(epoch)).dt.days
    with pytest.raises(tk.DataError, match="counts of days"):
        risks({"start": start, "time": start + VISIT}, unit=unit)
    assert_allclose(risks({"start": start, "time": start + VISIT}, unit="days"), RISKS, 1e-5)


@pytest.mark.parametrize("code", [99, 999, 9999, 9998, 999.9, 99999])
def test_a_code_in_place_of_a_time(code):
    with pytest.raises(tk.DataError, match=f"'time' has {code}, which looks like a code"):
        risks({"time": np.where(PEOPLE.status, VISIT, code)})


def test_a_code_among_real_times():
    with pytest.raises(tk.DataError, match="'time' has 999, which"):
        risks({"time": np.where(PEOPLE.status, 7 * PEOPLE.index + 1, 999)}, [365])


@pytest.mark.parametrize("code", ["9999-12-31", "2099-12-31"])
def test_a_code_in_place_of_a_date(code):
    with pytest.raises(tk.DataError, match=f"'time' has {code}, which looks like a code"):
        risks(DATES | {"time": DATES["time"].astype(str).where(PEOPLE.status == 1, code)}, unit="months")


@pytest.mark.parametrize(
    ("columns", "horizon"),
    [
        ({"time": np.where(PEOPLE.status, VISIT, 365)}, 365),
        ({"time": np.where(PEOPLE.status, np.ceil(PEOPLE.status.cumsum() * 6.7), 999)}, 999),
        ({"start": START, "time": DATES["time"].where(PEOPLE.status == 1, pd.Timestamp("2024-12-31"))}, 365),
    ],
)
def test_a_real_end_of_study_is_no_code(columns, horizon):
    assert_allclose(risks(columns, [horizon]), RISKS[-1:], 1e-5)


def test_one_column_or_else_another():
    columns = {"start": START, "time": DATES["time"].where(PEOPLE.status == 1), "seen": DATES["time"].mask(VISIT == 1)}
    assert_allclose(risks(columns, or_else="seen", unit="months"), RISKS, 1e-5)
    with pytest.raises(tk.DataError, match=r"'time' has a gap.*`or_else`"):
        risks(columns)
    with pytest.raises(tk.DataError, match="'seen' holds numbers"):
        risks(columns | {"seen": 3}, or_else="seen")


WORDS = np.where(PEOPLE.status, "dead", "alive").astype(object)
WORDS[VISIT == 1] = "lost to follow-up"


@pytest.mark.parametrize(
    ("status", "options", "listed"),
    [
        (WORDS, {"event": "dead", "censored": "alive"}, "'lost to follow-up'"),
        (np.where(VISIT == 1, 9, PEOPLE.status), {}, "9"),
        (np.where(VISIT == 1, 2, PEOPLE.status), {"event": 2}, "1"),
    ],
)
def test_no_status_competes_by_omission(status, options, listed):
    with pytest.raises(tk.DataError, match=f"also holds {listed}. List each under `censored`"):
        risks({"time": VISIT, "status": status}, **options)


def test_a_column_is_not_taken_for_a_competing_status():
    with pytest.raises(tk.DataError, match="`competing` lists statuses, but 'status' is never 'died'"):
        risks({"time": VISIT, "died": 0}, competing="died")


def test_a_status_is_a_loss_or_competes_as_it_is_named():
    columns, options = {"time": VISIT, "status": WORDS}, {"horizons": [3], "event": "dead"}
    assert_allclose(risks(columns, **options, censored=["alive", "lost to follow-up"]), [21 / 48], 1e-5)
    assert_allclose(risks(columns, **options, censored="alive", competing="lost to follow-up"), [21 / 64], 1e-5)
