"""True values of questions that the harness has never heard of, against their closed forms."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import tmlekit as tk
import tmlekit_simulations as sim
from tmlekit_simulations import matrix

EQUATIONS = {
    "w": lambda past, n, rng: rng.random(n),
    "a": lambda past, n, rng: rng.binomial(1, 0.3 + 0.4 * past["w"]),
    "took": lambda past, n, rng: (rng.random(n) < 0.2 + 0.5 * past["a"]).astype(int),
    "y": lambda past, n, rng: 2 * past["took"] + rng.standard_normal(n),
}
ROLES = {"outcome": "y", "treatment": "a", "covariates": ["w"]}


class Planned:
    def __init__(self, plan):
        self.plan = plan


def assert_truth(expected, equations=EQUATIONS, **roles):
    scenario = sim.from_equations(equations, name="new", roles=ROLES | roles, draws=80_000)
    for label, value in expected.items():
        assert scenario.truth_mcse[label] < 0.05
        assert scenario.truth[label] == pytest.approx(value, abs=4 * scenario.truth_mcse[label] + 1e-9)


def test_functions_of_the_outcome_and_of_other_columns():
    def square(planner):
        return planner.of("square", lambda rows: rows["y"] ** 2)

    plans = {
        "square": lambda planner: square(planner).mean(tk.Static(1)),
        "nested": lambda planner: square(planner).of("half", lambda rows: rows["square"] / 2).mean(tk.Static(1)),
        "compliers": lambda planner: planner.formula("ate") / planner.of("took", "took").formula("ate"),
        "product": lambda planner: planner.of("p", lambda rows: rows["y"] * rows["took"], ["took"]).formula("att"),
    }
    expected = {"square": 1 + 4 * 0.7, "nested": 1.9, "compliers": 2, "product": 2 * 0.5}
    assert_truth(expected, estimands={label: Planned(plan) for label, plan in plans.items()})


def test_the_root_of_an_equation():
    def slope(planner):
        means = [planner.of("took", "took").mean(tk.Static(level)) for level in (0, 1)]
        return tk.Formula.solving(tk.ScoreEquation("log", ((1, 0), (1, 1)), (1, 1)), means, 1)

    assert_truth({"slope": np.log(0.7 / 0.2)}, estimands={"slope": Planned(slope)})


class Gain(tk.Layout):
    @property
    def column(self):
        return "gain"

    def prepare(self, table, roles):
        return table.with_columns({"gain": table.raw("y") - table.raw("w")})


class Both(tk.Layout):
    @property
    def column(self):
        return "both"

    def arrange(self, roles, arguments):
        return replace(roles, named=(("the treatment", ("a", "b")),))

    def prepare(self, table, roles):
        return table.with_columns({"both": np.array(["neither", "a", "b", "ab"])[table.raw("a") + 2 * table.raw("b")]})


def test_an_outcome_that_a_layout_makes():
    assert_truth({"treated": 1.4 - 0.5}, outcome=Gain(), estimands={"treated": tk.Static(1)})


def test_a_treatment_that_a_layout_makes_reaches_what_lies_between_its_parts():
    equations = {name: EQUATIONS[name] for name in ("w", "a", "took")} | {
        "b": lambda past, n, rng: rng.binomial(1, 0.3 + 0.4 * past["a"]),
        "y": lambda past, n, rng: 2 * past["took"] + past["b"] + 3 * past["a"] * past["b"] + past["w"],
    }
    estimands = {level: tk.Difference(tk.Static(level), tk.Static("neither")) for level in ("a", "b", "ab")}
    assert_truth({"a": 1, "b": 1, "ab": 5}, equations, treatment=Both(), estimands=estimands)


def test_an_outcome_with_ordered_levels():
    levels = {"y": lambda past, n, rng: pd.Categorical.from_codes(past["took"], ["well", "ill"], ordered=True)}
    assert_truth({"ate": 0.5}, EQUATIONS | levels)


def test_a_result_pickles_though_its_outcome_came_from_a_lambda():
    table = sim.from_equations(EQUATIONS, name="new", roles=ROLES, draws=40_000).sample(200, np.random.default_rng(0))
    square = Planned(lambda planner: planner.of("square", lambda rows: rows["y"] ** 2).formula("ate"))
    plan = (
        tk.TMLE(outcome_learner="glm", propensity_learner="glm")
        .fit(table, **ROLES, estimands={"s": square})
        .inference.plan
    )
    assert len(pickle.loads(pickle.dumps(plan.endpoints))) == 2


@pytest.mark.parametrize("cell", [("ate", "weights"), ("ate", "several_arms"), ("att", "small_sites")], ids=" + ".join)
def test_planning_agrees_with_the_matrix_truths_that_are_written_by_hand(cell):
    by_hand = matrix.cell(*cell)
    planned = replace(by_hand, asked=replace(by_hand.asked, truth=matrix.by_planning))
    # Each side has a Monte Carlo error of about 0.0013, so this is four errors of their difference.
    assert planned.truth(400_000) == pytest.approx(by_hand.truth(400_000), abs=0.0075)
