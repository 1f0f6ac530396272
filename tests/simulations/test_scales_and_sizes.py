"""A study knows a ratio by its formula, and a search for a size knows when the smallest is enough."""

import numpy as np
import pandas as pd
import pytest

import tmlekit as tk
import tmlekit_simulations as sim
from tables import ROLES, glms


class RiskRatio:
    def plan(self, planner):
        return planner.mean(tk.Static(1)).ratio_to(planner.mean(tk.Static(0)))


class Both:
    def plan(self, planner):
        return {"times": RiskRatio().plan(planner), "more": planner.plan("ate")}


def no_effect(n, rng):
    return {"w": rng.integers(2, size=n), "a": rng.integers(2, size=n), "y": rng.integers(2, size=n)}


def scenario(estimands, truth, sample=no_effect):
    return sim.Scenario(name="none", sample=sample, truth=truth, roles=ROLES | {"estimands": estimands})


def test_a_plugins_ratio_performs_as_the_built_in_one():
    both = scenario({"mine": RiskRatio(), "rr": "rr"}, {"mine": 1, "rr": 1})
    study = sim.Study(scenarios=[both], estimators={"glm": glms()}, sizes=[200], replicates=20)
    table = study.run(n_jobs=1, progress=False).performance().set_index("estimand")
    measures = ["log_scale", "bias", "coverage", "width", "power"]
    pd.testing.assert_series_equal(table.loc["mine", measures], table.loc["rr", measures], check_names=False)
    assert table.loc["mine", "power"] < 0.25


def test_each_label_has_the_scale_of_its_own_formula():
    estimands = {"both": Both(), "by": tk.Subgroups("w", RiskRatio()), "rr": "ate"}
    truth = {"both[times]": 1, "both[more]": 0, "by[w=0]": 1, "rr": 0}
    assert list(map(scenario(estimands, truth).is_ratio, truth)) == [True, False, True, False]
    with pytest.raises(tk.OptionError, match="the ratio itself"):
        scenario({"mine": RiskRatio()}, {"mine": 0})


def test_a_ratio_is_known_though_tmlekit_cannot_read_the_table():
    unreadable = scenario({"mine": RiskRatio()}, {"mine": 1}, lambda n, rng: {"other": rng.random(n)})
    assert unreadable.is_ratio("mine")


@pytest.mark.parametrize("goal", [{"power": 0.8}, {"width": 50}])
def test_the_smallest_size_is_said_to_be_enough_for_a_huge_effect(goal):
    def sample(n, rng):
        a = np.arange(n) % 2
        return {"w": rng.random(n), "a": a, "y": 20 * a + rng.normal(size=n)}

    def difference(data):
        return {"ate": (data["y"].groupby(data["a"]).mean().diff()[1], 2 / np.sqrt(len(data)))}

    huge = scenario(["ate"], {"ate": 20}, sample)
    found = sim.sample_size(difference, huge, replicates=200, n_jobs=1, progress=False, **goal)
    assert (found.size, found.interval) == (10, (10, 10))
    assert str(found).startswith("The smallest size tried, 10 rows in all, is enough")
