"""The clever covariate of each mean at each step t: the cumulative weight

    H_t = h(W) x product over s <= t of  policy's chance of A_s / (g(A_s | history) x chance of staying observed),

capped at 1 / bound. The population brings h, which is 1 for a plain mean. The policy brings each step's density ratio,
and may say with how much of its weight a row enters the next step. If means are taken over rows that were not
studied, H is then multiplied by their density over the study's.
"""

from math import log, sqrt
from typing import Literal, NamedTuple

import numpy as np

from tmlekit._base.arrays import Floats, Mask
from tmlekit.data.sample import Sample
from tmlekit.engine.nuisance import Predictions
from tmlekit.engine.tracks import Stage, Track
from tmlekit.estimands.plan import MeanKey, Plan, Population

Bound = float | Literal["auto"]

LARGEST_AUTO_BOUND = 0.05


def auto_bound(size: int, following: float = 1.0, step: int = 0) -> float:
    """The least chance that is used as it is: 5 / (sqrt(n) ln n), lowered where a small chance is normal.

    Parameters
    ----------
    size
        The number of rows, n.
    following
        The share of them that follow the policy.
    step
        From 0.

    Returns
    -------
    float
        The bound.
    """
    rule = min(5 / (sqrt(size) * log(size)), LARGEST_AUTO_BOUND)
    return rule * min(1.0, 2 * following) / (step + 1)


class Measure(NamedTuple):
    """A population under some sampling weights. Arrays have shape (rows,)."""

    start: Floats  # the weight h before the first step
    members: Floats  # each row's share in the population's mean
    weights: Floats  # the sampling weights, scaled so that weights x members has a mean of 1


def lay_tracks(
    sample: Sample, plan: Plan, predictions: Predictions, bound: Bound, weights: Floats | None
) -> list[Track]:
    """A track for each mean of the plan, under these sampling weights."""
    used = {key.population for key in plan.means}
    measures = {index: _measure(sample, plan.populations[index], weights, predictions) for index in used}
    shared: dict[tuple[tuple[int, int], int | None], list[Stage]] = {}
    tracks = []
    for key in plan.means:
        population, endpoint = plan.populations[key.population], plan.endpoints[key.endpoint]
        measure, own = measures[key.population], sample.at(endpoint)
        # The means of one arm share their weights, unless an outcome has gaps of its own.
        sharing = key.arm, key.endpoint if (key.policy, key.endpoint) in predictions.own_observation else None
        if sharing not in shared:
            shared[sharing] = _stages(own, plan, predictions, key, bound, measure.start)
        stages = shared[sharing][: endpoint.step + 1]
        if sample.roles.survival:
            # Once every follower has had an event, later steps cannot change the risk.
            final = (step for step, stage in enumerate(stages[:-1]) if stage.is_final(measure.weights))
            stages = stages[: next(final, endpoint.step) + 1]
        last = len(stages) - 1
        values = predictions.endpoint_values.get(key.endpoint, own.steps[last].outcome)
        if values is not stages[last].follow_up.outcome:
            stages[last] = stages[last].with_outcome(values)
        initial = tuple(predictions.outcomes[key.policy, key.endpoint, step] for step in range(last + 1))
        tracks.append(
            Track(
                key,
                tuple(stages),
                initial,
                measure.weights,
                measure.members,
                own.outcome,
                endpoint,
                population.basis,
                population.term,
            )
        )
    return tracks


def _measure(sample: Sample, population: Population, weights: Floats | None, predictions: Predictions) -> Measure:
    everybody = np.ones(sample.size)
    start, members = population.shares(everybody)
    if sample.target_weights is not None:
        weights = np.where(sample.is_studied, everybody if weights is None else weights, sample.target_weights)
        members = members * ~sample.is_studied
    if (selection := predictions.selection) is not None:
        weights = selection.weights if weights is None else weights * selection.weights
        members = members * (1 + selection.terms)
    if weights is None and members is everybody:
        return Measure(start, members, everybody)
    weights = everybody if weights is None else weights
    return Measure(start, members, weights * (len(weights) / (weights @ members)))


def _stages(
    sample: Sample, plan: Plan, predictions: Predictions, key: MeanKey, bound: Bound, weight_so_far: Floats
) -> list[Stage]:
    population, assignments = plan.populations[key.population], plan.assignments[key.policy]
    following = 1.0  # the share that has followed the policy so far
    unbounded: Floats | None = None  # a factor of H that the bound does not apply to
    stages = []
    for step, (follow_up, assignment) in enumerate(zip(sample.steps, assignments, strict=True)):
        is_last = step + 1 == len(assignments)
        ratio = weight_so_far * predictions.treatment_ratios[key.policy, step]
        if step == 0:
            ratio, unbounded = population.first_weight(
                weight_so_far, ratio, assignment, predictions.propensities.get(0)
            )
        if (staying := predictions.staying(key.policy, step, key.endpoint if is_last else None)) is not None:
            ratio = ratio / staying

        followed = assignment.received & follow_up.observed & (ratio > 0)
        could_follow = int(np.count_nonzero(weight_so_far * sample.is_studied[follow_up.rows]))
        following *= int(np.count_nonzero(followed)) / (could_follow or 1)
        automatic = auto_bound(sample.study_size, following, step)
        floor = automatic if bound == "auto" else bound
        clever = np.minimum(ratio, 1 / floor) if ratio.max() * floor > 1 else ratio
        if unbounded is not None:
            clever = clever * unbounded
        if predictions.population_ratio is not None:
            clever = clever * predictions.population_ratio[follow_up.rows]

        carried: Floats | Mask = followed[:, follow_up.continues]
        if not is_last and (entering := assignments[step + 1].entering) is not None:
            carried, following = entering[None], 1.0
        stages.append(Stage(follow_up, assignment, weight_so_far, ratio, clever, followed, floor, automatic, carried))
        if not is_last:
            weight_so_far = (ratio[:, follow_up.continues] * carried).sum(axis=0)
            if unbounded is not None:
                unbounded = (unbounded[:, follow_up.continues] * (carried > 0)).sum(axis=0, keepdims=True)
    return stages
