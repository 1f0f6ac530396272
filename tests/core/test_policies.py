"""Shifts of a dose, and policies that must be refused."""

import numpy as np
import pandas as pd
import pytest

import tmlekit as tk
from tables import REFERENCE, ROLES, Recorder, confounded, glms, saturated, t40, visits

DOSES = {
    "once": {"treatment": "a1", "outcome": "y1"},
    "twice": {
        "treatment": ["a1", "a2"],
        "outcome": "y2",
        "time_varying": [[], ["l2"]],
        "observed": ["observed1", "observed2"],
    },
}
SHIFTS = {"add": tk.Shift(add=0.5), "bounded": tk.Shift(add=0.5, upper=7), "multiply": tk.Shift(multiply=0.9)}


def doses(size=400):
    """A shift by 0.5 raises the mean outcome by 1."""
    w, noise, error = np.random.default_rng(0).normal(size=(3, size))
    return pd.DataFrame({"w": w, "a": w + noise, "y": 2 * (w + noise) + w + error})


# From R's lmtp 1.5.3, by reference/lmtp.R.
@pytest.mark.parametrize(
    ("case", "shift", "estimate", "std_error"),
    [
        ("once", "add", 3.018936, 0.066840),
        ("once", "bounded", 2.992895, 0.065342),
        ("once", "multiply", 2.561811, 0.054885),
        ("twice", "add", 0.589594, 0.020472),
        ("twice", "bounded", 0.580538, 0.020290),
        ("twice", "multiply", 0.403832, 0.019949),
    ],
)
def test_shifts_agree_with_lmtp(case, shift, estimate, std_error):
    data = pd.read_csv(REFERENCE / "dose.csv")
    found = glms().fit(data, **DOSES[case], covariates=["w"], estimands={"it": SHIFTS[shift]})["it"]
    assert found.estimate == pytest.approx(estimate, abs=0.2 * std_error)
    assert found.std_error == pytest.approx(std_error, rel=0.05)


@pytest.mark.parametrize("options", [{"outcome_learner": "mean"}, {"propensity_learner": "mean"}])
@pytest.mark.parametrize("form", ["weighted", "covariate"])
def test_a_shift_is_doubly_robust(options, form):
    estimands = {"it": tk.Difference(tk.Shift(add=0.5), tk.Natural())}
    estimator = glms(**options, fluctuation=form, link="identity", folds=3)
    found = estimator.fit(doses(20_000), **ROLES, estimands=estimands)["it"]
    assert abs(found.estimate - 1) < 0.05


def test_the_same_shift_in_other_words():
    rule = tk.Modified(lambda dose, past, step: np.where(dose + 0.5 <= 2, dose + 0.5, dose))
    estimands = {"shift": tk.Shift(add=0.5, upper=2), "rule": rule, "none": tk.Shift()}
    result = glms().fit(doses(), **ROLES, estimands=estimands)
    assert result["shift"] == result["rule"]
    assert result["none"].estimate == pytest.approx(doses().y.mean())


def test_both_copies_of_a_row_share_a_fold():
    recorder = Recorder()
    stack = {"name": "super_learner", "library": [recorder]}
    for learner, folds in ((recorder, 3), (stack, 1)):
        glms(propensity_learner=learner, folds=folds).fit(doses(), **ROLES, estimands={"it": tk.Shift(add=0.5)})
    assert len(recorder.calls) > 6
    for task, _ in recorder.calls:
        assert set(np.bincount(task.features.rows)) <= {0, 2}


@pytest.mark.parametrize(
    ("change", "message"),
    [(lambda a: a / 10, "outside the range observed"), (lambda a: a.clip(lower=0), "exactly the dose 0.5")],
)
def test_a_shift_to_doses_that_nobody_had_is_flagged(change, message):
    with pytest.warns(tk.PositivityWarning, match=message):
        glms().fit(doses().assign(a=lambda d: change(d.a)), **ROLES, estimands={"it": tk.Shift(add=0.5)})


def test_whole_doses_may_be_capped():
    data = doses(2000).assign(a=lambda d: (3 * d.a).round().clip(-8, 8))
    capped = tk.Modified(lambda dose, past, step: np.minimum(dose + 1, 8))
    result = glms().fit(data, **ROLES, estimands={"capped": capped, "shift": tk.Shift(add=1, upper=8)})
    assert result["capped"] == result["shift"]


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        (tk.Static(1.0), "counts as a dose"),
        (tk.Stochastic(0.5), "counts as a dose"),
        (tk.Mean(tk.Shift(add=1), treated_with=1), "discrete levels"),
        (tk.Shift(add=100), "Nobody follows"),
        (tk.Modified(lambda dose, past, step: np.minimum(dose, 1)), "no density ratio"),
        (tk.Modified(lambda dose, past, step: np.minimum(dose, past.w)), "no density ratio"),
        (tk.Modified(lambda dose, past, step: past.w), "no density ratio"),
        (tk.Modified(lambda dose, past, step: dose + dose.std()), "depending on the other rows"),
        (tk.Modified(lambda dose, past, step: dose * np.inf), "infinite dose"),
    ],
)
def test_refused_for_a_dose(policy, message):
    with pytest.raises(tk.TmlekitError, match=message):
        glms().fit(doses(), **ROLES, estimands={"it": policy})


