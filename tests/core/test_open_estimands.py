"""Estimands that plan themselves: those that the propensity defines, and a third party's."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

import tmlekit as tk
import tmlekit_simulations as sim
from tables import REFERENCE, ROLES, Recorder, binary_table, confounded, glms, saturated, t40, visits
from tmlekit import testing

BOTH = {**ROLES, "covariates": ["w", "x"]}


def uneven():
    """Chances of 1/4 and 6/7, with effects of 0.2 and 0.4, in 20 and 35 rows."""
    data = t40()
    return pd.concat([data, data[(data.w == 1) & (data.a == 1)]], ignore_index=True)


def test_the_overlap_effect_by_hand():
    weights = np.array([20 * 1 / 4 * 3 / 4, 35 * 6 / 7 * 1 / 7])
    result = saturated().fit(uneven(), **ROLES, estimands=["ato"])
    assert result["ato"].estimate == pytest.approx(weights @ [0.2, 0.4] / weights.sum())
    assert result.retarget(link="identity")["ato"].estimate == pytest.approx(result["ato"].estimate)


@pytest.mark.parametrize("method", ["tmle", "aipw"])
def test_an_incremental_mean_by_hand(method):
    # Doubling the odds takes the chances to 2/5 and 12/13.
    expected = (20 * (0.2 + 0.2 * 2 / 5) + 35 * (0.4 + 0.4 * 12 / 13)) / 55
    result = saturated(method=method).fit(uneven(), **ROLES, estimands={"doubled": tk.Incremental(2)})
    assert result["doubled"].estimate == pytest.approx(expected)


@given(st.integers(0, 100), st.sampled_from([1, 3]))
def test_a_multiplier_of_one_is_the_observed_mean_whatever_the_models(seed, steps):
    data, roles = visits(150, steps, seed, survival=False)
    roles.pop("observed")
    result = glms(method="aipw", folds=2).fit(data, **roles, estimands={"same": tk.Incremental(1)})
    outcome = data[roles["outcome"]]
    assert (result["same"].estimate, result["same"].std_error) == pytest.approx((outcome.mean(), outcome.sem()))


def test_a_curve_over_the_multiplier_is_kept_by_a_file(tmp_path):
    result = glms(folds=2).fit(confounded(400), **BOTH, estimands={"odds": tk.Incremental([2, 0.5, 1])})
    alone = glms(folds=2).fit(confounded(400), **BOTH, estimands={"odds": {"name": "incremental", "multiplier": 2}})
    result.save(tmp_path / "curve.tmle")
    curve = tk.load(tmp_path / "curve.tmle").retarget().curve("odds")
    assert curve.index.name == "multiplier" and curve.index.tolist() == [0.5, 1, 2]
    assert curve.loc[2, "estimate"] == pytest.approx(alone["odds"].estimate)
    assert result.plot_curves().get_xlabel() == "Multiplier"


def test_they_need_no_overlap_and_the_warning_says_so():
    rng = np.random.default_rng(0)
    w = rng.normal(size=2000)
    a = rng.binomial(1, expit(4 * w))
    data = {"w": w, "a": a, "y": a + w + rng.normal(size=2000)}
    with pytest.warns(tk.PositivityWarning, match='"ato".*tk.Incremental'):
        tk.TMLE().fit(data, **ROLES)
    result = tk.TMLE().fit(data, **ROLES, estimands={"ato": "ato", "doubled": tk.Incremental(2)})
    assert result.warnings == ()
    assert abs(result["ato"].estimate - 1) < 3 * result["ato"].std_error < 0.3


def test_each_folds_pseudo_outcome_uses_its_own_propensity():
    recorder, (data, roles) = Recorder(), visits(120, 2, survival=False)
    roles.pop("observed")
    glms(propensity_learner=recorder, folds=3).fit(data, **roles, estimands={"doubled": tk.Incremental(2)})
    assert sum(len(rows) == 120 for task, rows in recorder.calls if task.step == 1) == 3


def test_the_overlap_effect_of_three_arms_has_the_right_influence_values():
    data = binary_table(["first", "second", "y"])
    testing.check_influence("ato", data.assign(a=data["first"] + data["second"]), **{**ROLES, "covariates": ["x1"]})


def test_an_incremental_risk_with_loss_has_the_right_influence_values():
    data = binary_table(["a1", "c1", "y1", "a2", "y2"]).assign(y2=lambda d: d.y1 | d.y2)
    roles = {"outcome": ["y1", "y2"], "treatment": ["a1", "a2"], "observed": ["c1", None], "covariates": ["x1"]}
    testing.check_influence(tk.Incremental(3), data, **roles)


@dataclass(frozen=True)
class Forgetful:
    """An incremental policy that treats the propensity as known."""

    def assign(self, decision):
        return decision.draw(tk.OfPropensity(lambda g: g * [[1], [2]] / (g[0] + 2 * g[1]), lambda g, change: 0 * g))


def test_the_influence_check_fails_an_incremental_effect_without_the_propensitys_term():
    with pytest.raises(testing.ConformanceError, match="fails influence_is_the_derivative"):
        testing.check("estimand", tk.Difference(Forgetful(), tk.Natural()))


@dataclass(frozen=True)
class Arithmetic:
    def plan(self, planner):
        one, zero = planner.mean(tk.Static(1)), planner.mean(tk.Static(0))
        weighted = planner.mean(tk.Static(1), weights=1.0 + planner.baseline("x1").to_numpy(), label="by x1")
        mixed = (one * zero + 2 * one / (1 - zero)).log() - (-one).exp() / 4
        return {"mixed": mixed, "nnt": (one + 1) / (one - zero), "weighted": weighted}


def test_formulas_have_the_right_values_and_gradients():
    testing.check("estimand", Arithmetic())
    result = saturated().fit(t40().assign(x1=0), **{**ROLES, "covariates": ["w", "x1"]}, estimands={"f": Arithmetic()})
    assert result["f[mixed]"].estimate == pytest.approx(np.log(0.18 + 1.2 / 0.7) - np.exp(-0.6) / 4)
    assert np.isnan(result["f[weighted]"].p_value)


@dataclass(frozen=True)
class Weighted:
    power: int

    def plan(self, planner):
        weights = tk.OfPropensity(
            lambda g: g[1] ** self.power, lambda g, d: self.power * g[1] ** (self.power - 1) * d[1]
        )
        return planner.mean(tk.Static(1), weights=weights, label="tilted")


def test_one_label_cannot_stand_for_two_populations():
    assert len(saturated().fit(t40(), **ROLES, estimands={"a": Weighted(1), "b": Weighted(1)}).estimates) == 2
    with pytest.raises(tk.OptionError, match="both called 'tilted'"):
        saturated().fit(t40(), **ROLES, estimands={"a": Weighted(1), "b": Weighted(2)})


def test_equations_give_the_truth_of_what_the_propensity_defines():
    equations = {
        "w": lambda past, n, rng: rng.integers(2, size=n),
        "a": lambda past, n, rng: rng.random(n) < 0.1 + 0.4 * past["w"],
        "y": lambda past, n, rng: past["a"] * (1.0 + 2 * past["w"]),
    }
    estimands = {"ato": "ato", "tripled": {"name": "incremental", "multiplier": 3}}
    scenario = sim.from_equations(equations, name="two", roles={**ROLES, "estimands": estimands}, draws=200_000)
    expected = {"ato": (0.09 + 3 * 0.25) / 0.34, "tripled": (0.25 + 3 * 0.75) / 2}
    for label, truth in expected.items():
        assert scenario.truth[label] == pytest.approx(truth, abs=4 * scenario.truth_mcse[label])


def test_incremental_means_agree_with_cleverly():
    """Its values come from reference/cleverly_values.py. It also targets the propensity, where we add that term."""
    theirs = pd.DataFrame([(0.39883056, 0.01943620), (0.45599798, 0.01835627), (0.47849205, 0.02114653)])
    roles = {"outcome": "event", "treatment": "a", "covariates": ["w1", "w2", "w3", "region"]}
    result = glms().fit(pd.read_csv(REFERENCE / "point.csv"), **roles, estimands={"m": tk.Incremental([0.25, 2, 5])})
    ours = result.curve("m")
    assert ours["estimate"].to_numpy() == pytest.approx(theirs[0], abs=0.1 * theirs[1].min())
    assert ours["std_error"].to_numpy() == pytest.approx(theirs[1], rel=0.02)
