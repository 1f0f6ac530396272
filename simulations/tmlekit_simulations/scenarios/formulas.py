"""Scenarios for an instrument, two periods and a rate.

Confounding is curved in the covariates and straight in the column ``prognosis``, on which GLMs are therefore right.
"""

from typing import Annotated, Any

import numpy as np
import pydantic
from scipy.special import expit

import tmlekit as tk
from tmlekit_simulations.equations import Columns, Equation
from tmlekit_simulations.scenario import Scenario
from tmlekit_simulations.scenarios.draws import Overlap, logistic_coin, point_roles, same_models, with_exact_truth
from tmlekit_simulations.scenarios.point import COVARIATES

SELECTION = 0.7  # the log odds of treatment, for each unit of prognosis


def instrument(
    effect: float = 1.0, overlap: Overlap = 1.0, strength: pydantic.PositiveFloat = 2.0, one_sided: bool = False
) -> Scenario:
    """An instrument adds ``strength`` to the log odds of taking a treatment. ``effect`` is that among compliers."""

    def without(prognosis: tk.Floats) -> tk.Floats:
        return np.asarray(expit(0.5 * prognosis - 1) * (not one_sided))

    def share(prognosis: tk.Floats) -> tk.Floats:
        return np.asarray(expit(0.5 * prognosis - 1 + strength) - without(prognosis))

    def took(past: Columns, n: int, rng: np.random.Generator) -> Any:
        chance = without(past["prognosis"]) + past["a"] * share(past["prognosis"])
        return (past["reluctance"] < chance).astype(float)

    def outcome(past: Columns, n: int, rng: np.random.Generator) -> Any:
        prognosis = past["prognosis"]
        gain = effect * _average(share) / share(prognosis)
        return rng.normal(prognosis + 3 * (0.5 - past["reluctance"]) + gain * (past["took"] - without(prognosis)))

    equations = _treatment(overlap) | {"reluctance": lambda past, n, rng: rng.random(n), "took": took, "y": outcome}
    return _scenario("instrument", equations, {"compliers": effect}, estimands={"compliers": tk.Compliers("took")})


def two_periods(effect: float = 1.0, overlap: Overlap = 1.0, variation: float = 0.0) -> Scenario:
    """Trends are parallel given the covariates, and a hidden level confounds. ``variation`` bends the effect."""

    def after(past: Columns, n: int, rng: np.random.Generator) -> Any:
        return rng.normal(past["level"] + past["prognosis"] + past["a"] * (effect + variation * past["prognosis"]))

    equations: dict[str, Equation] = {
        "level": lambda past, n, rng: rng.logistic(size=n),
        "before": lambda past, n, rng: rng.normal(past["level"]),
        "a": lambda past, n, rng: (past["level"] + SELECTION * past["prognosis"] / overlap > 0).astype(float),
        "after": after,
    }
    treated = _average(lambda prognosis: expit(SELECTION * prognosis / overlap))
    of_treated = _average(lambda prognosis: prognosis * expit(SELECTION * prognosis / overlap)) / treated
    truth = {"att": effect + variation * of_treated}
    return _scenario("two_periods", equations, truth, outcome=tk.Change("after", before="before"))


def person_time(
    effect: Annotated[float, pydantic.Field(ge=-0.4)] = -0.25,
    overlap: Overlap = 1.0,
    events: pydantic.PositiveFloat = 1.0,
    lengthening: Annotated[float, pydantic.Field(gt=-1)] = 0.0,
) -> Scenario:
    """Overdispersed counts, with a mean of ``events`` if untreated. Treatment adds ``lengthening`` to two years."""

    def mean_years(past: Columns) -> Any:
        return 2 - 0.3 * past["prognosis"] + lengthening * past["a"]

    def count(past: Columns, n: int, rng: np.random.Generator) -> Any:
        rate = events * (1 + 0.3 * past["prognosis"] + effect * past["a"]) / mean_years(past)
        return rng.poisson(rate * past["years"] * rng.gamma(3, 1 / 3, n))

    equations = _treatment(overlap) | {"years": lambda past, n, rng: rng.gamma(4, mean_years(past) / 4), "y": count}
    untreated, treated = events / 2, events * (1 + effect) / (2 + lengthening)
    truth = {"ate": treated - untreated, "rr": treated / untreated, "mean[0]": untreated, "mean[1]": treated}
    return _scenario(
        "person_time", equations, truth, outcome=tk.Rate("y", time="years"), estimands=["ate", "rr", "mean"]
    )


def _prognosis(w: Columns) -> tk.Floats:
    """Its mean is 0."""
    return np.asarray(np.sin(np.pi * w["w1"]) + 2 * (w["w2"] ** 2 - 1 / 3) + 0.5 * (w["w3"] - 0.5))


def _average(of_prognosis: Any) -> float:
    """By Gauss-Legendre quadrature over w1 and w2."""
    nodes, weights = np.polynomial.legendre.leggauss(32)
    w = dict(zip(COVARIATES, map(np.ravel, np.meshgrid(nodes, nodes, (0, 1))), strict=True))
    return float(np.average(of_prognosis(_prognosis(w)), weights=np.outer(weights, weights).repeat(2)))


def _treatment(overlap: float) -> dict[str, Equation]:
    return {"a": lambda past, n, rng: logistic_coin(SELECTION * past["prognosis"] / overlap, n, rng)}


def _scenario(name: str, equations: dict[str, Equation], truth: dict[str, float], **roles: Any) -> Scenario:
    baseline = COVARIATES | {"prognosis": lambda past, n, rng: _prognosis(past)}
    roles, models = point_roles(list(COVARIATES), **roles), same_models(["prognosis"], ["w3"])
    return with_exact_truth(name, baseline | equations, roles, truth=truth, models=models)
