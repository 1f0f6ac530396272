"""What an estimand compares, read back from the plan."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from tmlekit.estimands.formulas import Formula
from tmlekit.estimands.plan import MeanKey, Plan, Quantity

if TYPE_CHECKING:
    from tmlekit.result import Result


def locate(result: Result, label: str | None) -> tuple[int, Quantity]:
    """An estimand at its last horizon, and its position in the plan. By default the first that is not a bare mean."""
    quantities = result.inference.plan.quantities
    if label is None:
        label = next((q for q in quantities if null_value(q) is not None), quantities[0]).label
    position = result._positions(label)[-1]
    return position, quantities[position]


def null_value(quantity: Quantity) -> float | None:
    """The value that means no effect; None for a mean."""
    formula = quantity.formula
    return None if formula.operation == "mean" or formula.constant else float(formula.log_scale)


def means_in(formula: Formula) -> Iterator[int]:
    if formula.operation == "mean":
        yield formula.mean
    for part in formula.parts:
        yield from means_in(part)


def compared_means(plan: Plan, formula: Formula) -> tuple[MeanKey, MeanKey] | None:
    """The two means of a difference, ratio or odds ratio within one population."""
    if not (formula.is_difference_of_means or formula.log_scale) or any(part.parts for part in formula.parts):
        return None
    first, second = (plan.means[part.mean] for part in formula.parts)
    return (first, second) if first.population == second.population else None


def is_fixed_level(plan: Plan, policy: int) -> bool:
    """Whether the policy gives everybody one level, once."""
    first, *later = plan.assignments[policy]
    is_one_level = first.kind == "set" and first.values.min() == first.values.max()
    return bool(is_one_level) and all(assignment.kind == "natural" for assignment in later)
