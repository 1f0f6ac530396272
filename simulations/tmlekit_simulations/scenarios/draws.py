"""Small pieces that the built-in scenarios share."""

from collections.abc import Mapping
from typing import Annotated, Any

import numpy as np
import pydantic
from scipy.special import expit

import tmlekit as tk
from tmlekit_simulations.equations import Equation, Equations
from tmlekit_simulations.scenario import Scenario

# Larger values of `overlap` pull every propensity towards a half.
Overlap = Annotated[float, pydantic.Field(gt=0, allow_inf_nan=False)]


def coin(chance: Any, n: int, rng: np.random.Generator) -> tk.Floats:
    return np.asarray(rng.random(n) < chance, dtype=float)


def logistic_coin(logit: Any, n: int, rng: np.random.Generator) -> tk.Floats:
    return coin(expit(logit), n, rng)


def point_roles(covariates: list[str], **others: Any) -> dict[str, Any]:
    return {"outcome": "y", "treatment": "a", "covariates": covariates, **others}


def same_models(right: list[str], wrong: list[str]) -> dict[str, dict[str, list[str]]]:
    return {model: {"right": right, "wrong": wrong} for model in ("outcome", "propensity")}


def with_exact_truth(name: str, equations: Mapping[str, Equation], roles: dict[str, Any], **options: Any) -> Scenario:
    return Scenario(name=name, sample=Equations(equations, tk.Analysis(**roles)), roles=roles, **options)
