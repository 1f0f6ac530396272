"""Who is at risk at each step, and whose outcome is settled there."""

from dataclasses import dataclass

import numpy as np

from tmlekit._base.arrays import Floats, Indices, Mask, Name
from tmlekit._base.errors import DataError, listing
from tmlekit.data.roles import Roles, StepRoles
from tmlekit.data.table import Column, Table

NOT_SURVIVAL = " A list given as `outcome` is one event, step by step. For several outcomes, use `outcomes`."


@dataclass(frozen=True, eq=False)
class FollowUp:
    """One step, for the rows that are at risk when it starts."""

    rows: Indices
    """Their positions in the table."""
    observed: Mask
    """Who is still followed at the end of the step."""
    continues: Mask
    """Who is at risk at the next step."""
    outcome: Floats
    """The outcome where it is settled, and 0 elsewhere."""


def follow(table: Table, roles: Roles) -> list[FollowUp]:
    """Walk forward in time. The outcome of an end-of-study analysis is left for ``read_sample``."""
    rows = table.rows
    steps = []
    for index, step in enumerate(roles.steps):
        if len(rows) == 0:
            raise DataError(f"Nobody is still at risk at step {roles.number(index)}. End the analysis a step earlier.")
        later = roles.steps[index + 1 :]
        observed = _still_observed(table, step.observed, rows, later)
        outcome, continues = np.zeros(len(rows)), observed.copy()
        if roles.survival and not step.interim:
            event, ended, blank = _events(table, step, rows[observed], tuple(s for s in later if not s.interim))
            outcome[observed] = event
            continues[observed] = ~ended & ~blank
            observed[observed] = ~blank
        steps.append(FollowUp(rows, observed, continues, outcome))
        rows = rows[continues] if later else rows
    return steps


def indicator(table: Table, name: Name, rows: Indices, hint: str = "") -> Column:
    column = table.column(name, rows)
    numbers = column.as_numbers()
    if numbers is None:
        labels = listing(column.labels or ())
        raise DataError(f"Column {name!r} must hold 0 and 1, or no and yes, but has {labels}.{hint}")
    remedy = f"Recode them: `observed`, `competing` and a list of outcomes hold only 0 and 1.{hint}"
    column.refuse((numbers != 0) & (numbers != 1) & ~np.isnan(numbers), "a value other than 0 or 1", remedy)
    return Column(name, numbers, rows)


def _still_observed(table: Table, name: Name | None, rows: Indices, later: tuple[StepRoles, ...]) -> Mask:
    if name is None:
        return np.ones(len(rows), dtype=bool)
    column = indicator(table, name, rows)
    column.refuse_gaps("follow-up status while it is at risk")
    observed: Mask = column.values == 1
    for step in later:
        if step.observed is not None and not observed.all():
            after = indicator(table, step.observed, rows[~observed])
            remedy = "A row that is lost stays lost: set it to 0 from its first missed visit on."
            after.refuse(after.values == 1, f"a 1 after a 0 in {name!r}", remedy)
    return observed


def _events(table: Table, step: StepRoles, rows: Indices, later: tuple[StepRoles, ...]) -> tuple[Mask, Mask, Mask]:
    """Among observed rows: the event, any event, and a blank outcome, which counts as being lost."""
    column = indicator(table, step.outcome, rows, NOT_SURVIVAL)
    event = column.values == 1
    ended = event.copy()
    if step.competing is not None:
        competing = indicator(table, step.competing, rows)
        competing.refuse(event & (competing.values == 1), f"a 1 together with {step.outcome!r}", "Keep the first.")
        competing.refuse(np.isnan(competing.values) & (column.values == 0), "a gap", "Fill these in with 0 or 1.")
        ended |= competing.values == 1
    blank = np.isnan(column.values) & ~ended
    contradictions = (
        (event, (0,), f"a 0 after a 1 in {step.outcome!r}", "After an event, outcomes are 1 or blank."),
        (ended & ~event, (1,), f"an event after {step.competing!r}", "A competing event rules the outcome out."),
        (blank, (0, 1), f"a value after a blank in {step.outcome!r}", "Fill the blank, or mark the row as lost."),
    )
    for settled, forbidden, what, remedy in contradictions:
        for following in later if settled.any() else ():
            after = indicator(table, following.outcome, rows[settled], NOT_SURVIVAL)
            after.refuse(np.isin(after.values, forbidden), what, remedy + NOT_SURVIVAL)
    return event, ended, blank
