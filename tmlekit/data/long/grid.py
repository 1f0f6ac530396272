"""Visits on irregular days, laid on a grid. A step sees only what was recorded by its start."""

from collections.abc import Iterator, Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from tmlekit._base.arrays import Floats, Indices, Name
from tmlekit._base.errors import OptionError, did_you_mean
from tmlekit.data.long.course import (
    Course,
    add_follow_up,
    count_by_step,
    course_of_events,
    course_to_the_end,
    refuse_empty_steps,
)
from tmlekit.data.long.people import ABSENT, MOST_TIMES, MOST_VISITS, LongRoles, People
from tmlekit.data.long.records import Records
from tmlekit.data.long.report import GridReport
from tmlekit.data.long.timeline import DECIMALS, Timeline


def read_grid(grid: Any, people: int) -> Floats:
    """The start of the first step, and then the end of each."""
    times = list(grid[: MOST_TIMES + 2] if isinstance(grid, range) else grid) if np.iterable(grid) else []
    if len(times) < 2 or not all(_is_number(time) for time in times):
        raise OptionError(
            "`grid` lists the times at which steps start and end, such as [0, 365, 730]. They are numbers in the "
            "unit of `time`, or in `unit` (days by default) if that holds dates."
        )
    if len(times) > MOST_TIMES + 1 or people * (len(times) - 1) > MOST_VISITS:
        raise OptionError(f"`grid` is too fine: the limits are {MOST_TIMES:,} steps and {MOST_VISITS:,} person-steps.")
    bounds = np.round(np.array(times, dtype=float), DECIMALS)
    if not (np.isfinite(bounds).all() and (np.diff(bounds) > 0).all()):
        raise OptionError("The times of `grid` must be finite, and each later than the one before.")
    return bounds


def read_carry(carry: Any, names: list[Name], optional: list[Name]) -> dict[Name, float]:
    """For each of these columns, the longest time for which a value is carried forward."""
    if carry is not None and not isinstance(carry, Mapping):
        carry = dict.fromkeys(names, carry)
    limits = {**dict.fromkeys(optional, np.inf), **(carry or {})}
    for name in names:
        if not _is_number(limits.get(name)) or not limits[name] >= 0:
            raise OptionError(
                f"Say for how long a value of {name!r} still holds, with `carry`: a number in the unit of `grid`, or "
                "a table with one for each column. It may be 0, or inf for no limit."
            )
    for name in limits.keys() - set(names):
        raise OptionError(f"`carry` names {name!r}, which is never carried forward. {did_you_mean(name, names)}")
    return limits


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool | np.timedelta64)


