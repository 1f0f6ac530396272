"""What a plugin's author would write without looking it up."""

import numpy as np
import pytest

import tmlekit as tk
from tables import ROLES, confounded, glms


class OfTheTreatedMean:
    def __init__(self, function):
        self.function = function

    def plan(self, planner):
        return self.function(planner.mean(tk.Static(1)))


@pytest.mark.parametrize(
    ("function", "slope"),
    [(lambda mean: 1 / mean, lambda mean: mean**-2), (lambda mean: mean**2, lambda mean: 2 * mean)],
    ids=["1 / formula", "formula ** 2"],
)
def test_a_reciprocal_and_a_power_follow_the_delta_method(function, slope):
    result = glms().fit(confounded(300), **ROLES, estimands={"mean": tk.Static(1), "it": OfTheTreatedMean(function)})
    mean = result["mean"]
    assert result["it"].estimate == pytest.approx(function(mean.estimate))
    assert result["it"].std_error == pytest.approx(abs(slope(mean.estimate)) * mean.std_error)


class WithRecordedPropensity:
    supports = tk.Supports(extra_columns=("chance",))

    def estimate(self, task):
        chance = task.extra("chance")
        return tk.resolve("method", "ipw").estimate(task.with_propensities({0: np.array([1 - chance, chance])}))


def test_a_method_reads_the_columns_that_it_asks_for():
    table = confounded(300).assign(chance=np.random.default_rng(0).uniform(0.3, 0.7, 300))
    result = glms(method=WithRecordedPropensity()).fit(table, **ROLES, estimands={"mean": tk.Static(1)})
    treated = table[table["a"] == 1]
    assert result["mean"].estimate == pytest.approx(np.average(treated["y"], weights=1 / treated["chance"]))
