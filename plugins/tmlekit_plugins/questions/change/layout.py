"""An outcome that is one column less another."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

import tmlekit as tk

from . import NAME

ROUNDING = 1e-12  # as a share of the values, the error that a subtraction may leave


class Change(tk.Layout):
    """The change in a measurement from before treatment to after it. Pass it to ``fit`` as ``outcome``.

    The default estimand, "att", is then a doubly robust difference in differences. There are two periods, and a row
    for each unit; staggered adoption is not covered. ``outcome_kind`` and ``outcome_bounds`` describe the change.

    Examples
    --------
    >>> import tmlekit as tk
    >>> data = {"a": [0, 0, 1, 1] * 20, "before": [1, 2, 5, 6] * 20, "after": [2, 4, 8, 10] * 20}
    >>> result = tk.TMLE().fit(data, outcome=tk.Change("after", before="before"), treatment="a", covariates=[])
    >>> round(result["att"].estimate, 2)
    2.0
    """

    after: tk.ColumnName
    """The column of the measurement after treatment."""
    before: tk.ColumnName
    """The column of the same measurement before anybody was treated. The effect is then on the change from it."""

    def __init__(self, /, after: tk.Name = None, **options: Any) -> None:
        super().__init__(**options, **({} if after is None else {"after": after}))

    @property
    def column(self) -> tk.Name:
        return f"{self.after} - {self.before}"

    @property
    def default_estimands(self) -> Mapping[str, Any]:
        return {"att": "att"}

    def arrange(self, roles: tk.Roles, arguments: Mapping[str, Any]) -> tk.Roles:
        if self.after == self.before:
            raise tk.OptionError(f"tk.Change needs two different columns, but both are {self.after!r}.")
        if len(roles.treatments) > 1:
            raise tk.OptionError(
                "tk.Change has two periods and one treatment between them, so it does not cover staggered adoption. "
                "Compare one cohort of adopters with those not yet treated, in a period before and one after."
            )
        if arguments["event"] is not None:
            raise tk.OptionError("tk.Change takes no `event`. Code both columns as 0 and 1, or as no and yes.")
        earlier = () if self.before in roles.all_covariates else (self.before,)
        named = (("the outcome after treatment", (self.after,)), ("the outcome before treatment", earlier))
        return replace(roles, named=(*roles.named, *named))

    def prepare(self, table: tk.Table, roles: tk.Roles) -> tk.Table:
        table.require([self.after, self.before])
        after, before = _numbers(table, self.after), _numbers(table, self.before)
        change, known = after - before, ~np.isnan(after - before)
        if known.any() and np.ptp(change[known]) <= ROUNDING * np.abs(after[known]).max():
            raise tk.DataError(f"{self.column!r} is the same in every row, so there is no effect to estimate.")
        return table.with_columns({self.column: change})

    def complete(self, reading: tk.Reading) -> tk.Reading:
        recorded, is_adjusted = reading.table.recorded, self.before in reading.sample.roles.all_covariates
        names = {"after": str(self.after), "before": str(self.before), "is_adjusted": is_adjusted}
        return reading.keeping(NAME, names | {"values": [_numbers(recorded, n) for n in (self.before, self.after)]})

    def review(self, sample: tk.Sample, plan: tk.Plan) -> tk.Plan:
        for quantity in plan.quantities:
            parts = quantity.formula.parts
            if quantity.formula.log_scale and all(_is_mean_change(plan, part) for part in parts):
                raise tk.OptionError(
                    f"{quantity.label!r} is a ratio of changes, which may be 0 or negative. Ask for a difference, such "
                    'as "att". For a relative effect, take the logarithm of both columns.'
                )
        return plan

    @staticmethod
    def example_options() -> dict[str, Any]:
        return {"after": "y", "before": "y0"}

    def example_analysis(self) -> tuple[Any, dict[str, Any]]:
        table = tk.testing.discrete_table(w=[0, 1], a=[0, 1], y0=[0, 1], y=[0, 1, 3])
        return table, {"outcome": self, "treatment": "a", "covariates": ["w"]}


def _is_mean_change(plan: tk.Plan, formula: tk.Formula) -> bool:
    return formula.operation == "mean" and not plan.endpoints[plan.means[formula.mean].endpoint].measure


def _numbers(table: tk.Table, name: tk.Name) -> tk.Floats:
    column = table.column(name)
    column.gaps()
    if column.clock == "dates":
        raise tk.DataError(
            f"Column {name!r} holds dates. tk.Change takes the measurements, and not when they were made."
        )
    if (numbers := column.as_numbers()) is None:
        raise tk.DataError(f"Column {name!r} holds text: {tk.listing(column.labels or ())}. Recode it as numbers.")
    return numbers
