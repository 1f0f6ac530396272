"""Scenarios over time. Treatment lowers a 0/1 marker of illness, which prompts the next treatment and harms."""

from collections.abc import Callable
from typing import Annotated, Any

import numpy as np
import pydantic
from scipy.special import expit

import tmlekit as tk
from tmlekit_simulations.equations import Equation
from tmlekit_simulations.scenario import Scenario
from tmlekit_simulations.scenarios.draws import Overlap, coin, logistic_coin, same_models, with_exact_truth

Visits = Annotated[int, pydantic.Field(ge=2, le=50)]
Hazard = Callable[[Any, Any, Any], Any]  # of w, the marker and the treatment

STOCHASTIC_CHANCE = 0.7


def treat_if_ill(history: Any, step: int) -> Any:
    return history[f"l{step}"]


def feedback(effect: float = -0.5, overlap: Overlap = 1.0, visits: Visits = 3) -> Scenario:
    """A normal outcome at the end. Every regression is linear, under static, dynamic and stochastic policies."""
    steps = range(1, visits + 1)

    def outcome(past: Any, n: int, rng: np.random.Generator) -> Any:
        return past["w"] + sum(past[f"l{t}"] + effect * past[f"a{t}"] for t in steps) + rng.standard_normal(n)

    def mean(treated: Callable[[float], float]) -> float:
        # All is linear, so means follow from means. The chance of treatment is given for a chance of illness.
        ill, total = _first_marker(0.5), 0.5
        for _ in steps:
            total += ill + effect * treated(ill)
            ill = _next_marker(ill, treated(ill))
        return total

    estimands = {
        "static": tk.Difference(tk.Static(1), tk.Static(0)),
        "dynamic": tk.Mean(tk.Dynamic(treat_if_ill)),
        "stochastic": tk.Mean(tk.Stochastic(STOCHASTIC_CHANCE)),
    }
    truth = {
        "static": mean(lambda ill: 1) - mean(lambda ill: 0),
        "dynamic": mean(lambda ill: ill),
        "stochastic": mean(lambda ill: STOCHASTIC_CHANCE),
    }
    equations = {name: equation for t in steps for name, equation in _visit(t, overlap).items()} | {"y": outcome}
    return _scenario("feedback", equations, visits, {"outcome": "y", "estimands": estimands}, truth=truth)


def survival(effect: float = -0.5, overlap: Overlap = 1.0, visits: Visits = 3) -> Scenario:
    """The risk of an event by the last visit, always against never treated. The ill are lost more often."""
    return _time_to_event("survival", effect, overlap, visits, None)


def competing_risks(effect: float = -0.5, overlap: Overlap = 1.0, visits: Visits = 3) -> Scenario:
    """``survival`` with a competing event, which treatment and illness both make more likely."""
    return _time_to_event("competing_risks", effect, overlap, visits, lambda w, ill, a: expit(-3 + 0.7 * ill + 0.4 * a))


def _time_to_event(name: str, effect: float, overlap: float, visits: int, competing: Hazard | None) -> Scenario:
    def hazard(w: Any, ill: Any, a: Any) -> Any:
        return expit(-2.6 + 0.7 * w + 1.3 * ill + effect * a)

    def risk(a: int) -> float:
        w, ill = np.array([[0], [1]]), np.array([0, 1])
        free = 1 - competing(w, ill, a) if competing else 1
        later = np.zeros((2, 2))  # by w and marker: the risk from the next visit on
        for _ in range(visits):
            expected = later[:, :1] + _next_marker(ill, a) * np.diff(later)
            later = free * (hazard(w, ill, a) + (1 - hazard(w, ill, a)) * expected)
        return float(np.mean(later[:, :1] + _first_marker(w) * np.diff(later)))

    def drawn(chance: Hazard, t: int) -> Equation:
        return lambda past, n, rng: coin(chance(past["w"], past[f"l{t}"], past[f"a{t}"]), n, rng)

    chances: dict[str, Hazard] = {"observed": lambda w, ill, a: expit(3 - ill + 0.4 * a)}
    chances |= ({"d": competing} if competing else {}) | {"y": hazard}
    steps = range(1, visits + 1)
    equations: dict[str, Equation] = {}
    for t in steps:
        equations |= _visit(t, overlap) | {f"{column}{t}": drawn(chance, t) for column, chance in chances.items()}
    role_of = {"observed": "observed", "d": "competing", "y": "outcome"}
    roles: dict[str, Any] = {role_of[column]: [f"{column}{t}" for t in steps] for column in chances}
    # The present marker holds all that the past says, so the models need no earlier visit.
    roles |= {"history": 0, "estimands": ["ate"]}
    treated, untreated = risk(1), risk(0)
    truth = {"ate": treated - untreated, "rr": treated / untreated}
    return _scenario(name, equations, visits, roles, truth=truth, saturated=True)


def _first_marker(w: Any) -> Any:
    return 0.35 + 0.3 * w


def _next_marker(ill: Any, treated: Any) -> Any:
    return 0.45 + 0.3 * ill - 0.25 * treated


def _visit(t: int, overlap: float) -> dict[str, Equation]:
    def marker(past: Any, n: int, rng: np.random.Generator) -> Any:
        chance = _first_marker(past["w"]) if t == 1 else _next_marker(past[f"l{t - 1}"], past[f"a{t - 1}"])
        return coin(chance, n, rng)

    def treatment(past: Any, n: int, rng: np.random.Generator) -> Any:
        return logistic_coin((-0.9 + 0.6 * past["w"] + 1.2 * past[f"l{t}"]) / overlap, n, rng)

    return {f"l{t}": marker, f"a{t}": treatment}


def _scenario(name: str, equations: dict[str, Any], visits: int, roles: dict[str, Any], **options: Any) -> Scenario:
    markers, treatments = ([f"{column}{t}" for t in range(1, visits + 1)] for column in "la")
    roles = {"treatment": treatments, "covariates": ["w"], "time_varying": [[marker] for marker in markers], **roles}
    equations = {"w": lambda past, n, rng: coin(0.5, n, rng), **equations}
    return with_exact_truth(name, equations, roles, models=same_models(["w", *markers], []), **options)
