"""From a row per visit to a row per person."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from statsmodels.duration.survfunc import SurvfuncRight

import tmlekit as tk
from tables import glms, visits

COLUMNS = {"id": "id", "time": "t", "outcome": "y", "treatment": "a", "covariates": ["w"], "time_varying": ["l"]}


def lengthened(data, survival):
    """Each person's rows end with an event or a loss."""
    long = pd.wide_to_long(data.assign(id=data.index), list("lacy"), "id", "t").sort_index()
    over = (long.c == 0) | ((long.y == 1) & survival)
    return long[over.groupby("id").cumsum() - over == 0].reset_index()


def people(**changes):
    rows = {"id": list("pppqqr"), "t": [0, 6, 12, 0, 6, 0], "w": [1, 1, 1, 2, 2, 3], "l": range(6), "a": 1}
    return pd.DataFrame(rows | {"y": [0, 0, 0, 0, 1, 0]} | changes)


FORMS = {
    "as it is": lambda d: d,
    "backwards in time": lambda d: d.sort_values(["id", "t"], ascending=[True, False]).set_axis([0] * len(d)),
    "polars": pl.from_pandas,
    "dates": lambda d: d.assign(t=pd.Timestamp("2020-01-01") + pd.to_timedelta(7 * d.t, unit="D")),
    "ordered": lambda d: d.assign(t=pd.Categorical.from_codes(d.t - 1, ["start", "mid", "end"], ordered=True)),
    "yes/no": lambda d: d.assign(**{name: d[name].map({0: "no", 1: "yes"}) for name in "acy"}),
    "booleans": lambda d: d.astype(dict.fromkeys("acy", bool)),
    "baseline given once": lambda d: d.assign(w=d.w.where(d.t == 1)),
}


@pytest.mark.parametrize("survival", [False, True])
@pytest.mark.parametrize("form", FORMS)
def test_the_long_table_gives_what_the_wide_one_does(form, survival):
    data, roles = visits(300, 3, survival=survival)
    wide = tk.widen(FORMS[form](lengthened(data, survival)), **COLUMNS, observed="c", survival=survival)
    expected = glms().fit(data, **roles).curve("ate")
    pd.testing.assert_frame_equal(glms().fit(wide.data, **wide.roles).curve("ate").set_axis(expected.index), expected)


def test_the_table_and_its_roles():
    data, roles = tk.widen(people(k=2), **COLUMNS, survival=True, weights="k", cluster="id")
    assert data.id.tolist() == ["p", "q", "r"]
    np.testing.assert_array_equal(data[["l_1", "l_2", "l_3"]], [[0, 1, 2], [3, 4, np.nan], [5, np.nan, np.nan]])
    assert data.attended_2.tolist() == [1, 1, 0]
    assert roles == {
        "covariates": ["w"],
        "time_varying": [["l_1"], ["l_2"], ["l_3"]],
        "treatment": ["a_1", "a_2", "a_3"],
        "outcome": ["y_1", "y_2", "y_3"],
        "attended": [None, "attended_2", None],
        "grid": [0, 6, 12, 18],
        "weights": "k",
        "cluster": "id",
    }


def test_whoever_stops_coming_is_lost_before_an_end_of_study_outcome():
    data, roles = tk.widen(people(), **COLUMNS, survival=False)
    assert roles["outcome"] == "y_3"
    assert data[roles["observed"]].to_numpy().tolist() == [[1, 1, 1], [1, 0, 0], [0, 0, 0]]


def test_person_period_rows_give_kaplan_meier():
    rng = np.random.default_rng(0)
    end, last = rng.geometric(0.2, 300), rng.geometric(0.25, 300).clip(max=4)
    times = np.minimum(end, last)
    rows = [(i, t, i % 2, t == end[i]) for i in range(300) for t in range(1, times[i] + 1)]
    long = pd.DataFrame(rows, columns=["id", "t", "a", "y"])
    data, roles = tk.widen(long, **COLUMNS | {"covariates": [], "time_varying": None}, survival=True)
    estimands = {"risk": tk.Static(1), "time": tk.RestrictedMean(tk.Static(1), times=[1, 2, 4, 8])}
    result = glms().fit(data, **roles, estimands=estimands)
    expected = SurvfuncRight(times[1::2], (end <= last)[1::2])
    assert result.curve("risk").index.tolist() == [1, 2, 3, 4]
    np.testing.assert_allclose(result.curve("risk").estimate, 1 - expected.surv_prob, rtol=1e-5)
    np.testing.assert_allclose(result.curve("risk").std_error, expected.surv_prob_se, rtol=2e-3)
    assert result["time"].estimate == pytest.approx(1 + expected.surv_prob[:3] @ [1, 2, 4])


def test_a_competing_event_is_not_a_loss():
    _, roles = tk.widen(people(d=[0, 0, 0, 0, 0, 1]), **COLUMNS, survival=True, competing="d")
    assert roles["competing"] == ["d_1", "d_2", "d_3"]
    assert "attended" not in roles


@pytest.mark.parametrize("survival", [False, True])
def test_a_skipped_visit(survival):
    long = people().drop(1)
    with pytest.raises(tk.DataError, match=r"1 of 3 people skip a value of 't' and then return \(id 'p'\)"):
        tk.widen(long, **COLUMNS, survival=survival)
    cut = tk.widen(long, **COLUMNS, survival=survival, skipped="censor").data.iloc[0]
    assert np.isnan(cut.y_3)
    assert cut["attended_2" if survival else "observed_1"] == 0


@pytest.mark.parametrize(
    ("changes", "arguments", "message"),
    [
        ({"t": [0, 6, 6, 0, 6, 0]}, {}, r"more than one row for a value of 't' \(id 'p'\)"),
        ({"t": [0, 6, 12, 0, 6, 6]}, {}, r"no row at the first value of 't' \(id 'r'\)"),
        ({"t": ["v1", "v2", "v10", "v1", "v2", "v1"]}, {}, "order is unknown"),
        ({"t": [0, 6, None, 0, 6, 0]}, {}, "'t' has a gap"),
        ({"id": [*"pppqq", None]}, {}, "'id' has a gap"),
        ({"w": [1, 1, 1, 2, 5, 3]}, {}, r"more than one value of 'w' \(id 'q'\)"),
        ({"l_2": 0}, {"covariates": ["l_2"]}, "two columns named 'l_2'"),
        ({"y": range(6)}, {}, "other than 0 or 1"),
        ({}, {"outcome": "Y"}, "Did you mean 'y'"),
        ({"d": 0}, {"competing": "d", "survival": False}, "need survival=True"),
        ({}, {"skipped": "fill"}, "'error' or 'censor'"),
    ],
)
def test_refusals(changes, arguments, message):
    with pytest.raises(tk.TmlekitError, match=message):
        tk.widen(people(**changes), **COLUMNS | {"survival": True} | arguments)


def test_too_many_times():
    long = pd.DataFrame({"id": 1, "t": range(1001), "w": 0, "l": 0, "a": 0, "y": 0})
    with pytest.raises(tk.DataError, match="limits are 1,000 times"):
        tk.widen(long, **COLUMNS, survival=True)
