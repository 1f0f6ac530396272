"""The estimand, E[Y(z) - Y(0)] / E[D(z) - D(0)], for an instrument Z and a treatment taken D."""

from typing import Any

import numpy as np

import tmlekit as tk

from . import TAKE_UP


class Compliers(tk.AgainstReference):
    """The average effect of taking a treatment, among those whom an instrument moves to take it.

    The ``treatment`` of ``fit`` is the instrument, or the arm assigned in a trial. The interval is Anderson and
    Rubin's, which stays valid when the instrument is weak, and may then be unbounded.

    Examples
    --------
    >>> import tmlekit as tk
    >>> data = {"offered": [0, 1] * 40, "took": [0, 1, 0, 0] * 20, "y": [1, 4, 2, 1, 2, 5, 1, 2] * 10}
    >>> wanted = {"effect": tk.Compliers("took")}
    >>> result = tk.TMLE().fit(data, outcome="y", treatment="offered", covariates=[], estimands=wanted)
    >>> round(result["effect"].estimate, 2), round(result["took: complier share[1]"].estimate, 2)
    (3.0, 0.5)
    """

    took: tk.ColumnName
    """The column that says who took the treatment, as 0 and 1 or as no and yes."""

    def __init__(self, /, took: tk.Name = None, **options: Any) -> None:
        super().__init__(**options, **({} if took is None else {"took": took}))

    def compare(self, planner: tk.Planner, level: Any, reference: Any) -> tk.Formula:
        took = self._read(planner)
        effect_of_instrument = planner.mean(tk.Static(level)) - planner.mean(tk.Static(reference))
        take_up = planner.of(f"{TAKE_UP}{self.took}", self.took)
        share = self._takers(take_up, took, level) - self._takers(take_up, took, reference)
        if list(share.means()):
            planner.show(f"{self.took}: complier share", share.in_unit("%"), named_after=effect_of_instrument)
        elif share.evaluate(np.zeros(0))[0] == 0:
            raise tk.DataError(
                f"{self.took!r} has one value in all rows of the arms {level!r} and {reference!r}, so there are no "
                "compliers. Give the column that says who took the treatment."
            )
        return effect_of_instrument.over(share).in_unit("outcome")

    def _takers(self, take_up: tk.Planner, took: tk.Floats, level: Any) -> tk.Formula:
        """The share who would take the treatment in an arm. Where nobody does, or everybody, it needs no model."""
        sample = take_up.sample
        in_arm = (sample.received[0] == sample.treatment.code(level)) & ~np.isnan(took)
        seen = np.unique(took[in_arm if sample.weights is None else in_arm & (sample.weights > 0)])
        if len(seen) == 0:
            raise tk.DataError(
                f"{self.took!r} is blank in every row of the arm {level!r}. If nobody there could take the treatment, "
                "fill in 0."
            )
        return tk.Formula("sum", constant=float(seen[0])) if len(seen) == 1 else take_up.mean(tk.Static(level))

    def _read(self, planner: tk.Planner) -> tk.Floats:
        roles = planner.sample.whole.roles
        if len(roles.treatments) > 1 or roles.survival:
            raise tk.OptionError(
                "tk.Compliers needs one instrument and an outcome that is measured once. For an event, use whether it "
                "happened by a fixed time, as a 0/1 outcome."
            )
        planner.table.require([self.took])
        has_role = self.took in (*roles.all_covariates, *roles.treatments, roles.steps[-1].outcome)
        if has_role and self.took not in roles.post_treatment:
            raise tk.OptionError(
                f"{self.took!r} says who took the treatment, so it cannot also be a covariate, the outcome or "
                "`treatment`. Give the instrument, or the arm assigned, as `treatment`."
            )
        column = planner.table.column(self.took)
        remedy = "Code it as 1 for those who took the treatment and 0 for the rest, or as yes and no."
        if (took := column.as_numbers()) is None:
            raise tk.DataError(f"Column {self.took!r} holds {tk.listing(column.labels or ())}. {remedy}")
        column.refuse((took != 0) & (took != 1) & ~np.isnan(took), "a value other than 0 or 1", remedy)
        return took

    @staticmethod
    def example_options() -> dict[str, Any]:
        return {"took": "took"}

    def example_analysis(self) -> tuple[Any, dict[str, Any]]:
        table = tk.testing.discrete_table(w=[0, 1], a=[0, 1], y=[0, 1], luck=range(4))
        table[self.took] = table["luck"] <= 2 * table["a"]
        return table, {"outcome": "y", "treatment": "a", "covariates": ["w"]}
