"""Links whose domain is not the outcome's bounds."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.special import expit

import tmlekit as tk

ROLES = {"outcome": "y", "treatment": "a", "covariates": ["x", "z"]}


def unbounded(forward, inverse):
    return SimpleNamespace(bounded=False, forward=lambda mean, _: forward(mean), inverse=lambda x, _: inverse(x))


def table(family, size=1500):
    """Treatment doubles the mean."""
    rng = np.random.default_rng(0)
    x, z = rng.normal(size=(2, size))
    a = rng.binomial(1, expit(0.6 * x))
    mean = 2.0**a * np.exp(x - z / 2)
    y = rng.poisson(mean) if family == "counts" else rng.gamma(2, 500 * mean)
    return pd.DataFrame({"x": x, "z": z, "a": a, "y": y})


@pytest.mark.parametrize("family", ["counts", "costs"])
def test_any_log_link_works_with_the_default_learners(family):
    result = tk.TMLE(link="log").fit(table(family), **ROLES, estimands=["rr"])
    assert result["rr"].estimate == pytest.approx(2, rel=0.15)
    for inverse in (np.exp, lambda x: np.exp(x.clip(-700, 700))):
        theirs = result.retarget(link=unbounded(np.log, inverse))
        assert theirs["rr"].estimate == pytest.approx(result["rr"].estimate, rel=1e-9)


def test_the_update_is_a_poisson_regression_with_an_offset():
    rng = np.random.default_rng(0)
    initial, clever, weights = rng.uniform(0.5, 4, (3, 200))
    y = rng.poisson(2 * initial)
    poisson = sm.GLM(y, clever, sm.families.Poisson(), offset=np.log(initial), var_weights=weights).fit(tol=1e-12)
    assert tk.fluctuate(y, initial, clever, weights, link="log").epsilon == pytest.approx(poisson.params[0])


def test_predictions_are_clipped_into_the_domain_and_not_to_the_upper_bound():
    step = tk.fluctuate([0, 1, 5], [-2, 1, 11], 1, link="log")
    assert step.clipped == 1
    assert step.predictions == pytest.approx([0, 0.5, 5.5], abs=1e-7)


def test_a_negative_outcome_is_refused():
    data = table("counts", 200)
    with pytest.raises(tk.OptionError, match="only means between 0 and inf, but the outcome ranges from -3"):
        tk.TMLE(link="log", outcome_learner="glm", propensity_learner="glm").fit(data.assign(y=data["y"] - 3), **ROLES)
