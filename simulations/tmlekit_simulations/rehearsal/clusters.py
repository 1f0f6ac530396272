"""What clusters have in common beyond their covariates, as random effects that each replicate draws again.

A cluster has three: on the log odds of treatment, on the outcome, and on the effect of treatment. The first two may be
correlated, which is confounding by cluster. All are estimated by the method of moments.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np

import tmlekit as tk

# The mean of expit(x + sd z) over a normal z is close to expit(x / sqrt(1 + FLATTENING sd^2)).
FLATTENING = 0.346
LARGEST_LOGIT_SD = 3.0
QUADRATURE_NODES = 7


@dataclass(frozen=True, eq=False)
class Residuals:
    """What a model left unexplained. A cluster's effect u adds about ``slopes * u`` to each of its rows."""

    clusters: tk.Indices  # (rows,)
    values: tk.Floats  # (rows,) 0 where not observed
    slopes: tk.Floats  # (rows,) 0 where not observed

    def sums(self, by_row: tk.Floats) -> tk.Floats:
        return np.bincount(self.clusters, by_row).astype(float)

    @property
    def variance(self) -> float:
        """Of u, from the products of residuals over pairs of rows in one cluster."""
        products, pairs = (float(np.sum(self.sums(x) ** 2) - np.sum(x**2)) for x in (self.values, self.slopes))
        return max(products / pairs, 0.0) if pairs > 1e-9 else 0.0

    def shared(self) -> tk.Floats:
        """The part of each residual that is best put down to its cluster."""
        variance, information = self.variance, self.sums(self.slopes)
        noise = np.sum(self.values**2) / np.sum(self.slopes)
        effects = variance * self.sums(self.values) / (variance * information + noise)
        return np.asarray(self.slopes * effects[self.clusters])

    def contrasted(self, treated: tk.Floats) -> Residuals:
        """The same for the effect of treatment, from each cluster's own difference between the arms."""
        total = np.maximum(self.sums(self.slopes), 1e-12)
        centred = treated - (self.sums(self.slopes * treated) / total)[self.clusters]
        within = self.values - self.slopes * (self.sums(self.values) / total)[self.clusters]
        return Residuals(self.clusters, centred * within, centred**2 * self.slopes)


@dataclass(frozen=True)
class ClusterEffects:
    """Standard deviations, on the scale of each model's predictor."""

    treatment: float = 0.0
    outcome: float = 0.0
    effect: float = 0.0
    correlation: float = 0.0  # of the first two

    @classmethod
    def estimate(
        cls, treatment: Residuals | None, outcome: Residuals, treated: tk.Floats, is_binary: bool
    ) -> ClusterEffects:
        """``treatment`` is None if whole clusters are treated alike."""
        on_outcome = _on_log_odds(outcome.variance) if is_binary else np.sqrt(outcome.variance)
        if treatment is None:
            return cls(outcome=on_outcome)
        on_effect = float(np.sqrt(outcome.contrasted(treated).variance))
        correlation = 0.0
        if treatment.variance and outcome.variance:
            products = treatment.sums(treatment.values) * outcome.sums(outcome.values)
            covariance = products.sum() / (treatment.sums(treatment.slopes) @ outcome.sums(outcome.slopes))
            if abs(products.sum()) < 2 * np.linalg.norm(products):  # no more than chance, as in a trial
                covariance = 0.0
            correlation = float(np.clip(covariance / np.sqrt(treatment.variance * outcome.variance), -1, 1))
        return cls(_on_log_odds(treatment.variance), on_outcome, on_effect, correlation)

    def from_normals(self, normals: tk.Floats) -> tk.Floats:
        """The three effects, from independent standard normals of shape (3, ...)."""
        on_outcome = self.correlation * normals[0] + np.sqrt(1 - self.correlation**2) * normals[1]
        return np.array([self.treatment * normals[0], self.outcome * on_outcome, self.effect * normals[2]])

    def quadrature(self) -> Iterator[tuple[float, tk.Floats]]:
        """Weights and values of the three effects, whose weighted sums are means over clusters (Gauss-Hermite)."""
        nodes, weights = np.polynomial.hermite_e.hermegauss(QUADRATURE_NODES)
        rule = list(zip(weights / weights.sum(), nodes, strict=True))
        for point in product(*(rule if sd else [(1.0, 0.0)] for sd in (self.treatment, self.outcome, self.effect))):
            shares, normals = np.transpose(point)
            yield float(shares.prod()), self.from_normals(normals)


def steepening(logit_sd: float) -> float:
    """Log odds within a cluster are steeper, by this factor, than log odds averaged over clusters."""
    return float(np.sqrt(1 + FLATTENING * logit_sd**2))


def _on_log_odds(variance: float) -> float:
    """The standard deviation within clusters' own log odds that shows as this variance in the averaged model."""
    return float(np.sqrt(variance / max(1 - FLATTENING * variance, variance / LARGEST_LOGIT_SD**2)))
