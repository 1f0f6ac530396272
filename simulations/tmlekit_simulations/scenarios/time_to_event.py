"""Cohorts with a time and a status. Treatment and the event share a U-shaped term and an interaction."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from numpy.polynomial.legendre import leggauss

import tmlekit as tk
from tmlekit_simulations.scenario import Scenario
from tmlekit_simulations.scenarios.draws import Overlap, coin, logistic_coin, same_models

HORIZON, STUDY_END = 5.0, 8.0  # in years
COVARIATES = ["w1", "w2", "w3", "w4", "w5"]
RIGHT_TERMS = [*COVARIATES, "w1_squared", "w2_w3"]
SHARE_W3 = 0.4

Columns = dict[str, Any]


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

    def __call__(self, n: int, rng: np.random.Generator) -> Columns:
        """The first n people of the source population who are still event-free when they enter."""
        batches: list[Columns] = []
        while sum(len(batch["a"]) for batch in batches) < n:
            drawn = self._draw(n, rng)
            entered = drawn["years"] > drawn.get("entry", 0)
            batches.append({name: values[entered] for name, values in drawn.items()})
        return {name: np.concatenate([batch[name] for batch in batches])[:n] for name in batches[0]}

    def _draw(self, n: int, rng: np.random.Generator) -> Columns:
        w1, w2, w4, w5 = rng.standard_normal((4, n))
        w = _with_terms(w1, w2, coin(SHARE_W3, n, rng), w4) | {"w5": w5}
        a = logistic_coin(
            (0.35 * (w["w1_squared"] - 1) + 0.3 * w2 + 0.5 * w["w2_w3"] - 0.3 * w4 + 0.2 * w5) / self.overlap, n, rng
        )
        entry = coin(self.late_share, n, rng) * 4 * rng.random(n) ** np.exp(-0.3 * w4)
        event = HORIZON * (rng.exponential(size=n) / self._event_hazard(w, a)) ** (1 / np.where(a, *self.shapes[::-1]))
        with np.errstate(divide="ignore"):
            competing = rng.exponential(size=n) / self._competing_rate(w, a)
        loss_rate = self.loss_rate * np.exp(self.loss_strength * (0.6 * w2 + 0.15 * (w["w1_squared"] - 1) + 0.5 * a))
        lost = np.minimum(entry + rng.exponential(size=n) / loss_rate, STUDY_END)
        times = np.array([event, competing, lost])
        if self.visits_per_year:
            times = np.ceil(times * self.visits_per_year) / self.visits_per_year
        ending = {"years": times.min(axis=0), "status": np.array([1, 2, 0])[times.argmin(axis=0)]}
        return w | {"a": a} | ending | ({"entry": entry} if self.late_share else {})

    def _event_hazard(self, w: Columns, a: Any) -> Any:
        """The cumulative hazard at the horizon."""
        curved = 0.3 * (w["w1_squared"] - 1) + 0.4 * w["w2"] + 0.5 * w["w2_w3"] - 0.3 * w["w4"]
        return self.event_rate * HORIZON * np.exp(curved + self.effect * a)

    def _competing_rate(self, w: Columns, a: Any) -> Any:
        return self.competing_rate * np.exp(0.4 * w["w1"] + 0.4 * w["w3"] + 0.3 * a)

    def risk_and_time_lost(self, a: int) -> tuple[float, float]:
        """In the source population under one treatment, by quadrature over the covariates and the time."""
        normal, normal_weights = hermegauss(24)
        w = _with_terms(*(axis.ravel() for axis in np.meshgrid(normal, normal, [0.0, 1.0], normal, indexing="ij")))
        weights = np.einsum("i,j,k,l->ijkl", normal_weights, normal_weights, [1 - SHARE_W3, SHARE_W3], normal_weights)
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
        risk, time_lost = np.average([chances.sum(axis=1), lost], axis=1, weights=weights.ravel())
        return float(risk), float(time_lost)


def _with_terms(w1: Any, w2: Any, w3: Any, w4: Any) -> Columns:
    return {"w1": w1, "w2": w2, "w3": w3, "w4": w4, "w1_squared": w1**2, "w2_w3": w2 * w3}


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
    return Scenario(
        name=name,
        sample=cohort,
        truth={
            "ate": treated - untreated,
            "rr": treated / untreated,
            "rmst": lost_untreated - lost_treated,
            "mean[0]": untreated,
            "mean[1]": treated,
        },
        roles={"outcome": outcome, "treatment": "a", "covariates": COVARIATES, "estimands": ["ate"]},
        models=same_models(RIGHT_TERMS, []),
    )