@pytest.mark.parametrize(
    ("estimand", "message"),
    [
        (tk.Static(2), "Nobody received the treatment 2"),
        (tk.Dynamic(lambda past, step: past.y), r"sees only the past: \['w'\]"),
        (tk.Dynamic(lambda past, step: past.a), "sees only the past"),
        (tk.Dynamic(lambda past, step: [0, 1]), "one value per row"),
        (tk.Dynamic(lambda past, step: past.w > past.w.median()), "depending on the other rows"),
        (tk.Dynamic(lambda past, step: np.random.default_rng(0).integers(2, size=len(past))), "or on chance"),
        (tk.Dynamic(lambda past, step: (past.w > 0).where(past.w < 1)), "missing value"),
        (tk.Stochastic(1.2), "at least 0 and sum to 1"),
        (tk.Stochastic({1: 0.3}), "sum to 1"),
        (tk.Stochastic([0.3, 0.7]), "takes numbers"),
        (tk.Stochastic(lambda past, step: past.w), "at least 0"),
        (tk.Shift(add=1), "turn each level into one of 0, 1"),
        (tk.Mean(tk.Shift(add=1, upper=1), treated_with=0), "is a static one"),
        (tk.Mean(tk.Static(1), subgroup={"w": 99}), "No row has w=99"),
        (tk.Subgroups("w"), "subgroups need 2 to 50"),
        (tk.Function(lambda mean: mean, tk.Static(1)), "a list of the estimands"),
        (tk.Function(lambda: 1, [tk.Static(1)]), "must return one number"),
    ],
)
def test_refused_for_two_arms(estimand, message):
    with pytest.raises(tk.TmlekitError, match=message):
        glms().fit(confounded(100), **ROLES, estimands={"it": estimand})


def test_bad_shifts():
    for options in ({"multiply": 0}, {"add": np.nan}, {"lower": 1, "upper": 0}):
        with pytest.raises(tk.OptionError, match="A shift needs"):
            tk.Shift(**options)


def test_a_rule_sees_exactly_the_past():
    data, roles = visits(200, 2)
    seen = {}

    def rule(past, step):
        seen[step] = list(past)
        return 1

    result = glms().fit(data, **roles, estimands={"rule": tk.Dynamic(rule), "static": tk.Static(1)})
    assert seen == {1: ["w", "l1"], 2: ["w", "l1", "a1", "l2"]}
    assert result["rule"] == result["static"]


def test_policies_speak_in_the_table_s_own_levels():
    data = t40().assign(a=lambda d: d.a.map({0: "placebo", 1: "drug"}))
    estimands = {
        "rule": tk.Dynamic(lambda past, step: np.where(past.w, "drug", "placebo")),
        "coin": tk.Stochastic({"drug": 0.25, "placebo": 0.75}),
        "swap": tk.Modified(lambda natural, past, step: np.where(natural == "drug", "placebo", "drug")),
    }
    found = saturated().fit(data, **ROLES, estimands=estimands).to_frame().estimate
    assert found.tolist() == pytest.approx([0.5, 0.375, (15 * 0.4 + 5 * 0.2 + 5 * 0.8 + 15 * 0.4) / 40])


def test_a_subgroup_in_one_cluster_is_refused():
    data = confounded(200).assign(site=lambda d: d.index % 20)
    with pytest.raises(tk.DataError, match="with site=0 that follow the policy '1' lie in one cluster"):
        glms().fit(data, **ROLES | {"covariates": ["site"]}, cluster="site", estimands={"it": tk.Subgroups("site")})


@pytest.mark.parametrize("gap", [None, " "])
def test_rows_outside_every_subgroup_are_counted(gap):
    data = confounded(200).assign(sex=[gap, "f", "m", "f", "m"] * 40)
    with pytest.warns(tk.TmlekitWarning, match="40 rows have a gap in 'sex'"):
        result = glms(imputer="indicator").fit(
            data, **ROLES | {"covariates": ["w", "sex"]}, estimands={"ate": tk.Subgroups("sex")}
        )
    assert list(result) == ["ate[sex=f]", "ate[sex=m]"]
