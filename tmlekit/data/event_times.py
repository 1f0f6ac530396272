"""Reads when and how each row's follow-up ended."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from tmlekit._base.arrays import Floats, Indices, Mask
from tmlekit._base.errors import DataError, OptionError, did_you_mean, listing
from tmlekit.data.statuses import COMPETING as COMPETING
from tmlekit.data.statuses import EVENT as EVENT
from tmlekit.data.statuses import LOST as LOST
from tmlekit.data.table import Column, Table
from tmlekit.data.time_to_event import DAYS_IN, TimeToEvent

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
    exits = read_clock(table, outcome.time, "time", outcome.or_else)
    entries = None if outcome.entry is None else read_clock(table, outcome.entry, "entry")
    origin, unit = _origin(table, outcome, exits, entries), outcome.unit
    if exits.clock is not None:
        unit = unit or "days"
        if unit not in DAYS_IN:
            raise OptionError(f"Dates and durations cannot be counted in {unit!r}. {did_you_mean(unit, DAYS_IN)}")
    days = 1.0 if exits.clock is None else DAYS_IN[str(unit)]
    ending, competing = outcome.statuses.read(table.column(outcome.status))

    exit, entry = without_rounding_errors((exits.values - origin) / days), None
    if entries is not None:
        entry = without_rounding_errors((entries.values - origin) / days)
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


def read_clock(table: Table, name: Any, role: str, or_else: tuple[Any, ...] = ()) -> Column:
    """A column of times without gaps: numbers as they are, and dates or durations in days."""
    column = table.column(name)
    if column.labels is not None:
        if not all(isinstance(label, int | float) for label in column.labels):
            raise DataError(f"The {role} {name!r} must hold numbers, durations or dates, not {listing(column.labels)}.")
        column = Column(name, column.relabel(column.labels), column.rows)
    for other in or_else:
        column = Column(
            name,
            np.where(np.isnan(column.values), table.column(other).values, column.values),
            column.rows,
            clock=column.clock,
        )
    column.refuse_gaps(role)
    return column


def _origin(table: Table, outcome: TimeToEvent, exits: Column, entries: Column | None) -> Floats:
    """Time zero for each row, on the clock of the exits."""
    origin = entries if exits.clock == "dates" else None
    if outcome.origin is not None:
        if outcome.origin in table.names:
            origin = read_clock(table, outcome.origin, "origin")
        elif (origin := Table({"origin": [outcome.origin]}).column("origin")).clock != "dates":
            hint = did_you_mean(outcome.origin, table.names)
            raise DataError(f"The origin {outcome.origin!r} is neither a column nor a date. {hint}")
    if origin is None and exits.clock == "dates":
        raise DataError(
            f"The time {exits.name!r} holds dates, so say when follow-up starts: give tk.TimeToEvent an `origin`, "
            "which is a column of dates or one date for all."
        )
    for other in (entries, origin):
        if other is not None and other.clock != exits.clock:
            raise DataError(
                f"{exits.name!r} holds {exits.clock or 'numbers'}, but {other.name!r} holds "
                f"{other.clock or 'numbers'}. The time, the entry and the origin must be of one kind."
            )
    return np.zeros(1) if origin is None else origin.values
