"""Splits an analysis's one step in two, around the mediators."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pydantic

import tmlekit as tk

from . import NAME
from .estimands import DirectEffect, IndirectEffect


class Mediation(tk.Layout):
    """Columns that are measured between the treatment and the outcome. ``fit(mediators=...)`` is short for it."""

    mediators: tuple[tk.ColumnName, ...] = pydantic.Field(min_length=1)
    """The columns through which the treatment acts. They are taken together. The default estimands are then ate, nde
    and nie."""

    @property
    def default_estimands(self) -> Mapping[str, Any]:
        return {"ate": "ate", "nde": DirectEffect(), "nie": IndirectEffect()}

    def arrange(self, roles: tk.Roles, arguments: Mapping[str, Any]) -> tk.Roles:
        if roles.survival:
            raise tk.OptionError(
                "Mediation does not cover a time to an event: those who have the event early may never have their "
                "mediators measured. If all were followed past them, use the event by a fixed time as a 0/1 outcome."
            )
        step, *later = roles.steps
        if later or step.time_varying:
            raise tk.OptionError("Mediation needs one treatment, one outcome and no `time_varying` covariates.")
        if arguments["history"] is not None or arguments["pooled"] is True:
            raise tk.OptionError(
                "`history` and `pooled` are for treatment over time. With `mediators`, leave them out."
            )
        mediators = tuple(dict.fromkeys(self.mediators))
        before = replace(step, observed=None, outcome=None)
        after = replace(step, time_varying=mediators, treatment=None, repeats_treatment=True)
        return replace(roles, steps=(before, after), named=(*roles.named, ("a mediator", mediators)))

    def follow(self, table: tk.Table, roles: tk.Roles, usual: Callable[[], tk.Course]) -> tk.Course:
        """A row that lacks both a mediator and the outcome was lost before the mediators were measured."""
        course = usual()
        before, after = course.steps
        measured = np.all([_measured(table.column(name), after.observed) for name in self.mediators], axis=0)
        rest = tk.FollowUp(
            after.rows[measured], after.observed[measured], after.continues[measured], after.outcome[measured]
        )
        return replace(course, steps=[replace(before, observed=measured, continues=measured), rest])

    def complete(self, reading: tk.Reading) -> tk.Reading:
        sample = reading.sample
        if sample.treatment.levels is None:
            name = sample.roles.treatments[0]
            raise tk.OptionError(
                f"Mediation needs a treatment with levels, but {name!r} is a dose. Group it into levels."
            )
        return reading.keeping(NAME, {"mediators": sample.roles.post_treatment})

    @staticmethod
    def example_options() -> dict[str, Any]:
        return {"mediators": ["m"]}

    def example_analysis(self) -> tuple[Any, dict[str, Any]]:
        table = tk.testing.discrete_table(w=[0, 1], a=[0, 1], y=[0, 1], **dict.fromkeys(self.mediators, (0, 1, 2)))
        return table, {"outcome": "y", "treatment": "a", "covariates": ["w"], "design": self}


def _measured(mediator: tk.Column, has_outcome: tk.Mask) -> tk.Mask:
    gaps = np.isnan(mediator.values)
    # The outcome may say why the mediator is blank, so setting it aside could bias every effect.
    mediator.refuse(
        gaps & has_outcome,
        "a gap where the outcome is known",
        "Mediators are not imputed. Impute them elsewhere and combine the fits with tk.pool; or, if only the "
        "treatment and the covariates decide who has a gap, blank the outcome in these rows too.",
    )
    if np.ptp(mediator.values[~gaps]) == 0:
        raise tk.DataError(f"The mediator {mediator.name!r} has the same value in every row, so it carries no effect.")
    return ~gaps
