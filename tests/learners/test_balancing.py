"""Learners that give weights in place of probabilities."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit

import tmlekit as tk
from tables import ROLES, confounded, glms, t40, visits
from tmlekit_plugins.learners.balancing.riesz import Imbalance
from tmlekit_plugins.numerics.linear import Standardised
from tmlekit_plugins.numerics.newton import descend

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "ignore::tmlekit.TmlekitWarning")


class GivenWeights:
    def __init__(self, function):
        self.function = function

    def fit(self, task):
        return SimpleNamespace(predict_weights=lambda features: self.function(features.matrix))


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(0, 10**6))
def test_without_a_penalty_the_balance_is_exact(seed):
    rng = np.random.default_rng(seed)
    x, weights = rng.normal(size=(200, 3)), rng.uniform(0.5, 2, 200)
    group, design = rng.binomial(1, expit(x[:, 0] / 2)) * 1.0, Standardised(x)
    coefficients, _ = descend(Imbalance(design, group, weights[None]), np.zeros((1, 4)), np.full(4, 1e-10))
    balancing = 1 + np.exp(design.predictors(coefficients, "continuous")[0].predict_matrix(x))
    assert (weights * group * balancing) @ x == pytest.approx(weights @ x, abs=1e-2)


def curved(size, arms=2):
    """The arm at position k adds k to the outcome. A bend and a product confound it."""
    rng = np.random.default_rng(0)
    w, x, noise = rng.normal(size=(3, size))
    risk = np.abs(w) + w * x / 2
    a = rng.binomial(arms - 1, expit(0.8 * risk - 0.7))
    return pd.DataFrame({"w": w, "x": x, "a": a, "y": a + risk + noise / 2})


@pytest.mark.parametrize("arms", [2, 3])
def test_its_weights_alone_remove_curved_confounding(arms):
    roles = {**ROLES, "covariates": ["w", "x"], "estimands": {"it": tk.Difference(tk.Static(1), tk.Static(0))}}
    plain, balanced = (
        glms(outcome_learner="mean", propensity_learner=learner, folds=5).fit(curved(4000, arms), **roles)["it"]
        for learner in ("glm", "balancing")
    )
    assert abs(balanced.estimate - 1) < 0.1 < 0.2 < plain.estimate - 1


def test_it_weighs_observed_rows_and_honours_sampling_weights():
    rng = np.random.default_rng(0)
    w, noise = rng.normal(size=(2, 6000))
    a, weight = rng.binomial(1, expit(w / 2)), np.where(w > 0, 3, 1)
    y = np.where(rng.random(6000) < expit(1 + w * a), a * w + noise / 4, np.nan)
    data = pd.DataFrame({"w": w, "a": a, "y": y, "weight": weight, "site": np.arange(6000) // 10})
    estimator = glms(outcome_learner="mean", propensity_learner="balancing", folds=3)
    found = estimator.fit(data, **ROLES, weights="weight", cluster="site")["ate"]
    assert found.estimate == pytest.approx(np.average(w, weights=weight), abs=0.04)


def test_it_is_a_candidate_in_a_stack():
    stack = {"name": "super_learner", "library": ["glm", "balancing"]}
    result = glms(propensity_learner=stack, folds=3).fit(curved(1500), **ROLES | {"covariates": ["w", "x"]})
    weights = {
        row["learner"]: row["weight"] for row in result.nuisance.fits[0].predictions.reports["treatment"].candidates
    }
    assert weights["balancing"] > 0.7


@pytest.mark.parametrize("folds", [1, 2])
@pytest.mark.parametrize("covariates", [[], ["w", "x", "one", "copy"]])
def test_tiny_and_redundant_tables(covariates, folds):
    data = confounded(12).assign(a=[0, 1] * 6, y=[0, 0, 1, 1] * 3, one=1, copy=lambda d: d["w"], dose=range(12))
    estimator = glms(propensity_learner="balancing", folds=folds)
    assert -1 <= estimator.fit(data, outcome="y", treatment="a", covariates=covariates)["ate"].estimate <= 1
    shift = {"it": tk.Shift(add=1)}
    assert (
        0
        <= estimator.fit(data, outcome="y", treatment="dose", covariates=covariates, estimands=shift)["it"].estimate
        <= 1
    )


def test_over_time_it_agrees_with_glms():
    data, roles = visits(500, 2)
    own, plain = (glms(propensity_learner=spec, folds=2).fit(data, **roles)["ate"] for spec in ("balancing", "glm"))
    assert abs(own.estimate - plain.estimate) < plain.std_error


@pytest.mark.parametrize("wrap", [lambda own: own, lambda own: {"name": "subset", "learner": own, "covariates": ["w"]}])
def test_weights_are_used_as_given_even_if_no_probabilities_match_them(wrap):
    """With weights 1 and 3 in either arm, the means are (3 + 3 x 2) / 30 and (2 + 3 x 12) / 50."""
    learner = GivenWeights(lambda x: np.column_stack([1 + 2 * x[:, 0]] * 2))
    estimator = glms(outcome_learner="mean", propensity_learner=wrap(learner), folds=1, propensity_bound=0)
    assert estimator.fit(t40(), **ROLES)["ate"].estimate == pytest.approx(38 / 50 - 9 / 30)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x[:, 0], r"shape \(\d+,\), not \(\d+, 2\)"),
        (lambda x: np.column_stack([x[:, 0] - 0.5] * 2), "from -0.5"),
        (lambda x: np.full((len(x), 2), np.nan), "from nan"),
    ],
)
def test_bad_weights_are_refused(function, message):
    with pytest.raises(tk.PluginError, match=f"GivenWeights.*{message}"):
        glms(propensity_learner=GivenWeights(function)).fit(t40(), **ROLES)
