"""The trial's learner, against regressions that are really fitted again without each unit."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tmlekit as tk
from tmlekit_plugins.questions.trial.ridges import Regression


@settings(max_examples=10, derandomize=True, deadline=None)
@given(seed=st.integers(0, 1000), cluster_size=st.sampled_from([1, 5]), penalty=st.sampled_from([0.1, 20.0]))
def test_the_slopes_without_a_unit_are_those_of_a_new_fit(seed, cluster_size, penalty):
    rng = np.random.default_rng(seed)
    terms, target, weights = rng.normal(size=(40, 3)), rng.normal(size=40), rng.uniform(0.5, 2, 40)
    units, roots = np.arange(40) // cluster_size, np.sqrt(weights)[:, None]
    fixed = np.linalg.qr(np.column_stack([np.ones(40), np.arange(40) < 20]) * roots)[0] / roots
    beyond = np.eye(40) - fixed @ (fixed.T * weights)
    regression = Regression(beyond @ terms, beyond @ target, weights, fixed, units if cluster_size > 1 else None)
    slopes = regression.ridge(np.full(3, penalty))
    for unit in np.unique(units):
        columns, kept = np.hstack([terms, fixed]), weights * (units != unit)
        gram = (columns.T * kept) @ columns + np.diag([penalty] * 3 + [0, 0])
        expected = np.linalg.solve(gram, (columns.T * kept) @ target)[:3]
        assert slopes.overall - slopes.changes[unit] == pytest.approx(expected, abs=1e-6)


def test_many_useless_covariates_do_not_shrink_the_standard_error():
    rng, ratios = np.random.default_rng(0), []
    for _ in range(20):
        noise = {f"w{number}": rng.normal(size=60) for number in range(40)}
        data = noise | {"a": np.arange(60) % 2, "y": rng.normal(size=60)}
        result = tk.TMLE().fit(data, outcome="y", treatment="a", covariates=list(noise), design="trial", checks=False)
        ratios.append(result["ate"].std_error / result.unadjusted["ate"].std_error)
    assert np.mean(ratios) == pytest.approx(1, abs=0.03)
