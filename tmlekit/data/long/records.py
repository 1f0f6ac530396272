"""What a long table had on record for each person at given times."""

from dataclasses import dataclass

import numpy as np

from tmlekit._base.arrays import Floats, Indices, Name
from tmlekit.data.long.people import ABSENT, People
from tmlekit.data.long.timeline import DECIMALS, Timeline


@dataclass(frozen=True, eq=False)
class Records:
    """Looks up what was on record at given times."""

    people: People
    timeline: Timeline

    def latest(self, name: Name, times: Floats, recorded: Floats | None = None) -> Indices:
        """Each person's last row that gives this column at or before each time, shape (people, times)."""
        people, values = self.people, self.people.table.column(name).values
        recorded = self.timeline.time if recorded is None else recorded
        given = self.in_order(name, recorded)
        given = given[recorded[given] <= times[-1]]
        person, when = people.of_row[given], recorded[given]
        clashes = (np.diff(person) == 0) & (np.diff(when) == 0) & (values[given][1:] != values[given][:-1])
        people.refuse(people.with_any(given[1:][clashes]), f"have two values of {name!r} at one time", "Keep one.")
        # A row serves every time from the first that is not before it, until a later row takes over.
        place = np.full((len(people), len(times)), ABSENT)
        np.maximum.at(place, (person, np.searchsorted(times, when)), np.arange(len(given)))
        return np.append(given, ABSENT)[np.maximum.accumulate(place, axis=1)]

    def in_order(self, name: Name, recorded: Floats) -> Indices:
        """The rows that give a column during follow-up, by person and then by time."""
        person = self.people.of_row
        is_given = ~np.isnan(self.people.table.column(name).values)
        given = (is_given & (recorded <= self.timeline.exit[person])).nonzero()[0]
        return given[np.lexsort((recorded[given], person[given]))]

    def age(self, rows: Indices, times: Floats) -> Floats:
        """How long ago each of these rows was last known to hold; NaN where there is none."""
        ages: Floats = np.maximum(times - np.append(self.timeline.until, np.nan)[rows], 0)
        return ages.round(DECIMALS)

    def changes(self, name: Name, start: float, end: float) -> int:
        """How often a column changes from one of a person's rows to the next, between two times and before the exit."""
        rows = self.in_order(name, self.timeline.time)
        person, time = self.people.of_row[rows], self.timeline.time[rows]
        differs = (np.diff(person) == 0) & (np.diff(self.people.table.column(name).values[rows]) != 0)
        is_within = (time > start) & (time < np.minimum(end, self.timeline.exit[person]))
        return int(np.count_nonzero(differs & is_within[1:]))
