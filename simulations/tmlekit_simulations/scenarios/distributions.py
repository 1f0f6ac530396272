"""Outcomes that a mean sums up badly. Each is a rising function of one latent value, under curved confounding.

Treatment moves the latent value and widens its noise, so its effect differs from quantile to quantile.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from scipy.special import ndtr

import tmlekit as tk
from tmlekit_simulations.equations import Columns, Equation
from tmlekit_simulations.scenario import Scenario
from tmlekit_simulations.scenarios import time_to_event
from tmlekit_simulations.scenarios.draws import Overlap, coin, logistic_coin, point_roles, same_models, with_exact_truth
from tmlekit_simulations.scenarios.time_to_event import HORIZON, Cohort

COVARIATES = ["w1", "w2", "w3", "w4"]
SHARE_W3 = 0.4
NOISE = (1.0, 1.25)  # in each arm
SHARE_ROUNDING = 0.3
Recording = Callable[[Any, Any], Any]  # of the latent value, and of whether the row rounds its answer


def skewed_costs(effect: float = 0.5, overlap: Overlap = 1.0) -> Scenario:
    """Quantiles and wins, for costs with a long tail."""
    return _scenario("skewed_costs", lambda latent, rounds: 100 * np.exp(latent), effect, overlap)


def heaped_answers(effect: float = 0.5, overlap: Overlap = 1.0) -> Scenario:
    """Quantiles and wins, where three in ten round their answer to the nearest ten."""

    def recorded(latent: Any, rounds: Any) -> Any:
        return np.where(rounds, 10 * np.round(5 + latent), 50 + 10 * latent)

    return _scenario("heaped_answers", recorded, effect, overlap)


def many_zeros(effect: float = 0.5, overlap: Overlap = 1.0) -> Scenario:
    """Quantiles and wins, where about a third of the outcomes are 0."""
    return _scenario("many_zeros", lambda latent, rounds: 100 * np.expm1(np.maximum(latent + 0.5, 0)), effect, overlap)


def ordered_scale(effect: float = 0.5, overlap: Overlap = 1.0) -> Scenario:
    """Wins and each arm's distribution, on a scale from 0 to 4."""
    return _scenario("ordered_scale", lambda latent, rounds: np.digitize(latent, [-1, 0, 1, 2]), effect, overlap, 5)


def _scenario(name: str, recorded: Recording, effect: float, overlap: float, levels: int = 0) -> Scenario:
    def treatment(w: Columns, n: int, rng: np.random.Generator) -> Any:
        logit = 0.35 * (w["w1_squared"] - 1) + 0.3 * w["w2"] + 0.5 * w["w2_w3"] - 0.3 * w["w4"]
        return logistic_coin(logit / overlap, n, rng)

    def latent(w: Columns, n: int, rng: np.random.Generator) -> Any:
        mean = 0.4 * (w["w1_squared"] - 1) + 0.5 * w["w2"] + 0.5 * w["w2_w3"] - 0.4 * w["w4"] + effect * w["a"]
        return mean + np.where(w["a"], NOISE[1], NOISE[0]) * rng.standard_normal(n)

    equations: dict[str, Equation] = {column: lambda w, n, rng: rng.standard_normal(n) for column in ("w1", "w2", "w4")}
    equations |= {
        "w3": lambda w, n, rng: coin(SHARE_W3, n, rng),
        "w1_squared": lambda w, n, rng: w["w1"] ** 2,
        "w2_w3": lambda w, n, rng: w["w2"] * w["w3"],
        "a": treatment,
        "_latent": latent,
        "y": lambda w, n, rng: recorded(w["_latent"], coin(SHARE_ROUNDING, n, rng)),
    }
    values, masses = _distributions(recorded, effect)
    wins, losses = (float(masses[arm] @ (masses[1 - arm].cumsum() - masses[1 - arm])) for arm in (1, 0))
    truth = {"win_probability": 0.5 + (wins - losses) / 2, "win_ratio": wins / losses}
    if levels:
        truth |= {f"distribution[{arm}][{k}]": float(masses[arm, k]) for arm in (0, 1) for k in range(levels)}
    else:
        for label, p in {"median": 0.5, **{f"quantiles[{p}]": p for p in (0.25, 0.5, 0.75)}}.items():
            untreated, treated = (values[own.cumsum().searchsorted(p)] for own in masses)
            truth[label] = float(treated - untreated)
    roles = point_roles(COVARIATES, estimands=["win_probability"] if levels else ["median"])
    models = same_models([*COVARIATES, "w1_squared", "w2_w3"], ["w3"])
    return with_exact_truth(name, equations, roles, truth=truth, models=models)


def _distributions(recorded: Recording, effect: float) -> tuple[tk.Floats, tk.Floats]:
    """The outcome's values on a fine grid, and their chances in each arm. Given w1 and w3, the latent one is normal."""
    edges = np.linspace(-10, 20, 30_001)
    middles, (w1, weights) = (edges[1:] + edges[:-1]) / 2, hermegauss(40)
    values, positions = np.unique([recorded(middles, False), recorded(middles, True)], return_inverse=True)
    masses: list[Sequence[float]] = []
    for arm, noise in enumerate(NOISE):
        centred = edges[:, None] - 0.4 * (w1**2 - 1) - effect * arm
        below = sum(
            share * ndtr(centred / np.sqrt(noise**2 + slope**2 + 0.4**2)) @ weights / weights.sum()
            for share, slope in ((1 - SHARE_W3, 0.5), (SHARE_W3, 1.0))
        )
        chances = np.outer([1 - SHARE_ROUNDING, SHARE_ROUNDING], np.diff(below))
        masses.append(np.bincount(positions.ravel(), chances.ravel()).tolist())
    return values, np.array(masses)


def halved_survival(effect: float = -0.4, overlap: Overlap = 1.0) -> Scenario:
    """The median time and the average hazard, where over half have the event and loss is informative."""
    return _cohort("halved_survival", Cohort(effect, overlap, event_rate=0.3, loss_strength=1.0))


def halved_crossing(effect: float = -0.2, overlap: Overlap = 1.0) -> Scenario:
    """The same, where treatment harms at first and protects later."""
    return _cohort("halved_crossing", Cohort(effect, overlap, event_rate=0.3, shapes=(1.8, 0.8)))


def halved_at_visits(effect: float = -0.4, overlap: Overlap = 1.0) -> Scenario:
    """The same, where times are known only to the month, and so are heaped."""
    return _cohort("halved_at_visits", Cohort(effect, overlap, event_rate=0.3, visits_per_year=12))


def _cohort(name: str, cohort: Cohort) -> Scenario:
    (risk_0, lost_0), (risk_1, lost_1) = map(cohort.risk_and_time_lost, (0, 1))
    ratio = risk_1 / (HORIZON - lost_1) / (risk_0 / (HORIZON - lost_0))
    truth = {"median": cohort.median(1) - cohort.median(0), "average_hazard_ratio": ratio}
    outcome = tk.TimeToEvent("years", "status", [HORIZON], unit="years")
    roles = {"outcome": outcome, "treatment": "a", "covariates": time_to_event.COVARIATES, "estimands": ["median"]}
    models = same_models(time_to_event.RIGHT_TERMS, [])
    return with_exact_truth(name, cohort.equations(), roles, truth=truth, models=models)
