"""The designs that the methods for a single treatment cover."""

import tmlekit as tk


def require_fixed_treatments(method: str, sample: tk.Sample, plan: tk.Plan) -> None:
    """Raise unless every mean is of one treatment that is set by a fixed rule, over the whole population."""
    assignments = [by_step[0] for by_step in plan.assignments]
    reasons = {
        "treatment or follow-up over time": len(sample.steps) > 1 or sample.roles.survival,
        "a dose": sample.treatment.levels is None,
        "a policy that is random, learned, or made from the natural treatment": any(
            assignment.kind != "set" or len(assignment.values) > 1 for assignment in assignments
        ),
        "an effect within part of the population": any(population.label for population in plan.populations),
    }
    for reason, applies in reasons.items():
        if applies:
            raise tk.OptionError(
                f"The method {method} does not cover {reason}: its influence curve is derived for the mean of "
                "everybody under one fixed treatment. Use method='tmle'."
            )


def require_own_epsilons(method: str, task: tk.MethodTask) -> None:
    """Raise if the user asked for a single epsilon, which cannot solve this method's several scores."""
    if task.fluctuation == "single":
        raise tk.OptionError(f"The method {method} solves several scores, so it cannot use fluctuation='single'.")
