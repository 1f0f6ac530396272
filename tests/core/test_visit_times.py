"""The times of visits, in ``widen``."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import tmlekit as tk
from tables import glms

COLUMNS = {"id": "id", "time": "month", "outcome": "y", "treatment": "a", "covariates": []}
# In each arm, a quarter of those left have the event in each of three steps. The rest have none.
STEP = np.tile(np.repeat([1, 2, 3, 9], [16, 12, 9, 27]), 2)
PEOPLE = pd.DataFrame({"id": range(128), "step": STEP, "a": np.repeat([0.0, 1], 64)})
RISKS = [0.25, 0.4375, 0.578125]
MONTHS = np.array([0, 1, 12, 24])
MONTHS_FREE = 24 - np.trapezoid([0, *RISKS], MONTHS)
ESTIMANDS = {"risk": tk.Static(1), "free": tk.RestrictedMean(tk.Static(1))}


def rows(visits, lag):
    """The event is on the row that starts its step, or with a lag of 1 on the row that ends it."""
    long = PEOPLE.merge(pd.DataFrame({"visit": range(visits)}), "cross")
    long = long.assign(month=MONTHS[long.visit], y=1.0 * (long.visit == long.step - 1 + lag))
    return long[long.visit <= long.step - 1 + lag].reset_index(drop=True)


def fit(long, estimands=ESTIMANDS, **arguments):
    data, roles = tk.widen(long, **COLUMNS | {"survival": True} | arguments)
    return glms().fit(data, **roles, estimands=estimands)


def closed():
    long = rows(4, lag=1)
    return long.assign(a=long.a.mask(long.month == 24))


@pytest.mark.parametrize(
    ("long", "arguments"),
    [
        (rows(3, lag=0), {"end": 24}),
        (closed(), {}),
        (rows(4, lag=1).assign(y=lambda long: long.y.mask(long.month == 0)), {}),
        (
            closed().assign(
                month=lambda long: long.month.map({0: "2020-01", 1: "2020-02", 12: "2021-01", 24: "2022-01"})
            ),
            {"unit": "months"},
        ),
    ],
)
def test_a_restricted_mean_is_in_the_unit_of_the_visits(long, arguments):
    result = fit(long, **arguments)
    assert result.curve("risk").index.tolist() == [1, 12, 24]
    assert_allclose(result.curve("risk").estimate, RISKS, 1e-5)
    assert result["free"].estimate == pytest.approx(MONTHS_FREE, rel=1e-5)


def test_a_last_step_of_unknown_length():
    with pytest.warns(tk.TmlekitWarning, match="taken to end at 23"):
        assert fit(rows(3, lag=0)).curve("risk").index.tolist() == [1, 12, 23]


def test_outcomes_that_may_belong_to_the_step_before():
    with pytest.warns(tk.TmlekitWarning, match="Nobody has 'y' on their first row"):
        tk.widen(rows(4, lag=1), **COLUMNS, survival=True, end=36)


def test_a_last_step_without_a_treatment():
    long = rows(3, lag=0)
    assert_allclose(fit(long.assign(a=long.a.mask(long.month == 12)), end=24).curve("risk").estimate, RISKS, 1e-5)


def test_whoever_misses_the_visit_that_ends_a_step_is_lost_in_it():
    long = closed()
    long = long[~((long.step == 9) & (long.month == 24) & (long.id % 64 >= 46))]
    assert_allclose(fit(long).curve("risk").estimate, [0.25, 0.4375, 1 - 0.5625 / 2], 1e-5)


def test_a_last_visit_that_holds_only_the_outcome():
    rng = np.random.default_rng(0)
    treated = rng.integers(2, size=(400, 3))
    long = pd.DataFrame({"id": np.repeat(range(400), 4), "month": np.tile(MONTHS, 400), "y": np.nan})
    long.loc[long.month < 24, "a"], long.loc[long.month < 24, "cd4"] = treated.ravel(), rng.normal(size=1200)
    long.loc[long.month == 24, "y"] = treated @ [1, 2, 4] + rng.normal(0, 0.1, 400)
    long = long[(long.id % 10 > 0) | (long.month < 24)]
    assert fit(long, ["ate"], survival=False, time_varying="cd4")["ate"].estimate == pytest.approx(7, abs=0.1)


def dated():
    long = rows(3, lag=0).assign(start=lambda long: pd.Timestamp("2019-01-29") + pd.to_timedelta(5 * long.id, "D"))

    def after(months):
        return [start + pd.DateOffset(months=count) for start, count in zip(long.start, months, strict=True)]

    return long.assign(month=after(long.visit), left=after(long.step.clip(upper=3)), y=long.step < 9)


MONTHLY = {"end": "left", "grid": [0, 1, 2, 3]}


def test_monthly_visits_from_each_persons_own_start():
    assert_allclose(fit(dated(), **MONTHLY, unit="months").curve("risk").estimate, RISKS, 1e-5)


def as_serials(long):
    return long.assign(
        **{name: (long[name] - pd.Timestamp("1899-12-30")).dt.days for name in ("start", "month", "left")}
    )


@pytest.mark.parametrize(
    ("change", "arguments", "message"),
    [
        (as_serials, {"origin": "start", "unit": "years"}, "'start' and 'month' .* are days and not years"),
        (as_serials, {}, "counts of days"),
        (lambda long: long, {"competing": 2}, "neither a column nor a status"),
        (lambda long: long.assign(left=long.left.where(long.y, pd.Timestamp("2099-12-31"))), {}, "has 2099-12-31"),
        (lambda long: long.assign(left=long.left.dt.tz_localize("Europe/Oslo")), {}, "one time zone"),
        (
            lambda long: long.assign(cd4=np.where(long.index == 40, np.inf, 1)),
            {"time_varying": "cd4"},
            r"'cd4' has an infinite value in 1 row \(at position 40,",
        ),
    ],
)
def test_refusals(change, arguments, message):
    with pytest.raises(tk.DataError, match=message):
        fit(change(dated()), **MONTHLY, **arguments)
