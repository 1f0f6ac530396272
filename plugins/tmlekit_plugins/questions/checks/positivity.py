"""Regions in which nobody follows a policy. A smooth propensity model gives their rows a fair chance all the same."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from math import log
from typing import Any, NamedTuple

import numpy as np

import tmlekit as tk

from .columns import restricted
from .regions import Region, Search, Side
from .repeats import repeats_in

FALSE_ALARMS = 0.01  # the chance allowed for a sound table, shared among its covariates, policies and steps
MOST_REGIONS = 3  # for each policy


@dataclass(frozen=True, eq=False)
class Arm:
    """The rows to which a policy may give one treatment at one step. Masks cover the rows at risk there."""

    policy: int
    step: int
    eligible: tk.Mask  # it has followed the policy so far
    follows: tk.Mask  # it got that treatment, and stayed observed
    level: str | None  # named only if the policy draws among several


class _Searched(NamedTuple):
    settings: object
    arrays: Sequence[Any]
    regions: list[Region]


class UnsupportedRegions:
    """Warns of regions of the covariates in which nobody follows a policy and is observed."""

    def check(self, task: tk.CheckTask) -> Iterator[tk.Finding]:
        sample, plan, clusters = task.sample, task.plan, task.sample.clusters
        # Otherwise a few rows that are alike by chance would pass, with their copies, for a region.
        if clusters is None and (repeated := repeats_in(task)):
            clusters = repeated.sets
        arms = [arm for policy in range(len(plan.policies)) for arm in _arms(sample, plan, policy)]
        by_policy: dict[int, list[tk.Finding]] = {}
        for arm in arms:
            rows = sample.steps[arm.step].rows
            covariates = [restricted(column, rows) for column in (*task.baseline, *task.time_varying[arm.step])]
            if not covariates:
                continue
            log_threshold = log(FALSE_ALARMS / (len(arms) * len(covariates)))
            search = Search(arm.eligible, arm.follows, None if clusters is None else clusters[rows], log_threshold)
            for region in _regions(task, search, covariates):
                if finding := _finding(task, arm, region):
                    by_policy.setdefault(arm.policy, []).append(finding)
        for own in by_policy.values():
            yield from own[:MOST_REGIONS]


def _regions(task: tk.CheckTask, search: Search, covariates: list[tk.Column]) -> list[Region]:
    """Outcomes with the same gaps ask for the same search, which is made once."""
    if task.across is None:
        return search.regions(covariates)
    settings = (search.log_threshold, [(column.name, column.labels) for column in covariates])
    clusters = np.empty(0) if search.clusters is None else search.clusters
    arrays = (search.eligible, search.present, clusters, *(column.values for column in covariates))
    searches = task.across.setdefault("unsupported_regions", [])
    for earlier in searches:
        if earlier.settings == settings and all(map(partial(np.array_equal, equal_nan=True), earlier.arrays, arrays)):
            return list(earlier.regions)
    searches.append(_Searched(settings, arrays, search.regions(covariates)))
    return list(searches[-1].regions)


def _arms(sample: tk.Sample, plan: tk.Plan, policy: int) -> Iterator[Arm]:
    following = np.ones(sample.size, dtype=bool) if sample.weights is None else sample.weights > 0
    levels = sample.treatment.levels
    for step, (follow_up, assignment) in enumerate(zip(sample.steps, plan.assignments[policy], strict=True)):
        if assignment.admits_everybody:  # any row's mediators may be needed, so its level must occur beside all of them
            following = (
                np.ones(len(following), dtype=bool) if sample.weights is None else sample.weights[follow_up.rows] > 0
            )
        # A shifted dose has no followers to count: its support is judged by the density ratio.
        follows = follow_up.observed if levels is None else follow_up.observed & assignment.follows
        arms = [Arm(policy, step, following, follows, None)]
        # A policy made of the propensity gives no level that is never received.
        needs_each_level = len(assignment.values) > 1 and not isinstance(assignment.pending, tk.OfPropensity)
        if levels is not None and assignment.kind == "set" and needs_each_level:
            branches = zip(assignment.values, assignment.probabilities, assignment.received, strict=True)
            arms = [
                Arm(policy, step, following & (chances > 0), follows & received, str(levels[int(codes[0])]))
                for codes, chances, received in branches
            ]
        yield from (arm for arm in arms if (arm.eligible & ~arm.follows).any())
        following = (following & follows)[follow_up.continues]


def _finding(task: tk.CheckTask, arm: Arm, region: Region) -> tk.Finding | None:
    """The warning for the mean that has most rows in the region; none if no mean has any, as for the ATT."""
    sample, plan = task.sample, task.plan
    rows = sample.steps[arm.step].rows
    inside = region.inside & arm.eligible
    members = {}
    for key in plan.means:
        population = plan.populations[key.population]
        # Weights made of the propensity, as the overlap effect's are, vanish where an arm does.
        if key.policy == arm.policy and plan.endpoints[key.endpoint].step >= arm.step and population.pending is None:
            members[key] = arm.eligible if population.mask is None else arm.eligible & population.mask[rows]
            if population.weights is not None:
                members[key] = members[key] & (population.weights[rows] > 0)
    if not any((own & inside).any() for own in members.values()):
        return None
    key = max(members, key=lambda key: int(np.count_nonzero(members[key] & inside)))
    weights = task.weights[rows]
    share = weights[members[key] & inside].sum() / weights[members[key]].sum()
    where = " and ".join(_describe(task, side, inside, arm.eligible, rows) for side in region.sides)
    who = "" if arm.step == 0 else f" that follow the policy up to step {sample.roles.number(arm.step)}"
    if sample.roles.post_treatment:
        who = ""
    what = "follows the policy" if arm.level is None else f"received the treatment {arm.level}"
    names = tk.in_words([side.column.name for side in region.sides])
    return tk.Finding.of(
        "positivity",
        f"Positivity is in doubt for {plan.mean_label(key)}: ",
        tk.Private.share(share, np.count_nonzero(members[key] & inside), of=np.count_nonzero(members[key])),
        f"{who} ",
        tk.Private(f"have {where}", f"lie in one region of {names}"),
        ", and none of the ",
        tk.Private.count(np.count_nonzero(inside), of=np.count_nonzero(arm.eligible)),
        f" such rows {what} and is observed. For them the estimate is an extrapolation. "
        "Leave such rows out and report the effect among the rest, or choose a policy that leaves them as they are.",
    )


def _describe(task: tk.CheckTask, side: Side, in_region: tk.Mask, eligible: tk.Mask, rows: tk.Indices) -> str:
    """A side in its covariate's own terms, such as "age >= 73"."""
    name, values = side.column.name, side.column.values
    places = np.flatnonzero(side.inside & eligible)
    if side.of_gaps:
        return f"a gap in {name}" if np.isnan(values[places[0]]) else f"a recorded {name}"
    if (labels := side.column.labels) is not None:
        named = [str(labels[int(code)]) for code in np.unique(values[in_region])]
        return f"{name} = {' or '.join(named[:5])}" + (f" or one of {len(named) - 5} more" if len(named) > 5 else "")
    lowest, highest = places[values[places].argmin()], places[values[places].argmax()]
    low, high = (task.cell(name, rows[place], digits=4) for place in (lowest, highest))
    if values[lowest] == values[highest]:
        return f"{name} = {low}"
    beyond = values[eligible & ~side.inside]
    if not (beyond > values[highest]).any():
        return f"{name} >= {low}"
    return f"{name} from {low} to {high}" if (beyond < values[lowest]).any() else f"{name} <= {high}"
