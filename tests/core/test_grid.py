"""Visits on irregular days, laid on a grid."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from statsmodels.duration.survfunc import CumIncidenceRight

import tmlekit as tk
from tables import glms

ROLES = {"id": "id", "time": "day", "outcome": "status", "treatment": "a", "covariates": ["w"], "time_varying": ["x"]}
ON_GRID = ROLES | {"survival": True, "grid": [0, 10, 20, 30], "carry": 12, "end": "exit"}
NAN = np.nan


def cohort(**changes):
    """p is followed to the end, q has the event, r and s are lost in either half of step 2, and t competes."""
    rows = [
        ("p", 0, 1, 1.0, 0, 35, 0),
        ("p", 7, 2, 2.0, 1, 35, 0),
        ("p", 11, 3, NAN, 1, 35, 0),
        ("p", 21, 4, 4.0, 0, 35, 0),
        ("q", -3, 5, 5.0, 1, 20, 1),
        ("q", 10, 6, 6.0, 1, 20, 1),
        ("q", 25, 6, 7.0, 0, 20, 1),
        ("r", 0, NAN, 8.0, 0, 14, 0),
        ("r", 1, 7, NAN, 0, 14, 0),
        ("s", 0, 8, 9.0, 0, 16, 0),
        ("t", 0, 9, 10.0, 1, 3, 2),
    ]
    return pd.DataFrame(rows, columns=["id", "day", "w", "x", "a", "exit", "status"]).assign(**changes)


def of(wide, name):
    return wide.data.filter(regex=f"^{name}_[0-9]+$").to_numpy(dtype=float)


def test_a_table_worked_by_hand():
    wide = tk.widen(cohort(), **ON_GRID)
    expected = {
        "x": [[1, 2, NAN], [5, 6, NAN], [8, 8, NAN], [9, 9, NAN], [10, NAN, NAN]],
        "a": [[0, 1, 1], [1, 1, NAN], [0, 0, NAN], [0, 0, NAN], [1, NAN, NAN]],
        "status": [[0, 0, 0], [0, 1, 1], [0, NAN, NAN], [0, 0, NAN], [0, 0, 0]],
        "competing": [[0, 0, 0], [0, 0, 0], [0, NAN, NAN], [0, 0, NAN], [1, 1, 1]],
        "observed": [[1, 1, 1], [1, 1, 1], [1, 0, 0], [1, 1, 0], [1, 1, 1]],
        "attended": [[1], [1], [0], [0], [1]],
    }
    for name, values in expected.items():
        np.testing.assert_array_equal(of(wide, name), values, err_msg=name)
    np.testing.assert_array_equal(wide.data.w, [1, 5, NAN, 8, 9])
    assert wide.roles["attended"] == [None, None, "attended_3"]


def test_the_report():
    report = pickle.loads(pickle.dumps(tk.widen(cohort(), **ON_GRID))).report
    counts = {"at_risk": [5, 4, 1], "events": [0, 1, 0], "competing": [1, 0, 0], "lost": [0, 2, 0]}
    assert report.steps.to_dict("list") == {"start": [0, 10, 20], "end": [10, 20, 30], **counts}
    assert report.values.loc["x"].to_dict() == {"needed": 10, "carried": 4, "longest_carry": 10, "gaps": 1}
    for words in (
        "status of 2",
        "no value of 'w' by the start, which leaves a gap: 1",
        "not used: 1",
        "2 in the rows, and 1 on the grid",
    ):
        assert words in str(report)


def test_whoever_has_too_old_a_treatment_is_lost_and_stays_lost():
    wide = tk.widen(cohort(), **ON_GRID | {"carry": {"x": 12, "a": 9.5}})
    assert wide.data.attended_2.tolist() == [1, 1, 1, 0, 1]
    assert np.isnan(of(wide, "status")[3, 1:]).all()
    assert "'a' is too old: 1" in str(wide.report)


def dated(data):
    start = pd.Timestamp("2020-02-20 08:20") + pd.to_timedelta(pd.factorize(data.id)[0] * 100, unit="D")
    return data.assign(zero=start, **{name: start + pd.to_timedelta(data[name], unit="D") for name in ("day", "exit")})


FORMS = {
    "backwards": (lambda d: d.sort_values(["id", "day"], ascending=[True, False]).set_axis([0] * len(d)), {}),
    "polars": (pl.from_pandas, {}),
    "dates": (dated, {"origin": "zero"}),
    "ages": (lambda d: d.assign(zero=40.1, day=d.day + 40.1, exit=d.exit + 40.1), {"origin": "zero"}),
    "inexact": (lambda d: d.assign(day=d.day * 0.01, exit=d.exit * 0.01), {"grid": np.arange(4) * 0.1, "carry": 0.12}),
    "words": (
        lambda d: d.assign(status=d.status.map({0: "alive", 1: "stroke", 2: "dead"})),
        {"event": "stroke", "censored": "alive", "competing": "dead"},
    ),
    "a competing column": (lambda d: d.assign(status=d.status == 1, dead=d.status == 2), {"competing": "dead"}),
    "the exit given once": (lambda d: d.assign(exit=d.exit.mask(d.id.duplicated())), {}),
    "a repeated row": (lambda d: pd.concat([d, d[1:2]]), {}),
}


@pytest.mark.parametrize("form", FORMS)
def test_other_forms_give_the_same_table(form):
    change, arguments = FORMS[form]
    wide, expected = tk.widen(change(cohort()), **ON_GRID | arguments), tk.widen(cohort(), **ON_GRID)
    pd.testing.assert_frame_equal(wide.data, expected.data, check_dtype=False)
    assert wide.roles | {"grid": None} == expected.roles | {"grid": None}


def intervals():
    rows = [("p", 0, 8, 1, 0, 0), ("p", 8, 40, 2, 1, 0), ("q", 0, 10, 3, 1, 0), ("q", 10, 12, 4, 0, 1)]
    rows += [("q", 12, 40, 5, 0, 0), ("r", 0, 17, 6, 0, 0), ("r", 19, 25, 7, 0, 1)]
    return pd.DataFrame(rows, columns=["id", "day", "stop", "x", "a", "status"]).assign(w=1)


def test_start_and_stop_rows():
    arguments = ON_GRID | {"end": None, "carry": None, "stop": "stop"}
    with pytest.raises(tk.DataError, match=r"between one row's stop and the next row's start \(id 'r'\)"):
        tk.widen(intervals(), **arguments)
    wide = tk.widen(intervals(), **arguments, skipped="censor")
    np.testing.assert_array_equal(of(wide, "x"), [[1, 2, 2], [3, 4, NAN], [6, 6, NAN]])
    np.testing.assert_array_equal(of(wide, "status"), [[0, 0, 0], [0, 1, 1], [0, 0, NAN]])
    with pytest.raises(tk.DataError, match="overlap in time"):
        tk.widen(intervals().replace({"stop": {8: 9}}), **arguments)
    with pytest.raises(tk.DataError, match="not after the start"):
        tk.widen(intervals().replace({"stop": {8: 0}}), **arguments)


def test_an_outcome_at_the_end_comes_from_the_last_step():
    data = cohort(status=[NAN, 1, 2, 3, NAN, 4, 5, NAN, 6, 7, 8])
    arguments = ON_GRID | {"survival": False, "end": None, "carry": {"x": 30, "a": 30, "status": 8}}
    wide = tk.widen(data, **arguments)
    np.testing.assert_array_equal(wide.data[wide.roles["outcome"]], [NAN, 5, NAN, NAN, NAN])
    longer = tk.widen(data, **arguments | {"carry": 30})
    np.testing.assert_array_equal(longer.data[wide.roles["outcome"]], [3, 5, NAN, NAN, NAN])
    assert longer.data.observed_3.tolist() == [1, 1, 0, 0, 0]


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.sets(st.integers(1, 30), min_size=1, max_size=5), st.integers(0, 30), st.booleans())
def test_no_later_measurement_enters_an_earlier_step(seed, ends, carry, has_stops):
    """Each value is its own day, so the wide table shows when it was measured."""
    rng, grid = np.random.default_rng(seed), np.array([0, *sorted(ends)])
    days = rng.random((8, 45)) < 0.2
    days[0] = days[:, 5] = True
    person, day = days.nonzero()[0], days.nonzero()[1] - 5.0
    blanked = {name: np.where(rng.random(len(day)) < 0.3, NAN, day) for name in "wx"}
    data = pd.DataFrame({"id": person, "day": day, "a": day, **blanked, "exit": 40 - 4 * person})
    data["stop"] = data.groupby("id").day.shift(-1).fillna(41)
    data["status"] = (data.id == 7) & ((data.stop == 41) | (not has_stops))
    clock = {"end": None, "stop": "stop"} if has_stops else {}
    wide = tk.widen(data.sample(frac=1, random_state=seed), **ON_GRID | {"grid": grid, "carry": carry} | clock)
    assert not (wide.data.w > 0).any()
    for name in "xa":
        for who, values, treatments in zip(wide.data.id, of(wide, name), of(wide, "a"), strict=True):
            for start, value in zip(grid[:-1][~np.isnan(treatments)], values, strict=False):
                known = data[(data.id == who) & (data[name] <= start)].tail(1)
                fresh = known[name][start - known["stop" if has_stops else "day"] <= carry]
                np.testing.assert_equal(value, fresh.max())


def liver_trial(n, seed=0):
    """One arm each, visits near six months and then yearly, and three statuses, as in R's pbcseq."""
    rng = np.random.default_rng(seed)
    death, transplant, last = rng.exponential(3500, n), rng.exponential(15000, n), rng.uniform(300, 4500, n)
    exit = np.ceil(np.minimum.reduce([death, transplant, last]))
    status = np.select([death <= np.minimum(transplant, last), transplant <= last], [2, 1], 0)
    people = pd.DataFrame({"id": range(n), "futime": exit, "status": status, "trt": rng.integers(2, size=n)})
    visits = people.assign(age=rng.normal(50, 10, n)).merge(
        pd.DataFrame({"due": [0, 182, *range(365, 4400, 365)]}), "cross"
    )
    visits["day"] = np.round(visits.due + (visits.due > 0) * rng.uniform(-60, 60, len(visits)))
    visits["bili"] = rng.lognormal(size=len(visits))
    return people, visits[(visits.day < visits.futime) & ((rng.random(len(visits)) < 0.85) | (visits.due == 0))]


