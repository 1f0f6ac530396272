"""All that is needed to estimate one mean: at each step, its outcome regression and its clever covariate."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tmlekit._base.arrays import Floats, Indices, Mask
from tmlekit.data.endpoints import Endpoint
from tmlekit.data.followup import FollowUp
from tmlekit.data.outcome import Outcome
from tmlekit.estimands.assignment import Assignment
from tmlekit.estimands.plan import MeanKey


@dataclass(frozen=True, eq=False)
class Stage:
    """One time step of one policy in one population. Arrays have shape (branches, rows at risk) unless noted."""

    follow_up: FollowUp
    """The ``rows`` at risk, who stays ``observed``, who ``continues``, and the ``outcome`` where it is settled."""
    assignment: Assignment
    """The treatments that the policy may give, and its ``probabilities`` of each."""
    weight_so_far: Floats
    """Shape (rows at risk,): the cumulative weight before this step; 0 once a row has left the policy."""
    ratio: Floats
    """The cumulative weight through this step, had the row taken each branch and stayed observed."""
    clever: Floats
    """The clever covariate H: that weight after the bound, and scaled to the population."""
    followed: Mask
    """The branch that each row took, if it has followed the policy through this step and was observed."""
    bound: float
    """The weight is capped at 1 / bound."""
    auto_bound: float
    """The bound that would be chosen automatically."""
    carried: Floats | Mask
    """Shape (branches, rows that go on): how much of the weight they take into the next step. It is ``followed``,
    unless that step's assignment has ``entering``."""

    @cached_property
    def followers(self) -> Indices:
        """The rows that have followed the policy and were observed, as positions among the rows at risk."""
        return np.flatnonzero(self.followed[0] if len(self.followed) == 1 else self.followed.any(axis=0))

    def with_outcome(self, outcome: Floats) -> Stage:
        """The same stage for another outcome.

        Parameters
        ----------
        outcome
            Shape (rows at risk,).
        """
        stage = replace(self, follow_up=replace(self.follow_up, outcome=outcome))
        vars(stage)["followers"] = self.followers  # one copy serves every horizon
        return stage

    def of_followers(self, values: Floats) -> Floats:
        """Each follower's value at the treatment that it received, shape (followers,).

        Parameters
        ----------
        values
            Shape (branches, rows at risk).
        """
        return values.take(self.followers if len(values) == 1 else self._followed_cells)

    @cached_property
    def _followed_cells(self) -> Indices:
        """Each follower's place in a flattened array of shape (branches, rows)."""
        cells: Indices = self.followed.argmax(axis=0)[self.followers] * self.followed.shape[1] + self.followers
        return cells

    def is_final(self, weights: Floats) -> bool:
        """Whether the outcome of every follower is settled by the end of this step.

        Parameters
        ----------
        weights
            Shape (rows,): sampling weights. A row without weight does not count.
        """
        going_on = self.followers[self.follow_up.continues[self.followers]]
        return not weights[self.follow_up.rows[going_on]].any()

    @property
    def threshold(self) -> float:
        """The chance below which a row lacks overlap. Switching the bound off does not lower it."""
        return max(self.bound, self.auto_bound)

    def share_below(self, chance: float) -> float:
        """Among rows that have followed the policy so far, the share that are less likely than this to go on.

        Parameters
        ----------
        chance
            A cumulative chance of following the policy and being observed.
        """
        beyond = self.ratio * chance > 1
        if not beyond.any():
            return 0.0
        return float((self.assignment.probabilities * beyond).sum() / np.count_nonzero(self.weight_so_far))


