"""A randomised trial whose outcome bends with its covariates."""

import numpy as np
import pandas as pd

import tmlekit as tk
from tmlekit_simulations.randomising import Randomiser
from tmlekit_simulations.scenario import Scenario

COVARIATES = [f"w{number}" for number in range(1, 9)]


def curved_trial(effect: float = 0.3) -> Scenario:
    """Blocks within four centres. Four of eight covariates matter, and straight lines explain little of them."""
    design = tk.Trial(strata=["centre"])

    def sample(n: int, rng: np.random.Generator) -> pd.DataFrame:
        w = rng.standard_normal((len(COVARIATES), n))
        table = pd.DataFrame({**dict(zip(COVARIATES, w, strict=True)), "centre": rng.integers(4, size=n)})
        arms, _ = Randomiser.of(design, table, 0.5)(rng)
        prognosis = 1.5 * np.sin(2 * w[0]) + 0.7 * w[1] ** 2 + 0.5 * w[2] * w[3] + 0.5 * w[3] + 0.4 * table["centre"]
        return table.assign(a=arms, y=prognosis + effect * arms + rng.standard_normal(n))

    roles = {"outcome": "y", "treatment": "a", "covariates": COVARIATES, "design": design}
    return Scenario(name="curved_trial", sample=sample, truth={"ate": effect}, roles=roles)
