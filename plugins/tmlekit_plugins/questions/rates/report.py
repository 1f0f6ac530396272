"""What a result says of its rates."""

import tmlekit as tk

from . import NAME

MOST_SENTENCES = 8


def section(result: tk.Record) -> tk.Section:
    """Each comparison of two rates, what the rates are made of, and which estimand they are."""
    sample = result.nuisance.sample
    count, time = sample.roles.steps[-1].outcome, sample.details[NAME]["time"]
    unit = f"{count} per {sample.details[NAME]['per']}"
    meaning = [
        f"Rates are in {unit}. Each is the mean of {count} under a policy over the mean of {time} under the same "
        "policy, and not the mean of the rows' own rates.",
        "If the treatment changes the time at risk, as by keeping people alive, a rate can change though nobody's own "
        "does, since each policy weights people by the time that it gives them. Unless the treatment was "
        "randomised, the covariates must hold its common causes with both the count and the time.",
    ]
    if sample.lost:
        meaning.append(f"A row that lacks either {count} or {time} counts as missing for both.")
    labels = [label for label in result if _compares_rates(result.quantity(label).formula)][:MOST_SENTENCES]
    rows = []
    for label in (*result, *result.means):
        if (formula := result.quantity(label).formula).log_scale and not formula.is_contrast:
            mean_count, mean_time = map(result.value_of, formula.parts)
            rows.append([label, mean_count, mean_time * sample.details[NAME]["multiple"]])
    table = tk.SectionTable(["rate", "mean count", "mean time at risk"], rows, "What each rate is made of.")
    headline = [_sentence(result, label, unit) for label in labels]
    return tk.Section("Rates", [*meaning, table] if rows else meaning, headline, labels, meaning)


def _compares_rates(formula: tk.Formula) -> bool:
    is_comparison = formula.is_contrast and (formula.log_scale or formula.coefficients == (1, -1))
    return is_comparison and all(own.operation == "quotient" and not own.parts[0].parts for own in formula.parts)


def _sentence(result: tk.Record, label: str, unit: str) -> str:
    formula, plan = result.quantity(label).formula, result.inference.plan
    first, second = (
        f"rate{plan.mean_label(plan.means[rate.parts[0].mean]).removeprefix('mean')} is "
        f"{tk.number(result.value_of(rate), 3)}"
        for rate in formula.parts
    )
    comparison = "ratio" if formula.log_scale else "difference"
    return f"The rate {comparison} ({label}) is {tk.estimate_in_words(result, label)}: {first} and {second} {unit}."
