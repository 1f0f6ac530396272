"""The weights of shifts, and dose-response curves."""

import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn.linear_model import LogisticRegression

import tmlekit as tk
import tmlekit_simulations as sim
from tables import ROLES, confounded, glms, visits
from tmlekit_plugins.questions.doses.window import window_around

CURVE = {"curve": tk.DoseResponse([-0.5, 0.5])}


def shifts(*amounts):
    return {str(amount): tk.Difference(tk.Shift(add=amount), tk.Natural()) for amount in amounts}


def doses(size=2000, seed=0):
    """The mean at dose d is 2 d."""
    w, noise, error = np.random.default_rng(seed).normal(size=(3, size))
    return pd.DataFrame({"w": w, "a": w / 2 + noise, "y": w + 2 * noise + 2 * w + error})


def assert_near(result, truth, errors=3.0):
    curve = result.curve("curve")
    assert (np.abs(curve["estimate"] - truth) < errors * curve["std_error"]).all(), curve


def test_a_tiny_shift_is_as_precise_per_unit_as_a_large_one():
    w, z, e = np.random.default_rng(0).normal(size=(3, 1500))
    dose = 150_000 + 20_000 * (z + 0.5 * w)
    result = tk.TMLE().fit(
        {"w": w, "a": dose, "y": -0.17 * dose + 3000 * w + 2000 * e}, **ROLES, estimands=shifts(1, 1000)
    )
    least_squares = 2000 / 20_000 / 1500**0.5
    for amount in (1, 1000):
        assert result[str(amount)].std_error / amount == pytest.approx(least_squares, rel=0.2)
        assert result[str(amount)].estimate / amount == pytest.approx(-0.17, abs=3 * least_squares)
    assert "balances the covariates" in result.descriptions["shift"]


def test_a_tiny_shift_finds_the_slope_of_an_outcome_model_made_of_steps():
    found = glms(outcome_learner="lightgbm", folds=3).fit(doses(), **ROLES, estimands=shifts(1e-6))["1e-06"]
    assert abs(found.estimate - 2e-6) < 3 * found.std_error < 0.3e-6


def cigarettes(seed, heaped=0.8):
    rng = np.random.default_rng(seed)
    w, error = rng.normal(size=(2, 1162))
    count = rng.gamma(4, 5 * np.exp(0.2 * w))
    count = np.where(rng.random(1162) < heaped, 5 * (count / 5).round(), count.round()).clip(1)
    return {"w": w, "a": count, "y": 0.05 * count + w + error}


def positivity_warnings(estimator, data, amount):
    with warnings.catch_warnings(action="ignore"):
        return " ".join(w for w in estimator.fit(data, **ROLES, estimands=shifts(amount)).warnings if "heaped" in w)


@pytest.mark.parametrize("seed", range(3))
def test_a_shift_off_the_heaps_names_one_that_is_supported(seed):
    data, estimator = cigarettes(seed), tk.TMLE(seed=seed) if seed == 0 else glms(seed=seed, folds=2)
    assert "+5 is supported, and one of +1 is not" in positivity_warnings(estimator, data, 1)
    assert "-5 is supported, and one of -1 is not" in positivity_warnings(estimator, data, -1)
    assert not positivity_warnings(estimator, data, 5)
    assert not positivity_warnings(glms(), cigarettes(seed, heaped=0), 1)


def test_half_a_step_of_a_count_is_flagged():
    assert "+1 is supported, and one of +0.5 is not" in positivity_warnings(glms(), cigarettes(0, heaped=0), 0.5)


def test_the_default_curve_has_the_quartiles_and_a_band_around_the_truth():
    data = sim.get_scenario("dose_curve").draw(1500)
    result = tk.TMLE().fit(data, **ROLES | {"covariates": ["w1", "w2", "w3"]}, estimands={"curve": "dose_response"})
    band, pointwise = result.curve("curve", simultaneous=True), result.curve("curve")
    at = band.index.to_numpy()
    assert at[[2, 4, 6]] == pytest.approx(data["a"].quantile([0.25, 0.5, 0.75]), abs=0.01)
    truth = np.sin(at) + 0.15 * at + 2 / 3
    assert ((band["ci_lower"] < truth) & (truth < band["ci_upper"])).all()
    assert (band["ci_upper"] > pointwise["ci_upper"]).all()


def test_a_point_matches_the_formula_with_the_true_chances():
    data = doses(20_000)
    found = glms(method="aipw", variance="influence").fit(data, **ROLES, estimands={"it": tk.Dose(0.5)})["it"]
    design = np.column_stack([np.ones(len(data)), data["w"], data["a"]])
    slopes = np.linalg.lstsq(design, data["y"])[0]
    reach = np.sort(np.abs(data["a"] - 0.5))[1681]  # 20,000 ^ 0.75 rows
    chance = stats.norm.cdf(0.5 + reach - data["w"] / 2) - stats.norm.cdf(0.5 - reach - data["w"] / 2)
    scores = design @ slopes + slopes[2] * (0.5 - data["a"])
    scores += (np.abs(data["a"] - 0.5) <= reach) / chance * (data["y"] - design @ slopes)
    assert found.estimate == pytest.approx(scores.mean(), abs=0.3 * scores.sem())
    assert found.std_error == pytest.approx(scores.sem(), rel=0.08)


