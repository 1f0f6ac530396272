"""``result.unadjusted``, and the estimator's options that a layout chooses."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import tmlekit as tk
from tables import ROLES, glms


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    w = rng.normal(size=400)
    a = (rng.logistic(size=400) < w).astype(int)
    times = rng.exponential(np.exp(-w / 2))
    return pd.DataFrame({"w": w, "a": a, "y": a + w + rng.normal(size=400), "time": times, "status": 1})


def test_it_is_the_difference_of_the_arms_means(table):
    result = glms(folds=5).fit(table.assign(w=table.w.mask(table.index < 30)), **ROLES, estimands=["ate", "att"])
    treated, controls = table.y[table.a == 1], table.y[table.a == 0]
    welch = stats.ttest_ind(treated, controls, equal_var=False)
    for label in ("ate", "att"):
        assert result.unadjusted[label].estimate == pytest.approx(treated.mean() - controls.mean())
    assert result.unadjusted["ate"].ci == pytest.approx(tuple(welch.confidence_interval()), rel=0.002)
    assert result.unadjusted["mean[1]"].estimate == pytest.approx(treated.mean())
    assert result["ate"].estimate < result.unadjusted["ate"].ci[0]


def test_for_a_time_to_an_event_it_compares_the_arms_risks(table):
    result = glms().fit(table, outcome=tk.TimeToEvent("time", "status", [1]), treatment="a", covariates=["w"])
    assert result.unadjusted["ate"].estimate == pytest.approx((table.time <= 1).groupby(table.a).mean().diff()[1])


def test_a_learned_rule_has_none(table):
    result = glms(folds=3).fit(table, **ROLES, estimands={"rule": tk.Learned()})
    with pytest.raises(tk.DataError, match="needs the covariates"):
        _ = result.unadjusted


class Frugal(tk.Layout):
    def estimator_defaults(self, chosen, roles):
        return {"outcome_learner": "glm", "propensity_learner": "glm", "folds": 2, "variance": "influence"}


def test_a_layout_chooses_only_what_the_user_left_open(table):
    result = tk.TMLE().fit(table, **ROLES, design=Frugal())
    assert result["ate"] == glms(folds=2).fit(table, **ROLES)["ate"]
    assert result.retarget(link="identity").settings["variance"] == result.settings["variance"]
    chosen = {"folds": "auto", "variance": "finite_sample"}
    assert tk.TMLE(**chosen).fit(table, **ROLES, design=Frugal())["ate"] == glms(**chosen).fit(table, **ROLES)["ate"]
