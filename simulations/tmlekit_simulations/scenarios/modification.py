"""Scenarios in which the effect varies, and confounding is curved."""

import numpy as np

import tmlekit as tk
from tmlekit_simulations.equations import Columns, Equation
from tmlekit_simulations.scenario import Scenario
from tmlekit_simulations.scenarios.draws import Overlap, logistic_coin, point_roles, with_exact_truth
from tmlekit_simulations.scenarios.point import COVARIATES


def effect_modification(effect: float = 1.0, overlap: Overlap = 1.0) -> Scenario:
    """An effect that is curved in w1, and its projection on w1 and w3. The column ``effect`` holds each row's own."""
    equations = _equations(lambda past, n, rng: effect * (past["w1"] + past["w1"] ** 2 + 0.5 * past["w3"]), overlap)
    truth = {"slope[Intercept]": effect / 3, "slope[w1]": effect, "slope[w3]": effect / 2}
    roles = point_roles(list(COVARIATES), estimands={"slope": tk.Projection("w1 + w3")})
    return with_exact_truth("effect_modification", equations, roles, truth=truth)


def learned_rule(effect: float = 1.0, overlap: Overlap = 1.0) -> Scenario:
    """Treatment helps half, and harms the rest. The truth is the best rule's gain, so failing to learn it is bias."""
    equations = _equations(lambda past, n, rng: effect * (2.0 * past["w3"] - 1), overlap)
    roles = point_roles(list(COVARIATES), estimands={"gain": tk.Difference(tk.Learned(), tk.Static(1))})
    return with_exact_truth("learned_rule", equations, roles, truth={"gain": abs(effect) / 2})


def _equations(effect: Equation, overlap: float) -> dict[str, Equation]:
    def prognosis(past: Columns) -> tk.Floats:
        return np.asarray(np.sin(np.pi * past["w1"]) + 2 * (past["w2"] ** 2 - 1 / 3))

    return COVARIATES | {
        "effect": effect,
        "a": lambda past, n, rng: logistic_coin(0.7 * prognosis(past) / overlap, n, rng),
        "y": lambda past, n, rng: rng.normal(prognosis(past) + past["a"] * past["effect"]),
    }
