"""What an estimand compares, read back from the plan."""

from __future__ import annotations

import numpy as np

from tmlekit._base.axes import color
from tmlekit.estimands.formulas import Formula
from tmlekit.estimands.plan import MeanKey, Plan, Quantity
from tmlekit.results.record import Record


def locate(result: Record, label: str | None) -> tuple[int, Quantity]:
    """An estimand at its last horizon, and its position in the plan. By default the first that is not a bare mean."""
    quantities = result.inference.plan.quantities
    if label is None:
        label = next((q for q in quantities if q.formula.is_contrast), quantities[0]).label
    position = result.positions(label)[-1]
    return position, quantities[position]


def compared_means(plan: Plan, formula: Formula) -> tuple[MeanKey, MeanKey] | None:
    """The two means of the outcome in a difference, ratio or odds ratio within one population."""
    are_means = all(part.operation == "mean" for part in formula.parts)
    if not (formula.is_difference_of_means or (formula.log_scale and are_means)):
        return None
    first, second = (plan.means[part.mean] for part in formula.parts)
    is_mean = plan.populations[first.population].basis is None
    is_mean &= not any(plan.endpoints[key.endpoint].follow_up for key in (first, second))
    return (first, second) if is_mean and first.population == second.population else None


def comparison_in_words(result: Record, label: str) -> str:
    """The opening of a sentence on an estimand that compares two levels, such as "With a = 1 rather than 0".

    Parameters
    ----------
    result, label
        A result, and one of its estimands.
    """
    plan, treatment = result.inference.plan, result.nuisance.sample.roles.treatments
    keys = [plan.means[mean] for mean in result.quantity(label).formula.means()]
    names = [plan.policies[policy] for policy in dict.fromkeys(key.policy for key in keys)]
    among = plan.populations[keys[0].population].label
    given = f"{treatment[0]} =" if len(treatment) == 1 else "treatment always"
    return f"With {given} {' rather than '.join(names)}" + (f", among rows with {among}" if among else "")


def is_fixed_level(plan: Plan, policy: int) -> bool:
    """Whether the policy gives everybody one level, once."""
    first, *later = plan.assignments[policy]
    is_one_level = first.kind == "set" and first.values.min() == first.values.max()
    return bool(is_one_level) and all(assignment.kind == "natural" for assignment in later)


def constant_levels(plan: Plan, policy: int) -> list[int] | None:
    """The level that a policy gives at each treatment, if each is the same for everybody."""
    given = [assignment for assignment in plan.assignments[policy] if assignment.kind != "natural"]
    if not given or any(assignment.kind != "set" or np.ptp(assignment.values) > 0 for assignment in given):
        return None
    return [int(assignment.values[0, 0]) for assignment in given]


def policy_color(result: Record, policy: int) -> str:
    """One colour for a policy in every figure. A policy that always gives one level has the colour of that arm."""
    plan, levels = result.inference.plan, result.nuisance.sample.treatment.levels or ()
    arms = [set(constant_levels(plan, index) or ()) for index in range(len(plan.policies))]
    if len(arms[policy]) == 1:
        return color(arms[policy].pop())
    return color(len(levels) + sum(len(given) != 1 for given in arms[:policy]))
