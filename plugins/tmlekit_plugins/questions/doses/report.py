"""What a result says of its doses."""

from math import isnan

import tmlekit as tk

from . import NAME


def section(result: tk.Record) -> tk.Section:
    """Whether each curve is flat, where it runs, and how the doses were weighted."""
    plan, methods = result.inference.plan, []
    if any(by_step[0].kind == "dose" for by_step in plan.assignments):
        methods.append(
            "For each fixed dose, the rows with the nearest doses were weighted by the inverse of their chance of such "
            f"a dose, from models of its mean and spread by {result.descriptions['treatment']}."
        )
    curves = [label for label in plan.details_of(NAME) if len(result.family(label)) > 1]
    headline = [f"{_flatness(result, label)} {_course(result, label)}" for label in curves]
    return tk.Section("Doses", headline=headline, speaks_for=curves, methods=methods)


def _flatness(result: tk.Record, label: str) -> str:
    sample, plan, test = result.nuisance.sample, result.inference.plan, result.heterogeneity(label)
    first = plan.quantities[result.family(label)[0]]
    measure = f"the mean of {sample.roles.steps[-1].outcome}"
    if tk.unit_of(result, first.label).factor != 1:
        measure = f"the risk of {sample.roles.steps[-1].outcome}"
    if sample.times is not None:
        measure = f"the risk of the event by {sample.times.named(first.horizon)}"
    if among := plan.populations[plan.means[next(first.formula.means())].population].label:
        measure += f" among rows with {among}"
    if test.degrees_of_freedom == 0 or isnan(test.p_value):
        return f"Too few doses have an interval to test whether {measure} changes with {first.axis}."
    evidence = f"({label}; test that the curve is flat, {tk.p_in_words(test.p_value)})"
    if test.p_value < 1 - result.confidence_level:
        return f"The data show that {measure} changes with {first.axis} {evidence}."
    return f"There is no clear evidence that {measure} changes with {first.axis} {evidence}."


def _course(result: tk.Record, label: str) -> str:
    """The ends of the curve, and any peak or trough between them."""
    plan, curve = result.inference.plan, result.curve(label)["estimate"].dropna()
    if curve.empty:
        return "The curve has no estimate."
    unit = tk.unit_of(result, plan.quantities[result.family(label)[0]].label)
    doses = curve.index[sorted({0, int(curve.argmin()), int(curve.argmax()), len(curve) - 1})]
    points = tk.in_words([f"{unit.amount(curve[dose])} at {dose:g}" for dose in doses])
    if (reference := plan.details_of(NAME)[label]["reference"]) is not None:
        return f"Against a dose of {reference:g}, it differs by {points}."
    return f"It is estimated at {points}."
