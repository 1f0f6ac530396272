"""Treatments, censoring and survival over several steps."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from statsmodels.duration.survfunc import CumIncidenceRight, SurvfuncRight

import tmlekit as tk
from tables import MEANS, ROLES, Recorder, confounded, glms, saturated, visits

ALL = MEANS | {"ate": "ate"}
FEEDBACK = {"outcome": "y", "treatment": ["a1", "a2"], "covariates": [], "time_varying": [[], ["l"]]}


def assert_same(first, second, **tolerance):
    pd.testing.assert_frame_equal(first.to_frame(), second.to_frame(), check_exact=not tolerance, **tolerance)


def feedback():
    """Every history, as often as its probability says."""
    rows = []
    for a1, level, a2, y in itertools.product([0, 1], repeat=4):
        chances = [(level, 0.25 + 0.5 * a1), (a2, 0.25 + 0.5 * level), (y, 0.1 + 0.2 * a1 + 0.3 * level + 0.2 * a2)]
        rows += [(a1, level, a2, y)] * round(1600 * np.prod([p if value else 1 - p for value, p in chances]))
    return pd.DataFrame(rows, columns=["a1", "l", "a2", "y"])


@pytest.mark.parametrize(
    ("make", "close"), [(saturated, 1e-9), (lambda: glms(outcome_learner="mean"), 1e-6), (tk.TMLE, 0.01)]
)
def test_a_confounder_that_treatment_affects(make, close):
    result = make().fit(feedback(), **FEEDBACK, estimands=ALL)
    assert result.to_frame().estimate.tolist() == pytest.approx([0.725, 0.175, 0.55], abs=close)


@pytest.mark.parametrize("make", [glms, tk.TMLE])
@pytest.mark.parametrize("binary", [False, True])
def test_lists_of_length_one_are_a_point_treatment(make, binary):
    data = confounded(150, binary=binary).assign(seen=lambda d: d.index % 7 > 0)
    point = make().fit(data.assign(y=data.y.where(data.seen)), **ROLES | {"covariates": ["w", "x"]})
    lists = {"outcome": ["y"], "treatment": ["a"], "time_varying": [["x"]], "observed": ["seen"]}
    assert_same(make().fit(data, covariates=["w"], **lists), point)


@pytest.mark.parametrize("options", [{}, {"folds": 3, "link": "identity"}, {"fluctuation": "covariate"}])
@pytest.mark.parametrize("survival", [False, True])
def test_the_natural_course_is_the_sample_mean(survival, options):
    data, roles = visits(300, 3, survival=survival)
    result = glms(**options).fit(data, **roles | {"observed": None}, estimands={"it": tk.Natural()})
    outcomes = data[roles["outcome"] if survival else ["y3"]]
    np.testing.assert_allclose(result.curve("it")[["estimate", "std_error"]].T, [outcomes.mean(), outcomes.sem()])


def test_an_all_ones_observed_column_changes_nothing():
    data, roles = visits(300, 3)
    estimator, data = glms(folds=3), data.assign(c1=1, c2=True)
    assert_same(estimator.fit(data, **roles), estimator.fit(data, **roles | {"observed": [None, None, "c3"]}))


@pytest.mark.parametrize("make", [glms, lambda: tk.TMLE(folds=3)])
@pytest.mark.parametrize("quiet", [1, 2, 3])
def test_a_time_without_events(make, quiet):
    data, roles = visits(400, 3)
    before = data.get(f"y{quiet - 1}", 0 * data.y1)
    result = make().fit(data.assign(**{f"y{quiet}": before}), **roles, estimands=MEANS)
    risks = [0, *result.curve("always").estimate]
    assert risks[quiet] == pytest.approx(risks[quiet - 1], abs=1e-4)
    assert np.isfinite(result["always"].ci).all()
    assert not any("no finite root" in text for text in result.warnings)


@pytest.mark.parametrize("folds", [1, 3])
@pytest.mark.parametrize("step", [0, 1])
def test_a_time_at_which_everyone_is_treated_alike(step, folds):
    data, roles = visits(400, 2, survival=False)
    data[f"a{step + 1}"] = 1
    result = glms(folds=folds).fit(data, **roles, estimands={"it": tk.Static(1)})
    left_alone = tk.Modified(lambda natural, past, now: natural if now == step + 1 else 1)
    expected = glms(folds=folds).fit(data, **roles, estimands={"it": left_alone if step else tk.Static([1, 1])})
    assert_same(result, expected, rtol=1e-6)
    for policy in (tk.Static(0), tk.Stochastic(0.5), tk.Dynamic(lambda past, now: past.w > -1)):
        with pytest.raises(tk.DataError, match=f"step {step + 1}.*data support"):
            glms(folds=folds).fit(data, **roles, estimands={"it": policy})


def test_columns_keep_the_order_given():
    data, roles = visits(500, 10)
    result = glms().fit(data, **roles | {"observed": None}, history=0, estimands={"it": tk.Natural()})
    np.testing.assert_allclose(result.curve("it").estimate, data[roles["outcome"]].mean())


@pytest.mark.parametrize("filler", [np.nan, 0, 1, -999, np.inf, "gone"])
def test_what_follows_an_event_or_a_loss_is_ignored(filler):
    data, roles = visits(300, 3)
    stale = data.astype(object)
    for step in (1, 2, 3):
        lost, ended = data[f"c{step}"] == 0, (data[f"y{step}"] == 1) & (data[f"c{step}"] == 1)
        stale.loc[lost & (data.get(f"y{step - 1}", 0) == 0), f"y{step}"] = filler
        for later in range(step + 1, 4):
            stale.loc[lost | ended, [f"l{later}", f"a{later}"]] = filler
            stale.loc[ended, f"c{later}"] = filler
            stale.loc[ended, f"y{later}"] = np.nan
    estimands = ALL | {"rule": tk.Dynamic(lambda past, step: past[f"l{step}"] > 0)}
    assert_same(*(glms(folds=2).fit(table, **roles, estimands=estimands) for table in (data, stale)))


SMALL = pd.DataFrame({"a": [0, 1] * 4, "y1": [1, 1] + [0] * 6, "y2": [1] * 4 + [0] * 4, "y3": [1] * 6 + [0] * 2})


@pytest.mark.parametrize(
    ("edits", "arguments", "message"),
    [
        ({"c1": 0, "c2": 0}, {}, r"'c3' has a 1 after a 0 in 'c1' in 1 row \(at position 6"),
        ({"y1": 1, "y2": np.nan}, {}, r"'y3' has a 0 after a 1 in 'y1' in 1 row \(at position 6"),
        ({"y2": np.nan}, {}, "a value after a blank in 'y2'"),
        ({"c2": np.nan}, {}, "'c2' has a gap"),
        ({"y2": 2}, {}, "a value other than 0 or 1"),
        ({"d1": 1, "y3": 1}, {}, "an event after 'd1'"),
        ({"d3": 1, "y3": 1}, {}, "a 1 together with 'y3'"),
        ({"d2": np.nan}, {}, "'d2' has a gap"),
        ({"b": np.nan}, {"treatment": ["a", "b", None]}, "say so with `attended`"),
        ({}, {"treatment": ["a", "b"]}, "3 time steps, but `treatment` has 2"),
        ({}, {"time_varying": [["b"]]}, "3 time steps, but `time_varying` has 1"),
        ({}, {"treatment": [None, "a", "b"]}, "first step must have a treatment"),
        ({}, {"attended": ["b", None, None]}, "must start with None"),
        ({}, {"outcome_kind": "continuous"}, "Survival outcomes are 0 or 1"),
        ({}, {"treatment": ["a", "b", None], "estimands": ["att"]}, "need one treatment"),
        ({}, {"treatment": ["a", "b", None], "estimands": {"it": tk.Static([0, 1])}}, "Nobody follows.*step 2"),
        ({}, {"estimands": {"it": tk.Static([0, 1])}}, "has 2 levels, but there are 1 treatments"),
        ({}, {"estimands": {"it": tk.RestrictedMean(tk.Static(1), times=[1, 1, 2])}}, "increasing"),
        ({}, {"outcome": "y3", "competing": None, "estimands": ["rmst"]}, "needs a list of outcomes"),
        ({}, {"time_varying": [[], ["b"], []], "estimands": {"it": tk.Subgroups("b")}}, "baseline covariates"),
    ],
)
def test_refusals(edits, arguments, message):
    data = SMALL.assign(b=SMALL.a, c1=1, c2=1, c3=1, d1=0, d2=0, d3=0).astype(float)
    data.loc[6, list(edits)] = list(edits.values())
    roles = {
        role: [f"{c}1", f"{c}2", f"{c}3"] for role, c in {"outcome": "y", "observed": "c", "competing": "d"}.items()
    }
    with pytest.raises(tk.TmlekitError, match=message):
        glms().fit(data, **{"treatment": "a", "covariates": []} | roles | arguments)


def test_a_single_epsilon_is_refused_over_time():
    with pytest.raises(tk.OptionError, match="one time step only"):
        glms(fluctuation="single").fit(feedback(), **FEEDBACK)


class KnownPropensity:
    def fit(self, task):
        return self

    def predict(self, features):
        return expit(0.5 * features.matrix[:, -1])


def test_the_default_bound_does_not_bias_eight_visits():
    estimator = glms(outcome_learner="mean", propensity_learner=KnownPropensity())
    roles = {"treatment": [f"a{t}" for t in range(8)], "time_varying": [[f"l{t}"] for t in range(8)], "covariates": []}
    estimates = []
    for seed in range(30):
        rng = np.random.default_rng(seed)
        levels = rng.normal(size=(8, 5000))
        treated = rng.random((8, 5000)) < expit(0.5 * levels)
        data = {f"l{t}": levels[t] for t in range(8)} | {f"a{t}": treated[t] for t in range(8)}
        data["y"] = (levels + treated).sum(axis=0) + rng.normal(size=5000)
        result = estimator.fit(data, outcome="y", **roles, history=0, estimands={"it": tk.Static(1)})
        estimates.append([result["it"].estimate, result.retarget(propensity_bound=0)["it"].estimate])
    bounded, unbounded = np.transpose(estimates)
    assert abs(np.mean(bounded - unbounded)) < 0.25 * unbounded.std()
    assert abs(bounded.mean() - 8) < 0.6 * unbounded.std()


def test_a_classifier_fits_the_fractional_targets_of_earlier_steps():
    data, roles = visits(400, 3)
    expected = glms().fit(data, **roles)
    assert_same(glms(outcome_learner=LogisticRegression(C=1e12, tol=1e-10)).fit(data, **roles), expected, rtol=1e-3)
    unweighted = glms(outcome_learner=KNeighborsClassifier(30), folds=3).fit(data, **roles)["ate"]
    assert abs(unweighted.estimate - expected["ate"].estimate) < expected["ate"].std_error


@pytest.mark.parametrize("competing", [False, True])
def test_kaplan_meier_and_aalen_johansen(competing):
    rng, steps = np.random.default_rng(0), np.arange(1, 6)
    arm = rng.binomial(1, 0.5, 400)
    end, lost = rng.geometric(0.15 + 0.1 * arm), rng.geometric(0.1, 400)  # lost during that step, before its outcome
    cause = 1 + competing * rng.binomial(1, 0.3, 400)
    columns = {
        "c": lambda t: lost > t,
        "y": lambda t: (end <= t) & (cause == 1),
        "d": lambda t: (end == t) & (cause == 2),
    }
    data = {f"{letter}{t}": column(t) for letter, column in columns.items() for t in steps} | {"a": arm}
    observed, outcome, others = ([f"{letter}{t}" for t in steps] for letter in columns)
    roles = {"outcome": outcome, "observed": observed, "competing": others if competing else None}
    estimands = {"risk": tk.Static(1), "time": tk.RestrictedMean(tk.Static(1))}
    result = glms().fit(data, treatment="a", covariates=[], **roles, estimands=estimands)

    times, status = np.minimum(end, lost - 0.5)[arm == 1], (cause * (end < lost))[arm == 1]
    if competing:
        fit = CumIncidenceRight(times, status)
        risks, errors = (values[0][np.isin(fit.times, steps)] for values in (fit.cinc, fit.cinc_se))
    else:
        fit = SurvfuncRight(times, status)
        risks, errors = 1 - fit.surv_prob[:5], fit.surv_prob_se[:5]
    np.testing.assert_allclose(result.curve("risk").estimate, risks, rtol=1e-6)
    np.testing.assert_allclose(result.curve("risk").std_error, errors, rtol=2e-3)  # n / (n - 1)
    assert result["time"].estimate == pytest.approx(5 - risks[:4].sum())


def test_risk_curves_never_fall():
    fell = 0
    for seed in range(12):
        data, roles = visits(120, 4, seed)
        result = glms(folds=2).fit(data, **roles, estimands=MEANS)
        fell += any(np.diff([mean.value for mean in result.inference.repeats[0].means[:4]]) < 0)
        assert all(result.curve(label).estimate.is_monotonic_increasing for label in MEANS)
    assert fell, "none of these tables needed the correction"


def test_a_band_is_wider_than_pointwise_intervals_and_narrower_than_bonferroni():
    data, roles = visits(400, 4)
    band = glms().fit(data, **roles).curve("ate", simultaneous=True)
    assert ((band.ci_upper - band.estimate) / band.std_error).between(2.0, 2.498).all()


@pytest.mark.parametrize(
    ("history", "treatments", "seen"),
    [
        (None, ["a1", "a2", "a3"], "w l1 a1 l2 a2 l3 a3"),
        (1, ["a1", "a2", "a3"], "w l2 a2 l3 a3"),
        (0, ["a1", "a2", "a3"], "w l3 a3"),
        (0, "a1", "w a1 l3"),
    ],
)
@pytest.mark.parametrize("attended", [None, [None, "v2", "v3"]])
def test_history_limits_what_the_models_see(history, treatments, seen, attended):
    data, roles = visits(200, 3)
    recorder, roles = Recorder(), roles | {"treatment": treatments, "attended": attended}
    glms(outcome_learner=recorder).fit(data.assign(v2=data.c1, v3=data.c2), **roles, history=history)
    assert {
        " ".join(task.features.column_names).replace("[1]", "") for task, _ in recorder.calls if task.step == 2
    } == {seen}


def test_learners_may_differ_by_step():
    data, roles = visits(200, 3)
    first, later = Recorder(), Recorder()
    glms(propensity_learner={"name": "by_step", "learners": [first, later]}).fit(data, **roles)
    assert [{task.step for task, _ in learner.calls} for learner in (first, later)] == [{0}, {1, 2}]


def test_treatment_and_censoring_are_fitted_once():
    data, roles = visits(300, 3)
    recorder = Recorder()
    glms(propensity_learner=recorder).fit(data, **roles, estimands=ALL | {"coin": tk.Stochastic(0.5), "rr": "rr"})
    assert len({id(task) for task, _ in recorder.calls}) == 6


def test_no_outcome_leaks_across_folds_through_later_steps():
    data, roles = visits(400, 3, survival=False)
    data = data.assign(part=data.index % 3, site=data.index % 30, k=1 + data.index % 2)
    design = {"fold_column": "part", "cluster": "site", "weights": "k"}
    tables = data, data.assign(y3=data.y3 ^ (data.part == 0))
    before, after = (glms(folds="auto").fit(table, **roles, **design).diagnostics.predictions for table in tables)
    held = before.row % 3 == 0
    np.testing.assert_allclose(before.initial[held], after.initial[held], atol=1e-4)
    assert (before.initial - after.initial)[~held].abs().mean() > 0.02


def test_weights_and_clusters_act_like_copies_under_cross_fitting():
    data, roles = visits(300, 3)
    data = data.assign(part=data.index % 3, id=data.index, k=1 + (data.w > 0) + data.y3)
    estimator, roles = glms(folds="auto", propensity_bound=0), roles | {"fold_column": "part", "cluster": "id"}
    copies = estimator.fit(data.loc[data.index.repeat(data.k)], **roles, estimands=ALL)
    assert_same(estimator.fit(data, **roles, weights="k", estimands=ALL), copies, rtol=1e-4)


def test_diagnostics_by_step():
    data, roles = visits(300, 2)
    table = glms().fit(data, **roles, estimands={"it": tk.Static(1)}).diagnostics.targeting.query("horizon == 2")
    at_risk = data.query("c1 == 1 and y1 == 0")
    assert table.at_risk.tolist() == [300, len(at_risk)]
    assert table.following.tolist() == [(data.a1 & data.c1).sum(), (at_risk.a1 & at_risk.a2 & at_risk.c2).sum()]
