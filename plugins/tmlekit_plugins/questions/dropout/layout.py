"""Turns a row of visits with blanks into steps."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import pairwise
from typing import Annotated, Any, Self

import numpy as np
import pandas as pd
import pydantic

import tmlekit as tk

from . import NAME


class LastVisit(tk.Layout):
    """An outcome at the last visit, with the same outcome at earlier visits. Pass it to ``fit`` as ``outcome``.

    A person has dropped out after their last measured visit. A blank before that is imputed. A wide table names the
    ``earlier`` columns. A table with a row for each visit gives ``id``, ``time`` and ``at``; it then has a column such
    as "score at 0" for every time, which may be listed among the covariates.

    Examples
    --------
    >>> import tmlekit as tk
    >>> data = {"a": [0] * 40 + [1] * 40, "week4": [0, 0, 1, 1] * 20}
    >>> data["week8"] = [0, 0, 4, 4] * 10 + [1, 1, 5, None] * 10  # the treated who do well drop out
    >>> estimator = tk.TMLE(outcome_learner="glm", propensity_learner="glm", folds=1)
    >>> outcome = tk.LastVisit("week8", earlier=["week4"])
    >>> round(estimator.fit(data, outcome=outcome, treatment="a", covariates=[], checks=False)["ate"].estimate, 1)
    1.0
    """

    outcome: tk.ColumnName
    """The column of the last visit's outcome; with a row for each visit, that of every visit's."""
    earlier: tuple[tk.ColumnName, ...] = ()
    """The columns of the outcome at the earlier visits after treatment began, in order. They inform a missing one."""
    id: tk.GroupColumn | None = None
    """With a row for each visit, the column that names the person."""
    time: tk.ColumnName | None = None
    """With a row for each visit, the column that says which visit it is."""
    at: Annotated[tuple[Any, ...], tk.Refers("level", of="time")] = ()
    """With a row for each visit, the visits after treatment began, in order. The last is the one of interest."""

    def __init__(self, /, outcome: tk.Name = None, **options: Any) -> None:
        super().__init__(**options, **({} if outcome is None else {"outcome": outcome}))

    @pydantic.model_validator(mode="after")
    def _is_wide_or_long(self) -> Self:
        long = [self.id is not None, self.time is not None, bool(self.at)]
        if any(long) != all(long) or all(long) == bool(self.earlier):
            raise tk.OptionError("tk.LastVisit takes either `earlier`, or all of `id`, `time` and `at`.")
        if len(set(self._visits)) < max(len(self._visits), 2):
            raise tk.OptionError("tk.LastVisit needs at least two visits, each named once.")
        if all(isinstance(time, int | float) for time in self.at) and any(a > b for a, b in pairwise(self.at)):
            raise tk.OptionError("The visits in `at` must be in order, with the one of interest last.")
        return self

    @property
    def column(self) -> tk.Name:
        return self._visits[-1]

    @property
    def _visits(self) -> list[tk.Name]:
        return [self._column_at(time) for time in self.at] if self.at else [*self.earlier, self.outcome]

    def _column_at(self, time: Any) -> str:
        return f"{self.outcome} at {time:g}" if isinstance(time, float) else f"{self.outcome} at {time}"

    def arrange(self, roles: tk.Roles, arguments: Mapping[str, Any]) -> tk.Roles:
        first, *later = roles.steps
        if later or roles.survival or first.observed is not None:
            raise tk.OptionError(
                "tk.LastVisit has one treatment, given at the start, and reads dropout from the blanks. Leave out "
                "`observed` and `competing`; for treatment over time, list the earlier outcomes in `time_varying`."
            )
        *earlier, last = self._visits
        stays = [*map(_stayed_until, earlier), None]
        steps = [replace(first, observed=stays[0], outcome=None)]
        steps += [tk.StepRoles((name,), None, stay, None, None) for name, stay in zip(earlier, stays[1:], strict=True)]
        return replace(roles, steps=(*steps[:-1], replace(steps[-1], outcome=last)))

    def prepare(self, table: tk.Table, roles: tk.Roles) -> tk.Table:
        if self.at:
            table = self._by_person(table, roles)
        table.require(self._visits)
        is_measured = np.array([~np.isnan(table.column(name).values) for name in self._visits])
        has_stayed = np.logical_or.accumulate(is_measured[::-1])[::-1]
        earlier = zip(self._visits[:-1], has_stayed, strict=False)
        return table.with_columns({_stayed_until(name): stayed.astype(float) for name, stayed in earlier})

    def complete(self, reading: tk.Reading) -> tk.Reading:
        return reading.keeping(NAME, {"visits": [str(name) for name in self._visits]})

    @staticmethod
    def example_options() -> dict[str, Any]:
        return {"outcome": "last", "earlier": ["first"]}

    def example_analysis(self) -> tuple[Any, dict[str, Any]]:
        table = tk.testing.discrete_table(w=[0, 1], a=[0, 1], first=[0, 1], last=[0, 1, np.nan])
        return table, {"outcome": self, "treatment": "a", "covariates": ["w"]}

    def _by_person(self, table: tk.Table, roles: tk.Roles) -> tk.Table:
        """A row for each person. A visit without a row is a blank."""
        table.require([self.id, self.time, self.outcome])
        table.column(self.id, verbatim=True).refuse_gaps("person")
        table.column(self.time).refuse_gaps("visit")
        rows = table.frame(table.names, table.rows)
        table.column(self.time).refuse(
            rows.duplicated([self.id, self.time]).to_numpy(), "a person's visit again", "Keep one row for each visit."
        )
        self._refuse_unlisted(table.column(self.time), rows[self.time])
        people = rows.drop(columns=[self.time, self.outcome]).groupby(self.id, sort=False, observed=True)
        for name in (name for name in roles.columns if name in rows and name != self.id):
            if name in (self.time, self.outcome) or people[name].nunique().max() > 1:
                raise tk.DataError(
                    f"Column {name!r} changes between a person's visits, so it is no baseline column. "
                    f"For the outcome at an earlier time, use a name such as {self._column_at(0)!r}."
                )
        by_visit = rows.pivot(index=self.id, columns=self.time, values=self.outcome).rename(columns=self._column_at)
        return tk.Table(people.first().join(by_visit).reset_index())

    def _refuse_unlisted(self, column: tk.Column, times: "pd.Series[Any]") -> None:
        for time in self.at:
            if not times.isin([time]).any():
                raise tk.DataError(f"{self.time!r} is never {time!r}. {tk.did_you_mean(time, times.unique().tolist())}")
        if column.labels is None and column.clock is None:
            is_between = times.between(self.at[0], self.at[-1]) & ~times.isin(self.at)
            remedy = "List every visit in `at`, or round each time to its visit."
            column.refuse(is_between.to_numpy(), "a time between the visits", remedy)


def _stayed_until(visit: tk.Name) -> str:
    return f"stayed until {visit}"
