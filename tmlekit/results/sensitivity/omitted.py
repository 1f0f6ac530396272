"""Omitted-variable bounds (Chernozhukov, Cinelli, Newey, Sharma and Syrgkanis, "Long Story Short").

|bias| <= |rho| sqrt(cf_y cf_d / (1 - cf_d)) sigma nu, where sigma^2 = E[(Y - Q)^2], nu^2 = E[alpha^2],
and alpha is the estimand's Riesz representer: its signed weight on each row's outcome.
"""

from __future__ import annotations

from dataclasses import dataclass
from math import sqrt
from typing import NamedTuple

import numpy as np

from tmlekit._base.arrays import Floats
from tmlekit._base.errors import OptionError
from tmlekit.data.sample import Sample
from tmlekit.engine.tracks import Track
from tmlekit.estimands.plan import MeanKey, Plan
from tmlekit.inference.intervals import Estimate
from tmlekit.inference.units import Units
from tmlekit.results.comparisons import locate
from tmlekit.results.record import Record


class BiasBounds(NamedTuple):
    lower: float
    upper: float
    ci_lower: float
    ci_upper: float


class RobustnessValue(NamedTuple):
    """The least cf_y = cf_d at which a bound reaches the null value."""

    estimate: float
    ci: float


@dataclass(frozen=True)
class OmittedVariable:
    estimate: Estimate
    scale: float  # sigma nu
    covariance: Floats  # of the estimate and the scale, up to a factor

    def bounds(self, strength: float) -> BiasBounds:
        """Each margin widens as the standard error of its bound does, so at no strength it is the one reported."""
        value, (low, high), bias = self.estimate.estimate, self.estimate.ci, strength * self.scale
        mixes = np.array([[1, -strength], [1, strength]])
        below, above = np.sqrt((mixes @ self.covariance @ mixes.T).diagonal().clip(0) / self.covariance[0, 0]).tolist()
        lower, upper = value - bias, value + bias
        return BiasBounds(lower, upper, lower - below * (value - low), upper + above * (high - value))

    def robustness_value(self, rho: float, null: float) -> RobustnessValue:
        from scipy.optimize import brentq

        def clearance(strength: float) -> float:
            bounds = self.bounds(strength)
            return max(bounds.ci_lower - null, null - bounds.ci_upper)

        to_null = abs(self.estimate.estimate - null) / self.scale
        to_ci = brentq(clearance, 0, to_null) if clearance(0) > 0 > clearance(to_null) else 0.0
        return RobustnessValue(_equal_shares(to_null, rho), _equal_shares(to_ci, rho))


def strength(cf_y: float, cf_d: float, rho: float) -> float:
    if not (0 <= cf_y <= 1 and 0 <= cf_d < 1 and abs(rho) <= 1):
        raise OptionError(
            f"cf_y and cf_d are shares from 0 to 1 (cf_d below 1), and rho is a correlation, not {cf_y}, {cf_d}, {rho}."
        )
    return abs(rho) * sqrt(cf_y * cf_d / (1 - cf_d))


def _equal_shares(needed: float, rho: float) -> float:
    """The root of strength(share, share, rho) = needed."""
    if not 0 < abs(rho) <= 1:
        raise OptionError(f"rho must be a correlation other than 0, not {rho}.")
    return 2 * needed / (needed + sqrt(needed**2 + 4 * rho**2))


def omitted_variable(result: Record, label: str | None) -> OmittedVariable:
    (position, quantity), sample = locate(result, label), result.nuisance.sample
    formula, plan = quantity.formula, result.inference.plan
    if len(sample.steps) > 1:
        raise OptionError("Omitted-variable bounds hold for one time step. Over time, use the causal gap.")
    if formula.operation != "mean" and not formula.is_difference_of_means:
        raise OptionError("Omitted-variable bounds hold only for a mean or a difference of two, such as 'ate'.")
    means = [part.mean for part in formula.parts or (formula,)]
    keys = [plan.means[mean] for mean in means]
    if any(plan.assignments[key.policy][0].kind != "set" or key.population != keys[0].population for key in keys):
        raise OptionError(
            "Omitted-variable bounds need static, dynamic or stochastic policies in one population. Use the causal gap."
        )
    if sample.target_weights is not None or any(_is_of_another_kind(plan, key) for key in keys):
        raise OptionError("Omitted-variable bounds do not hold for this kind of estimand. Use the causal gap.")
    scales, covariances, units = [], [], Units(sample.size, sample.clusters, sample.strata)
    for fit, repeat in zip(result.nuisance.fits, result.inference.repeats, strict=True):
        scale, influence = _scale([repeat.tracks[mean] for mean in means], fit.sample)
        both = np.array([repeat.influence[:, position], influence])
        scales.append(scale)
        covariances.append(units.covariance_of_mean(both.T))
    found = OmittedVariable(result[quantity.label], float(np.mean(scales)), np.mean(covariances, axis=0))
    if not (found.scale > 0 and found.covariance[0, 0] > 0):
        raise OptionError("Omitted-variable bounds need policies that differ, and an outcome with some noise.")
    return found


def _is_of_another_kind(plan: Plan, key: MeanKey) -> bool:
    """A coefficient; a mean of other values; or one that the propensity defines, which confounders would change too."""
    population, assignment = plan.populations[key.population], plan.assignments[key.policy][0]
    parts = population.basis, plan.endpoints[key.endpoint].follow_up, population.propensity_term
    return any(part is not None for part in (*parts, assignment.propensity_term))


def _scale(tracks: list[Track], sample: Sample) -> tuple[float, Floats]:
    """sigma nu and its influence values, for the first track's mean less the second's."""
    rows, follow_up = np.arange(sample.size), tracks[0].stages[0].follow_up
    weights = tracks[0].weights / tracks[0].weights.mean()
    members = tracks[0].population
    share = float(np.average(members, weights=weights))
    # By level of treatment: the representer for an observed row, and the estimand's signed chance of giving it.
    representer, given = np.zeros((2, len(sample.treatment.levels or ()), sample.size))
    squares = np.zeros(sample.size)  # of the residuals
    for track, sign in zip(tracks, (1, -1), strict=False):
        stage = track.stages[0]
        levels = stage.assignment.values.astype(np.intp)
        representer[levels, rows] += sign * stage.clever / share
        given[levels, rows] += sign * stage.assignment.probabilities * members / share
        branch, row = stage.followed.nonzero()
        outcome, predicted = follow_up.outcome[row], track.initial[0][branch, row]
        # The unbiased stand-in for an event is noisier than the event, whose square is itself.
        squares[row] = (outcome - predicted) ** 2 + (0 if sample.times is None else outcome - outcome**2)
    alpha = follow_up.observed * representer[np.asarray(sample.received[0], dtype=np.intp), rows]
    # 2 m(alpha) - alpha^2 has the same mean as alpha^2, but no first-order error from the propensity model.
    terms = 2 * (given * representer).sum(axis=0) - alpha**2
    if np.average(terms, weights=weights) <= 0:
        terms = alpha**2
    sigma2, nu2 = (float(np.average(values, weights=weights)) for values in (squares, terms))
    if sigma2 * nu2 <= 0:
        return 0.0, np.zeros(sample.size)
    # The last term allows for the population's share being estimated.
    relative = (squares / sigma2 - 1) + (terms / nu2 - 1) - 2 * (members / share - 1)
    return sqrt(sigma2 * nu2), sqrt(sigma2 * nu2) * weights * relative / 2
