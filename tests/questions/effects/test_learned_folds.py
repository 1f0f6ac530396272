"""A learned rule's folds keep their errors apart, so that its gain has an honest interval."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit

import tmlekit as tk
from tmlekit_plugins.questions.effects.rule_effects import is_teacher

GLM = tk.TMLE(outcome_learner="glm", propensity_learner="glm")
GAIN = {"gain": tk.Difference(tk.Learned(learner="glm"), tk.Static(1))}
ROLES = {"outcome": "y", "treatment": "a", "covariates": ["w", "x"], "estimands": GAIN, "checks": False}


def table(seed, slope=0):
    rng = np.random.default_rng(seed)
    w, x, noise = rng.normal(size=(3, 500))
    a = rng.binomial(1, expit(0.5 * x))
    return pd.DataFrame({"w": w, "x": x, "a": a, "y": x + slope * a * w + noise, "fold": np.arange(500) % 10})


def decisions(data):
    return GLM.fit(data, **ROLES, fold_column="fold").inference.plan.assignments[0][0].probabilities[1]


@settings(derandomize=True)
@given(st.integers(3, 40))
def test_of_any_two_folds_exactly_one_teaches_the_other(count):
    teaches = np.array([is_teacher(np.arange(count), pupil, count) for pupil in range(count)], dtype=int)
    np.testing.assert_array_equal(teaches + teaches.T, 1 - np.eye(count))
    assert np.ptp(teaches.sum(axis=1)) <= 1


@pytest.mark.parametrize("slope", [0, 1])
@pytest.mark.parametrize("seed", range(3))
def test_a_fold_s_outcomes_do_not_move_its_own_decisions(seed, slope):
    data = table(seed, slope)
    own = data.fold == 0
    redrawn = data.assign(y=data.y + own * np.random.default_rng(seed).normal(size=len(data))[::-1])
    before, after = decisions(data), decisions(redrawn)
    np.testing.assert_array_equal(before[own], after[own])
    assert (before != after).any()


def test_the_standard_error_matches_the_spread_where_there_is_no_effect():
    found = [GLM.fit(table(seed), **ROLES)["gain"] for seed in range(400)]
    assert np.mean([one.ci[0] <= 0 <= one.ci[1] for one in found]) >= 0.93
    spread = np.sqrt(np.mean([one.estimate**2 for one in found]))
    assert np.sqrt(np.mean([one.std_error**2 for one in found])) == pytest.approx(spread, rel=0.1)


def test_two_folds_are_refused():
    with pytest.raises(tk.OptionError, match="three or more folds"):
        GLM.replace(folds=2).fit(table(0), **ROLES)
