"""A scenario in which probit models are right."""

import numpy as np
from scipy.special import ndtr

import tmlekit as tk
import tmlekit_simulations as sim


def threshold(effect: float = 0.5) -> sim.Scenario:
    """Treatment and outcome each happen when a latent normal variable passes zero."""

    def sample(n: int, rng: np.random.Generator) -> dict[str, tk.Floats]:
        frail = rng.binomial(1, 0.5, n).astype(float)
        age = rng.normal(size=n)
        a = (frail - 0.5 + rng.normal(size=n) > 0).astype(float)
        y = (effect * a + frail + 0.75 * age - 1 + rng.normal(size=n) > 0).astype(float)
        return {"frail": frail, "age": age, "a": a, "y": y}

    def risk(a: int) -> float:
        # Age and the latent noise add up to one normal variable, with standard deviation 1.25.
        return float(ndtr((effect * a + np.array([0, 1]) - 1) / 1.25).mean())

    return sim.Scenario(
        name="threshold",
        sample=sample,
        truth={"ate": risk(1) - risk(0)},
        roles={"outcome": "y", "treatment": "a", "covariates": ["frail", "age"]},
        models={
            "outcome": {"right": ("frail", "age"), "wrong": ("age",)},
            "propensity": {"right": ("frail",), "wrong": ("age",)},
        },
    )
