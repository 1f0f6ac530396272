"""Reads an analysis with mediators: a first step for the treatment, and a second for the mediators and the outcome."""

from dataclasses import replace

import numpy as np

from tmlekit._base.arrays import Mask, Name
from tmlekit._base.errors import DataError, OptionError
from tmlekit.data.design import Encoded
from tmlekit.data.followup import FollowUp
from tmlekit.data.roles import Roles
from tmlekit.data.table import Column, Table
from tmlekit.data.treatment import Treatment


def lose_before_mediators(table: Table, roles: Roles, steps: list[FollowUp]) -> list[FollowUp]:
    """A row that lacks both a mediator and the outcome was lost before the mediators were measured."""
    first, second = steps
    measured: Mask = np.ones(len(first.rows), dtype=bool)
    for name in roles.mediators:
        column = table.column(name)
        gaps = np.isnan(column.values)
        # The outcome may say why the mediator is blank, so setting it aside could bias every effect.
        column.refuse(
            gaps & second.observed,
            "a gap where the outcome is known",
            "Mediators are not imputed. Impute them elsewhere and combine the fits with tk.pool; or, if only the "
            "treatment and the covariates decide who has a gap, blank the outcome in these rows too.",
        )
        _require_variation(name, column, ~gaps)
        measured &= ~gaps
    rest = FollowUp(
        second.rows[measured], second.observed[measured], second.continues[measured], second.outcome[measured]
    )
    return [replace(first, observed=measured, continues=measured), rest]


def _require_variation(name: Name, column: Column, measured: Mask) -> None:
    if np.ptp(column.values[measured]) == 0:
        raise DataError(f"The mediator {name!r} has the same value in every row, so it carries no effect.")


def with_treatment_last(encoded: list[Encoded], roles: Roles, treatment: Treatment) -> list[Encoded]:
    """The variables in the order (covariates, mediators, treatment), with the mediators marked."""
    if treatment.levels is None:
        raise OptionError(
            f"Mediation needs a treatment with levels, but {roles.treatments[0]!r} is a dose. Group it into levels."
        )
    marked = [
        item._replace(variable=replace(item.variable, is_mediator=item.variable.name in roles.mediators))
        for item in encoded
    ]
    return sorted(marked, key=lambda item: item.variable.is_treatment)