TRIAL = {
    "id": "id",
    "time": "day",
    "outcome": "status",
    "treatment": "trt",
    "survival": True,
    "end": "futime",
    "event": 2,
    "competing": 1,
}


def test_a_trial_with_visits_on_irregular_days_takes_one_call():
    wide = tk.widen(
        liver_trial(312)[1], **TRIAL, covariates="age", time_varying="bili", grid=range(0, 1826, 365), carry=800
    )
    assert wide.roles["treatment"] == "trt_1"
    low, high = glms().fit(wide.data, **wide.roles)["ate"].ci
    assert low < 0 < high


def test_losses_inside_a_step_do_not_inflate_the_risk():
    people, visits = liver_trial(8000)
    wide = tk.widen(visits, **TRIAL, covariates=[], grid=range(0, 3651, 730))
    risks = glms().fit(wide.data, **wide.roles, estimands={"risk": tk.Static(1)}).curve("risk").estimate
    treated = people[people.trt == 1]
    exact = CumIncidenceRight(treated.futime, treated.status)
    np.testing.assert_allclose(
        risks, exact.cinc[1][np.searchsorted(exact.times, range(730, 3651, 730), "right") - 1], atol=0.006
    )


def test_horizons_and_restricted_means_are_in_the_unit_of_the_grid(tmp_path):
    people, visits = liver_trial(3000)
    wide = tk.widen(visits, **TRIAL, covariates=[], grid=[0, 300, 730, 1460, 2000])
    estimands = {"days": tk.RestrictedMean(tk.Static(1))}
    glms().fit(wide.data, **wide.roles, estimands=estimands, horizons=[300, 730, 1460]).save(tmp_path / "saved.tmle")
    result = tk.load(tmp_path / "saved.tmle")
    assert result.curve("days").index.tolist() == [300, 730, 1460]
    treated = people[people.trt == 1]
    exact = CumIncidenceRight(treated.futime, treated.status)
    lost = exact.cinc[1] @ np.diff(np.append(exact.times, np.inf).clip(max=1460))
    # Counting each event at the end of its step would make this 40% too small.
    assert 1460 - result["days"].estimate == pytest.approx(lost, rel=0.03)


