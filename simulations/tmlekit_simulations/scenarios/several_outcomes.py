"""Scenarios with several outcomes, which share their noise. All are confounded through curves."""

from typing import Annotated, Any

import numpy as np
import pydantic
from scipy.special import ndtr

import tmlekit as tk
from tmlekit_simulations.equations import Columns, Equation
from tmlekit_simulations.scenario import Scenario, outcome_analyses
from tmlekit_simulations.scenarios.draws import Overlap, logistic_coin
from tmlekit_simulations.scenarios.point import COVARIATES
from tmlekit_simulations.truth import followed_together

HORIZON = 2.0


def mixed_outcomes(effect: float = 0.5, overlap: Overlap = 1.0) -> Scenario:
    """A score, an event that is missing at random in a quarter of the rows, and a negative control."""

    def observed(past: Columns, n: int, rng: np.random.Generator) -> tk.Floats:
        return logistic_coin(0.9 + 0.6 * past["a"] - 0.7 * past["w1"], n, rng)

    equations: dict[str, Equation] = {
        "score": _measurement(effect),
        "before": _measurement(0),
        "observed": observed,
        "event": lambda past, n, rng: 1.0 * (_noise(past, n, rng) < 0.5 * _prognosis(past) + effect * past["a"]),
    }
    treated, untreated = (_average(ndtr(0.5 * _prognosis(_GRID) + shift)) for shift in (effect, 0))
    return _scenario(
        "mixed_outcomes",
        overlap,
        equations,
        {"score: ate": effect, "event: ate": treated - untreated, "event: rr": treated / untreated, "before: ate": 0},
        outcomes=["score", "event"],
        negative_controls=["before"],
        observed={"event": "observed"},
        estimands={"event": ["ate", "rr"]},
    )


def score_and_death(effect: float = 0.5, overlap: Overlap = 1.0) -> Scenario:
    """A score beside a time to an event, with loss to follow-up that depends on the arm and the covariates."""

    def rate(past: Columns, treated: Any) -> Any:
        return np.exp(-1.2 + 0.5 * _prognosis(past) - effect * treated)

    equations: dict[str, Equation] = {
        "score": _measurement(effect),
        "time": lambda past, n, rng: -np.log(ndtr(_noise(past, n, rng))) / rate(past, past["a"]),
        "status": lambda past, n, rng: np.ones(n, dtype=int),
        "_lost_at": lambda past, n, rng: rng.exponential(np.exp(2.2 - 0.4 * past["a"] - 0.5 * past["w1"])),
    }
    risk = _average(np.exp(-HORIZON * rate(_GRID, 0)) - np.exp(-HORIZON * rate(_GRID, 1)))
    outcomes = {"score": "score", "death": tk.TimeToEvent("time", "status", [HORIZON])}
    return _scenario(
        "score_and_death", overlap, equations, {"score: ate": effect, "death: ate": risk}, outcomes=outcomes
    )


def many_outcomes(
    effect: float = 0.0, overlap: Overlap = 1.0, count: Annotated[int, pydantic.Field(ge=1, le=200)] = 10
) -> Scenario:
    """``count`` scores whose errors have a correlation of a half. By default treatment moves none."""
    names = [f"y{number}" for number in range(1, count + 1)]
    truth = {f"{name}: ate": effect for name in names}
    return _scenario("many_outcomes", overlap, dict.fromkeys(names, _measurement(effect)), truth, outcomes=names)


def _scenario(
    name: str, overlap: float, outcome_equations: dict[str, Equation], truth: dict[str, float], **roles: Any
) -> Scenario:
    def treatment(past: Columns, n: int, rng: np.random.Generator) -> tk.Floats:
        return logistic_coin((0.8 * _prognosis(past) + 0.4 * (past["w3"] - 0.5)) / overlap, n, rng)

    shared: dict[str, Equation] = {"a": treatment, "_shared": lambda past, n, rng: rng.standard_normal(n)}
    roles = {"treatment": "a", "covariates": list(COVARIATES), **roles}
    sample = followed_together(COVARIATES | shared | outcome_equations, list(outcome_analyses(roles).values()))
    return Scenario(name=name, sample=sample, truth=truth, roles=roles)


def _prognosis(past: Columns) -> Any:
    return np.sin(np.pi * past["w1"]) + 2 * (past["w2"] ** 2 - 1 / 3)


def _noise(past: Columns, n: int, rng: np.random.Generator) -> Any:
    """Standard normal, with half of its variance shared by all the outcomes."""
    return (past["_shared"] + rng.standard_normal(n)) / np.sqrt(2)


def _measurement(effect: float) -> Equation:
    return lambda past, n, rng: effect * past["a"] + _prognosis(past) + _noise(past, n, rng)


_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(40)
_GRID = {"w1": _NODES[:, None], "w2": _NODES}


def _average(on_grid: tk.Floats) -> float:
    return float(_WEIGHTS @ on_grid @ _WEIGHTS / 4)
