"""The designs that the methods for a single treatment cover."""

import tmlekit as tk


def require_fixed_treatments(method: str, sample: tk.Sample, plan: tk.Plan) -> None:
    """Raise unless every mean is of one treatment that is set by a fixed rule, over the whole population."""
    assignments = [by_step[0] for by_step in plan.assignments]
    reasons = {
        "mediation": bool(sample.roles.post_treatment),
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
    """Raise if the user chose a form of fluctuation, which these methods would ignore."""
    if task.fluctuation != "weighted":
        raise tk.OptionError(f"The method {method} has its own form of update, so leave out `fluctuation`.")
