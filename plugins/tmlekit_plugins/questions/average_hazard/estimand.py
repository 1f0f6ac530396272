"""The estimand, and what a result says of it."""

from collections.abc import Iterator
from math import isfinite
from typing import Any

import tmlekit as tk

MEASURE = "average_hazard"


class AverageHazardRatio(tk.AgainstReference):
    """The ratio of the arms' average hazards up to each horizon. Each is the risk over the restricted mean time."""

    def compare(self, planner: tk.Planner, level: Any, reference: Any) -> tk.Formula:
        sample = planner.sample
        if not sample.roles.survival:
            raise tk.OptionError("An average hazard needs a list of outcomes, or a time and a status.")
        if planner.coefficient is not None:
            raise tk.OptionError("An average hazard is no mean, so it cannot be projected. Use tk.Subgroups.")
        competes = (
            sample.times is not None and sample.times.ended_by(sample.endpoints[-1].horizon, tk.Ending.COMPETING).any()
        )
        if competes or any(step.competing is not None for step in sample.roles.steps):
            raise tk.OptionError(
                "With a competing event, the restricted mean counts time in which nobody is at risk, so it gives no "
                "hazard. Use 'rr' or 'time_lost', or count every kind of ending as the event."
            )
        return _average_hazard(planner, level).ratio_to(_average_hazard(planner, reference))

    def example_analysis(self) -> tuple[Any, dict[str, Any]]:
        table = tk.testing.discrete_table(w=[0, 1], a=[0, 1], y1=[0, 1], y2=[0, 1])
        table["y2"] |= table["y1"]
        return table, {"outcome": ["y1", "y2"], "treatment": "a", "covariates": ["w"]}


def _average_hazard(planner: tk.Planner, level: Any) -> tk.Formula:
    policy = tk.Static(level)
    hazard, times = planner.mean(policy) / planner.formula(tk.RestrictedMean(policy)), planner.sample.times
    per = "unit of time" if times is None or times.unit is None else times.unit.removesuffix("s")
    return planner.show(MEASURE, hazard.in_unit(f"events per {per}"))


def sections(result: tk.Record) -> Iterator[tk.Section]:
    """What each ratio of average hazards says, if the result has any."""
    hazards = {result.quantity(label).formula for label in result.means if label.startswith(f"{MEASURE}[")}
    labels = [
        label
        for label in result
        if (formula := result.quantity(label).formula).log_scale and hazards.issuperset(formula.parts)
    ]
    if labels:
        meaning = (
            "An average hazard is the risk by the horizon over the mean time free of the event until then: the rate "
            "that would be seen if nobody were censored. Its ratio needs no proportional hazards, and belongs to its "
            "horizon."
        )
        spoken = [label for label in labels if isfinite(result[label].std_error)]
        headline = [_sentence(result, label) for label in spoken]
        yield tk.Section("Average hazards", [meaning], headline=headline, speaks_for=spoken, methods=[meaning])


def _sentence(result: tk.Record, label: str) -> str:
    found, quantity, times = result[label], result.quantity(label), result.nuisance.sample.times
    value, low, high = (tk.number(number, 3) for number in (found.estimate, *found.ci))
    until = f"time {quantity.horizon:g}" if times is None else times.named(quantity.horizon)
    return (
        f"{tk.comparison_in_words(result, label)}, the rate of events up to {until} is estimated to be {value} "
        f"times as high ({100 * result.confidence_level:g}% confidence interval {low} to {high})."
    )
