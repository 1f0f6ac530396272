"""Refuses a policy that the data cannot support, before any model is fitted."""

from __future__ import annotations

import numpy as np

from tmlekit._base.arrays import Floats, Mask
from tmlekit._base.errors import DataError, OptionError
from tmlekit.data.sample import Sample
from tmlekit.estimands.assignment import Assignment
from tmlekit.estimands.plan import Plan


def require_followers(plan: Plan, sample: Sample) -> None:
    """Raise unless somebody follows each policy, in each of its populations, through every step."""
    for policy, group in dict.fromkeys(key.arm for key in plan.means):
        population = plan.populations[group]
        if population.treated_with is not None and plan.assignments[policy][0].kind == "modified":
            raise OptionError("A modified policy among the treated is a static one: use tk.Static with treated_with.")
        _refuse_rule_over_time(plan, policy, sample)
        among, name = f" with {population.label}" if population.label else "", plan.policies[policy]
        members = np.ones(sample.size, dtype=bool) if sample.weights is None else sample.weights > 0
        if population.subgroup is not None:
            members &= population.subgroup
        following = members
        for index, (step, assignment) in enumerate(zip(sample.steps, plan.assignments[policy], strict=True)):
            if assignment.admits_everybody:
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
            is_first = index == 0 or assignment.admits_everybody
            if is_first and sample.clusters is not None and np.ptp(sample.clusters[step.rows[following]]) == 0:
                raise DataError(
                    f"All rows{among} that follow the policy {name!r} lie in one cluster of {sample.roles.cluster!r}, "
                    "so the variance of its mean cannot be estimated. That needs at least 2 clusters."
                )
            basis = population.basis if population.term == 0 else None  # the coefficients share their rows
            if basis is not None and first_redundant(basis[step.rows[following]]) is not None:
                raise DataError(
                    f"The rows that follow the policy {name!r} and are observed do not vary in every term of the "
                    f"{population.label}, so some coefficient would be pure extrapolation. Use fewer terms or levels."
                )
            following = following[step.continues]
            if not following.any():
                break  # all who followed it have had an event, so their risk is settled


def _refuse_rule_over_time(plan: Plan, policy: int, sample: Sample) -> None:
    if not any(callable(assignment.pending) for assignment in plan.assignments[policy]):
        return
    endpoints = [plan.endpoints[key.endpoint] for key in plan.means if key.policy == policy]
    if len(sample.steps) > 1 or sample.roles.survival or all(endpoint.measure for endpoint in endpoints):
        raise OptionError(
            f"The policy {plan.policies[policy]!r} learns its rule from the data. That needs one step, and the mean of "
            "one outcome that is not a time to an event."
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
    """The first column that is, up to rounding, a combination of those before it.

    Parameters
    ----------
    basis
        Shape (rows, terms).
    """
    lengths = np.linalg.norm(basis, axis=0)
    unexplained = np.zeros(len(lengths))
    unexplained[: len(basis)] = np.abs(np.diagonal(np.linalg.qr(basis, mode="r")))
    is_redundant = unexplained <= 1e-6 * lengths
    return int(is_redundant.argmax()) if is_redundant.any() else None
