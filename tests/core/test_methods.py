"""Methods: against hand calculations, and kept wherever a result goes."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit

import tmlekit as tk
import tmlekit_simulations as sim
from tables import ROLES, confounded, glms, saturated, t40, visits

BOTH = {**ROLES, "covariates": ["w", "x"]}
METHODS = ["tmle", "aipw", "ipw", "g_computation", "collaborative", "dr_tmle"]


def test_the_classical_methods_by_hand():
    data = confounded(300)
    result = glms(propensity_bound=0).fit(data, **BOTH)
    g = result.diagnostics.propensities[1].to_numpy()
    slopes = np.linalg.lstsq(np.c_[np.ones(300), data[["w", "x", "a"]]], data.y)[0]
    residuals = data.y - np.c_[np.ones(300), data[["w", "x", "a"]]] @ slopes
    scores = slopes[3] + (data.a / g - (1 - data.a) / (1 - g)) * residuals
    aipw = result.retarget(method="aipw")["ate"]
    assert (aipw.estimate, aipw.std_error) == pytest.approx((scores.mean(), scores.sem()))
    weighted = np.average(data.y, weights=data.a / g) - np.average(data.y, weights=(1 - data.a) / (1 - g))
    assert result.retarget(method="ipw")["ate"].estimate == pytest.approx(weighted)
    assert result.retarget(method="g_computation")["ate"].estimate == pytest.approx(slopes[3])


def test_g_computation_has_intervals_only_from_refitting():
    result = glms(method="g_computation", variance=None).fit(confounded(300), **BOTH)
    assert np.isnan(result["ate"].std_error) and np.isnan(result.retarget(variance="influence")["ate"].std_error)
    assert "refits the models" in " ".join(repr(result).split())
    refitted = result.retarget(variance={"name": "bootstrap", "draws": 100})["ate"]
    assert refitted.std_error == pytest.approx(2 / 300**0.5, rel=0.25)


@pytest.mark.parametrize("method", METHODS)
def test_a_method_is_kept_by_retarget_files_reports_and_studies(method, tmp_path):
    scenario, estimator = sim.get_scenario("binary"), glms(method=method, folds=2, variance=None)
    study = sim.Study(scenarios=[scenario], estimators={"it": estimator}, sizes=[300], replicates=1, estimands=["ate"])
    row = study.run(n_jobs=1).replicates.iloc[0]
    result = estimator.fit(scenario.draw(300), **scenario.roles)
    assert (row.estimate, row.std_error) == pytest.approx(
        (result["ate"].estimate, result["ate"].std_error), nan_ok=True
    )
    result.save(tmp_path / "result.tmle")
    again = tk.load(tmp_path / "result.tmle").retarget(confidence_level=0.9)
    assert again["ate"].estimate == pytest.approx(result["ate"].estimate, rel=1e-12)
    assert f"tmlekit:{method}" in again.plugins
    assert ("Targeting:" in " ".join(repr(again).split())) == (method not in ("aipw", "ipw", "g_computation"))
    if method in ("ipw", "g_computation"):
        again.report(tmp_path / "report.html")
        assert again.descriptions["method"] in (tmp_path / "report.html").read_text(encoding="utf-8")


def doubled(tracks):
    return [replace(mean, value=2 * mean.value) for track in tracks for mean in tk.recurse([track])]


def test_a_function_is_a_method(tmp_path):
    result = saturated(method=doubled).fit(t40(), **ROLES)
    assert result.retarget(confidence_level=0.9)["ate"].estimate == pytest.approx(0.6)
    assert repr(result).startswith("doubled of y") and "Targeting:" not in repr(result)
    result.save(tmp_path / "result.tmle")
    with pytest.raises(tk.OptionError, match="holds no code"):
        tk.load(tmp_path / "result.tmle").retarget(confidence_level=0.9)
    assert tk.load(tmp_path / "result.tmle").retarget(method=doubled)["ate"].estimate == pytest.approx(0.6)


@pytest.mark.parametrize(
    ("solver", "message"),
    [
        (lambda tracks: [tk.MeanEstimate(0.5, np.zeros(30)) for _ in tracks], r"shape \(30,\) for 40 rows"),
        (lambda tracks: [tk.MeanEstimate(np.nan, np.zeros(40)) for _ in tracks], "NaN"),
        (lambda tracks: tk.recurse(tracks[:1]), "each of the 2 tracks"),
        (lambda tracks: tk.recurse(tracks[::-1]), "order of the tracks"),
        (lambda tracks: 1 / 0, "ZeroDivisionError"),
    ],
)
def test_a_methods_output_is_checked(solver, message):
    with pytest.raises(tk.PluginError, match=message):
        saturated(method=solver).fit(t40(), **ROLES)


@pytest.mark.parametrize("method", ["collaborative", "dr_tmle"])
def test_the_methods_for_one_treatment_refuse_other_designs(method):
    estimator, (data, roles) = glms(method=method), visits(200, 2)
    with pytest.raises(tk.OptionError, match="over time"):
        estimator.fit(data, **roles)
    with pytest.raises(tk.OptionError, match="part of the population"):
        estimator.fit(t40(), **ROLES, estimands=["att"])
    with pytest.raises(tk.OptionError, match="random"):
        estimator.fit(t40(), **ROLES, estimands={"doubled": tk.Incremental(2)})


@pytest.mark.parametrize("method", ["collaborative", "dr_tmle"])
def test_with_saturated_models_they_give_the_g_formula(method):
    ate = saturated(method={"name": method, "learner": "glm"}).fit(t40(), **ROLES)["ate"]
    assert (ate.estimate, ate.std_error) == pytest.approx((0.3, 0.174189), abs=1e-5)


def test_dr_tmle_has_the_efficient_variance_when_only_the_propensity_is_right():
    # With an outcome model that ignores w, TMLE's influence values are those of weighting, and far too large.
    rng = np.random.default_rng(0)
    w = rng.uniform(-1, 1, 4000)
    a = rng.binomial(1, expit(w))
    result = glms(outcome_learner="mean").fit({"w": w, "a": a, "y": a + 5 * w + rng.normal(size=4000)}, **ROLES)
    efficient = np.sqrt((2 + 2 * np.sinh(1)) / 4000)  # E[1 / g + 1 / (1 - g)] = 2 + 2 E[cosh w]
    assert result["ate"].std_error > 2.5 * efficient
    robust = result.retarget(method="dr_tmle")["ate"]
    assert robust.std_error == pytest.approx(efficient, rel=0.1) and abs(robust.estimate - 1) < 3 * efficient


def test_collaborative_has_the_variance_of_least_squares_under_a_strong_instrument():
    rng = np.random.default_rng(0)
    w, x = rng.normal(size=(2, 4000))
    a = rng.binomial(1, g := expit(3 * x))
    with pytest.warns(tk.PositivityWarning):
        result = glms().fit({"w": w, "x": x, "a": a, "y": a + w + rng.normal(size=4000)}, **BOTH)
        steady = result.retarget(method="collaborative")["ate"]
    assert steady.std_error == pytest.approx(1 / np.sqrt((g * (1 - g)).sum()), rel=0.1)
    assert steady.std_error < 0.8 * result["ate"].std_error
