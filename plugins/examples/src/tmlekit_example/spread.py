"""The effect on the outcome's variance, Var Y(1) - Var Y(0). It is a plugin of its own, with its hooks at the end."""

from collections.abc import Iterable
from typing import Any

import tmlekit as tk

SQUARE = "squared distance from the centre"


class VarianceEffect(tk.AgainstReference):
    """Var Y(a) = E[(Y(a) - c)^2] - (E[Y(a)] - c)^2, whatever the centre c."""

    def compare(self, planner: tk.Planner, level: Any, reference: Any) -> tk.Formula:
        return _variance(planner, level) - _variance(planner, reference)


def _variance(planner: tk.Planner, level: Any) -> tk.Formula:
    outcome, last = planner.sample.roles.steps[-1].outcome, planner.sample.steps[-1]
    # The variance does not depend on c, so taking it from the table adds nothing to the influence values. Far from
    # the outcome's mean, the two terms would be large and their regressions' errors would swamp the difference.
    centre = float(last.outcome[last.observed].mean())
    squares = planner.of(SQUARE, lambda rows: (rows[outcome] - centre) ** 2)
    policy = tk.Static(level)
    return planner.show("variance", squares.mean(policy) - (planner.mean(policy) - centre) ** 2)


@tk.hookimpl
def tmlekit_estimands() -> tk.Factories:
    return {"variance_effect": VarianceEffect}


@tk.hookimpl
def tmlekit_sections(result: tk.Record) -> Iterable[tk.Section] | None:
    plan = result.inference.plan
    of_squares = {at for at, key in enumerate(plan.means) if plan.endpoints[key.endpoint].measure == SQUARE}
    labels = [each.label for each in plan.quantities if each.requested and of_squares & set(each.formula.means())]
    if not labels:
        return None
    headline = [
        f"An effect on the outcome's variance, {label}, is {tk.number(result[label].estimate)} "
        f"(interval {tk.number(result[label].ci[0])} to {tk.number(result[label].ci[1])})."
        for label in labels
    ]
    meaning = (
        "A variance is in the outcome's units, squared. It assumes what the average effect does: that the covariates "
        "hold all confounders. It is the spread of the outcome, and not that of individuals' effects."
    )
    methods = ["Each variance came from the targeted means of the outcome and of its square."]
    return [tk.Section("Variance", [meaning], headline=headline, speaks_for=labels, methods=methods)]
