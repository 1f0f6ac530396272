"""Reads a column of times or dates, and one of statuses, as when and how each row's follow-up ended."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from datetime import date, timedelta
from typing import Annotated, Any, Self

import numpy as np
import pandas as pd
import pydantic

from tmlekit._base.arrays import Floats, Name
from tmlekit._base.errors import DataError, OptionError, did_you_mean, listing
from tmlekit.data.calendar import elapsed, onto, read_clock, require_one_clock, unit_of
from tmlekit.data.event_times import EventTimes, without_rounding_errors
from tmlekit.data.miscoded_times import refuse_dates_as_numbers, refuse_stand_ins
from tmlekit.data.statuses import LOST, Several, Statuses, as_tuple
from tmlekit.data.table import Column, Table
from tmlekit.plugin.forms import ColumnName, Refers, TimeColumn
from tmlekit.plugin.options import Options

MOST_HORIZONS = 500

Horizons = Annotated[tuple[pydantic.PositiveFloat, ...], pydantic.Field(min_length=1, max_length=MOST_HORIZONS)]
SomeStatuses = Annotated[Several, Refers("level", of="status")]


class TimeAndStatus(Options):
    """The columns that record follow-up in continuous time. It is the base of the layouts that need them."""

    time: TimeColumn
    """The column that says when follow-up ended: numbers, durations or dates."""
    status: ColumnName
    """The column that says why."""
    horizons: Annotated[Horizons, Refers("numbers")]
    """The times since the origin by which risks are wanted, in the unit of ``time``."""
    event: Annotated[SomeStatuses, pydantic.Field(min_length=1)] = (1,)
    """The status of the event, or a list of those that count as it."""
    censored: SomeStatuses = (0,)
    """The status of a row whose follow-up ended without any event, or a list of them; None if there are none."""
    competing: SomeStatuses = ()
    """The status of an event that rules out the one of interest, or a list of them."""
    or_else: Annotated[Several, Refers("time")] = ()
    """A column that gives the time where ``time`` is blank, such as the last contact; or several, in order."""
    entry: TimeColumn = None
    """The column that says when each row came under observation, if that was after the origin."""
    origin: TimeColumn = None
    """Time zero, when treatment was assigned: a column, or one date for all. For dates it is ``entry`` by default."""
    unit: str | None = None
    """What the times count. Dates are counted in days (the default), weeks, or calendar months or years."""

    def __init__(self, /, time: Name = None, status: Name = None, horizons: Any = None, **options: Any) -> None:
        given = {"time": time, "status": status, "horizons": horizons}
        super().__init__(**{name: value for name, value in given.items() if value is not None}, **options)

    @pydantic.field_validator("horizons", mode="before")
    @classmethod
    def _as_numbers(cls, horizons: Any) -> tuple[Any, ...]:
        values = as_tuple(horizons)
        if any(isinstance(value, date | timedelta | np.datetime64 | np.timedelta64) for value in values):
            raise ValueError("give numbers, which count days (or `unit`) from each row's origin")
        return values

    @pydantic.field_validator("horizons")
    @classmethod
    def _in_order(cls, horizons: tuple[float, ...]) -> tuple[float, ...]:
        return tuple(sorted(set(horizons)))

    @pydantic.model_validator(mode="after")
    def _check(self) -> Self:
        for option in ("time", "status", "entry", "origin"):
            value = getattr(self, option)
            if value is pd.NA or (not pd.api.types.is_scalar(value) and value is not None):
                raise OptionError(f"`{option}` is the name of one column, not a {type(value).__name__}.")
        _ = self.statuses
        if not all(pd.api.types.is_scalar(name) and not pd.isna(name) for name in self.or_else):
            raise OptionError("`or_else` is the name of a column, or a list of names.")
        if len(set(self.columns)) < len(self.columns):
            raise OptionError("The time, status and entry must be different columns.")
        return self

    @property
    def columns(self) -> list[Name]:
        """The columns that make up the outcome."""
        return [name for name in (self.time, *self.or_else, self.status, self.entry) if name is not None]

    @property
    def statuses(self) -> Statuses:
        """What each status means."""
        return Statuses(**{role: getattr(self, role) for role in self.model_fields_set & set(Statuses.model_fields)})

    def read(self, table: Table) -> EventTimes:
        """Check the columns against each other, and count each time from its origin.

        Parameters
        ----------
        table
            The user's data.
        """
        return _read(table, self)


def _read(table: Table, outcome: TimeAndStatus) -> EventTimes:
    """Check the columns of a time to an event against each other."""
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

    late = entry if entry is not None and entry.any() else None
    return EventTimes(exit, ending, late, unit, competing, outcome.event, outcome.time, outcome.status)


def _exits(table: Table, outcome: TimeAndStatus) -> Column:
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


def _origin(table: Table, outcome: TimeAndStatus, exits: Column, entries: Column | None) -> Column | None:
    """Time zero for each row, or one for all; None if the times are already counted from it."""
    if outcome.origin is None:
        if exits.clock == "dates" and entries is None:
            raise DataError(
                f"The time {exits.name!r} holds dates, so say when follow-up starts: give it an `origin`, "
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
