"""Margins that are fixed with the design, so that the summary and the report test them."""

from typing import Any, Self

import pydantic

import tmlekit as tk

from . import NAME


class Margins(tk.Layout):
    """The limits within which an effect is acceptable. Give it in ``design``, or afterwards to ``result.margins``.

    One margin asks for non-inferiority, and two for equivalence. Each is a value of the estimand itself, such as -0.1
    for a difference in risks, or 1.25 for a ratio.
    """

    lower: float | None = None
    """The margin that the effect must be shown to lie above, where higher is better."""
    upper: float | None = None
    """The margin that the effect must be shown to lie below, where lower is better."""
    estimand: str | None = None
    """The label of the estimand; by default the first contrast."""

    @pydantic.model_validator(mode="after")
    def _are_in_order(self) -> Self:
        if self.lower is None and self.upper is None:
            raise tk.OptionError("Give a `lower` margin, an `upper` one, or both.")
        if self.lower is not None and self.upper is not None and self.lower >= self.upper:
            raise tk.OptionError("The `lower` margin must be below the `upper` one.")
        return self

    def complete(self, reading: tk.Reading) -> tk.Reading:
        return reading.keeping(NAME, self.model_dump())

    def review(self, sample: tk.Sample, plan: tk.Plan) -> tk.Plan:
        tested_label(self, sample, plan)
        return plan

    @staticmethod
    def example_options() -> dict[str, Any]:
        return {"lower": -0.1}


def tested_label(margins: Margins, sample: tk.Sample, plan: tk.Plan) -> str:
    """The estimand that the margins are for, once they are known to suit it."""
    formulas = {quantity.label: quantity.formula for quantity in plan.quantities}
    label = margins.estimand or next((own for own in formulas if formulas[own].is_contrast), next(iter(formulas)))
    if label not in formulas:
        raise tk.UnknownLabelError(
            f"The margins are for {label!r}, which is no estimand. {tk.did_you_mean(label, formulas)}"
        )
    formula, lower, upper = formulas[label], margins.lower, margins.upper
    given = [margin for margin in (lower, upper) if margin is not None]
    if formula.log_scale and min(given) <= 0:
        raise tk.OptionError(f"{label!r} is a ratio, so its margins must be above 0, such as 0.8 or 1.25.")
    is_risk = sample.outcome.kind == "binary" and formula.is_difference_of_means
    if is_risk and all(map(plan.is_plain_mean, formula.parts)) and max(map(abs, given)) >= 1:
        raise tk.OptionError(f"{label!r} is a difference in risks, so ten percentage points is a margin of 0.1.")
    # A margin given as a size, without its sign, would quietly test for superiority.
    if (null := formula.null_value) is not None and not (lower or null) <= null <= (upper or null):
        raise tk.OptionError(
            f"A margin is a value of {label!r} on the bad side of no effect: `lower` at most {null:g}, where higher is "
            f"better, or `upper` at least {null:g}, where lower is."
        )
    return label
