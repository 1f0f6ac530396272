"""A scenario for dose-response curves."""

import numpy as np

import tmlekit as tk
from tmlekit_simulations.equations import Columns, Equation
from tmlekit_simulations.scenario import Scenario
from tmlekit_simulations.scenarios.draws import Overlap, point_roles, with_exact_truth
from tmlekit_simulations.scenarios.point import COVARIATES

QUARTILES = (-0.8, 0.0, 0.8)  # of the dose, at the default overlap


def dose_curve(effect: float = 1.0, overlap: Overlap = 1.0) -> Scenario:
    """A dose whose effect rises and levels off, confounded through a wave and a square. No main-terms GLM is right."""

    def dose(past: Columns, n: int, rng: np.random.Generator) -> tk.Floats:
        selection = 0.7 * np.sin(np.pi * past["w1"]) + 1.2 * (past["w2"] ** 2 - 1 / 3) + 0.4 * (past["w3"] - 0.5)
        return np.asarray(rng.normal(selection / overlap))

    def outcome(past: Columns, n: int, rng: np.random.Generator) -> tk.Floats:
        response = effect * (np.sin(past["a"]) + 0.3 * past["a"] * past["w3"])
        return np.asarray(rng.normal(response + 1.2 * np.sin(np.pi * past["w1"]) + 2 * past["w2"] ** 2))

    equations: dict[str, Equation] = COVARIATES | {"a": dose, "y": outcome}
    truth = {f"curve[{at:g}]": effect * float(np.sin(at) + 0.15 * at) + 2 / 3 for at in QUARTILES}
    roles = point_roles(list(COVARIATES), estimands={"curve": tk.DoseResponse(QUARTILES)})
    return with_exact_truth("dose_curve", equations, roles, truth=truth)
