"""Tables whose conditional effects are known: twelve simulated problems, and ten from ACIC 2016."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

SEED = 2027
Surface = Callable[[Any], Any]  # of the covariates, shape (covariates, rows)


@dataclass(frozen=True)
class Problem:
    """The outcome's mean is baseline + (a - 1/2) effect, on the logit scale if it is binary."""

    name: str
    rows: int
    covariates: int
    log_odds: Surface
    baseline: Surface
    effect: Surface
    uniform: bool = False
    binary: bool = False
    noise: float = 1.0

    def table(self, rng: np.random.Generator) -> pd.DataFrame:
        shape = (self.covariates, self.rows)
        w = rng.random(shape) if self.uniform else rng.standard_normal(shape)
        a = (rng.random(self.rows) < expit(self.log_odds(w))).astype(int)
        means = np.array([self.baseline(w) + side * self.effect(w) for side in (-0.5, 0.5)])
        means = expit(means) if self.binary else means
        own = means[a, np.arange(self.rows)]
        y = (rng.random(self.rows) < own).astype(int) if self.binary else rng.normal(own, self.noise)
        columns = {f"w{index + 1}": column for index, column in enumerate(w)}
        return pd.DataFrame({**columns, "a": a, "y": y, "effect": means[1] - means[0]})


def _softplus(x: Any) -> Any:
    return np.logaddexp(0, x)


def _ramp(x: Any) -> Any:
    return 1 + expit(20 * (x - 1 / 3))


PROBLEMS = [
    Problem(
        "constant",
        1000,
        6,
        lambda w: 0.6 * w[0] + 0.4 * (w[1] ** 2 - 1),
        lambda w: w[0] + 0.7 * w[1] ** 2 + np.sin(2 * w[2]),
        lambda w: 1.0,
    ),
    Problem(
        "linear",
        1000,
        10,
        lambda w: 0.5 * w[0] - 0.5 * w[2],
        lambda w: w[:4].sum(axis=0),
        lambda w: 1 + 0.6 * w[0] - 0.4 * w[1],
    ),
    Problem(
        "hard_baseline",
        1000,
        6,
        lambda w: 3 * (np.sin(np.pi * w[0] * w[1]) - 0.5),
        lambda w: 2 * np.sin(np.pi * w[0] * w[1]) + 4 * (w[2] - 0.5) ** 2 + 2 * w[3] + w[4],
        lambda w: w[0] + w[1],
        uniform=True,
    ),
    Problem(
        "trial",
        1000,
        6,
        lambda w: 0.0,
        lambda w: np.maximum(np.maximum(w[0] + w[1], w[2]), 0) + np.maximum(w[3] + w[4], 0),
        lambda w: w[0] + _softplus(w[1]),
    ),
    Problem(
        "product_of_ramps",
        2000,
        6,
        lambda w: 0.0,
        lambda w: 0.0,
        lambda w: _ramp(w[0]) * _ramp(w[1]),
        uniform=True,
    ),
    Problem(
        "subgroup",
        1000,
        8,
        lambda w: 0.5 * w[0] + 0.5 * np.abs(w[2]) - 0.4,
        lambda w: w[0] + np.abs(w[2]) + 0.5 * w[3] * w[4],
        lambda w: 0.25 + 1.5 * (w[0] > 0) * (w[1] > -0.5),
    ),
    Problem(
        "binary",
        2000,
        6,
        lambda w: 0.5 * w[0] + 0.3 * (w[1] ** 2 - 1),
        lambda w: -0.5 + 0.8 * w[0] + 0.4 * w[1] ** 2 - 0.5 * w[2],
        lambda w: 0.5 + 0.8 * w[3],
        binary=True,
    ),
    Problem(
        "few_treated",
        2000,
        6,
        lambda w: -2.3 + 0.6 * w[0],
        lambda w: 2 * np.sin(w[0]) + w[1] * w[2] + w[3],
        lambda w: 1 + np.cos(1.5 * w[1]),
    ),
    Problem(
        "many_covariates",
        1000,
        40,
        lambda w: 0.3 * w[:5].sum(axis=0),
        lambda w: 0.5 * w[:10].sum(axis=0),
        lambda w: 0.5 + np.maximum(w[0], 0) + 0.5 * w[11],
    ),
    Problem(
        "weak_and_diffuse",
        1000,
        8,
        lambda w: 0.5 * w[0] - 0.3 * w[1],
        lambda w: w[0] + 0.5 * w[1] ** 2 + w[2],
        lambda w: 0.5 + 0.2 * w[:6].sum(axis=0),
        noise=1.5,
    ),
    Problem(
        "unrelated_arms",
        1000,
        6,
        lambda w: -np.logaddexp(-w[0], -w[1]),
        lambda w: (np.maximum(w[:3].sum(axis=0), 0) + np.maximum(w[3] + w[4], 0)) / 2,
        lambda w: np.maximum(w[:3].sum(axis=0), 0) - np.maximum(w[3] + w[4], 0),
    ),
    Problem(
        "small",
        300,
        5,
        lambda w: 0.7 * w[0],
        lambda w: 2 * np.abs(w[0]) + w[1],
        lambda w: 1 + w[1] * (w[2] > 0),
    ),
]


def simulated(replicates: int) -> Iterator[tuple[str, pd.DataFrame]]:
    for replicate in range(replicates):
        for number, problem in enumerate(PROBLEMS):
            yield f"{problem.name}-{replicate}", problem.table(np.random.default_rng([SEED, number, replicate]))


def acic() -> Iterator[tuple[str, pd.DataFrame]]:
    """The problems of the 2016 Atlantic Causal Inference Conference that causallib ships."""
    folder = Path(str(metadata.distribution("causallib").locate_file("causallib/datasets/data/acic_challenge_2016")))
    covariates = pd.read_csv(folder / "x.csv")
    for number in range(1, 11):
        drawn = pd.read_csv(folder / f"zymu_{number}.csv")
        y = np.where(drawn["z"], drawn["y1"], drawn["y0"])
        yield f"acic_{number}-0", covariates.assign(a=drawn["z"], y=y, effect=drawn["mu1"] - drawn["mu0"])
