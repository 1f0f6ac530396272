"""The plain worlds that questions are asked in.

All share a baseline, whose hidden columns are where complications take hold:

    _unit        the sampling unit
    _prognosis   what the baseline adds to the outcome's index
    _effect      what treatment adds to it
    _tendency    the log odds of treatment
    _absence     what makes a row go missing, if any does
    _commonness  what is added to the log odds, or log rate, of an event

Every term is straight and the noise is low, so that a bias stands out and cannot be blamed on the learners.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

import tmlekit as tk
from tmlekit_simulations.equations import Columns, Equation
from tmlekit_simulations.matrix.world import World

NOISE = 0.3
STRENGTH = np.array([0.0, 1.0, -0.5])  # of each arm's effect; not a line, so that arms taken for numbers give a bias
HORIZONS = (1, 2, 3)
END_OF_STUDY = 4.0


def spread_evenly(past: Columns, n: int, rng: np.random.Generator) -> tk.Floats:
    """Uniform with variance 1, and so with no far rows whose propensity is extreme."""
    return rng.uniform(-np.sqrt(3), np.sqrt(3), n)


def coin(log_odds: Callable[[Columns], Any]) -> Equation:
    return lambda past, n, rng: (rng.random(n) < expit(log_odds(past))).astype(int)


def pick(chances: tk.Floats, rng: np.random.Generator) -> Any:
    """A level for each row, from chances of shape (levels, rows)."""
    return (rng.random(chances.shape[1]) >= np.cumsum(chances, axis=0)[:-1]).sum(axis=0)


@dataclass(frozen=True)
class Choice:
    """The equation of a treatment with levels."""

    log_odds: Callable[[Columns], Any]
    arms: int = 2

    def chances(self, past: Columns) -> tk.Floats:
        odds = np.exp(np.multiply.outer([0.0, 1.0, 0.5][: self.arms], self.log_odds(past)))
        return np.asarray(odds / odds.sum(axis=0))

    def __call__(self, past: Columns, n: int, rng: np.random.Generator) -> Any:
        return pick(self.chances(past), rng)


def measurement(past: Columns, n: int, rng: np.random.Generator) -> Any:
    return past["_index"] + NOISE * rng.standard_normal(n)


EVENT = coin(lambda past: past["_index"] + past["_commonness"])
BASELINE: dict[str, Equation] = {
    "_unit": lambda past, n, rng: np.arange(n),
    "w1": spread_evenly,
    "w2": spread_evenly,
    "group": coin(lambda past: 0.0),
    "_prognosis": lambda past, n, rng: 0.6 * past["w1"] + 0.3 * past["w2"] + 0.3 * past["group"],
    "_effect": lambda past, n, rng: 0.6 + 0.4 * past["w1"] + 0.3 * past["group"],
    "_tendency": lambda past, n, rng: -0.2 + 0.5 * past["w1"] + 0.2 * past["w2"] + 0.2 * past["group"],
    "_absence": lambda past, n, rng: 0.6 * past["w1"],
    "_commonness": lambda past, n, rng: -1.0,
}
COVARIATES = ("w1", "w2", "group")


def one_treatment(*, event: bool = False) -> World:
    """A treatment ``a`` with levels, and an outcome ``y`` that is drawn about its hidden ``_index``.

    Parameters
    ----------
    event
        Whether the outcome is 0 or 1, and not a measurement.
    """
    equations: dict[str, Equation] = BASELINE | {
        "a": Choice(lambda past: past["_tendency"]),
        "_index": lambda past, n, rng: past["_prognosis"] + STRENGTH[past["a"]] * past["_effect"],
        "y": EVENT if event else measurement,
    }
    return World(equations, {"outcome": "y", "treatment": "a", "covariates": list(COVARIATES)})


def dose() -> World:
    """``one_treatment``, where ``a`` is a normal dose."""
    return replace(one_treatment(), arms=None).with_equations(
        a=lambda past, n, rng: 0.5 * past["_tendency"] + rng.standard_normal(n),
        _index=lambda past, n, rng: past["_prognosis"] + 0.5 * past["a"] * past["_effect"],
    )


def mediated() -> World:
    """``one_treatment``, where part of the effect passes through a mediator ``m``."""
    world = one_treatment().with_equations(
        before="_index", m=lambda past, n, rng: 0.3 * past["w1"] + 0.6 * STRENGTH[past["a"]] + rng.standard_normal(n)
    )
    return world.adding(_index=lambda past: 0.5 * past["m"]).with_roles(mediators=["m"])


def visits() -> World:
    """Treatments ``a1`` and ``a2``. The first lowers a marker ``l2``, which prompts the second and raises ``y``."""

    def index(past: Columns, n: int, rng: np.random.Generator) -> Any:
        received = (STRENGTH[past["a1"]] + STRENGTH[past["a2"]]) / 2
        return past["_prognosis"] + past["l2"] + received * past["_effect"]

    equations = BASELINE | _visit(1) | _visit(2) | {"_index": index, "y": measurement}
    return _over_time(equations, 2).with_roles(outcome="y")


def survival_in_steps(steps: int = 3, *, competing: bool = False) -> World:
    """A treatment and a marker at each step, as in ``visits``. ``y1``, ``y2``... say whether the event has happened.

    Parameters
    ----------
    steps
        How many.
    competing
        Whether ``d1``, ``d2``... hold a competing event.
    """

    def ends(step: int, own: str, other: str, log_odds: Callable[[Columns], Any]) -> Equation:
        happens = coin(log_odds)
        return lambda past, n, rng: past.get(f"{own}{step - 1}", 0) | happens(past, n, rng) & (1 - past.get(other, 0))

    def of_event(step: int, past: Columns) -> Any:
        index = past["_prognosis"] + past.get(f"l{step}", 0) + STRENGTH[past[f"a{step}"]] * past["_effect"]
        return past["_commonness"] - 1 + 0.7 * index

    equations = dict(BASELINE)
    numbers = range(1, steps + 1)
    for step in numbers:
        equations |= _visit(step)
        if competing:
            equations[f"d{step}"] = ends(step, "d", f"y{step - 1}", lambda past: -2.2 + 0.4 * past["w2"])
        equations[f"y{step}"] = ends(step, "y", f"d{step}", partial(of_event, step))
    world = _over_time(equations, steps).with_roles(outcome=[f"y{step}" for step in numbers])
    return world.with_roles(competing=[f"d{step}" for step in numbers]) if competing else world


def _visit(step: int) -> dict[str, Equation]:
    if step == 1:
        return {"a1": Choice(lambda past: past["_tendency"])}
    marker, before = f"l{step}", f"a{step - 1}"
    return {
        marker: lambda past, n, rng: 0.3 * past["w1"] - 0.3 * STRENGTH[past[before]] + spread_evenly(past, n, rng),
        f"a{step}": Choice(lambda past: 0.3 * past["_tendency"] + 0.8 * past[marker] + 1.5 * (past[before] == 1) - 0.7),
    }


def _over_time(equations: dict[str, Equation], steps: int) -> World:
    treatments = [f"a{step}" for step in range(1, steps + 1)]
    markers = [[], *([f"l{step}"] for step in range(2, steps + 1))]
    roles = {"treatment": treatments, "covariates": list(COVARIATES), "time_varying": markers}
    return World(equations, roles, tuple(treatments)).recording(partial(_until_gone, steps))


def _until_gone(steps: int, table: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """Nothing is measured after an event, or after ``seen1``, ``seen2``... is 0."""
    table = table.copy()
    gone = lost = np.zeros(len(table), dtype=bool)
    for step in range(1, steps + 1):
        for name in table.columns.intersection([f"l{step}", f"a{step}"]):
            table[name] = table[name].mask(gone)
        if f"seen{step}" in table:
            lost = lost | (~gone & (table[f"seen{step}"] == 0))
            table[f"seen{step}"] = (~lost).astype(int)
        gone = gone | lost
        for name in table.columns.intersection([f"y{step}", f"d{step}"]):
            table[name] = table[name].mask(lost)
            gone = gone | (table[name] == 1)
    return table.assign(y=table["y"].mask(lost)) if "y" in table else table


def time_to_event(*, competing: bool = False) -> World:
    """A treatment ``a``, and the ``time`` in years and the ``status`` that each row would have if nobody were lost.

    Parameters
    ----------
    competing
        Whether "death" competes with "stroke".
    """

    def time_of_event(past: Columns, n: int, rng: np.random.Generator) -> Any:
        return rng.standard_exponential(n) / np.exp(past["_commonness"] - 1 + 0.6 * past["_index"])

    def time_of_death(past: Columns, n: int, rng: np.random.Generator) -> Any:
        return rng.standard_exponential(n) / np.exp(-2.2 + 0.4 * past["w2"] + 0.3 * STRENGTH[past["a"]])

    point = one_treatment()
    equations = {name: equation for name, equation in point.equations.items() if name != "y"} | {
        "_stroke_at": time_of_event,
        "_death_at": time_of_death if competing else lambda past, n, rng: np.inf,
        "time": lambda past, n, rng: np.minimum(past["_stroke_at"], past["_death_at"]),
        "status": lambda past, n, rng: np.where(past["_stroke_at"] <= past["_death_at"], "stroke", "death"),
        "_lost_at": lambda past, n, rng: END_OF_STUDY,
    }
    statuses: dict[str, Any] = {"event": "stroke", "censored": "alive"} | ({"competing": "death"} if competing else {})
    outcome = partial(tk.TimeToEvent, "time", "status", HORIZONS, unit="years", **statuses)
    return World(equations, point.roles).with_roles(outcome=outcome).recording(_while_followed)


def _while_followed(table: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """Those who leave before their ``entry`` are never seen."""
    is_lost = table["_lost_at"] < table["time"]
    table = table.assign(time=table[["time", "_lost_at"]].min(axis=1), status=table["status"].mask(is_lost, "alive"))
    return table[table["time"] > table["entry"]] if "entry" in table else table
