"""An outcome that is a count over a time at risk."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

import numpy as np
import pydantic

import tmlekit as tk

from . import NAME
from .excess import learner_of

TIME, COUNT = 0, 1  # the positions of the endpoints


class Rate(tk.Layout):
    """A count of events, and the time at risk in which they happened. Pass it to ``fit`` as ``outcome``.

    Each mean in an estimand becomes a rate: the mean count under a policy over the mean time under the same policy.
    So "ate" is a difference of rates and "rr" their ratio, which are the default estimands.

    Examples
    --------
    >>> import tmlekit as tk
    >>> data = {"a": [0, 0, 1, 1] * 20, "admissions": [1, 3, 0, 3] * 20, "years": [1, 3, 2, 4] * 20}
    >>> result = tk.TMLE().fit(data, outcome=tk.Rate("admissions", time="years"), treatment="a", covariates=[])
    >>> round(result["rate[1]"].estimate, 2), round(result["rr"].estimate, 2)
    (0.5, 0.5)
    """

    count: tk.ColumnName
    """The column of each row's number of events."""
    time: tk.ColumnName
    """The column of each row's time at risk, for a rate: numbers in any one unit, or durations, read as days."""
    per: pydantic.PositiveFloat = 1
    """Rates are given for this much time at risk, such as 1000 for events in 1,000 years."""

    restates_estimands: ClassVar[bool] = True

    def __init__(self, /, count: tk.Name = None, **options: Any) -> None:
        super().__init__(**options, **({} if count is None else {"count": count}))

    @property
    def column(self) -> tk.Name:
        return self.count

    @property
    def default_estimands(self) -> Mapping[str, Any]:
        return {"ate": "ate", "rr": "rr"}

    def arrange(self, roles: tk.Roles, arguments: Mapping[str, Any]) -> tk.Roles:
        if self.time in roles.all_covariates:
            raise tk.OptionError(
                f"{self.time!r} is the time at risk, which the treatment may change, so it cannot be a covariate. If "
                "it was fixed before treatment, adjust for a copy of it under another name."
            )
        return replace(roles, named=(*roles.named, ("the time at risk", (self.time,))))

    def follow(self, table: tk.Table, roles: tk.Roles, usual: Callable[[], tk.Course]) -> tk.Course:
        """A row that lacks its count or its time is missing for both, so that the two means rest on the same rows."""
        course = usual()
        *earlier, last = course.steps
        time = self._time_at_risk(table, last)
        observed = last.observed & ~np.isnan(time)
        if not last.outcome[observed].any():
            raise tk.DataError(f"No row with a known {self.time!r} has any {self.count!r}, so every rate is 0.")
        counted = replace(last, observed=observed, outcome=np.where(observed, last.outcome, 0.0))
        timed = replace(counted, outcome=np.where(observed, time, 0.0))
        low, high = float(time[observed].min()), float(time[observed].max())
        outcome = tk.Outcome("continuous", (low if low < high else 0.0, high), False)
        (count,) = course.endpoints
        endpoints = [replace(count, measure="time at risk", outcome=outcome, follow_up=timed), count]
        if not earlier and low < high and course.outcome.kind == "continuous":
            learners = (partial(learner_of, counted, timed, at == COUNT) for at in (TIME, COUNT))
            endpoints = [replace(own, learner=learner) for own, learner in zip(endpoints, learners, strict=True)]
        return replace(course, steps=[*earlier, counted], endpoints=endpoints)

    def _time_at_risk(self, table: tk.Table, step: tk.FollowUp) -> tk.Floats:
        time = table.column(self.time, step.rows)
        if time.labels is not None or time.clock == "dates":
            raise tk.DataError(
                f"Column {self.time!r} holds {time.clock or 'text'}. The time at risk is a number or a duration, such "
                "as the end of follow-up less its start."
            )
        time.gaps()
        remedy = "Correct these, or leave them blank if they are unknown."
        table.column(self.count, step.rows).refuse(step.outcome < 0, "a negative count", remedy)
        time.refuse(step.observed & (time.values < 0), "a negative time at risk", remedy)
        time.refuse((time.values == 0) & (step.outcome > 0), f"no time at risk beside some {self.count!r}", remedy)
        return time.values

    def complete(self, reading: tk.Reading) -> tk.Reading:
        unit = "days" if reading.table.column(self.time).clock else f"units of {self.time}"
        per = f"{self.per:,.10g} {unit}" if self.per != 1 else unit.replace("s", "", 1)
        return reading.keeping(NAME, {"time": str(self.time), "per": per, "multiple": self.per})

    def tell_imputer(self, sample: tk.Sample) -> Sequence[tuple[tk.Floats, bool]] | None:
        if len(sample.steps) > 1:
            return None
        step, time = sample.steps[0], sample.at(sample.endpoints[TIME]).steps[0].outcome
        count = np.where(step.observed, step.outcome, np.nan)
        return [
            (count, True),
            (np.where(step.observed, time, time[step.observed].mean()), False),
            (1.0 - step.observed, False),
        ]

    def review(self, sample: tk.Sample, plan: tk.Plan) -> tk.Plan:
        """Divide each mean count by the mean time under the same policy, in the same population."""
        _refuse_other_than_means(plan)
        times = tuple(key._replace(endpoint=TIME) for key in plan.means)
        follow_up = sample.at(sample.endpoints[TIME]).steps[-1]
        known = follow_up.outcome[follow_up.observed]
        is_fixed = known.min() == known.max()

        def time_of(mean: int) -> tk.Formula:
            if is_fixed:
                return tk.Formula("sum", constant=float(known[0]) / self.per)
            return tk.Formula("mean", mean=len(plan.means) + mean) / self.per

        def of_rates(formula: tk.Formula) -> tk.Formula:
            if formula.operation == "mean":
                return formula / time_of(formula.mean)
            return replace(formula, parts=tuple(map(of_rates, formula.parts)))

        quantities = []
        for quantity in plan.quantities:
            formula, label = of_rates(quantity.formula), quantity.label
            if quantity.formula.operation == "mean":  # on the log scale, a rate's interval stays above 0
                formula = replace(formula, operation="ratio")
                label = label if quantity.requested else "rate" + label.removeprefix("mean")
            if quantity.formula.operation == "mean" or quantity.formula.is_difference_of_means:
                formula = formula.in_unit(f"{self.count} per {sample.details[NAME]['per']}")
            quantities.append(replace(quantity, label=label, formula=formula))
        return replace(plan, means=plan.means if is_fixed else (*plan.means, *times), quantities=tuple(quantities))

    @staticmethod
    def example_options() -> dict[str, Any]:
        return {"count": "visits", "time": "years"}

    def example_analysis(self) -> tuple[Any, dict[str, Any]]:
        table = tk.testing.discrete_table(w=[0, 1], a=[0, 1], visits=[0, 1, 3], years=[1, 2])
        return table, {"outcome": self, "treatment": "a", "covariates": ["w"]}


def _refuse_other_than_means(plan: tk.Plan) -> None:
    learns_from_counts = any(
        assignment.pending is not None and not isinstance(assignment.pending, tk.OfPropensity)
        for by_step in plan.assignments
        for assignment in by_step
    )
    for quantity in plan.quantities:
        keys = [plan.means[mean] for mean in quantity.formula.means()]
        is_of_means = all(key.endpoint == COUNT and plan.populations[key.population].basis is None for key in keys)
        if (
            learns_from_counts
            or not is_of_means
            or quantity.formula.operation == "odds_ratio"
            or quantity.formula.inversion
        ):
            raise tk.OptionError(
                f'{quantity.label!r} is not defined for a rate. Ask for one such as "ate", "rr" or "att", '
                "or give the count alone as the outcome."
            )
