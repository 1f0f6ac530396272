"""The clever covariate of each mean at each step t: the cumulative weight

    H_t = h(W) x product over s <= t of  policy's chance of A_s / (g(A_s | history) x chance of staying observed),

capped at 1 / bound. The population's weight h is 1 for a plain mean. Where the mediators stay as under a level b,
every row enters the second step with the weight P(b | M, W) / g(b | W), in place of 1{A = b} / g(b | W).
"""

from math import log, sqrt
from typing import Literal

import numpy as np

from tmlekit._base.arrays import Floats, Mask
from tmlekit.data.sample import Sample
from tmlekit.engine.nuisance import Predictions, Selection
from tmlekit.engine.tracks import Stage, Track
from tmlekit.estimands.assignment import Assignment
from tmlekit.estimands.plan import MeanKey, Plan, Population

Bound = float | Literal["auto"]

LARGEST_AUTO_BOUND = 0.05


def auto_bound(size: int, following: float, step: int) -> float:
    """5 / (sqrt(n) ln n), lowered where a small chance is normal: for a rare arm, and after many steps."""
    rule = min(5 / (sqrt(size) * log(size)), LARGEST_AUTO_BOUND)
    return rule * min(1.0, 2 * following) / (step + 1)


def lay_tracks(
    sample: Sample, plan: Plan, predictions: Predictions, bound: Bound, weights: Floats | None
) -> list[Track]:
    """A track for each mean of the plan, under these sampling weights."""
    everybody = np.ones(sample.size)
    if (selection := predictions.selection) is not None:
        weights = selection.weights if weights is None else weights * selection.weights
    measures = [_measure(population, everybody, weights, selection) for population in plan.populations]
    by_arm: dict[tuple[int, int], list[Stage]] = {}
    tracks = []
    for key in plan.means:
        population, last = plan.populations[key.population], sample.endpoints[key.endpoint].step
        start, members, scaled = measures[key.population]
        if key.arm not in by_arm:
            by_arm[key.arm] = _stages(sample, plan, predictions, key, bound, start)
        stages = by_arm[key.arm][: last + 1]
        if sample.roles.survival:
            # Once every follower has had an event, later steps cannot change the risk.
            last = next((step for step, stage in enumerate(stages[:-1]) if stage.is_final(scaled)), last)
            stages = stages[: last + 1]
        if (outcome := predictions.endpoint_values.get(key.endpoint)) is not None:
            stages[last] = stages[last].with_outcome(outcome)
        initial = tuple(predictions.outcomes[key.policy, key.endpoint, step] for step in range(last + 1))
        tracks.append(Track(key, tuple(stages), initial, scaled, members, population.basis, population.term))
    return tracks


def _measure(
    population: Population, everybody: Floats, weights: Floats | None, selection: Selection | None
) -> tuple[Floats, Floats, Floats]:
    """Each row's weight h before the first step, its share in the population's mean, and its sampling weight."""
    start = everybody if population.subgroup is None else population.subgroup.astype(float)
    members = everybody if population.mask is None else population.mask.astype(float)
    if population.weights is not None:
        # At a mean of 1 the bound caps the same weights as it does for a plain mean.
        unit = float(np.average(population.weights, weights=members))
        start = start * population.weights / unit
        term = 0.0 if population.propensity_term is None else population.propensity_term
        members = members * (population.weights + term) / unit
    if selection is not None:
        members = members * (1 + selection.terms)
    if weights is None and population.mask is None and population.weights is None:
        return start, members, everybody
    weights = everybody if weights is None else weights
    return start, members, weights * (len(weights) / (weights @ members))


def _stages(
    sample: Sample, plan: Plan, predictions: Predictions, key: MeanKey, bound: Bound, weight_so_far: Floats
) -> list[Stage]:
    treated_with = plan.populations[key.population].treated_with
    following = 1.0  # the share that has followed the policy so far
    unbounded: Floats | None = None  # a factor of H that the bound does not apply to
    stages = []
    assignments = plan.assignments[key.policy]
    for step, (follow_up, assignment) in enumerate(zip(sample.steps, assignments, strict=True)):
        ratio = weight_so_far * predictions.treatment_ratios[key.policy, step]
        if step == 0 and sample.carrying is not None and assignment.kind != "natural":
            ratio = ratio * sample.carrying
        if step == 0 and treated_with is not None:
            ratio, unbounded = _among_treated(
                weight_so_far, ratio, assignment, predictions.propensities[0], treated_with
            )
        if (key.policy, step) in predictions.observation:
            ratio = ratio / predictions.observation[key.policy, step]
        followed = assignment.received & follow_up.observed & (ratio > 0)

        following *= int(np.count_nonzero(followed)) / (int(np.count_nonzero(weight_so_far)) or 1)
        automatic = auto_bound(sample.size, following, step)
        floor = automatic if bound == "auto" else bound
        clever = np.minimum(ratio, 1 / floor) if ratio.max() * floor > 1 else ratio
        if unbounded is not None:
            clever = clever * unbounded
        carried: Floats | Mask = followed[:, follow_up.continues]
        if step + 1 < len(assignments) and assignments[step + 1].crosses_worlds:
            carried, following = predictions.propensities[step + 1][None, int(assignment.values[0, 0])], 1.0
        stages.append(Stage(follow_up, assignment, weight_so_far, ratio, clever, followed, floor, automatic, carried))

        if step + 1 < len(sample.steps):
            weight_so_far = (ratio[:, follow_up.continues] * carried).sum(axis=0)
            if unbounded is not None:
                unbounded = (unbounded[:, follow_up.continues] * (carried > 0)).sum(axis=0, keepdims=True)
    return stages


def _among_treated(
    members: Floats, ratio: Floats, assignment: Assignment, propensities: Floats, level: float
) -> tuple[Floats, Floats]:
    """Among those who received a level, H = g(level) x ratio. Only the other arm's chance in it is to be bounded."""
    own = assignment.values == level
    if assignment.kind == "natural":
        return members * own, np.ones_like(ratio)
    return np.where(own, members * assignment.probabilities, ratio), np.where(own, 1.0, propensities[int(level)])
