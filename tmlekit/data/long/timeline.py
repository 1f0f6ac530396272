"""When each row of a long table was recorded, and when and how each person's follow-up ended."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tmlekit._base.arrays import Floats, Indices, Name
from tmlekit._base.errors import DataError, listing
from tmlekit.data.calendar import elapsed, onto, read_clock, require_one_clock, unit_of
from tmlekit.data.followup import indicator
from tmlekit.data.long.people import ABSENT, LongRoles, People
from tmlekit.data.miscoded_times import refuse_dates_as_numbers, refuse_stand_ins
from tmlekit.data.statuses import COMPETING, EVENT, LOST, Statuses
from tmlekit.data.table import Column, Table

DECIMALS = 9  # kept of a time, so that 0.1 + 0.2 falls on 0.3


@dataclass(frozen=True)
class Clocks:
    """The arguments of ``widen`` that say where times and statuses are found."""

    origin: Name | None
    end: Name | None
    stop: Name | None
    statuses: dict[str, Any]
    """``event``, ``censored`` and ``competing``, if they were given."""
    censor_skipped: bool
    unit: str | None


@dataclass(frozen=True, eq=False)
class Timeline:
    """Every time is counted from the person's own origin."""

    time: Floats
    """When each row's values were recorded, shape (rows,)."""
    until: Floats
    """Until when they are known to hold: the row's stop, or else its time."""
    exit: Floats
    """When each person's follow-up ended, shape (people,); infinite if the table does not say."""
    ending: Indices
    """``LOST``, ``EVENT`` or ``COMPETING``."""
    notes: list[str]


def read_timeline(people: People, long: LongRoles, clocks: Clocks, bounds: Floats) -> Timeline:
    """Read the times of the visits, and each person's exit from ``end`` or from start and stop rows."""
    table, notes = people.table, []
    visits = read_clock(table, long.time, "time")
    visits.refuse_gaps("time")
    unit = unit_of(visits, clocks.unit)
    counted = f"Time is counted in {unit}"
    origin = np.zeros(len(people))
    if clocks.origin is not None:
        origins = _on_the_clock_of(visits, table, clocks.origin, "origin")
        refuse_dates_as_numbers(origins, visits, unit)
        origin = origins.values[_rows_that_give(people, clocks.origin, "origin")]
    elif visits.values.min() > bounds[0]:
        refuse_dates_as_numbers(visits, visits, unit)
    if clocks.origin is None and visits.clock == "dates":
        origin += np.inf
        np.minimum.at(origin, people.of_row, visits.values)
        notes.append(f"{counted} from each person's first row. To start elsewhere, give an `origin`.")
    elif unit is not None:
        notes.append(f"{counted}.")

    def since(origins: Floats, times: Floats) -> Floats:
        return np.round(onto(bounds, elapsed(origins, times, visits.clock, unit)), DECIMALS)

    time = until = since(origin[people.of_row], visits.values)
    exit, ending = np.full(len(people), np.inf), np.full(len(people), LOST)
    if clocks.end is not None:
        ends = _at(_on_the_clock_of(visits, table, clocks.end, "end"), _rows_that_give(people, clocks.end, "end"))
        refuse_stand_ins(ends)
        exit = since(origin, ends.values)
        if long.survival:
            ending = _endings(people, long, clocks, notes)
    elif clocks.stop is not None:
        stops = _on_the_clock_of(visits, table, clocks.stop, "stop")
        stops.refuse_gaps("stop")
        refuse_stand_ins(stops)
        until = since(origin[people.of_row], stops.values)
        stops.refuse(until <= time, f"a stop that is not after the start in {long.time!r}", "Correct or remove these.")
        by_row = _endings(people, long, clocks, notes) if long.survival else np.full(len(time), LOST)
        last = _last_intervals(people, time, until, by_row, clocks.censor_skipped, notes)
        exit, ending = until[last], by_row[last]
    return Timeline(time, until, exit, ending, notes)


def _rows_that_give(people: People, name: Name, role: str) -> Indices:
    remedy = f"Each person has one {role}. For rows that each have an interval and a status, name the `stop`."
    rows = people.fixed_rows(name, remedy)
    people.refuse(rows == ABSENT, f"have no value of {name!r}", f"Every person needs their {role}.")
    return rows


def _on_the_clock_of(visits: Column, table: Table, name: Name, role: str) -> Column:
    other = read_clock(table, name, role)
    require_one_clock(visits, other)
    return other


def _endings(people: People, long: LongRoles, clocks: Clocks, notes: list[str]) -> Indices:
    """What happened at each person's ``end``, or at each row's ``stop``."""
    table = people.table

    def rows_of(name: Name) -> Indices:
        return table.rows if clocks.end is None else _rows_that_give(people, name, "status")

    endings, competing = Statuses(**clocks.statuses).read(_at(table.column(long.outcome), rows_of(long.outcome)))
    if clocks.statuses.get("competing") and not competing:
        raise DataError(
            f"`competing` is {clocks.statuses['competing']!r}, which is neither a column nor a status in "
            f"{long.outcome!r}. Correct it, or leave it out."
        )
    if competing:
        notes.append(f"A status of {listing(competing)} in {long.outcome!r} competes with the event.")
    if long.competing is not None:
        other = _at(indicator(table, long.competing, table.rows), rows_of(long.competing))
        other.refuse(np.isnan(other.values) & (endings == LOST), "a gap", "Fill these in with 0 or 1.")
        other.refuse((other.values == 1) & (endings == EVENT), f"a 1 together with {long.outcome!r}", "Keep the first.")
        endings[other.values == 1] = COMPETING
    return endings


def _at(column: Column, rows: Indices) -> Column:
    return replace(column, values=column.values[rows], rows=rows)


def _last_intervals(
    people: People, start: Floats, stop: Floats, ending: Indices, censor_skipped: bool, notes: list[str]
) -> Indices:
    """The row that ends each person's follow-up: their first with an event or a break after it, or else their last."""
    order = np.lexsort((start, people.of_row))
    person = people.of_row[order]
    has_next = np.append(person[1:] == person[:-1], False)
    wait = np.append(start[order][1:] - stop[order][:-1], 0) * has_next
    people.refuse(
        people.with_any(order[wait < 0]), "have rows that overlap in time", "Let each start at the last stop."
    )
    is_final = ~has_next | (wait > 0) | (ending[order] != LOST)
    first = is_final.nonzero()[0][np.unique(person[is_final], return_index=True)[1]]
    breaks = (wait[first] > 0) & (ending[order[first]] == LOST)
    if not censor_skipped:
        remedy = "An event then would not have been seen. Add the rows, or pass skipped='censor'."
        people.refuse(breaks, "have time between one row's stop and the next row's start", remedy)
    if breaks.any():
        notes.append(f"People who count as lost where their rows first break off: {np.count_nonzero(breaks):,}.")
    return np.asarray(order[first])
