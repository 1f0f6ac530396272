"""When and how each row's follow-up ended, as plain data."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from tmlekit._base.arrays import Floats, Indices, Mask, Name
from tmlekit.data.statuses import LOST

LAST_ROWS = 10
KEPT_BITS = 40  # of a time, so that 0.1 + 0.2 ties with 0.3


@dataclass(frozen=True, eq=False)
class EventTimes:
    """Each row's follow-up, in time since the origin. It is at risk after its entry, up to and including its exit."""

    exit: Floats
    """When each row left."""
    ending: Indices
    """Why, as a ``tk.Ending``. At one time, events come before losses."""
    entry: Floats | None
    """None if every row entered at the origin. An entry of 0 includes the origin itself."""
    unit: str | None
    """What the times count, if that is known."""
    competing: tuple[Any, ...]
    """The statuses that compete."""
    event: tuple[Any, ...]
    """The statuses that are the event."""
    time_column: Name
    """The column that says when."""
    status_column: Name
    """The column that says why."""

    @property
    def event_in_words(self) -> str:
        """Such as "status = stroke"."""
        return f"{self.status_column} = {' or '.join(map(str, self.event))}"

    def named(self, time: float) -> str:
        """Such as "5 years", or "time 5".

        Parameters
        ----------
        time
            Since the origin.
        """
        if self.unit is None:
            return f"time {time:g}"
        return f"{time:g} {self.unit.removesuffix('s') if time == 1 else self.unit}"

    def runs_out_by_events(self, among: Mask, time: float) -> bool:
        """Whether few of some rows reach a time only because of events: none of the last to leave was lost.

        Parameters
        ----------
        among, time
            The rows, and the time.
        """
        exits, endings = self.exit[among], self.ending[among]
        if np.count_nonzero(exits >= time) >= LAST_ROWS:
            return False
        last = exits >= np.sort(exits)[-LAST_ROWS:][0]
        return not (last & (endings == LOST)).any()

    def at_risk(self, times: Any, among: Mask) -> Indices:
        """How many of some rows are at risk at each of some times.

        Parameters
        ----------
        times, among
            The times, and the rows.
        """
        times = without_rounding_errors(times)
        left = np.searchsorted(np.sort(self.exit[among]), times)
        if self.entry is None:
            return np.asarray(np.count_nonzero(among) - left)
        entries = np.sort(self.entry[among])
        return np.asarray(np.maximum(np.searchsorted(entries, times), np.count_nonzero(entries == 0)) - left)

    def expected(self, ending: int) -> Floats:
        """How many such endings each row's time at risk would bring, by Nelson and Aalen's estimate from all rows.

        Parameters
        ----------
        ending
            A ``tk.Ending``.
        """
        moments = np.sort(self.exit[self.ending == ending])
        so_far = np.append(0, np.cumsum(1 / self.at_risk(moments, np.ones(len(self.exit), dtype=bool))))
        accrued = so_far[np.searchsorted(moments, self.exit, side="right")]
        return accrued if self.entry is None else accrued - so_far[np.searchsorted(moments, self.entry, side="right")]

    def ended_by(self, time: float, ending: int) -> Mask:
        """Who is known to have had an event by a time; or to have been lost before it.

        Parameters
        ----------
        time, ending
            The time, and a ``tk.Ending``.
        """
        time = float(without_rounding_errors(time))
        return np.asarray((self.ending == ending) & (self.exit < time if ending == LOST else self.exit <= time))


def without_rounding_errors(times: Any) -> Floats:
    """Times in which those that differ only by the rounding of arithmetic are tied.

    Parameters
    ----------
    times
        One or several.
    """
    fractions, exponents = np.frexp(times)
    return np.asarray(np.ldexp(np.rint(fractions * 2.0**KEPT_BITS), exponents - KEPT_BITS))