@pytest.mark.parametrize(
    ("changes", "arguments", "message"),
    [
        ({}, {"carry": None}, "how long a value of 'x' still holds"),
        ({}, {"carry": {"x": 5}}, "how long a value of 'a' still holds"),
        ({}, {"carry": {"x": 5, "a": 5, "X": 1}}, "never carried forward. Did you mean 'x'"),
        ({}, {"carry": -1}, "how long a value"),
        ({}, {"grid": 10}, "lists the times"),
        ({}, {"grid": pd.date_range("2020", periods=3)}, "They are numbers"),
        ({}, {"grid": [0, 20, 10]}, "each later than"),
        ({}, {"grid": range(10**12)}, "too fine"),
        ({}, {"grid": None}, "`carry` is for visits on irregular days"),
        ({}, {"grid": [0, 10, 20, 36]}, "follow-up ends at 35"),
        ({}, {"grid": [0, 30, 60, 90], "carry": 99}, "Nobody is followed through the step from 30 to 60"),
        ({}, {"grid": [5, 10]}, r"before the grid starts at 5 \(id 't'\)"),
        ({}, {"grid": [-1, 10]}, r"4 of 5 people have no value of 'a' in force"),
        ({}, {"end": None}, "need their own times"),
        ({}, {"stop": "exit"}, "not both"),
        ({}, {"observed": "a"}, "in place of `observed`"),
        ({}, {"event": 3}, "never 3"),
        ({"exit": range(30, 41)}, {}, "more than one value of 'exit'"),
        ({"status": lambda d: d.status.mask(d.id == "s")}, {}, r"no value of 'status' \(id 's'\)"),
        ({"day": lambda d: d.day.replace(7, 0)}, {}, r"two values of 'x' at one time \(id 'p'\)"),
        ({"day": lambda d: dated(d).day}, {}, "'day' holds dates, but 'exit' holds numbers"),
    ],
)
def test_refusals(changes, arguments, message):
    with pytest.raises(tk.TmlekitError, match=message):
        tk.widen(cohort(**changes), **ON_GRID | arguments)
