"""Chosen horizons, models that serve every step, and curves whose steps lack events or people."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.special import expit

import tmlekit as tk
from tables import MEANS, Recorder, glms, visits
from tmlekit.results.follow_up import at_risk
from tmlekit.results.report.methods import methods


def fitted_models(result, kind):
    return {name for name in result.nuisance.fits[0].predictions.reports if name.startswith(kind)}


def test_chosen_horizons_are_those_of_the_whole_curve(tmp_path):
    data, roles = visits(500, 5)
    whole = glms().fit(data, **roles).curve("ate")
    result = glms().fit(data.drop(columns=["y5", "l5"]), **roles, horizons=[4, 2])
    result.save(tmp_path / "saved.tmle")
    for found in (result, tk.load(tmp_path / "saved.tmle"), result.retarget()):
        pd.testing.assert_frame_equal(found.curve("ate"), whole.loc[[2, 4]])
    assert result["ate"].estimate == whole.estimate[4]
    assert "y4" in str(result)


def test_the_regressions_for_one_horizon_are_in_proportion_to_the_steps():
    data, roles = visits(500, 6)
    assert len(fitted_models(glms().fit(data, **roles, horizons=6), "outcome")) == 2 * 5 + 1


def test_what_is_given_for_every_step_may_run_past_the_last_horizon():
    data, roles = visits(500, 4)
    estimands = {"time": tk.RestrictedMean(tk.Static([0, 1, 1, 1]), times=[1, 3, 6, 12])}
    whole, early = (glms().fit(data, **roles, estimands=estimands, horizons=h) for h in (None, [1, 2, 3]))
    pd.testing.assert_frame_equal(early.curve("time"), whole.curve("time").loc[:3])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"horizons": [1, 3], "estimands": ["rmst"]}, "may not skip any"),
        ({"horizons": [365]}, "whole number from 1 to 3"),
        ({"horizons": [0]}, "whole number from 1 to 3"),
        ({"horizons": [1.5]}, "whole number from 1 to 3"),
        ({"horizons": []}, "whole number from 1 to 3"),
        ({"grid": [0, 0.5, 1, 1.5], "horizons": [2]}, "one of 0.5, 1.0, 1.5, not 2"),
        ({"grid": [0, 1, 2]}, "4 increasing times"),
        (
            {"grid": [0, 1, 2, 3], "estimands": {"t": tk.RestrictedMean(tk.Static(1), times=[1, 2, 3])}},
            "leave out `times`",
        ),
        ({"horizons": [2], "outcome": "y3"}, "there is only one"),
        ({"pooled": True, "time_varying": [["l1"], ["l2"], []]}, "the same `time_varying`"),
    ],
)
def test_refusals(arguments, message):
    data, roles = visits(200, 3)
    with pytest.raises(tk.OptionError, match=message):
        glms().fit(data, **roles | arguments)


@pytest.mark.parametrize("learner", [{"name": "by_step", "learners": ["glm"]}, {"name": "glm", "formula": "l1"}])
def test_a_learner_of_particular_steps_is_not_pooled(learner):
    data, roles = visits(200, 3)
    with pytest.raises(tk.OptionError, match="refers to particular steps"):
        glms(propensity_learner=learner).fit(data, **roles, pooled=True)


def test_pooled_models_are_pooled_logistic_regressions():
    data, roles = visits(600, 4, survival=False)
    data["k"] = 1 + data.index % 3
    result = glms().fit(data, **roles, pooled=True, history=1, weights="k", estimands=MEANS)
    rows = [
        data.assign(t=t, l=data[f"l{t}"], a=data[f"a{t}"], c=data[f"c{t}"], one=1)
        .assign(l_before=data[f"l{max(t - 1, 1)}"], a_before=data.get(f"a{t - 1}", 0))
        .query("one == 1" if t == 1 else f"c{t - 1} == 1")
        for t in range(1, 5)
    ]
    terms, everybody, later = ["one", "w", "t", "l", "l_before", "a_before"], pd.concat(rows), pd.concat(rows[1:])
    treatment = sm.GLM(later.a, later[terms], sm.families.Binomial(), var_weights=later.k).fit()
    staying = sm.GLM(everybody.c, everybody[[*terms, "a"]], sm.families.Binomial(), var_weights=everybody.k).fit()
    found = result.nuisance.fits[0].predictions
    np.testing.assert_allclose(found.propensities[2][1], treatment.predict(rows[2][terms]), rtol=1e-5)
    np.testing.assert_allclose(found.observation[0, 2][0], staying.predict(rows[2][terms].assign(a=1)), rtol=1e-5)
    np.testing.assert_allclose(found.observation[1, 0][0], staying.predict(rows[0][terms].assign(a=0)), rtol=1e-5)


def test_a_pooled_model_never_sees_the_people_that_it_predicts():
    data, roles = visits(200, 4)
    recorder = Recorder()
    result = glms(propensity_learner=recorder, folds=3).fit(data, **roles, pooled=True, checks=False)
    assert fitted_models(result, "treatment") == {"treatment, step 1", "treatment, steps 2 to 4"}
    assert "pooled over steps (observed, steps 1 to 4; treatment, steps 2 to 4)" in methods(result)
    assert not any(np.intersect1d(task.features.rows, rows).size for task, rows in recorder.calls)


def test_levels_and_gaps_that_only_some_visits_have_are_lined_up():
    """The chance of treatment depends only on the level, which is coded against another reference at visit 3."""
    rng, chance = np.random.default_rng(0), {"a": 0.2, "b": 0.5, "c": 0.8}
    data = {"y": rng.normal(size=4000)}
    for t, levels in enumerate(["abc", "abc", "bc", "abc"], 1):
        data[f"x{t}"] = rng.choice(list(levels), 4000)
        data[f"z{t}"] = np.where((t == 2) & (rng.random(4000) < 0.1), np.nan, rng.normal(size=4000))
        data[f"a{t}"] = rng.binomial(1, pd.Series(data[f"x{t}"]).map(chance))
    roles = {"treatment": [f"a{t}" for t in range(1, 5)], "time_varying": [[f"x{t}", f"z{t}"] for t in range(1, 5)]}
    result = glms(imputer="indicator").fit(data, outcome="y", covariates=[], **roles, pooled=True)
    fitted = pd.Series(result.nuisance.fits[0].predictions.propensities[2][1]).groupby(data["x3"]).mean()
    assert fitted.to_dict() == pytest.approx({"b": 0.5, "c": 0.8}, abs=0.03)


def test_by_default_only_a_step_that_differs_has_its_own_model():
    data, roles = visits(1500, 5, survival=False)
    roles["observed"] = None
    estimator = tk.TMLE(outcome_learner="glm", folds=2)
    assert fitted_models(estimator.fit(data, **roles), "treatment") == {"treatment, step 1", "treatment, steps 2 to 5"}
    # The pooled model has only the mean of the early markers, which cannot tell it this.
    chance = expit(3 * data.a4 - 1.5 + data.l1 - data.l2)
    result = estimator.fit(data.assign(a5=np.random.default_rng(1).binomial(1, chance)), **roles)
    assert "treatment, step 5" in fitted_models(result, "treatment")
    assert np.abs(result.nuisance.fits[0].predictions.propensities[4][1] - chance).mean() < 0.06


def test_the_allowance_for_the_models_errors_grows_with_the_treatments():
    data, roles = visits(400, 4)
    result = glms(variance="finite_sample").fit(data, **roles)
    without = result.retarget(variance={"name": "finite_sample", "remainder": 0})
    ratios = (result.curve("ate").std_error / without.curve("ate").std_error) ** 2
    np.testing.assert_allclose(ratios, 1 + 2 * np.sqrt(np.arange(1, 5) / 400))


def in_steps(times, arms):
    data = pd.DataFrame({"a": arms, "w": np.random.default_rng(0).normal(size=len(arms))})
    outcomes = {f"y{t}": (np.asarray(times) <= t).astype(int) for t in range(1, 6)}
    return data.assign(**outcomes), {"outcome": list(outcomes), "treatment": "a", "estimands": MEANS | {"ate": "ate"}}


@pytest.mark.parametrize("adjusted", [False, True])
@pytest.mark.parametrize("horizons", [None, [2, 5]])
def test_the_risk_is_one_once_every_control_has_had_the_event(adjusted, horizons, tmp_path):
    data, roles = in_steps([1] * 40 + [2] * 57 + [3] * 3 + [1, 2, 3, 4, 5, 9, 9, 9, 9, 9] * 10, [0] * 100 + [1] * 100)
    estimator = tk.TMLE(folds=2) if adjusted else glms(variance="finite_sample")
    result = estimator.fit(data, **roles, covariates=["w"] * adjusted, horizons=horizons)
    assert (result["never"].estimate, result.warnings) == (pytest.approx(1), ())
    assert result["ate"].estimate == pytest.approx(-0.5, abs=0.03 if adjusted else 1e-9)
    assert at_risk(result).iloc[:, -1].tolist() == [60, 0]
    # No survivor among 100 is not certainty: the rule of three leaves about 3 in 100.
    assert 0.96 < result["never"].ci[0] < 0.98
    result.save(tmp_path / "saved.tmle")
    assert (
        tk.load(tmp_path / "saved.tmle").diagnostics.targeting.query("horizon == 5").groupby("mean").size().min() == 3
    )


def test_controls_who_all_end_in_one_of_two_events_keep_their_share():
    data, roles = in_steps([1] * 30 + [9] * 20 + [1, 3, 9, 9, 9] * 10, [0] * 50 + [1] * 50)
    other = {f"d{t}": (t >= 2) & (data.a == 0) & (data.y1 == 0) for t in range(1, 6)}
    result = glms().fit(data.assign(**other), **roles, covariates=[], competing=list(other))
    np.testing.assert_allclose(result.curve("never").estimate, 0.6)
    np.testing.assert_allclose(result.curve("never").std_error, np.sqrt(0.6 * 0.4 / 50), rtol=0.01)


def test_controls_who_are_all_lost_are_still_refused():
    data, roles = in_steps([1] * 30 + [9] * 70, [0] * 50 + [1] * 50)
    data["y4"] = data["y5"] = data.y4.where((data.a == 1) | (data.y1 == 1))
    with pytest.raises(tk.DataError, match="step 4, so its mean would be pure extrapolation"):
        glms().fit(data, **roles, covariates=[])


def test_steps_without_events_raise_no_warning_but_an_arm_without_any_does():
    data, roles = in_steps([2, 4, 9, 9] * 15 + [1, 2, 3, 9] * 15, [0] * 60 + [1] * 60)
    result = glms().fit(data, **roles, covariates=[])
    assert result.warnings == ()
    np.testing.assert_allclose(result.curve("never").estimate, [0, 0.25, 0.25, 0.5, 0.5], atol=1e-9)
    data, roles = in_steps([9] * 60 + [1, 2, 3, 9] * 15, [0] * 60 + [1] * 60)
    with pytest.warns(tk.TmlekitWarning, match="no finite root"):
        glms().fit(data, **roles, covariates=[])
