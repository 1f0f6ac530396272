"""Fieller's interval, against the test that it inverts."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tmlekit as tk
from tmlekit.estimands.inversions import Fieller, Moments

QUOTIENT = tk.Formula("mean", mean=0).over(tk.Formula("mean", mean=1))


@settings(derandomize=True, max_examples=200, deadline=None)
@given(*[st.floats(-6, 6)] * 2, st.floats(-0.99, 0.99), st.floats(-50, 50))
def test_the_set_holds_the_values_that_the_test_accepts(top, bottom, correlation, value):
    moments = Moments(np.array([top, bottom]), np.array([[1, correlation], [correlation, 1]]), np.full(2, np.inf))
    (low, high), excluded = Fieller().accepted(QUOTIENT, lambda _: moments, 2.0)
    statistic = abs(top - value * bottom) / np.sqrt(1 - 2 * value * correlation + value**2)
    is_inside = low <= value <= high and not (excluded and excluded[0] < value < excluded[1])
    assert is_inside == (statistic <= 2) or statistic == pytest.approx(2)


class Relative:
    def plan(self, planner):
        treated, untreated = planner.mean(tk.Static(1)), planner.mean(tk.Static(0))
        return (treated - untreated).over(untreated)


@pytest.mark.parametrize("options", [{}, {"repeats": 2}, {"variance": {"name": "bootstrap", "draws": 40}}])
def test_an_unbounded_interval_survives_pooling_and_saving(options, tmp_path):
    noise = np.random.default_rng(0).normal(size=50)
    data = {"a": np.repeat([0, 1], 100), "y": np.r_[noise, -noise + 0.02, noise + 2, 2 - noise]}
    estimator = tk.TMLE(outcome_learner="glm", propensity_learner="glm", **options)
    result = estimator.fit(data, outcome="y", treatment="a", covariates=[], estimands={"r": Relative(), "ate": "ate"})
    assert result["r"].ci == (-np.inf, np.inf)
    assert result["r"].excluded[0] < 0 < result["r"].excluded[1]
    assert result["r"].p_value == pytest.approx(result["ate"].p_value)
    assert not result.warnings
    result.save(tmp_path / "saved.tmle")
    assert tk.load(tmp_path / "saved.tmle")["r"] == result["r"]


def test_a_plugin_says_what_to_write_for_a_near_miss():
    class Plugin:
        @tk.hookimpl
        def tmlekit_near_misses(self):
            return {"x ate": "Use the other."}

    tk.register(Plugin, "near")
    try:
        for word, hint in [("X-ATE", "Use the other"), ("atee", "Did you mean 'ate'")]:
            with pytest.raises(tk.OptionError, match=hint):
                tk.resolve("estimand", word)
    finally:
        tk.unregister("near")
