"""Visits on a schedule that everybody shares: each distinct time is a step."""

import warnings
from typing import Any

import numpy as np

from tmlekit._base.arrays import Floats, Indices, Name
from tmlekit._base.errors import DataError, listing
from tmlekit._base.findings import Finding
from tmlekit.data.calendar import read_clock
from tmlekit.data.followup import indicator
from tmlekit.data.long.people import ABSENT, MOST_TIMES, MOST_VISITS, LongRoles, People
from tmlekit.data.long.report import GridReport
from tmlekit.data.long.step_times import timed_steps
from tmlekit.data.long.timeline import Clocks
from tmlekit.data.table import Column

MANY_EVENTS = 10
IRREGULAR = "For visits on irregular days, pass a `grid`."


def on_schedule(people: People, long: LongRoles, clocks: Clocks) -> tuple[dict[str, Any], GridReport | None]:
    """Add each step's columns to the wide table. Gives their roles, and a report if the steps have times."""
    table, when = people.table, _read_times(people, long.time)
    rows = _visits(people, when)
    treats_at_last = rows.shape[1] == 1 or _recorded(people, long.treatment, rows[:, -1]).size > 0
    is_closed = _is_closed(people, long, rows, treats_at_last)

    def status(name: Name | None, otherwise: float) -> Floats:
        values = np.full(len(table.rows), otherwise) if name is None else indicator(table, name, table.rows).values
        return np.append(values, np.nan)[rows]

    staying = status(long.observed, 1)
    goes_on = staying == 1
    if long.survival:
        is_free = (status(long.outcome, 0) == 0) & (status(long.competing, 0) != 1)
        is_free[:, 0] |= is_closed
        goes_on &= is_free
    # Still followed and free of events after a step, but without a row at the next.
    vanishes = np.logical_and.accumulate(goes_on, axis=1)[:, :-1] & (rows[:, 1:] == ABSENT)
    gone = np.logical_or.accumulate(np.pad(vanishes, ((0, 0), (1, 0))), axis=1)
    if not clocks.censor_skipped:
        remedy = f"Add the rows, with gaps where covariates were not measured, or pass skipped='censor'. {IRREGULAR}"
        people.refuse((gone & (rows != ABSENT)).any(axis=1), f"skip a value of {long.time!r} and then return", remedy)
    rows[gone] = ABSENT

    for name in long.covariates:
        remedy = "It must be fixed at baseline; a covariate that changes belongs in `time_varying`."
        if name not in people.columns:
            people.copy(name, people.fixed_rows(name, remedy))
    # Each step's treatment comes from the visit that starts it, and its outcome from that or from the next.
    starts, ends = (rows[:, :-1], rows[:, 1:]) if is_closed else (rows, rows)
    count = starts.shape[1]
    by_covariate = [people.spread(name, starts) for name in long.time_varying]
    roles: dict[str, Any] = {
        "time_varying": [[names[step] for names in by_covariate] for step in range(count)],
        "treatment": people.spread(long.treatment, starts),
    }
    if not treats_at_last and not is_closed:
        roles["treatment"][-1], roles["time_varying"][-1] = None, []
    if long.survival:
        roles["outcome"] = people.spread(long.outcome, ends)
    else:
        roles["outcome"] = people.spread(long.outcome, ends[:, -1:], first=count)[0]
    if long.competing is not None:
        roles["competing"] = people.spread(long.competing, ends)
    is_lost_in_a_step = is_closed or not long.survival
    if is_lost_in_a_step:
        staying[:, :-1][vanishes] = 0
    elif vanishes.any():
        # Their last outcome is known, and to discard it while keeping the events would overstate the risk.
        present = np.logical_and.accumulate(np.pad(goes_on[:, :-1], ((0, 0), (1, 0)), constant_values=True), axis=1)
        attended = (present & ~gone).astype(int)
        roles["attended"] = [
            people.add(f"attended_{step + 1}", attended[:, step]) if step and vanishes[:, step - 1].any() else None
            for step in range(count)
        ]
    if long.observed is not None or (vanishes.any() and is_lost_in_a_step):
        staying[gone] = 0
        if is_closed:
            staying[staying[:, -1] == 0, -2] = 0
        roles["observed"] = [people.add(f"observed_{step + 1}", staying[:, step]) for step in range(count)]
    report = timed_steps(when, clocks, long.survival, is_closed)
    if report is not None:
        roles["grid"] = [0.0, *report.steps["end"].tolist()]
    return roles, report


def _recorded(people: People, name: Name, rows: Indices) -> Floats:
    values = people.table.column(name).values[rows[rows != ABSENT]]
    return np.asarray(values[~np.isnan(values)])


def _is_closed(people: People, long: LongRoles, rows: Indices, treats_at_last: bool) -> bool:
    """Whether each row's outcome is that of the step before it, so that the last visit starts no step."""
    if not long.survival or rows.shape[1] == 1:
        return not treats_at_last
    if _recorded(people, long.outcome, rows[:, 0]).size == 0:
        return True
    names = [name for name in (long.outcome, long.competing) if name is not None]
    if any(np.isin(rows[:, 0], _rows_with_event(people, name)).any() for name in names):
        return False
    if treats_at_last and np.isin(rows[:, 1], _rows_with_event(people, long.outcome)).sum() >= MANY_EVENTS:
        finding = Finding(
            "visits",
            f"Nobody has {long.outcome!r} on their first row, though many do on their second. Each row is read as "
            "what happened after its visit. If it says what had happened by its visit, leave the outcome blank at the "
            "first visit, or the treatment at the last.",
        )
        warnings.warn(finding.warning(), stacklevel=5)
    return not treats_at_last


def _rows_with_event(people: People, outcome: Name) -> Indices:
    return np.flatnonzero(indicator(people.table, outcome, people.table.rows).values == 1)


def _read_times(people: People, time: Name) -> Column:
    when = people.table.column(time)
    if not when.is_ordered:
        try:
            when = read_clock(people.table, time, "time")
        except DataError:
            if when.labels is None:
                raise
            raise DataError(
                f"Column {time!r} holds text, whose order is unknown: {listing(when.labels)}. "
                "Convert it to numbers, dates or an ordered categorical."
            ) from None
    when.refuse_gaps("time")
    return when


def _visits(people: People, when: Column) -> Indices:
    """The row of each person at each visit."""
    time, table_rows = when.name, people.table.rows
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
