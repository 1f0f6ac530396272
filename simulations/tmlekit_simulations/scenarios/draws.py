"""Small pieces that the built-in scenarios share."""

from typing import Any

import numpy as np
from scipy.special import expit

import tmlekit as tk

Columns = dict[str, Any]


def coin(chance: Any, n: int, rng: np.random.Generator) -> tk.Floats:
    return np.asarray(rng.random(n) < chance, dtype=float)


def logistic_coin(logit: Any, n: int, rng: np.random.Generator) -> tk.Floats:
    return coin(expit(logit), n, rng)


def point_roles(covariates: list[str], **others: Any) -> dict[str, Any]:
    return {"outcome": "y", "treatment": "a", "covariates": covariates, **others}


def same_models(right: list[str], wrong: list[str]) -> dict[str, dict[str, list[str]]]:
    return {model: {"right": right, "wrong": wrong} for model in ("outcome", "propensity")}
