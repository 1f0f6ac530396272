"""A time to an event: the ways in which it may be written, what is refused, and what a result says of it."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import tmlekit as tk
from tables import REFERENCE, glms

TABLE = pd.read_csv(REFERENCE / "events.csv").assign(x=lambda table: np.sin(table.index))
WORDS = TABLE.status.map({0: "alive", 1: "stroke", 2: "death"})
BORN = pd.Series(pd.Timestamp("2001-03-01") + pd.to_timedelta(TABLE.index, "D"))
EXIT, ENTRY = (pd.to_timedelta((10 * TABLE[name]).round(), "D") for name in ("time", "entry"))
DAYS = {"horizons": [20, 50]}


def fit(columns=None, outcome=None, estimator=None, **options):
    outcome = tk.TimeToEvent(**{"time": "time", "status": "status", "horizons": [2, 5]} | (outcome or {}))
    options = {"treatment": "arm", "covariates": ["x"]} | options
    return (estimator or glms()).fit(TABLE.assign(**columns or {}), outcome=outcome, **options)


@pytest.mark.parametrize(
    ("columns", "outcome"),
    [
        ({"status": WORDS}, {"event": "Stroke", "censored": "alive", "competing": "Death"}),
        ({"status": WORDS.astype("category")}, {"event": ["stroke"], "censored": ["alive"], "competing": ["death"]}),
        ({"status": TABLE.status.astype(str)}, {}),
        ({"status": TABLE.status.astype("Int8") + 1}, {"event": 2, "censored": 1, "competing": 3}),
        ({}, {"horizons": np.array([5, 2, 2.0])}),
        ({"time": EXIT}, DAYS),
        ({"time": 7 * EXIT}, DAYS | {"unit": "weeks"}),
        ({"time": BORN + EXIT, "start": BORN}, DAYS | {"entry": "start"}),
        ({"time": (BORN + EXIT).dt.strftime("%Y-%m-%d"), "start": BORN.dt.date}, DAYS | {"origin": "start"}),
        ({"time": BORN[0] + EXIT}, DAYS | {"origin": "2001-03-01"}),
        ({"time": TABLE.time + 1, "start": 1}, {"origin": "start"}),
    ],
)
def test_ways_of_writing_the_same_follow_up(columns, outcome):
    assert_allclose(fit(columns, outcome).curve("ate").estimate, fit().curve("ate").estimate, rtol=1e-9)


def test_dates_with_an_origin_and_a_later_entry():
    dated = fit({"time": BORN + EXIT, "entry": BORN + ENTRY, "born": BORN}, DAYS | {"entry": "entry", "origin": "born"})
    assert dated["ate"].estimate == pytest.approx(fit(outcome={"entry": "entry"})["ate"].estimate)
    assert "at 50 days" in repr(dated)


def test_yes_and_no_and_a_composite_event():
    either = fit(outcome={"event": [1, 2]})["ate"].estimate
    assert fit({"status": np.where(TABLE.status > 0, "Yes", "no")})["ate"].estimate == either
    assert fit({"status": TABLE.status > 0})["ate"].estimate == either


SHORT_ARM = {"time": TABLE.time.mask((TABLE.arm == 1) & (TABLE.time > 4), 4), "status": TABLE.status * (TABLE.time < 4)}


@pytest.mark.parametrize(
    ("columns", "outcome", "options", "message"),
    [
        (SHORT_ARM, {}, {}, "horizon 5 is beyond the follow-up in the arm arm = 1, which ends at time 4"),
        (
            {"x": TABLE.time < 3},
            {},
            {"estimands": {"by": tk.Subgroups("x")}},
            "beyond the follow-up .* with x=True",
        ),
        ({}, {"horizons": [1825], "unit": "years"}, {}, "beyond everybody's follow-up, which ends at 8 years"),
        ({}, {"horizons": [0.01]}, {}, "Nobody has the event by the last horizon"),
        ({"time": TABLE.time.mask(TABLE.index == 7, -1)}, {}, {}, r"negative time in 1 row \(at position 7"),
        ({"time": TABLE.time.mask(TABLE.index == 7)}, {}, {}, "'time' has a gap in 1 row"),
        ({"time": TABLE.time.mask(TABLE.index == 7, np.inf)}, {}, {}, "infinite"),
        ({"time": WORDS}, {}, {}, "must hold numbers, durations or dates"),
        ({"status": WORDS.mask(TABLE.index == 7)}, {}, {}, "'status' has a gap in 1 row"),
        (
            {"entry": TABLE.entry.mask(TABLE.index == 7, 9)},
            {"entry": "entry"},
            {},
            "entry after the exit .* position 7",
        ),
        ({"entry": TABLE.time}, {"entry": "entry"}, {}, "at the very time of the row's event"),
        ({"entry": TABLE.entry - 1}, {"entry": "entry"}, {}, "'entry' has a negative time"),
        ({"status": WORDS}, {}, {}, "is never 1.*'alive', 'death', 'stroke'"),
        ({"status": WORDS}, {"event": "stroke"}, {}, "never 0, the value of `censored`"),
        ({"status": WORDS}, {"event": "stroke", "censored": "alvie"}, {}, "never 'alvie'"),
        ({"status": 1 + (TABLE.status == 1)}, {}, {}, "also holds 2.*never 0"),
        ({}, {"time": "status", "status": "time"}, {}, "The time comes first and the status second"),
        ({"time": BORN + EXIT}, {}, {}, "holds dates, so say when follow-up starts"),
        ({"time": BORN + EXIT}, {"entry": "entry"}, {}, "'time' holds dates, but 'entry' holds numbers"),
        ({"time": BORN + EXIT}, {"origin": "entyr"}, {}, "neither a column nor a date.*entry"),
        ({"time": EXIT}, {"unit": "year"}, {}, "cannot be counted in 'year'"),
        ({}, {"horizons": []}, {}, "horizons"),
        ({}, {"horizons": [0, 1]}, {}, "greater than 0"),
        ({}, {"horizons": [pd.Timestamp("2020-01-01")]}, {}, "give numbers"),
        ({}, {"time": TABLE.time}, {}, "name of one column"),
        ({}, {"event": 0}, {}, "both `event` and `censored`"),
        ({}, {}, {"covariates": ["status"]}, "as a covariate and as the outcome"),
        ({}, {}, {"observed": "x"}, "cannot be combined with `observed`"),
        ({}, {}, {"treatment": ["arm", "weight"]}, "a list of treatments"),
        ({}, {}, {"event": 1}, "give `event` to tk.TimeToEvent"),
        ({}, {}, {"estimands": {"r": tk.RestrictedMean(tk.Static(1), times=[1, 2])}}, "has its own unit"),
    ],
)
def test_refusals(columns, outcome, options, message):
    with pytest.raises(tk.TmlekitError, match=message):
        fit(columns, outcome, **options)


@pytest.mark.parametrize(
    ("columns", "outcome", "message"),
    [
        ({"time": TABLE.time + TABLE.index / 200}, {"horizons": [10]}, r"only \d are at risk at time 10"),
        ({"time": TABLE.time + 2, "entry": TABLE.entry + 2}, {"entry": "entry"}, "enters before time 2"),
        (
            {"entry": np.where(TABLE.index < 12, 0, TABLE.time.clip(upper=4) - 0.05)},
            {"entry": "entry"},
            r"only \d were at risk at the event",
        ),
    ],
)
def test_thin_follow_up_is_warned_of(columns, outcome, message):
    with pytest.warns(tk.TmlekitWarning) as caught:
        fit(columns, outcome)
    assert pd.Series([str(warning.message) for warning in caught]).str.contains(message).any()


def test_rows_that_cannot_stay_observed_break_positivity():
    recent = TABLE.x > 0.7
    end = np.where(recent, 1 + TABLE.weight / 2, 8)
    with pytest.warns(tk.PositivityWarning, match="2[0-9].[0-9]% of rows .* under observation at time 5"):
        fit({"x": recent, "time": np.minimum(TABLE.time, end), "status": TABLE.status * (TABLE.time <= end)})


@pytest.fixture(scope="module")
def result():
    outcome = {"entry": "entry", "event": "stroke", "censored": "alive", "competing": "death", "unit": "years"}
    return fit({"status": WORDS}, outcome, glms(folds=3), estimands=["ate", "rr", "rmst"], weights="weight")


def test_the_summary_says_how_statuses_were_read(result):
    early = TABLE[TABLE.time <= 5]
    text = " ".join(repr(result).split())
    assert f"By 5 years, {(early.status == 1).sum()} rows had the event (status = stroke)" in text
    assert f"{(early.status == 2).sum()} had a competing event (death)" in text
    assert list(result.means) == ["mean[1]", "mean[0]", "rmst[1]", "rmst[0]"]


def test_plots_show_the_numbers_at_risk(result):
    treated = TABLE[TABLE.arm == 1]
    expected = [(((treated.entry < time) | (treated.entry == 0)) & (treated.time >= time)).sum() for time in range(6)]
    assert result.diagnostics.at_risk().loc["mean[1]"].tolist() == [expected[0], expected[2], expected[5]]
    ax = result.plot_curves()
    assert [text.get_text() for text in ax.texts][:8] == ["At risk", "1", *map(str, expected)]
    assert ax.get_xlabel() == "Years"


def test_a_saved_result_is_whole(result, tmp_path):
    result.save(tmp_path / "result.tmle")
    loaded = tk.load(tmp_path / "result.tmle")
    assert repr(loaded) == repr(result)
    for change in ({"link": "identity"}, {"variance": "finite_sample"}):
        pd.testing.assert_frame_equal(loaded.retarget(**change).curve("rmst"), result.retarget(**change).curve("rmst"))
    loaded.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "the risk of the event by 5 years" in page
    assert "baseline hazard for each arm" in page
    assert "Not shown" not in page.replace("Not shown: No model is a stack", "")


def test_the_fingerprint_sees_every_time():
    later = TABLE.time.mask(TABLE.time == 8, 9)
    assert fit({"time": later}).fingerprint != fit().fingerprint


def test_sensitivity_is_that_of_the_event_itself_however_many_are_censored():
    rng = np.random.default_rng(0)
    x, event = rng.normal(size=8000), rng.exponential(5, 8000)
    table = pd.DataFrame({"x": x, "arm": rng.binomial(1, 0.5, 8000), "y": event <= 3})
    roles, lost = {"treatment": "arm", "covariates": ["x"]}, rng.exponential(3, 8000)
    table = table.assign(time=np.minimum(event, lost), status=event < lost)
    results = [glms().fit(table, outcome=outcome, **roles) for outcome in ("y", tk.TimeToEvent("time", "status", [3]))]
    complete, censored = (one.sensitivity.bounds(cf_y=0.1, cf_d=0.1) for one in results)
    assert censored.upper - censored.lower == pytest.approx(complete.upper - complete.lower, rel=0.03)
