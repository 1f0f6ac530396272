"""Refuses a policy that the data cannot support, before any model is fitted."""

from __future__ import annotations

import numpy as np

from tmlekit._base.arrays import Floats, Mask
from tmlekit._base.errors import DataError, OptionError
from tmlekit.data.event_times import EventTimes, without_rounding_errors
from tmlekit.data.sample import Sample
from tmlekit.estimands.assignment import Assignment
from tmlekit.estimands.plan import Plan


def require_followers(plan: Plan, sample: Sample) -> None:
    """Raise unless somebody follows each policy, in each of its populations, through every step."""
    for policy, group in dict.fromkeys(key.arm for key in plan.means):
        population = plan.populations[group]
        if population.treated_with is not None and plan.assignments[policy][0].kind == "modified":
            raise OptionError("A modified policy among the treated is a static one: use tk.Static with treated_with.")
        among, name = f" with {population.label}" if population.label else "", plan.policies[policy]
        members = np.ones(sample.size, dtype=bool) if sample.weights is None else sample.weights > 0
        if population.subgroup is not None:
            members &= population.subgroup
        following = members
        for index, (step, assignment) in enumerate(zip(sample.steps, plan.assignments[policy], strict=True)):
            if assignment.crosses_worlds:
                following = members[step.rows]
            if sample.treatment.levels is not None and _gives_several_levels(assignment):
                _require_levels(name, assignment, following, sample, index)
            following = following & assignment.follows & step.observed
            if not following.any():
                remedy = "Choose a policy that the data support" + (", or end the analysis earlier" if index else "")
                if population.subgroup is not None:
                    remedy += ", or put the subgroups' values into fewer groups"
                raise DataError(
                    f"Nobody{among} follows the policy {name!r} and is still observed at step "
                    f"{sample.roles.number(index)}, so its mean would be pure extrapolation. {remedy}."
                )
            # Targeting makes the residuals sum to zero, so those of a lone cluster would show no variance at all.
            is_first = index == 0 or assignment.crosses_worlds
            if is_first and sample.clusters is not None and np.ptp(sample.clusters[step.rows[following]]) == 0:
                raise DataError(
                    f"All rows{among} that follow the policy {name!r} lie in one cluster of {sample.roles.cluster!r}, "
                    "so the variance of its mean cannot be estimated. That needs at least 2 clusters."
                )
            if sample.times is not None:
                _require_follow_up(f"{name!r}{among}", following, sample, sample.times)
            basis = population.basis if population.term == 0 else None  # the terms of a projection share their rows
            if basis is not None and first_redundant(basis[step.rows[following]]) is not None:
                raise DataError(
                    f"The rows that follow the policy {name!r} and are observed do not vary in every term of the "
                    f"{population.label}, so some coefficient would be pure extrapolation. Use fewer terms or levels."
                )
            following = following[step.continues]
            if not following.any():
                break  # all who followed it have had an event, so their risk is settled


def _require_follow_up(name: str, following: Mask, sample: Sample, times: EventTimes) -> None:
    """Each arm has its own hazards, so each that a policy gives must reach the last horizon."""
    horizon, levels = sample.endpoints[-1].horizon, sample.treatment.levels
    arms = np.zeros(sample.size) if levels is None else np.asarray(sample.received[0])
    for code in np.flatnonzero(np.bincount(arms[following].astype(np.intp))):
        among = following & (arms == code)
        end = times.exit[among].max()
        if end < without_rounding_errors(horizon) and not times.runs_out_by_events(among, horizon):
            arm = "" if levels is None else f" in the arm {sample.roles.treatments[0]} = {levels[code]!r}"
            raise DataError(
                f"The horizon {horizon:g} is beyond the follow-up{arm}, which ends at {times.named(end)} for the "
                f"policy {name}. Its risk there would be pure extrapolation: choose an earlier horizon."
            )


def _gives_several_levels(assignment: Assignment) -> bool:
    """Whether it is already known to give some rows one level, and others another."""
    return assignment.kind != "natural" and assignment.pending is None and bool(np.ptp(assignment.values) > 0)


def _require_levels(name: str, assignment: Assignment, following: Mask, sample: Sample, step: int) -> None:
    """A policy that some rows follow may still give others a level that nobody received at this step."""
    given = assignment.values[following & (assignment.probabilities > 0)]
    for code in np.setdiff1d(given, np.asarray(sample.received[step])[sample.steps[step].observed]):
        raise DataError(
            f"The policy {name!r} gives the treatment {(sample.treatment.levels or ())[int(code)]!r} at step "
            f"{sample.roles.number(step)}, but nobody received it there and stayed observed. "
            "Choose a policy that the data support."
        )


def first_redundant(basis: Floats) -> int | None:
    """The first column that is, up to rounding, a combination of those before it."""
    lengths = np.linalg.norm(basis, axis=0)
    unexplained = np.zeros(len(lengths))
    unexplained[: len(basis)] = np.abs(np.diagonal(np.linalg.qr(basis, mode="r")))
    is_redundant = unexplained <= 1e-6 * lengths
    return int(is_redundant.argmax()) if is_redundant.any() else None