@dataclass(frozen=True, eq=False)
class Track:
    """One mean, followed through time: a policy, in a population, to an endpoint."""

    key: MeanKey
    """Which mean of the plan it is."""
    stages: tuple[Stage, ...]
    """One for each step, through the endpoint's."""
    initial: tuple[Floats, ...]
    """The outcome regression Q at each step, shape (branches, rows at risk)."""
    weights: Floats
    """Shape (rows,): sampling weights, scaled so that ``weights * population`` has a mean of 1."""
    population: Floats
    """Shape (rows,): how much each row belongs to the population; for a subgroup, 1 or 0."""
    outcome: Outcome
    """The kind and bounds of what it is a mean of."""
    endpoint: Endpoint
    """What that is, and when it is known."""
    basis: Floats | None = None
    """Shape (rows, terms), if the "mean" is a coefficient of the outcome's least-squares fit on these terms."""
    term: int = 0
    """Which coefficient."""

    def average(self, values: Floats, corrections: Floats | float = 0.0) -> tuple[float, Floats]:
        """The population's mean of some values, or their coefficient on the ``basis``; and its influence values.

        Parameters
        ----------
        values
            Shape (rows,).
        corrections
            Shape (rows,): added to the values, once those are weighted by the population. The influence values are
            centred on the corrected estimate, but do not include the corrections themselves.
        """
        totals = self.weights * (self.population * values + corrections)
        shares = self.weights * self.population
        if self.basis is None:
            mean = float(totals.mean())
            return mean, shares * (values - mean)
        coefficients = self._least_squares @ totals / len(values)
        return float(coefficients[self.term]), self.loadings * self.population * (values - self.basis @ coefficients)

    @property
    def loadings(self) -> Floats:
        """Shape (rows,): what a row's residual counts for. For a plain mean, these are the sampling weights."""
        return self.weights if self.basis is None else self.weights * self._least_squares[self.term]

    @cached_property
    def _least_squares(self) -> Floats:
        """E[V V']^-1 V for the basis V, shape (terms, rows)."""
        assert self.basis is not None
        moments = (self.basis.T * (self.weights * self.population)) @ self.basis / len(self.basis)
        units = np.sqrt(moments.diagonal())[:, None].clip(1e-150)
        return np.asarray(np.linalg.pinv(moments / units / units.T, hermitian=True) @ (self.basis.T / units) / units)

    def follower_weights(self, step: int) -> Floats:
        """Each follower's sampling weight times its clever covariate, shape (followers,).

        Parameters
        ----------
        step
            From 0.
        """
        stage = self.stages[step]
        return self.weights[stage.follow_up.rows[stage.followers]] * stage.of_followers(stage.clever)

    @property
    def last_followers(self) -> tuple[Indices, Floats]:
        """The rows that the estimate rests on in the end, and their weights.

        They are the last step's followers; or if none of those goes on, all who followed until their outcome.
        """
        if not self.stages[-1].is_final(self.weights):
            return self.stages[-1].follow_up.rows[self.stages[-1].followers], self.follower_weights(-1)
        rows, weights = [], []
        for step, stage in enumerate(self.stages):
            ends = ~stage.follow_up.continues[stage.followers]
            rows.append(stage.follow_up.rows[stage.followers[ends]])
            weights.append(self.follower_weights(step)[ends])
        return np.concatenate(rows), np.concatenate(weights)

    @cached_property
    def common_outcome(self) -> float | None:
        """The outcome of everybody who follows the policy to the end, if they all have the same one."""
        common = None
        for step, stage in reversed(list(enumerate(self.stages))):
            follow_up, followers = stage.follow_up, stage.followers
            ends = self.weights[follow_up.rows[followers]] > 0
            if step + 1 < len(self.stages):
                ends &= ~follow_up.continues[followers]
            if len(endings := follow_up.outcome[followers[ends]]):
                common = float(endings[0]) if common is None else common
                if np.count_nonzero(endings != common):
                    return None
        return common


def effective_size(weights: Floats) -> float:
    """Kish's count of the equally weighted rows that would be as precise: (sum w)^2 / sum w^2.

    Parameters
    ----------
    weights
        Each row's weight.

    Returns
    -------
    float
        0 if there is no weight at all.
    """
    squares = float(weights @ weights)
    return float(weights.sum()) ** 2 / squares if squares else 0.0
