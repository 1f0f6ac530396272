"""Treatment at 4, 12 and 24 visits, always against never, with confounding that no main term captures.

Treatment lowers a marker. A marker far from zero, on either side, prompts treatment, drives people out of the study
and does harm; so does the product of two baseline covariates. About half of the people never switch.
"""

from typing import Any, Literal

import numpy as np
from scipy.special import expit

import tmlekit_simulations as sim

Outcome = Literal["score", "status", "event"]

PEOPLE = 2000
TRUTH_DRAWS = 1_000_000


def coin(log_odds: Any, n: int, rng: np.random.Generator) -> Any:
    return (rng.random(n) < expit(log_odds)).astype(float)


def illness(past: Any, visit: int) -> Any:
    marker = past[f"l{visit}"]
    return 0.4 * marker + 0.9 * (np.abs(marker) - 0.8) + 0.5 * np.tanh(past["w1"] * past["w2"]) + 0.3 * past["w3"]


def visit_equations(visit: int, visits: int) -> dict[str, Any]:
    """The marker, the treatment and staying observed. Switching and loss are spread over however many visits."""

    def marker(past: Any, n: int, rng: np.random.Generator) -> Any:
        if visit == 1:
            return 0.4 * past["w1"] + 0.9 * rng.standard_normal(n)
        carried = 0.7 * past[f"l{visit - 1}"] - 0.3 * (past[f"a{visit - 1}"] - 0.5)
        return carried + 0.1 * past["w1"] + 0.65 * rng.standard_normal(n)

    def treatment(past: Any, n: int, rng: np.random.Generator) -> Any:
        habit = 0 if visit == 1 else np.log(1.5 * visits) * (2 * past[f"a{visit - 1}"] - 1)
        return coin(habit + 0.8 * illness(past, visit) - 0.1, n, rng)

    def observed(past: Any, n: int, rng: np.random.Generator) -> Any:
        return coin(np.log(6 * visits) - 0.6 * illness(past, visit) + 0.3 * past[f"a{visit}"], n, rng)

    return {f"l{visit}": marker, f"a{visit}": treatment, f"seen{visit}": observed}


def scenario(visits: int, outcome: Outcome, people: int = PEOPLE, draws: int = TRUTH_DRAWS) -> sim.Scenario:
    """The outcome is a score or a yes-or-no status at the end, or an event that can come after any visit."""
    steps = range(1, visits + 1)

    def harm(past: Any, visit: int) -> Any:
        return illness(past, visit) - 0.5 * past[f"a{visit}"]

    def burden(past: Any) -> Any:
        return (sum(harm(past, visit) for visit in steps) / visits * 2 + harm(past, visits)) / 2

    def event(visit: int) -> Any:
        return lambda past, n, rng: coin(harm(past, visit) - np.log(2.5 * visits), n, rng)

    equations: dict[str, Any] = {
        "w1": lambda past, n, rng: rng.standard_normal(n),
        "w2": lambda past, n, rng: rng.standard_normal(n),
        "w3": lambda past, n, rng: coin(0, n, rng),
    }
    for visit in steps:
        equations |= visit_equations(visit, visits)
        if outcome == "event":
            equations[f"y{visit}"] = event(visit)
    if outcome == "score":
        equations["y"] = lambda past, n, rng: burden(past) + rng.standard_normal(n)
    if outcome == "status":
        equations["y"] = lambda past, n, rng: coin(burden(past) - 0.3, n, rng)
    roles: dict[str, Any] = {
        "outcome": [f"y{visit}" for visit in steps] if outcome == "event" else "y",
        "treatment": [f"a{visit}" for visit in steps],
        "covariates": ["w1", "w2", "w3"],
        "time_varying": [[f"l{visit}"] for visit in steps],
        "observed": [f"seen{visit}" for visit in steps],
    }
    if outcome == "event":
        roles["horizons"] = [visits]
    return sim.from_equations(equations, name=f"{visits}_visits_{outcome}", roles=roles, draws=draws, sizes=[people])


def scenarios() -> list[sim.Scenario]:
    return [scenario(4, "score"), scenario(12, "status"), scenario(24, "event")]
