"""A battery problem: covariates, the log odds of treatment, and the outcome's mean under either arm."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit

import tmlekit as tk
import tmlekit_simulations as sim

Generator = np.random.Generator
Covariates = Callable[[int, Generator], tk.Floats]  # shape (covariates, rows)
Noise = Callable[[tk.Floats, tk.Floats, Generator], Any]  # (mean, covariates, generator)

TRUTH_BATCHES, TRUTH_ROWS = 20, 100_000


def normal(count: int, correlation: float = 0.0) -> Covariates:
    """Standard normal covariates, each correlated with the one before."""
    root = np.linalg.cholesky(correlation ** np.abs(np.subtract.outer(np.arange(count), np.arange(count))))
    return lambda n, rng: root @ rng.standard_normal((count, n))


def uniform(count: int) -> Covariates:
    return lambda n, rng: rng.random((count, n))


def gaussian(mean: tk.Floats, w: tk.Floats, rng: Generator) -> Any:
    return mean + rng.standard_normal(len(mean))


def coin(mean: tk.Floats, w: tk.Floats, rng: Generator) -> Any:
    return (rng.random(len(mean)) < mean).astype(float)


@dataclass(frozen=True)
class Problem:
    name: str
    size: int
    covariates: Covariates
    log_odds: Callable[[tk.Floats], Any]
    mean: Callable[[Any, tk.Floats], Any]
    noise: Noise = gaussian
    log_odds_observed: Callable[[Any, tk.Floats], Any] | None = None
    clusters: int = 0  # each has its own level and its own effect of treatment
    by_cluster: bool = False  # whole clusters are randomised, half to each arm

    def sample(self, n: int, rng: Generator) -> dict[str, Any]:
        w = self.covariates(n, rng)
        a = (rng.random(n) < expit(self.log_odds(w))).astype(float)
        columns = {f"w{index + 1}": column for index, column in enumerate(w)}
        shift = 0.0
        if self.clusters:
            site = columns["site"] = rng.integers(self.clusters, size=n)
            a = (rng.permutation(self.clusters)[site] % 2).astype(float) if self.by_cluster else a
            level, effect = rng.normal(0, [[0.5], [0.3]], (2, self.clusters))[:, site]
            shift = level + a * effect
        y = self.noise(self.mean(a, w) + shift, w, rng)
        if self.log_odds_observed is not None:
            y = np.where(rng.random(n) < expit(self.log_odds_observed(a, w)), y, np.nan)
        return {**columns, "a": a, "y": y}

    @property
    def roles(self) -> dict[str, Any]:
        count = len(self.covariates(2, np.random.default_rng(0)))
        roles = {"outcome": "y", "treatment": "a", "covariates": [f"w{index + 1}" for index in range(count)]}
        return roles | ({"cluster": "site"} if self.clusters else {})

    def truth(self) -> float:
        rng = np.random.default_rng(0)
        draws = (self.covariates(TRUTH_ROWS, rng) for _ in range(TRUTH_BATCHES))
        return float(np.mean([np.mean(self.mean(1.0, w) - self.mean(0.0, w)) for w in draws]))

    def scenario(self) -> sim.Scenario:
        return sim.Scenario(
            name=self.name, sample=self.sample, truth={"ate": self.truth()}, roles=self.roles, sizes=[self.size]
        )