@pytest.mark.parametrize(
    "options",
    [
        {"propensity_learner": "mean"},
        {"outcome_learner": "mean"},
        {"outcome_learner": "mean", "fluctuation": "covariate"},
        {"outcome_learner": "mean", "propensity_learner": LogisticRegression()},
        {"outcome_learner": "mean", "propensity_learner": {"name": "balancing", "dose_learner": "glm"}},
    ],
)
def test_the_curve_is_doubly_robust(options):
    """Without adjustment, the means would be 0.4 further from 0."""
    curve = glms(**options, folds=2).fit(doses(30_000), **ROLES, estimands=CURVE).curve("curve")
    assert curve["estimate"].to_numpy() == pytest.approx([-1, 1], abs=0.15)


def test_weights_and_missing_outcomes_with_only_the_weights_right():
    data, rng = doses(30_000), np.random.default_rng(1)
    data["weight"] = np.where(data["w"] > 0, 3, 1) * (rng.random(len(data)) < 0.95)
    data["y"] = data["y"].where(rng.logistic(size=len(data)) < 1 + data["w"])
    result = glms(outcome_learner="mean", folds=2).fit(data, **ROLES, weights="weight", estimands=CURVE)
    assert_near(result, np.array([-1, 1]) + 2 * np.average(data["w"], weights=data["weight"]))


def test_copies_in_a_cluster_add_little_and_gaps_are_imputed():
    data = doses()
    once = glms().fit(data, **ROLES, estimands=CURVE).curve("curve")
    copies = glms().fit(pd.concat([data.reset_index()] * 3), **ROLES, cluster="index", estimands=CURVE).curve("curve")
    assert (copies["std_error"] > 0.9 * once["std_error"]).all()
    result = glms().fit(data.assign(w=data["w"].mask(data.index % 4 == 0)), **ROLES, estimands=CURVE)
    assert result.nuisance.imputations > 1
    assert_near(result, [-1, 1])


def test_a_reference_dose_and_a_treatment_with_levels():
    estimands = {"curve": tk.DoseResponse([-0.5, 0, 0.5], reference=0)}
    result = glms().fit(doses(), **ROLES, estimands=estimands)
    band = result.curve("curve", simultaneous=True)
    assert band["estimate"].to_numpy() == pytest.approx([-1, 0, 1], abs=0.25)
    assert band.loc[0.0, ["estimate", "ci_lower", "ci_upper"]].tolist() == [0, 0, 0]
    levels = doses().assign(a=lambda d: d["a"].round().clip(-1, 1))
    result = glms().fit(levels, **ROLES, estimands={"curve": tk.DoseResponse(), "one": tk.Static(1)})
    assert result.curve("curve").index.tolist() == [-1, 0, 1]
    assert result["curve[1]"] == result["one"]


def test_the_default_doses_skip_a_gap_and_keep_a_heap():
    data = doses().assign(a=lambda d: np.where(d.index % 2, 0, 100 + d["a"]))
    at = glms().fit(data, **ROLES, estimands={"curve": tk.DoseResponse()}).curve("curve").index
    assert at[0] == 0
    assert at[1] > 98


def test_a_dose_that_some_rows_could_not_have_is_flagged():
    data = doses().assign(a=lambda d: d["a"] + 3 * d["w"])
    with pytest.warns(tk.PositivityWarning, match=r"mean\[dose 3\]"):
        glms().fit(data, **ROLES, estimands={"it": tk.Dose(3)})


def test_a_curve_is_saved_retargeted_drawn_and_reported(tmp_path):
    result = glms().fit(doses(500), **ROLES, estimands=CURVE)
    result.save(tmp_path / "curve.tmle")
    opened = tk.load(tmp_path / "curve.tmle")
    pd.testing.assert_frame_equal(opened.retarget().curve("curve"), result.curve("curve"))
    robust = opened.retarget(variance="robust").curve("curve")["std_error"]
    assert robust.to_numpy() == pytest.approx(result.curve("curve")["std_error"], rel=0.3)
    assert opened.plot_curves().lines[0].get_xydata()[:, 1] == pytest.approx(result.curve("curve")["estimate"])
    result.report(tmp_path / "curve.html")
    page = (tmp_path / "curve.html").read_text(encoding="utf-8")
    assert "The band covers the whole curve" in page
    assert "the rows with the nearest doses" in page


@settings(max_examples=50, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.floats(1e-6, 1e6), st.floats(-1e3, 1e3))
def test_a_window_is_an_interval_whatever_the_units(seed, unit, origin):
    received = np.random.default_rng(seed).poisson(20, 300).astype(float)
    window = window_around(20, received)
    assert np.array_equal(window, np.abs(received - 20) <= np.abs(received[window] - 20).max())
    assert np.array_equal(window, window_around(unit * (20 + origin), unit * (received + origin)))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (
            lambda: glms().fit(doses(), **ROLES, estimands={"it": tk.DoseResponse([0, 3.2])}),
            "close to 3.2 on both sides",
        ),
        (lambda: glms().fit(confounded(99).assign(a=["x", "y", "z"] * 33), **ROLES, estimands=CURVE), "holds text"),
        (lambda: glms().fit(visits(200, 2)[0], **visits(200, 2)[1] | {"estimands": CURVE}), "needs one treatment"),
        (lambda: glms(method="dr_tmle").fit(doses(), **ROLES, estimands=CURVE), "dr_tmle"),
        (lambda: tk.DoseResponse(5), "list of 1 to 200"),
        (lambda: tk.DoseResponse([1, np.nan]), "finite numbers"),
        (lambda: tk.Dose("high"), "finite numbers"),
    ],
)
def test_refusals(make, message):
    with pytest.raises(tk.TmlekitError, match=message):
        make()
