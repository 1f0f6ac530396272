"""Lays out, for each mean, what targeting needs at each step: predictions, bounded density ratios and weights."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from math import log, sqrt
from typing import Literal

import numpy as np

from tmlekit._base.arrays import Floats, Indices, Mask
from tmlekit.data.followup import FollowUp
from tmlekit.data.sample import Sample
from tmlekit.engine.nuisance import Predictions
from tmlekit.estimands.assignment import Assignment
from tmlekit.estimands.plan import MeanKey, Plan

Bound = float | Literal["auto"]

LARGEST_AUTO_BOUND = 0.05


@dataclass(frozen=True, eq=False)
class Stage:
    """One step of one policy in one population. Arrays have shape (branches, rows at risk) unless noted."""

    follow_up: FollowUp
    assignment: Assignment
    entering: Floats  # (rows,) the cumulative density ratio so far; 0 once a row has left the policy
    ratio: Floats  # the cumulative density ratio through this step, unbounded
    clever: Floats  # the same, bounded and scaled to the population
    fitted: Mask  # where the row's actual treatment lies, if it was observed and followed the policy
    bound: float
    auto_bound: float

    @cached_property
    def followers(self) -> tuple[Indices, Indices]:
        """Where ``fitted`` is true: as positions in a flattened array of branches, and among the rows at risk."""
        flat = self.fitted.ravel().nonzero()[0]
        return flat, flat if len(self.fitted) == 1 else flat % self.fitted.shape[1]

    @property
    def threshold(self) -> float:
        """The chance below which a row lacks overlap. Switching the bound off does not lower it."""
        return max(self.bound, self.auto_bound)

    def share_below(self, bound: float) -> float:
        """Among rows that have followed the policy so far, the share whose chance of going on is below a bound."""
        beyond = self.ratio * bound > 1
        if not beyond.any():
            return 0.0
        return float((self.assignment.probabilities * beyond).sum() / np.count_nonzero(self.entering))


@dataclass(frozen=True, eq=False)
class Track:
    """Everything needed to estimate one mean."""

    key: MeanKey
    stages: tuple[Stage, ...]  # through the horizon
    initial: tuple[Floats, ...]  # the outcome regression at each stage
    weights: Floats  # (rows,) sampling weights over the population's share of the total weight
    population: Mask | None

    @property
    def common_outcome(self) -> float | None:
        """The outcome of everybody who follows the policy to the end, if they all have the same one."""
        common = None
        for stage in reversed(self.stages):
            follow_up, place = stage.follow_up, stage.followers[1]
            ends = self.weights[follow_up.rows[place]] > 0
            endings = follow_up.outcome[place[ends if stage is self.stages[-1] else ends & ~follow_up.continues[place]]]
            if len(endings):
                common = float(endings[0]) if common is None else common
                if np.count_nonzero(endings != common):
                    return None
        return common


def auto_bound(size: int, following: float, step: int) -> float:
    """5 / (sqrt(n) ln n), lowered where a small chance is normal: for a rare arm, and after many steps."""
    rule = min(5 / (sqrt(size) * log(size)), LARGEST_AUTO_BOUND)
    return rule * min(1.0, 2 * following) / (step + 1)


def lay_tracks(
    sample: Sample, plan: Plan, predictions: Predictions, bound: Bound, weights: Floats | None
) -> list[Track]:
    everybody = np.ones(sample.size)
    weights = everybody if weights is None else weights
    stages: dict[tuple[int, int], tuple[Stage, ...]] = {}
    scaled: dict[int, Floats] = {}
    tracks = []
    for key in plan.means:
        if key[:2] not in stages:
            stages[key[:2]] = _stages(sample, plan, predictions, key, bound, everybody)
        mask = plan.populations[key.population].mask
        if mask is None and weights is everybody:
            scaled[key.population] = everybody
        elif key.population not in scaled:
            scaled[key.population] = weights * (sample.size / (weights.sum() if mask is None else weights @ mask))
        initial = tuple(predictions.outcomes[key.policy, key.horizon, step] for step in range(key.horizon + 1))
        tracks.append(Track(key, stages[key[:2]][: key.horizon + 1], initial, scaled[key.population], mask))
    return tracks


def _stages(
    sample: Sample, plan: Plan, predictions: Predictions, key: MeanKey, bound: Bound, everybody: Floats
) -> tuple[Stage, ...]:
    population = plan.populations[key.population]
    entering = everybody if population.subgroup is None else population.subgroup.astype(float)
    following = 1.0
    scale: Floats | None = None
    stages = []
    for step, (follow_up, assignment) in enumerate(zip(sample.steps, plan.assignments[key.policy], strict=True)):
        ratio = predictions.treatment_ratios[key.policy, step]
        if entering is not everybody or ratio.shape != assignment.values.shape:
            ratio = entering * ratio
        if step == 0 and population.treated_with is not None:
            ratio, scale = _among_treated(
                entering, ratio, assignment, predictions.propensities[0], population.treated_with
            )
        if (key.policy, step) in predictions.observation:
            ratio = ratio / predictions.observation[key.policy, step]
        fitted = assignment.received & follow_up.observed & (ratio > 0)
        following *= int(np.count_nonzero(fitted)) / (int(np.count_nonzero(entering)) or 1)
        automatic = auto_bound(sample.size, following, step)
        floor = automatic if bound == "auto" else bound
        clever = np.minimum(ratio, 1 / floor) if ratio.max() * floor > 1 else ratio
        stages.append(
            Stage(
                follow_up,
                assignment,
                entering,
                ratio,
                clever if scale is None else clever * scale,
                fitted,
                floor,
                automatic,
            )
        )
        if step + 1 < len(sample.steps):
            entering = (ratio * fitted).sum(axis=0)[follow_up.continues]
            scale = None if scale is None else (scale * fitted).sum(axis=0)[follow_up.continues]
    return tuple(stages)


def _among_treated(
    entering: Floats, ratio: Floats, assignment: Assignment, propensities: Floats, level: float
) -> tuple[Floats, Floats]:
    """Split g(level) ratio into a part to bound and a scale, so that only the other arm's chance is floored."""
    own = assignment.values == level
    if assignment.kind == "natural":
        return entering * own, np.ones_like(ratio)
    return np.where(own, entering * assignment.probabilities, ratio), np.where(own, 1.0, propensities[int(level)])
