"""Regions in which nobody follows a policy. A smooth propensity model gives their rows a fair chance all the same."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import log

import numpy as np

from tmlekit._base.arrays import Indices, Mask
from tmlekit.data.sample import Sample
from tmlekit.estimands.assignment import OfPropensity
from tmlekit.estimands.plan import MeanKey, Plan
from tmlekit.inference.checks.columns import Columns, restricted
from tmlekit.inference.checks.regions import Region, Search, Side

FALSE_ALARMS = 0.01  # the chance allowed for a sound table, shared among its covariates, policies and steps
MOST_REGIONS = 3  # for each policy


@dataclass(frozen=True, eq=False)
class Arm:
    """The rows to which a policy may give one treatment at one step. Masks cover the rows at risk there."""

    policy: int
    step: int
    eligible: Mask  # it has followed the policy so far
    follows: Mask  # it got that treatment, and stayed observed
    level: str | None  # named only if the policy draws among several


def unsupported_regions(columns: Columns, plan: Plan, clusters: Indices | None) -> Iterator[str]:
    sample = columns.sample
    arms = [arm for policy in range(len(plan.policies)) for arm in _arms(sample, plan, policy)]
    messages: dict[int, list[str]] = {}
    for arm in arms:
        rows = sample.steps[arm.step].rows
        covariates = [restricted(column, rows) for column in (*columns.baseline, *columns.time_varying[arm.step])]
        if not covariates:
            continue
        log_threshold = log(FALSE_ALARMS / (len(arms) * len(covariates)))
        search = Search(arm.eligible, arm.follows, None if clusters is None else clusters[rows], log_threshold)
        for region in search.regions(covariates):
            if message := _message(columns, plan, arm, region):
                messages.setdefault(arm.policy, []).append(message)
    for own in messages.values():
        yield from own[:MOST_REGIONS]


def _arms(sample: Sample, plan: Plan, policy: int) -> Iterator[Arm]:
    following = np.ones(sample.size, dtype=bool) if sample.weights is None else sample.weights > 0
    levels = sample.treatment.levels
    for step, (follow_up, assignment) in enumerate(zip(sample.steps, plan.assignments[policy], strict=True)):
        if assignment.crosses_worlds:  # any row's mediators may be needed, so its level must occur beside all of them
            following = (
                np.ones(len(following), dtype=bool) if sample.weights is None else sample.weights[follow_up.rows] > 0
            )
        # A shifted dose has no followers to count: its support is judged by the density ratio.
        follows = follow_up.observed if levels is None else follow_up.observed & assignment.follows
        arms = [Arm(policy, step, following, follows, None)]
        # A policy made of the propensity gives no level that is never received.
        needs_each_level = len(assignment.values) > 1 and not isinstance(assignment.pending, OfPropensity)
        if levels is not None and assignment.kind == "set" and needs_each_level:
            branches = zip(assignment.values, assignment.probabilities, assignment.received, strict=True)
            arms = [
                Arm(policy, step, following & (chances > 0), follows & received, str(levels[int(codes[0])]))
                for codes, chances, received in branches
            ]
        yield from (arm for arm in arms if (arm.eligible & ~arm.follows).any())
        following = (following & follows)[follow_up.continues]


def _message(columns: Columns, plan: Plan, arm: Arm, region: Region) -> str | None:
    """The warning for the mean that has most rows in the region; none if no mean has any, as for the ATT."""
    sample = columns.sample
    rows = sample.steps[arm.step].rows
    inside = region.inside & arm.eligible
    members: dict[MeanKey, Mask] = {}
    for key in plan.means:
        population = plan.populations[key.population]
        # Weights made of the propensity, as the overlap effect's are, vanish where an arm does.
        if key.policy == arm.policy and sample.endpoints[key.endpoint].step >= arm.step and population.pending is None:
            members[key] = arm.eligible if population.mask is None else arm.eligible & population.mask[rows]
            if population.weights is not None:
                members[key] = members[key] & (population.weights[rows] > 0)
    if not any((own & inside).any() for own in members.values()):
        return None
    key = max(members, key=lambda key: int(np.count_nonzero(members[key] & inside)))
    weights = columns.weights[rows]
    share = weights[members[key] & inside].sum() / weights[members[key]].sum()
    where = " and ".join(_describe(columns, side, inside, arm.eligible, rows) for side in region.sides)
    who = "rows" if arm.step == 0 else f"rows that follow the policy up to step {sample.roles.number(arm.step)}"
    if sample.roles.mediators:
        who = "rows"
    what = "follows the policy" if arm.level is None else f"received the treatment {arm.level}"
    return (
        f"Positivity is in doubt for {plan.mean_label(key)}: {share:.1%} of {who} have {where}, and none of the "
        f"{np.count_nonzero(inside):,} such rows {what} and is observed. For them the estimate is an extrapolation. "
        "Leave such rows out and report the effect among the rest, or choose a policy that leaves them as they are."
    )


def _describe(columns: Columns, side: Side, in_region: Mask, eligible: Mask, rows: Indices) -> str:
    """A side in its covariate's own terms, such as "age >= 73"."""
    name, values = side.column.name, side.column.values
    places = np.flatnonzero(side.inside & eligible)
    if side.of_gaps:
        return f"a gap in {name}" if np.isnan(values[places[0]]) else f"a recorded {name}"
    if (labels := side.column.labels) is not None:
        named = [str(labels[int(code)]) for code in np.unique(values[in_region])]
        return f"{name} = {' or '.join(named[:5])}" + (f" or one of {len(named) - 5} more" if len(named) > 5 else "")
    lowest, highest = places[values[places].argmin()], places[values[places].argmax()]
    low, high = (columns.cell(name, rows[place], digits=4) for place in (lowest, highest))
    if values[lowest] == values[highest]:
        return f"{name} = {low}"
    beyond = values[eligible & ~side.inside]
    if not (beyond > values[highest]).any():
        return f"{name} >= {low}"
    return f"{name} from {low} to {high}" if (beyond < values[lowest]).any() else f"{name} <= {high}"
