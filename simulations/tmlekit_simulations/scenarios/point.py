"""Well-behaved scenarios with one treatment: a main-terms GLM is right, and a wrong one lacks w1 and w2."""

from typing import Any

import numpy as np
import pydantic
from scipy.special import expit, softmax

import tmlekit as tk
from tmlekit_simulations.equations import Columns, Equation
from tmlekit_simulations.resampling import true_effects
from tmlekit_simulations.scenario import Scenario
from tmlekit_simulations.scenarios.draws import Overlap, logistic_coin, point_roles, same_models, with_exact_truth

COVARIATES: dict[str, Equation] = {
    "w1": lambda past, n, rng: rng.uniform(-1, 1, n),
    "w2": lambda past, n, rng: rng.uniform(-1, 1, n),
    "w3": lambda past, n, rng: rng.integers(2, size=n),
}


def binary(effect: float = 1.0, overlap: Overlap = 1.0) -> Scenario:
    """A 0/1 outcome; ``effect`` is the conditional log odds ratio."""
    return _scenario("binary", _treatment(overlap) | _event(effect), _truth(effect, overlap))


def bounded(effect: float = 1.0, overlap: Overlap = 1.0) -> Scenario:
    """A proportion from a beta distribution, with the same mean as ``binary``."""

    def proportion(past: Columns, n: int, rng: np.random.Generator) -> Any:
        mean = expit(_prognosis(past) + effect * past["a"])
        return rng.beta(6 * mean, 6 * (1 - mean))

    equations, truth = _treatment(overlap) | {"y": proportion}, _truth(effect, overlap)
    return _scenario("bounded", equations, truth, outcome_kind="fractional", outcome_bounds=(0, 1))


def continuous(effect: float = 1.0, overlap: Overlap = 1.0) -> Scenario:
    """A normal outcome, with the same effect for everybody."""
    return _scenario("continuous", _treatment(overlap) | _normal(effect), dict.fromkeys(("ate", "att", "atc"), effect))


def missing_outcome(effect: float = 1.0, overlap: Overlap = 1.0) -> Scenario:
    """``binary``, with a quarter of outcomes missing at random given treatment and covariates."""

    def observed(past: Columns, n: int, rng: np.random.Generator) -> Any:
        return logistic_coin(0.9 + 0.6 * past["a"] - 0.7 * past["w1"], n, rng)

    equations = _treatment(overlap) | {"observed": observed} | _event(effect)
    return _scenario("missing_outcome", equations, _truth(effect, overlap), observed="observed")


def clusters(effect: float = 1.0, overlap: Overlap = 1.0, cluster_size: pydantic.PositiveInt = 10) -> Scenario:
    """``continuous``, with a random intercept and a random effect of treatment for each cluster."""

    def outcome(past: Columns, n: int, rng: np.random.Generator) -> Any:
        intercept, slope = rng.normal(0, 0.7, (2, n // cluster_size + 1))[:, past["cluster"]]
        return _prognosis(past) + intercept + (effect + slope) * past["a"] + rng.standard_normal(n)

    equations = _treatment(overlap) | {"cluster": lambda past, n, rng: np.arange(n) // cluster_size, "y": outcome}
    return _scenario("clusters", equations, {"ate": effect}, cluster="cluster")


def three_arms(effect: float = 1.0, overlap: Overlap = 1.0) -> Scenario:
    """Arms 0, 1 and 2 from a multinomial logit; each step up adds ``effect`` to a normal outcome."""

    def arm(past: Columns, n: int, rng: np.random.Generator) -> Any:
        logits = np.array([np.zeros(n), 0.8 * past["w1"] + 0.3 * past["w3"], 0.6 * past["w1"] + 0.6 * past["w2"]])
        return (rng.random(n) > softmax(logits / overlap, axis=0).cumsum(axis=0)[:2]).sum(axis=0)

    truth = {"ate[1 vs 0]": effect, "ate[2 vs 0]": 2 * effect}
    return _scenario("three_arms", {"a": arm} | _normal(effect), truth, reference=0)


def subgroups(effect: float = 1.0, overlap: Overlap = 1.0) -> Scenario:
    """``binary``, asking for the risk difference within each value of w3."""
    truth = {f"ate[w3={value}]": _truth(effect, overlap, (value,))["ate"] for value in (0, 1)}
    return _scenario("subgroups", _treatment(overlap) | _event(effect), truth, estimands={"ate": tk.Subgroups("w3")})


def dose_shift(effect: float = 1.0, overlap: Overlap = 1.0, shift: float = 0.5) -> Scenario:
    """A normal dose, raised by ``shift`` for everybody. The log density ratio is linear, so a GLM is right."""
    dose: dict[str, Equation] = {"a": lambda past, n, rng: rng.normal(_selection(past) / overlap)}
    estimands = {"shift": tk.Difference(tk.Shift(add=shift), tk.Natural())}
    return _scenario("dose_shift", dose | _normal(effect), {"shift": effect * shift}, estimands=estimands)


def _selection(w: Columns) -> Any:
    return -0.2 + 1.2 * w["w1"] + 0.6 * w["w2"] + 0.4 * w["w3"]


def _prognosis(w: Columns) -> Any:
    return -0.8 + 1.5 * w["w1"] + 0.8 * w["w2"] - 0.6 * w["w3"]


def _treatment(overlap: float) -> dict[str, Equation]:
    return {"a": lambda past, n, rng: logistic_coin(_selection(past) / overlap, n, rng)}


def _event(effect: float) -> dict[str, Equation]:
    return {"y": lambda past, n, rng: logistic_coin(_prognosis(past) + effect * past["a"], n, rng)}


def _normal(effect: float) -> dict[str, Equation]:
    return {"y": lambda past, n, rng: _prognosis(past) + effect * past["a"] + rng.standard_normal(n)}


def _truth(effect: float, overlap: float, w3: tuple[int, ...] = (0, 1)) -> dict[str, float]:
    """By Gauss-Legendre quadrature over w1 and w2."""
    nodes, weights = np.polynomial.legendre.leggauss(64)
    w = dict(zip(COVARIATES, map(np.ravel, np.meshgrid(nodes, nodes, w3)), strict=True))
    means = np.array([expit(_prognosis(w) + effect * a) for a in (0, 1)])
    return true_effects(expit(_selection(w) / overlap), means, np.outer(weights, weights).repeat(len(w3)))


def _scenario(name: str, equations: dict[str, Equation], truth: dict[str, float], **roles: Any) -> Scenario:
    names = list(COVARIATES)
    roles = point_roles(names, **{"estimands": ["ate"], **roles})
    return with_exact_truth(name, COVARIATES | equations, roles, truth=truth, models=same_models(names, ["w3"]))