def on_grid(
    people: People, long: LongRoles, timeline: Timeline, bounds: Floats, carry: Any
) -> tuple[dict[str, Any], GridReport]:
    """Add each step's columns to the wide table. Gives their roles, and a report."""
    records, starts, notes = Records(people, timeline), bounds[:-1], list(timeline.notes)
    remedy = "Check that all times are in one unit. If they are, remove these people."
    people.refuse(timeline.exit < starts[0], f"end their follow-up before the grid starts at {starts[0]:g}", remedy)
    changes = records.changes(long.treatment, bounds[0], bounds[-1])
    carried = [*long.time_varying, long.treatment, *([] if long.survival else [long.outcome])]
    limits = read_carry(carry, carried, optional=[] if changes else [long.treatment])

    rows, ages = {}, {}
    for name in (*long.time_varying, long.treatment):
        latest = records.latest(name, starts)
        ages[name] = records.age(latest, starts)
        rows[name] = np.where(ages[name] <= limits[name], latest, ABSENT)
    people.refuse(
        rows[long.treatment][:, 0] == ABSENT,
        f"have no value of {long.treatment!r} in force when the grid starts at {starts[0]:g}",
        "Count time from each person's own start, with `origin`, or add a row for the start.",
    )
    if not changes:
        notes.append(f"Nobody's {long.treatment!r} changes, so it is a single treatment, given at the start.")
        rows[long.treatment], ages[long.treatment] = rows[long.treatment][:, :1], ages[long.treatment][:, :1]
    is_known = np.logical_and.accumulate(rows[long.treatment] != ABSENT, axis=1)

    if long.survival:
        course = course_of_events(timeline, bounds, is_known)
    else:
        final = _final_rows(records, long.outcome, bounds, limits[long.outcome])
        course = course_to_the_end(timeline, bounds, is_known, final != ABSENT)
    refuse_empty_steps(course, timeline, bounds, long)

    for name in long.covariates:
        if name not in people.columns:
            baseline = records.latest(name, starts[:1])[:, 0]
            people.copy(name, baseline)
            if gaps := np.count_nonzero(baseline == ABSENT):
                notes.append(f"People with no value of {name!r} by the start, which leaves a gap: {gaps:,}.")
    needed = {name: course.at_risk[:, : own.shape[1]] for name, own in rows.items()}
    names = {name: people.spread(name, np.where(needed[name], own, ABSENT)) for name, own in rows.items()}
    roles: dict[str, Any] = {
        "time_varying": [[names[name][step] for name in long.time_varying] for step in range(len(starts))],
        "treatment": names[long.treatment] if changes else names[long.treatment][0],
        **add_follow_up(people, long, course),
    }
    if long.survival:
        roles["grid"] = bounds.tolist()
    else:
        roles["outcome"] = people.spread(
            long.outcome, np.where(course.observed[:, -1], final, ABSENT)[:, None], len(starts)
        )[0]

    notes += _left_out(records, long.treatment, rows[long.treatment], course, bounds)
    values = {name: _carried(ages[name][needed[name]], limits[name]) for name in rows}
    return roles, GridReport(
        count_by_step(course, bounds), pd.DataFrame.from_dict(values, orient="index"), tuple(notes)
    )


def _final_rows(records: Records, outcome: Name, bounds: Floats, limit: float) -> Indices:
    """Each person's latest outcome within the last step. One from before it could not reflect the last treatment."""
    recorded = records.timeline.until
    rows = records.latest(outcome, bounds[-1:], recorded)[:, 0]
    is_usable = (np.append(recorded, np.nan)[rows] > bounds[-2]) & (records.age(rows, bounds[-1:]) <= limit)
    return np.where(is_usable, rows, ABSENT)


def _carried(ages: Floats, limit: float) -> dict[str, float]:
    """What became of one column, given the age of the latest value wherever one was needed."""
    used = ages[ages <= limit]
    return {
        "needed": len(ages),
        "carried": int(np.count_nonzero(used)),
        "longest_carry": float(used.max(initial=0)),
        "gaps": len(ages) - len(used),
    }


def _left_out(records: Records, treatment: Name, rows: Indices, course: Course, bounds: Floats) -> Iterator[str]:
    """Notes on what the table holds and the grid does not."""
    timeline, person = records.timeline, records.people.of_row
    if late := np.count_nonzero(timeline.time > timeline.exit[person]):
        yield f"Rows from after a person's follow-up had ended, which are not used: {late:,}."
    if rows.shape[1] == 1:
        return
    still_followed = timeline.exit[:, None] > bounds[:-1]
    if lapsed := np.count_nonzero(
        (course.at_risk[:, :-1] & ~course.at_risk[:, 1:] & still_followed[:, 1:]).any(axis=1)
    ):
        yield f"People who count as lost from the first step at which their {treatment!r} is too old: {lapsed:,}."
    values = records.people.table.column(treatment).values[rows]
    on_grid = np.count_nonzero((values[:, 1:] != values[:, :-1]) & course.at_risk[:, 1:])
    in_rows = records.changes(treatment, bounds[0], bounds[-1])
    yield f"Changes of {treatment!r}: {in_rows:,} in the rows, and {on_grid:,} on the grid, each from the next step."
