"""Quantiles add outcomes of their own to the plan, which the checks of the table must allow for."""

import numpy as np
import pandas as pd
import pytest

import tmlekit as tk


@pytest.mark.needs("checks")
@pytest.mark.parametrize("estimand", ["median", "win_probability"])
def test_a_region_without_one_arm_is_named(estimand):
    rng = np.random.default_rng(0)
    age = rng.normal(size=1000)
    table = pd.DataFrame({"age": age, "a": (rng.random(1000) < 0.5) & (age < 1), "y": rng.normal(age)})
    estimator = tk.TMLE(outcome_learner="glm", propensity_learner="glm", folds=1)
    with pytest.warns(tk.TmlekitWarning) as caught:
        estimator.fit(table, outcome="y", treatment="a", covariates=["age"], estimands=estimand)
    assert any("Positivity is in doubt" in str(each.message) and "age >=" in str(each.message) for each in caught)
