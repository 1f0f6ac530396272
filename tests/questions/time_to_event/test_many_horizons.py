"""The most horizons that are allowed, on a large table."""

import numpy as np
import pytest

import tmlekit as tk
from tables import glms


class Unreached:
    supports = tk.Supports(kinds=tk.ALL_KINDS, weights=True)

    def fit(self, task):
        raise AssertionError("a model was fitted")


def test_what_cannot_fit_in_memory_is_refused_before_any_model():
    rng, size = np.random.default_rng(0), 50_000
    table = {"a": rng.integers(2, size=size), "time": rng.exponential(size=size), "status": rng.integers(2, size=size)}
    outcome = tk.TimeToEvent("time", "status", np.linspace(0.01, 2, 500).tolist())
    estimator = glms(outcome_learner=Unreached(), propensity_learner=Unreached())
    with pytest.raises(tk.OptionError, match="too large: 2,000 means of 50,000 rows"):
        estimator.fit(table, outcome=outcome, treatment="a", covariates=[], estimands=["ate", "rmst"])
