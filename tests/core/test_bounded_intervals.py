"""Intervals that respect the outcome's bounds, and say when few rows carry them."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.special import expit

import tmlekit as tk
from tables import ROLES, confounded, glms, visits
from tmlekit.inference.intervals import score_interval

pytestmark = pytest.mark.filterwarnings("ignore::tmlekit.TmlekitWarning")


def test_the_score_interval_is_wilsons():
    expected = stats.binomtest(3, 40).proportion_ci(method="wilson")
    found = score_interval(3 / 40, (3 / 40 * 37 / 40 / 40) ** 0.5, stats.norm.ppf(0.975), (0, 1))
    assert found == pytest.approx([expected.low, expected.high])


@given(st.floats(0, 1), st.floats(0, 10), st.floats(1, 20))
def test_it_holds_the_estimate_and_stays_inside(share, error, multiple):
    low, high = score_interval(2 + 5 * share, error, multiple, (2, 7))
    assert 2 - 1e-9 <= low <= 2 + 5 * share + 1e-9 and 2 + 5 * share - 1e-9 <= high <= 7 + 1e-9


def test_one_event_among_a_hundred_treated():
    rng = np.random.default_rng(0)
    data = {"w": rng.normal(size=400), "a": np.arange(400) < 100, "y": np.arange(400) % 10 == 0}
    data["y"][1:100] = False
    result = tk.TMLE().fit(data, **ROLES, estimands=["mean"])
    low, high = result["mean[1]"].ci
    # Clopper and Pearson's interval for 1 in 100 runs from 0.0003 to 0.054.
    assert 0 < low < 0.005 and 0.04 < high < 0.09
    assert result.to_frame(simultaneous=True)["ci_lower"].min() > 0
    assert result.retarget(variance="influence")["mean[1]"].ci[0] < 0


def test_an_effect_among_the_treated_that_a_few_controls_carry():
    rng = np.random.default_rng(0)
    w = rng.normal(size=400)
    data = {"w": w, "a": rng.binomial(1, expit(2 + 3 * w)), "y": rng.binomial(1, 0.5, 400)}
    result = tk.TMLE().fit(data, **ROLES, estimands=["att"])
    assert any("A few rows carry the estimate of mean[0 | a=1]" in text for text in result.warnings)
    assert "Effective size" in repr(result) and "degrees of freedom" in " ".join(repr(result).split())
    assert result.to_frame(means=True)[["ci_lower", "ci_upper"]].abs().max().max() <= 1
    assert result["mean[0 | a=1]"].ci[0] >= 0


def test_a_risk_after_six_visits_that_a_few_rows_carry():
    data, roles = visits(600, 6, survival=False)
    result = glms(variance=None).fit(data, **roles, estimands={"risk": tk.Static([1, 1, 1, 1, 0, 1])})
    assert 0 <= result["risk"].ci[0] < result["risk"].ci[1] <= 1
    assert any("A few rows carry" in text or "too few" in text for text in result.warnings)


def test_sound_weights_raise_no_such_warning():
    assert tk.TMLE().fit(confounded(300, binary=True), **ROLES).warnings == ()


def test_identical_policies_differ_by_exactly_nothing_under_the_robust_variance():
    data = confounded(300).assign(a=lambda d: (d.w + np.random.default_rng(1).logistic(0, 0.4, 300) > 0).astype(int))
    same = {"same": tk.Difference(tk.Static(1), tk.Dynamic(lambda history, step: 1)), "one": tk.Static(1)}
    result = glms(variance="robust").fit(data, **ROLES, estimands=same)
    assert result["one"].std_error > result.retarget(variance="influence")["one"].std_error
    assert result["same"].std_error == pytest.approx(0, abs=1e-8)


def test_under_a_bound_the_robust_variance_expects_g_over_the_bounded_g_squared():
    # Where w = 1 the chance of treatment is 0.01, bounded at 0.02, and the one treated row has no residual.
    data = pd.DataFrame({"w": [0] * 200 + [1] * 200, "a": [0, 1] * 100 + [1] + [0] * 199})
    data["y"] = np.where((data.w == 1) & (data.a == 1), 0.0, np.tile([1.0, 1.0, -1.0, -1.0], 100))
    known = {"name": "known", "propensity": "chance"}
    estimator = glms(outcome_learner="mean", propensity_learner=known, propensity_bound=0.02, link="identity")
    result = estimator.replace(variance="robust").fit(
        data.assign(chance=np.where(data.w == 1, 0.01, 0.5)), **ROLES, estimands={"treated": tk.Static(1)}
    )
    expected = (200 / 0.5 + 200 * 0.01 / 0.02**2) * 100 / 101
    assert result["treated"].std_error ** 2 == pytest.approx(expected / 400**2, rel=1e-3)
