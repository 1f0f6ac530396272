"""Visits on a schedule that everybody shares: each distinct time is a step."""

from typing import Any

import numpy as np

from tmlekit._base.arrays import Floats, Indices, Name
from tmlekit._base.errors import DataError, listing
from tmlekit.data.followup import indicator
from tmlekit.data.long.people import ABSENT, MOST_TIMES, MOST_VISITS, LongRoles, People

IRREGULAR = "For visits on irregular days, pass a `grid`."


def on_schedule(people: People, long: LongRoles, censor_skipped: bool) -> dict[str, Any]:
    """Add each step's columns to the wide table, and give their roles."""
    table, rows = people.table, _visits(people, long.time)

    def status(name: Name | None, otherwise: float) -> Floats:
        values = np.full(len(table.rows), otherwise) if name is None else indicator(table, name, table.rows).values
        return np.append(values, np.nan)[rows]

    staying = status(long.observed, 1)
    goes_on = staying == 1
    if long.survival:
        goes_on &= (status(long.outcome, 0) == 0) & (status(long.competing, 0) != 1)
    # Still followed and free of events after a step, but without a row at the next.
    vanishes = np.logical_and.accumulate(goes_on, axis=1)[:, :-1] & (rows[:, 1:] == ABSENT)
    gone = np.logical_or.accumulate(np.pad(vanishes, ((0, 0), (1, 0))), axis=1)
    if not censor_skipped:
        remedy = f"Add the rows, with gaps where covariates were not measured, or pass skipped='censor'. {IRREGULAR}"
        people.refuse((gone & (rows != ABSENT)).any(axis=1), f"skip a value of {long.time!r} and then return", remedy)
    rows[gone] = ABSENT

    for name in long.covariates:
        remedy = "It must be fixed at baseline; a covariate that changes belongs in `time_varying`."
        if name not in people.columns:
            people.columns[name] = people.values(name, people.fixed_rows(name, remedy))
    count = rows.shape[1]
    by_covariate = [people.spread(name, rows) for name in long.time_varying]
    roles: dict[str, Any] = {
        "time_varying": [[names[step] for names in by_covariate] for step in range(count)],
        "treatment": people.spread(long.treatment, rows),
    }
    if long.survival:
        roles["outcome"] = people.spread(long.outcome, rows)
    else:
        roles["outcome"] = people.spread(long.outcome, rows[:, -1:], first=count)[0]
    if long.competing is not None:
        roles["competing"] = people.spread(long.competing, rows)
    if not long.survival:
        staying[:, :-1][vanishes] = 0
    elif vanishes.any():
        # Their last outcome is known, and to discard it while keeping the events would overstate the risk.
        present = np.logical_and.accumulate(np.pad(goes_on[:, :-1], ((0, 0), (1, 0)), constant_values=True), axis=1)
        attended = (present & ~gone).astype(int)
        roles["attended"] = [
            people.add(f"attended_{step + 1}", attended[:, step]) if step and vanishes[:, step - 1].any() else None
            for step in range(count)
        ]
    if long.observed is not None or (vanishes.any() and not long.survival):
        staying[gone] = 0
        roles["observed"] = [people.add(f"observed_{step + 1}", staying[:, step]) for step in range(count)]
    return roles


def _visits(people: People, time: Name) -> Indices:
    """The row of each person at each step."""
    when, table_rows = people.table.column(time), people.table.rows
    when.refuse_gaps("time")
    if when.labels is not None and not when.is_ordered:
        raise DataError(
            f"Column {time!r} holds text, whose order is unknown: {listing(when.labels)}. "
            "Convert it to numbers, dates or an ordered categorical."
        )
    times, step = np.unique(when.values, return_inverse=True)
    if len(times) > MOST_TIMES or len(people) * len(times) > MOST_VISITS:
        raise DataError(
            f"Column {time!r} has {len(times):,} values for {len(people):,} people; the limits are {MOST_TIMES:,} "
            f"times and {MOST_VISITS:,} visits. {IRREGULAR}"
        )
    rows = np.full((len(people), len(times)), ABSENT)
    rows[people.of_row, step] = table_rows
    twice = people.with_any(rows[people.of_row, step] != table_rows)
    people.refuse(twice, f"have more than one row for a value of {time!r}", "Keep one row for each visit.")
    remedy = f"Count time from each person's own start, on a schedule that everybody shares. {IRREGULAR}"
    people.refuse(rows[:, 0] == ABSENT, f"have no row at the first value of {time!r}", remedy)
    return rows
