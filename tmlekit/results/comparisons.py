"""What an estimand compares, read back from the plan."""

from __future__ import annotations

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
    """The two means of a difference, ratio or odds ratio within one population."""
    if not (formula.is_difference_of_means or formula.log_scale) or any(part.parts for part in formula.parts):
        return None
    first, second = (plan.means[part.mean] for part in formula.parts)
    is_mean = plan.populations[first.population].basis is None
    return (first, second) if is_mean and first.population == second.population else None


def is_fixed_level(plan: Plan, policy: int) -> bool:
    """Whether the policy gives everybody one level, once."""
    first, *later = plan.assignments[policy]
    is_one_level = first.kind == "set" and first.values.min() == first.values.max()
    return bool(is_one_level) and all(assignment.kind == "natural" for assignment in later)
