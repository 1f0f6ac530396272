"""The measures against a calculation by hand."""

from math import exp, nan, sqrt

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tmlekit_simulations as sim


def table(estimates, std_errors, truth, **columns):
    estimates, std_errors = np.array(estimates, dtype=float), np.array(std_errors, dtype=float)
    keys = {"scenario": "s", "size": 10, "estimator": "e", "estimand": "ate", "truth": truth, "log_scale": False}
    numbers = {"estimate": estimates, "std_error": std_errors, "p_value": 0.5, "out_of_range": nan}
    ends = {"ci_lower": estimates - 2 * std_errors, "ci_upper": estimates + 2 * std_errors}
    return pd.DataFrame(keys | numbers | ends | {"error": None, "warning": None} | columns)


# Errors -1, 0, 2, 3; squared standard errors 1, 1, 1/4, 4; intervals (-1, 3), (0, 4), (3, 5), (1, 9); one failure.
EXAMPLE = table(
    [1, 2, 4, 5, nan], [1, 1, 0.5, 2, nan], 2.0, error=[None] * 4 + ["no"], warning=["hm", "hm", None, None, None]
)
MODEL_MCSE = sqrt(2.765625 / (4 * 4 * 1.5625))
BY_HAND = {
    "bias": (1, sqrt(10 / 12)),
    "empirical_se": (sqrt(10 / 3), sqrt(10 / 3) / sqrt(6)),
    "model_se": (1.25, MODEL_MCSE),
    "se_ratio": (1.25 / sqrt(10 / 3), 1.25 / sqrt(10 / 3) * sqrt(2.765625 / (16 * 1.5625**2) + 1 / 6)),
    "mse": (3.5, sqrt(49 / 12)),
    "rmse": (sqrt(3.5), sqrt(49 / 12) / (2 * sqrt(3.5))),
    "coverage": (0.75, sqrt(3 / 64)),
    "bias_eliminated_coverage": (1, 0),
    "width": (4.5, sqrt(19 / 12)),
    "power": (0.5, 0.25),
    "failure_rate": (0.2, sqrt(0.16 / 5)),
    "warning_rate": (0.4, sqrt(0.24 / 5)),
}


@pytest.mark.parametrize("name", BY_HAND)
def test_by_hand(name):
    row = sim.performance(EXAMPLE).iloc[0]
    assert (row[name], row[f"{name}_mcse"]) == pytest.approx(BY_HAND[name])
    assert (row["replicates"], row["failures"], row["intervals"]) == (5, 1, 4)


def test_ratios_are_judged_on_the_log_scale():
    ratios = EXAMPLE.assign(log_scale=True, **np.exp(EXAMPLE[["truth", "estimate", "ci_lower", "ci_upper"]]))
    row = sim.performance(ratios).iloc[0]
    assert row["truth"] == pytest.approx(exp(2))
    for name in ("bias", "se_ratio", "coverage", "width"):
        assert row[name] == pytest.approx(BY_HAND[name][0])


def test_the_error_of_a_simulated_truth_adds_to_that_of_the_bias_on_its_scale():
    ratios = EXAMPLE.assign(log_scale=True, **np.exp(EXAMPLE[["truth", "estimate", "ci_lower", "ci_upper"]]))
    for rows in (EXAMPLE.assign(truth_mcse=0.5), ratios.assign(truth_mcse=0.5 * exp(2))):
        assert sim.performance(rows)["bias_mcse"].item() == pytest.approx(sqrt(10 / 12 + 0.25))


@pytest.mark.filterwarnings("error")
def test_what_cannot_be_measured_is_blank():
    assert np.isnan(
        sim.performance(table([1, 2], [nan, nan], 1.0)).loc[0, ["coverage", "model_se", "power"]].tolist()
    ).all()
    assert np.isnan(sim.performance(table([1], [1], 1.0)).loc[0, "bias_mcse"])
    assert np.isnan(sim.performance(EXAMPLE.assign(error="no")).loc[0, "bias"])
    assert np.isnan(sim.performance(EXAMPLE.assign(p_value=nan)).loc[0, "power"])


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.lists(st.floats(-100, 100), min_size=2, max_size=20), st.floats(-100, 100))
def test_mean_squared_error_splits_into_bias_and_variance(estimates, truth):
    row, count = sim.performance(table(estimates, np.ones(len(estimates)), truth)).iloc[0], len(estimates)
    assert row["mse"] == pytest.approx(row["bias"] ** 2 + row["empirical_se"] ** 2 * (count - 1) / count, abs=1e-8)
