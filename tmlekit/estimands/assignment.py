"""What a policy does to the rows at risk at one step, as arrays."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tmlekit._base.arrays import Floats, Mask
from tmlekit.data.features import Features
from tmlekit.learning.contract import FoldedTask, LearnerReport

CERTAIN = np.ones((1, 1))


@dataclass(frozen=True)
class OfPropensity:
    """A policy's chances, or a population's weights, as a function of the propensity g, of shape (levels, rows).

    The true g is unknown, so its estimation adds ``derivative(g, 1{A = level} - g)`` to the influence values. Each
    row's value may depend only on that row's g.
    """

    value: Callable[[Floats], Floats]
    """``value(g)``: chances of shape (levels, rows), or weights of shape (rows,)."""
    derivative: Callable[[Floats, Floats], Floats]
    """``derivative(g, change)``: the limit of (value(g + t change) - value(g)) / t. A change sums to 0 over levels."""


OutcomesByFold = Callable[[int, Features], Floats]


@dataclass(frozen=True, eq=False)
class FittedModels:
    """What a rule may be made from. The rule of a fold must not look at the outcomes that the fold holds out."""

    folded: FoldedTask
    """Every row's features before treatment, outcome (0 where it is missing), sampling weight, cluster and fold."""
    received: Floats
    """Shape (rows,): each row's treatment, as a position in the levels."""
    observed: Mask
    """Shape (rows,): whose outcome is known."""
    outcomes: Floats
    """Shape (levels, rows): the held-out prediction of the outcome under each level."""
    propensities: Floats
    """Shape (levels, rows): the held-out chance of receiving each level."""
    observation: Floats
    """Shape (levels, rows): the held-out chance of being observed under each level."""
    predict_outcomes: OutcomesByFold
    """Given a fold, and some rows' features before treatment: its outcome model's predictions, shape (levels, rows)."""
    levels: tuple[Any, ...]
    """The treatment's levels, with the reference first."""
    shared: dict[str, Any] = field(default_factory=dict)
    """The same dict for every rule that is made from these models, to keep what they have in common."""


# Gives each row's chance of each level under its own fold's rule, shape (levels, rows), and what to show of the rules.
RuleLearner = Callable[[FittedModels], tuple[Floats, LearnerReport]]


# Given the split's ``tk.Models`` and the step, from 0: an array for the rows at risk there.
FromModels = Callable[[Any, int], Floats]


@dataclass(frozen=True, eq=False)
class Assignment:
    """A policy at one step. Its *branches* are the treatments at which the outcome regression is needed.

    A rule has one branch, and a random policy has one for each level. A modified policy has two: the treatment that
    was received, with probability 0, and the one that is given in its place.

    The step's factor of the weight is the policy's chance of each branch over the natural one. A policy for which
    that will not do brings its own, by ``find_ratio`` or ``find_entering``.
    """

    kind: str
    """The core makes "natural", "set" and "modified". Any other kind needs ``find_ratio``."""
    values: Floats
    """Shape (branches, rows at risk): doses, or positions in the levels."""
    probabilities: Floats
    """Shape (branches, rows at risk or 1): the policy's chance of each branch."""
    received: Mask
    """Shape (branches, rows at risk): the branch that holds the row's actual treatment, if any."""
    follows: Mask
    """Shape (rows at risk,): whether the policy could give the actual treatment."""
    by_natural_level: Floats | None = None
    """Shape (levels, rows at risk): what a modified policy makes of each level."""
    propensity_term: Floats | None = None
    """If the probabilities depend on the propensity, their derivative in the direction 1{A = level} - g."""
    pending: OfPropensity | RuleLearner | None = None
    """What will give the probabilities once the models are fitted."""
    find_ratio: FromModels | None = None
    """``find_ratio(models, step)`` gives the density ratio of each branch, shape (branches, rows at risk)."""
    factor: Floats | None = None
    """Shape (rows at risk,): multiplies the density ratio."""
    find_entering: FromModels | None = None
    """``find_entering(models, step)`` gives ``entering``, once this step's propensity is fitted."""
    entering: Floats | None = None
    """Shape (rows at risk,): the share of the earlier steps' weight with which each row enters this one. By default
    it is 1 for those who have followed the policy, and 0 for the rest."""
    again: Callable[[Any], Assignment] | None = None
    """``again(decision)`` answers a later step that repeats this treatment. By default the treatment stands."""

    @property
    def admits_everybody(self) -> bool:
        """Whether rows enter this step whatever treatment they had at the last one."""
        return self.entering is not None or self.find_entering is not None

    @property
    def fixed_level(self) -> int | None:
        """The position of the level that everybody gets, if there is one."""
        is_fixed = self.kind == "set" and self.values.min() == self.values.max()
        return int(self.values[0, 0]) if is_fixed else None

    def average(self, values: Floats) -> Floats:
        """The policy's mean over branches.

        Parameters
        ----------
        values
            Shape (branches, rows at risk).
        """
        mean: Floats = values[0] if len(self.values) == 1 else (self.probabilities * values).sum(axis=0)
        return mean

    def pseudo_outcome(self, predictions: Floats) -> Floats:
        """What the step before is targeted to: the policy's mean prediction, with any term for the propensity.

        Parameters
        ----------
        predictions
            Shape (branches, rows at risk).
        """
        if self.propensity_term is None:
            return self.average(predictions)
        mean: Floats = ((self.probabilities + self.propensity_term) * predictions).sum(axis=0)
        return mean
