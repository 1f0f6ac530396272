"""The means of two arms for many outcomes at once, as a variance estimator's ``estimate_many`` is given them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tmlekit._base.arrays import Floats, Mask
from tmlekit.inference.few_events import EVEN_WEIGHTS, FEW_EVENTS, RARE
from tmlekit.inference.units import Units


@dataclass(frozen=True, eq=False)
class ManyMeans:
    """Targeted means under one treatment at one step. Each outcome is scaled to [0, 1] by its range.

    Arrays have the shape (arms, outcomes, rows) unless noted. The axis of outcomes has length 1 if they agree on it.
    """

    outcomes: Floats
    """Shape (outcomes, rows), with 0 in gaps."""
    are_binary: bool
    """Whether they are all binary; otherwise none is."""
    predictions: Floats
    """The targeted regressions Q."""
    weights: Floats
    """Shape (rows,): sampling weights, with a mean of 1."""
    ratios: Floats
    """1 over the chance of being in the arm and observed."""
    clever: Floats
    """The clever covariate H: that ratio after the bound."""
    followed: Mask
    """Who was in the arm and observed."""
    units: Units
    """The clusters and strata."""
    curved_confounding: Floats | None = None
    """Shape (arms, outcomes): what ``StraightLines`` measured of the initial models, if it could."""

    @cached_property
    def values(self) -> Floats:
        """The estimates, shape (arms, outcomes)."""
        return np.asarray(self.predictions @ self.weights / len(self.weights))

    @cached_property
    def follower_weights(self) -> Floats:
        """The sampling weight times H, and 0 outside the arm."""
        return np.asarray(self.weights * self.clever * self.followed)

    @cached_property
    def errors(self) -> Floats:
        """Y - Q, which means nothing outside the arm."""
        return self.outcomes - self.predictions

    @cached_property
    def effective_sizes(self) -> Floats:
        """Kish's count of each arm's followers, shape (arms, outcomes)."""
        return _effective_sizes(self.follower_weights)

    @cached_property
    def are_constant(self) -> Mask:
        """Whether an arm's outcomes all lie at one of their bounds, shape (arms, outcomes)."""
        counted = self.follower_weights > 0
        return np.asarray(~(counted & (self.outcomes > 0)).any(axis=2) | ~(counted & (self.outcomes < 1)).any(axis=2))

    @cached_property
    def have_few_events(self) -> Mask:
        """Whether a risk is near 0 or 1 and rests on few rows with the rarer outcome, shape (arms, outcomes)."""
        rarer = np.minimum(self.values, 1 - self.values)
        if not self.are_binary:
            return np.zeros(rarer.shape, dtype=bool)
        return np.asarray((rarer < RARE) & (rarer * np.count_nonzero(self.follower_weights, axis=2) < FEW_EVENTS))

    @property
    def suit_newcombe(self) -> Mask:
        """For each outcome, whether an arm has few events, and each such arm is much like a binomial share."""
        if not (few := self.have_few_events).any():
            return np.asarray(few[0])
        are_even = _effective_sizes(self.clever * self.followed) >= EVEN_WEIGHTS * self.followed.sum(axis=2)
        return np.asarray(few.any(axis=0) & ~(few & (self.are_constant | ~are_even)).any(axis=0))

    def covariances(self, residual_weights: Floats) -> Floats:
        """Of each outcome's means, shape (outcomes, arms, arms), from their influence values.

        Parameters
        ----------
        residual_weights
            What each error counts for in them: the ``follower_weights``, with any correction.
        """
        influence = self.predictions - self.values[..., None]
        influence *= self.weights
        influence += residual_weights * self.errors
        arms, count, size = influence.shape
        together = self.units.covariance_of_mean(influence.reshape(-1, size).T).reshape(arms, count, arms, count)
        return together.diagonal(axis1=1, axis2=3).transpose(2, 0, 1).copy()


def _effective_sizes(weights: Floats) -> Floats:
    return np.asarray(weights.sum(axis=2) ** 2 / np.vecdot(weights, weights))
