"""Reads when and how each row's follow-up ended."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tmlekit._base.arrays import Floats, Indices, Mask
from tmlekit._base.errors import DataError, did_you_mean, listing
from tmlekit.data.calendar import elapsed, onto, read_clock, require_one_clock, unit_of
from tmlekit.data.miscoded_times import refuse_dates_as_numbers, refuse_stand_ins
from tmlekit.data.statuses import COMPETING as COMPETING
from tmlekit.data.statuses import EVENT as EVENT
from tmlekit.data.statuses import LOST as LOST
from tmlekit.data.table import Column, Table
from tmlekit.data.time_to_event import TimeToEvent

LAST_ROWS = 10
KEPT_BITS = 40  # of a time, so that 0.1 + 0.2 ties with 0.3


@dataclass(frozen=True, eq=False)
class EventTimes:
    """Each row's follow-up, in time since the origin. It is at risk after its entry, up to and including its exit."""

    exit: Floats
    ending: Indices
    """``LOST``, ``EVENT`` or ``COMPETING``. At one time, events come before losses."""
    entry: Floats | None
    """None if every row entered at the origin. An entry of 0 includes the origin itself."""
    unit: str | None
    """What the times count, if that is known."""
    competing: tuple[Any, ...]
    """The statuses that compete."""

    def named(self, time: float) -> str:
        """Such as "5 years", or "time 5"."""
        if self.unit is None:
            return f"time {time:g}"
        return f"{time:g} {self.unit.removesuffix('s') if time == 1 else self.unit}"

    def runs_out_by_events(self, among: Mask, time: float) -> bool:
        """Whether few of some rows reach a time only because of events: none of the last to leave was lost."""
        exits, endings = self.exit[among], self.ending[among]
        if np.count_nonzero(exits >= time) >= LAST_ROWS:
            return False
        last = exits >= np.sort(exits)[-LAST_ROWS:][0]
        return not (last & (endings == LOST)).any()

    def at_risk(self, times: Any, among: Mask) -> Indices:
        """How many of some rows are at risk at each of these times."""
        times = without_rounding_errors(times)
        left = np.searchsorted(np.sort(self.exit[among]), times)
        if self.entry is None:
            return np.asarray(np.count_nonzero(among) - left)
        entries = np.sort(self.entry[among])
        return np.asarray(np.maximum(np.searchsorted(entries, times), np.count_nonzero(entries == 0)) - left)

    def accrued_hazard(self, ending: int) -> Floats:
        """The Nelson-Aalen hazard of an ending, among all rows, over each row's time at risk."""
        moments = np.sort(self.exit[self.ending == ending])
        hazard = np.append(0, np.cumsum(1 / self.at_risk(moments, np.ones(len(self.exit), dtype=bool))))
        accrued = hazard[np.searchsorted(moments, self.exit, side="right")]
        return accrued if self.entry is None else accrued - hazard[np.searchsorted(moments, self.entry, side="right")]

    def ended_by(self, time: float, ending: int) -> Mask:
        """Who is known to have had an event by a time; or for ``LOST``, to have been lost before it."""
        time = float(without_rounding_errors(time))
        return np.asarray((self.ending == ending) & (self.exit < time if ending == LOST else self.exit <= time))


def without_rounding_errors(times: Any) -> Floats:
    """Times in which those that differ only by the rounding of arithmetic are tied."""
    fractions, exponents = np.frexp(times)
    return np.asarray(np.ldexp(np.rint(fractions * 2.0**KEPT_BITS), exponents - KEPT_BITS))


def read_event_times(table: Table, outcome: TimeToEvent) -> EventTimes:
    """Check the columns of a time to an event against each other, and against the horizons."""
    exits, entries = _exits(table, outcome), _required(table, outcome.entry, "entry")
    origin, unit = _origin(table, outcome, exits, entries), unit_of(exits, outcome.unit)
    for starts in (origin, entries):
        if starts is not None:
            require_one_clock(exits, starts)
            refuse_dates_as_numbers(starts, exits, unit)
    ending, competing = outcome.statuses.read(table.column(outcome.status))

    def since_origin(column: Column) -> Floats:
        times = elapsed(np.zeros(1) if origin is None else origin.values, column.values, column.clock, unit)
        return without_rounding_errors(onto(outcome.horizons, times))

    exit, entry = since_origin(exits), None
    if entries is not None:
        entry = since_origin(entries)
        entries.refuse(entry > exit, f"an entry after the exit in {exits.name!r}", "Correct these, or remove the rows.")
        entries.refuse(entry < 0, "a negative time", "A row that was followed from the origin has an entry of 0.")
        entries.refuse(
            (entry == exit) & (entry > 0) & (ending != LOST),
            "an entry at the very time of the row's event",
            "A row is at risk only after it enters. Move these entries a little earlier, or remove the rows.",
        )
    exits.refuse(
        exit < 0, "a negative time", "Follow-up cannot end before its origin. Correct these, or remove the rows."
    )

    times = EventTimes(exit, ending, entry if entry is not None and entry.any() else None, unit, competing)
    last, in_unit = outcome.horizons[-1], f" {unit}" if unit else ""
    if without_rounding_errors(last) > exit.max():
        raise DataError(
            f"The horizon {last:g} is beyond everybody's follow-up, which ends at {exit.max():g}{in_unit}. "
            f"Choose horizons within it, in the same unit."
        )
    if not times.ended_by(last, EVENT).any():
        first = exit[ending == EVENT].min()
        raise DataError(
            f"Nobody has the event by the last horizon, {last:g}: the first is at {first:g}{in_unit}. "
            "Choose a later horizon, in the same unit."
        )
    return times


def _exits(table: Table, outcome: TimeToEvent) -> Column:
    """Each row's time, from the first column that gives one."""
    exits = read_clock(table, outcome.time, "time")
    refuse_stand_ins(exits)
    for name in outcome.or_else:
        other, is_blank = read_clock(table, name, "time"), np.isnan(exits.values)
        other = replace(other, values=np.where(is_blank, other.values, np.nan))
        if is_blank.all():
            exits = other
        elif not np.isnan(other.values).all():
            require_one_clock(exits, other)
            exits = replace(exits, values=np.where(is_blank, other.values, exits.values))
        refuse_stand_ins(other)
    remedy = "Every row needs its time. Name a column that gives it, such as the last contact, with `or_else`."
    if outcome.or_else:
        remedy = f"It is blank in {listing(outcome.or_else)} too. Fill these in or remove the rows."
    exits.refuse(np.isnan(exits.values), "a gap", remedy)
    return exits


def _required(table: Table, name: Any, role: str) -> Column | None:
    if name is None:
        return None
    column = read_clock(table, name, role)
    column.refuse_gaps(role)
    return column


def _origin(table: Table, outcome: TimeToEvent, exits: Column, entries: Column | None) -> Column | None:
    """Time zero for each row, or one for all; None if the times are already counted from it."""
    if outcome.origin is None:
        if exits.clock == "dates" and entries is None:
            raise DataError(
                f"The time {exits.name!r} holds dates, so say when follow-up starts: give tk.TimeToEvent an `origin`, "
                "which is a column of dates or one date for all."
            )
        return entries if exits.clock == "dates" else None
    if outcome.origin in table.names:
        return _required(table, outcome.origin, "origin")
    with suppress(DataError):
        if (origin := read_clock(Table({"origin": [outcome.origin]}), "origin", "origin")).clock == "dates":
            return replace(origin, zone=origin.zone or exits.zone)
    hint = did_you_mean(outcome.origin, table.names)
    raise DataError(f"The origin {outcome.origin!r} is neither a column nor a date. {hint}")
