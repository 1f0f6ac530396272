"""Cohorts with a time and a status. Treatment and the event share a U-shaped term and an interaction."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from numpy.polynomial.legendre import leggauss
from scipy.optimize import brentq

import tmlekit as tk
from tmlekit_simulations.equations import Columns, Equation
from tmlekit_simulations.event_times import LOST_AT
from tmlekit_simulations.scenario import Scenario
from tmlekit_simulations.scenarios.draws import Overlap, coin, logistic_coin, same_models, with_exact_truth

HORIZON, STUDY_END = 5.0, 8.0  # in years
COVARIATES = ["w1", "w2", "w3", "w4", "w5"]
RIGHT_TERMS = [*COVARIATES, "w1_squared", "w2_w3"]
SHARE_W3 = 0.4


@dataclass(frozen=True)
class Cohort:
    """Weibull times to the event, and exponential times to a competing event and to loss. Rates are per year."""

    effect: float  # the log ratio of the arms' cumulative hazards at the horizon
    overlap: float
    event_rate: float = 0.08
    shapes: tuple[float, float] = (1.3, 1.3)  # of the untreated and the treated
    competing_rate: float = 0.0
    loss_rate: float = 0.05
    loss_strength: float = 0.3  # how much loss follows the causes of the event
    late_share: float = 0.0  # of the source population, who enter up to four years late
    visits_per_year: int | None = None  # if set, events and exits are known only at the next visit

    def equations(self) -> dict[str, Equation]:
        """The structural equations of the source population."""
        entry = "entry" if self.late_share else "_entry"

        def treatment(w: Columns, n: int, rng: np.random.Generator) -> Any:
            logit = 0.35 * (w["w1_squared"] - 1) + 0.3 * w["w2"] + 0.5 * w["w2_w3"] - 0.3 * w["w4"] + 0.2 * w["w5"]
            return logistic_coin(logit / self.overlap, n, rng)

        def event(w: Columns, n: int, rng: np.random.Generator) -> Any:
            shape = np.where(w["a"], self.shapes[1], self.shapes[0])
            return self._recorded(HORIZON * (rng.exponential(size=n) / self._event_hazard(w, w["a"])) ** (1 / shape))

        def competing(w: Columns, n: int, rng: np.random.Generator) -> Any:
            with np.errstate(divide="ignore"):
                return self._recorded(rng.exponential(size=n) / self._competing_rate(w, w["a"]))

        def loss(w: Columns, n: int, rng: np.random.Generator) -> Any:
            causes = 0.6 * w["w2"] + 0.15 * (w["w1_squared"] - 1) + 0.5 * w["a"]
            wait = rng.exponential(size=n) / (self.loss_rate * np.exp(self.loss_strength * causes))
            return self._recorded(np.minimum(w[entry] + wait, STUDY_END))

        def normal(w: Columns, n: int, rng: np.random.Generator) -> Any:
            return rng.standard_normal(n)

        return dict.fromkeys(["w1", "w2", "w4", "w5"], normal) | {
            "w3": lambda w, n, rng: coin(SHARE_W3, n, rng),
            "w1_squared": lambda w, n, rng: w["w1"] ** 2,
            "w2_w3": lambda w, n, rng: w["w2"] * w["w3"],
            "a": treatment,
            entry: lambda w, n, rng: coin(self.late_share, n, rng) * 4 * rng.random(n) ** np.exp(-0.3 * w["w4"]),
            "_event": event,
            "_competing": competing,
            LOST_AT: loss,
            "years": lambda w, n, rng: np.minimum(w["_event"], w["_competing"]),
            "status": lambda w, n, rng: np.where(w["_event"] <= w["_competing"], 1, 2),
        }

    def _recorded(self, times: Any) -> Any:
        return times if self.visits_per_year is None else np.ceil(times * self.visits_per_year) / self.visits_per_year

    def _event_hazard(self, w: Columns, a: Any) -> Any:
        """The cumulative hazard at the horizon."""
        curved = 0.3 * (w["w1_squared"] - 1) + 0.4 * w["w2"] + 0.5 * w["w2_w3"] - 0.3 * w["w4"]
        return self.event_rate * HORIZON * np.exp(curved + self.effect * a)

    def _competing_rate(self, w: Columns, a: Any) -> Any:
        return self.competing_rate * np.exp(0.4 * w["w1"] + 0.4 * w["w3"] + 0.3 * a)

    def risk_and_time_lost(self, a: int) -> tuple[float, float]:
        """In the source population under one treatment, by quadrature over the covariates and the time."""
        w, weights = _covariate_nodes()
        # Nodes are quantiles of the time to the event, given that it is due before the horizon.
        nodes, node_weights = leggauss(40)
        hazard = self._event_hazard(w, a)[:, None]
        due = -np.expm1(-hazard)
        times = HORIZON * (-np.log1p(-due * (nodes + 1) / 2) / hazard) ** (1 / self.shapes[a])
        chances = due * np.exp(-self._competing_rate(w, a)[:, None] * times) * node_weights / 2
        if self.visits_per_year:
            # Rounding makes the time lost a step function, so it is summed visit by visit.
            visits = np.arange(1, HORIZON * self.visits_per_year) / self.visits_per_year
            lost = -np.expm1(-hazard * (visits / HORIZON) ** self.shapes[a]).sum(axis=1) / self.visits_per_year
        else:
            lost = (chances * (HORIZON - times)).sum(axis=1)
        risk, time_lost = np.average([chances.sum(axis=1), lost], axis=1, weights=weights)
        return float(risk), float(time_lost)

    def median(self, a: int) -> float:
        """The time by which half have had the event under one treatment, if no event competes."""
        w, weights = _covariate_nodes()
        hazard = self._event_hazard(w, a)

        def event_free(time: float) -> float:
            return float(np.average(np.exp(-hazard * (time / HORIZON) ** self.shapes[a]), weights=weights))

        return float(self._recorded(brentq(lambda time: event_free(time) - 0.5, 0, 100 * HORIZON)))


def _covariate_nodes() -> tuple[Columns, tk.Floats]:
    """Points and weights for integrating over the covariates that bear on the event."""
    normal, normal_weights = hermegauss(24)
    w1, w2, w3, w4 = (axis.ravel() for axis in np.meshgrid(normal, normal, [0.0, 1.0], normal, indexing="ij"))
    w = {"w1": w1, "w2": w2, "w3": w3, "w4": w4, "w1_squared": w1**2, "w2_w3": w2 * w3}
    weights = np.einsum("i,j,k,l->ijkl", normal_weights, normal_weights, [1 - SHARE_W3, SHARE_W3], normal_weights)
    return w, weights.ravel()


def informative_loss(effect: float = -0.4, overlap: Overlap = 1.0) -> Scenario:
    """A time to an event. Two in five are lost within five years, mostly the treated and those at high risk."""
    return _scenario("informative_loss", Cohort(effect, overlap, loss_rate=0.1, loss_strength=1.0))


def competing_events(effect: float = -0.4, overlap: Overlap = 1.0) -> Scenario:
    """A time to an event, with a competing event that treatment makes more likely."""
    return _scenario("competing_events", Cohort(effect, overlap, competing_rate=0.05))


def crossing_hazards(effect: float = -0.2, overlap: Overlap = 1.0) -> Scenario:
    """A time to an event. Treatment harms at first and protects later, as surgery can."""
    return _scenario("crossing_hazards", Cohort(effect, overlap, shapes=(1.8, 0.6)))


def rare_events(effect: float = -0.4, overlap: Overlap = 1.0) -> Scenario:
    """A time to an event that about one in thirty has within five years."""
    return _scenario("rare_events", Cohort(effect, overlap, event_rate=0.005))


def delayed_entry(effect: float = -0.4, overlap: Overlap = 1.0) -> Scenario:
    """A time to an event. Most enter up to four years late, and those who had the event before then are never seen."""
    return _scenario("delayed_entry", Cohort(effect, overlap, late_share=0.7))


def yearly_visits(effect: float = -0.4, overlap: Overlap = 1.0) -> Scenario:
    """A time to an event that is known only to the year, so that nearly all times are tied."""
    return _scenario("yearly_visits", Cohort(effect, overlap, event_rate=0.12, loss_strength=1.0, visits_per_year=1))


def _scenario(name: str, cohort: Cohort) -> Scenario:
    (untreated, lost_untreated), (treated, lost_treated) = map(cohort.risk_and_time_lost, (0, 1))
    outcome = tk.TimeToEvent("years", "status", [HORIZON], entry="entry" if cohort.late_share else None, unit="years")
    roles = {"outcome": outcome, "treatment": "a", "covariates": COVARIATES, "estimands": ["ate"]}
    truth = {"ate": treated - untreated, "rr": treated / untreated, "rmst": lost_untreated - lost_treated}
    truth |= {"mean[0]": untreated, "mean[1]": treated}
    return with_exact_truth(name, cohort.equations(), roles, truth=truth, models=same_models(RIGHT_TERMS, []))
