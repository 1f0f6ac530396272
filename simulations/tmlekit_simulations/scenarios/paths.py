"""Scenarios for mediation and for marginal structural models. Both are confounded through curves."""

from typing import Any

import numpy as np
from scipy.special import expit

import tmlekit as tk
from tmlekit_simulations.equations import Columns, Equation
from tmlekit_simulations.scenario import Scenario
from tmlekit_simulations.scenarios.draws import Overlap, coin, logistic_coin, point_roles, with_exact_truth
from tmlekit_simulations.scenarios.point import COVARIATES

MONTHS = (1, 2, 3)


def mediation(effect: float = 0.5, overlap: Overlap = 1.0) -> Scenario:
    """A treatment that acts directly, through a measurement m1 with which it interacts, and through a 0/1 column m2."""

    def treatment(past: Columns, n: int, rng: np.random.Generator) -> tk.Floats:
        logit = 0.8 * np.sin(np.pi * past["w1"]) + 1.5 * (past["w2"] ** 2 - 1 / 3) + 0.4 * (past["w3"] - 0.5)
        return logistic_coin(logit / overlap, n, rng)

    def outcome(past: Columns, n: int, rng: np.random.Generator) -> tk.Floats:
        a, m1 = past["a"], past["m1"]
        through = (0.6 + 0.3 * a) * m1 + 0.15 * m1**2 + 0.5 * past["m2"]
        return np.asarray(rng.normal(effect * a + through + np.sin(np.pi * past["w1"]) + 2 * past["w2"] ** 2))

    equations: dict[str, Equation] = COVARIATES | {
        "a": treatment,
        "m1": lambda past, n, rng: rng.normal(0.6 * past["a"] + 0.8 * np.sin(np.pi * past["w1"])),
        "m2": lambda past, n, rng: coin(0.25 + 0.25 * past["a"] + 0.3 * past["w2"] ** 2, n, rng),
        "y": outcome,
    }
    # Untreated, m1 has a mean of 0, so the interaction adds nothing to the direct effect.
    indirect = 0.9 * 0.6 + 0.15 * 0.6**2 + 0.5 * 0.25
    total = effect + indirect
    truth = {"ate": total, "nde": effect, "nie": indirect} | ({"share_mediated": indirect / total} if total else {})
    return with_exact_truth("mediation", equations, point_roles(list(COVARIATES), mediators=["m1", "m2"]), truth=truth)


def months_of_treatment(effect: float = -0.6, overlap: Overlap = 1.0) -> Scenario:
    """A logit model of the risk by each of three months, on how many of them were treated, from none to all.

    Treatment lowers a 0/1 marker of illness, which prompts the next treatment and raises the hazard.
    """

    def illness(w: Any, before: Any, treated: Any) -> Any:
        return 0.3 + 0.3 * w**2 + 0.25 * before - 0.2 * treated

    def hazard(w: Any, ill: Any, treated: Any) -> Any:
        return expit(-2.4 + 0.7 * np.sin(np.pi * w) + w**2 + 0.9 * ill + effect * treated)

    def visit(t: int) -> dict[str, Equation]:
        def marker(past: Columns, n: int, rng: np.random.Generator) -> tk.Floats:
            return coin(illness(past["w"], past.get(f"l{t - 1}", 0), past.get(f"a{t - 1}", 0)), n, rng)

        def treatment(past: Columns, n: int, rng: np.random.Generator) -> tk.Floats:
            habit = 0.6 if t == 1 else 2 * past[f"a{t - 1}"] - 1.6
            logit = habit + 0.6 * np.sin(np.pi * past["w"]) + 0.8 * (past[f"l{t}"] - 0.4)
            return logistic_coin(logit / overlap, n, rng)

        def event(past: Columns, n: int, rng: np.random.Generator) -> tk.Floats:
            return coin(hazard(past["w"], past[f"l{t}"], past[f"a{t}"]), n, rng)

        return {f"l{t}": marker, f"a{t}": treatment, f"y{t}": event}

    def risks(course: list[int]) -> list[float]:
        w, quadrature = np.polynomial.legendre.leggauss(40)
        marker, found = np.array([[0], [1]]), []
        free = (1 - marker) * quadrature / 2  # by marker and w, the share without an event
        for before, treated in zip([0, *course], course, strict=False):
            ill = (free * illness(w, marker, before)).sum(axis=0)
            free = np.array([free.sum(axis=0) - ill, ill]) * (1 - hazard(w, marker, treated))
            found.append(1 - float(free.sum()))
        return found

    courses = [[int(t <= length) for t in MONTHS] for length in (0, *MONTHS)]
    months = np.cumsum(courses, axis=1)
    model = tk.MSM("months + horizon", [tk.Static(c) for c in courses], {"months": months.tolist()}, link="logit")

    cells = [(1.0, float(treated), float(t)) for own in months for treated, t in zip(own, MONTHS, strict=True)]
    exact = tk.ScoreEquation("logit", tuple(cells), (1.0,) * len(cells))
    coefficients = exact.solve(np.ravel([risks(course) for course in courses]))[0].tolist()
    truth = {f"model[{term}]": b for term, b in zip(("Intercept", "months", "horizon"), coefficients, strict=True)}

    equations: dict[str, Equation] = {"w": lambda past, n, rng: rng.uniform(-1, 1, n)}
    equations |= {name: equation for t in MONTHS for name, equation in visit(t).items()}
    roles = {
        "outcome": [f"y{t}" for t in MONTHS],
        "treatment": [f"a{t}" for t in MONTHS],
        "covariates": ["w"],
        "time_varying": [[f"l{t}"] for t in MONTHS],
        "estimands": {"model": model},
    }
    return with_exact_truth("months_of_treatment", equations, roles, truth=truth)
