"""Turns the time and the reason of each exit into events and losses at the steps of a grid."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from tmlekit._base.arrays import Floats, Mask, Name
from tmlekit._base.errors import DataError
from tmlekit.data.long.people import LongRoles, People
from tmlekit.data.long.timeline import DECIMALS, Timeline
from tmlekit.data.statuses import COMPETING, EVENT, LOST


@dataclass(frozen=True, eq=False)
class Course:
    """Each person's way through the steps. Every array has shape (people, steps)."""

    at_risk: Mask  # at the step's start
    observed: Mask  # the step's outcome is known
    event: Mask
    competing: Mask

    @property
    def left_between(self) -> Mask:
        """Who got through the step before, and is not there for this one."""
        survived = self.observed & ~self.event & ~self.competing
        return np.pad(survived[:, :-1] & ~self.at_risk[:, 1:], ((0, 0), (1, 0)))


def _present(timeline: Timeline, starts: Floats, is_known: Mask) -> Mask:
    """Who is followed beyond each step's start, with a known treatment. Everybody begins the first."""
    present: Mask = (timeline.exit[:, None] > starts) & is_known
    present[:, 0] = True
    return present


def course_of_events(timeline: Timeline, bounds: Floats, is_known: Mask) -> Course:
    """Whoever is lost in a step's second half counts as having got through it, as in a life table.

    To drop everybody who is lost in a step, while keeping its events, would overstate the risk.
    """
    exit, ending = timeline.exit[:, None], timeline.ending[:, None]
    at_risk = _present(timeline, bounds[:-1], is_known)
    ends = at_risk & (exit <= bounds[1:])
    is_early = exit < np.round((bounds[:-1] + bounds[1:]) / 2, DECIMALS)
    observed = at_risk & ~(ends & (ending == LOST) & is_early)
    return Course(at_risk, observed, ends & (ending == EVENT), ends & (ending == COMPETING))


def course_to_the_end(timeline: Timeline, bounds: Floats, is_known: Mask, has_outcome: Mask) -> Course:
    at_risk = _present(timeline, bounds[:-1], is_known)
    observed = np.column_stack([at_risk[:, 1:], at_risk[:, -1] & has_outcome])
    return Course(at_risk, observed, np.zeros_like(at_risk), np.zeros_like(at_risk))


def refuse_empty_steps(course: Course, timeline: Timeline, bounds: Floats, long: LongRoles) -> None:
    for step in np.flatnonzero(~course.observed.any(axis=0)):
        what = (
            "is followed through" if long.survival or step < len(bounds) - 2 else f"has a value of {long.outcome!r} in"
        )
        last = timeline.exit.max() if np.isfinite(timeline.exit).all() else timeline.time.max()
        raise DataError(
            f"Nobody {what} the step from {bounds[step]:g} to {bounds[step + 1]:g}; follow-up ends at {last:g}. "
            "End the grid earlier or lengthen `carry`, and check that all times are in one unit."
        )
    # Rounding losses to the nearer end of a step must not stretch a curve past the data.
    if (
        long.survival
        and timeline.exit.max() < bounds[-1]
        and (course.observed & ~course.event & ~course.competing)[:, -1].any()
    ):
        raise DataError(
            f"The grid ends at {bounds[-1]:g}, but follow-up ends at {timeline.exit.max():g}. End the grid earlier."
        )


def add_follow_up(people: People, long: LongRoles, course: Course) -> dict[str, Any]:
    """Add the columns that say who is followed, and in a survival analysis who has had an event."""

    def add(name: Name, values: Any, wanted: Mask | None = None) -> list[str | None]:
        return [
            people.add(f"{name}_{step + 1}", column) if wanted is None or wanted[step] else None
            for step, column in enumerate(values.T)
        ]

    roles: dict[str, Any] = {}
    lost = course.at_risk & ~course.observed
    is_gone = np.logical_or.accumulate(lost | course.left_between, axis=1)
    if long.survival:
        for role, name, happens in (
            ("outcome", long.outcome, course.event),
            ("competing", "competing", course.competing),
        ):
            if role == "outcome" or happens.any():
                roles[role] = add(name, np.where(is_gone, np.nan, np.logical_or.accumulate(happens, axis=1)))
    if course.left_between.any():
        attended = ~np.pad(is_gone[:, :-1], ((0, 0), (1, 0))) & ~course.left_between
        roles["attended"] = add("attended", attended.astype(int), np.asarray(course.left_between.any(axis=0)))
    if lost.any() or not long.survival:
        roles["observed"] = add("observed", (~is_gone).astype(int))
    return roles


def count_by_step(course: Course, bounds: Floats) -> pd.DataFrame:
    """Each step's people at risk, less its events and losses, are the next step's."""
    lost = (course.at_risk & ~course.observed).sum(axis=0)
    lost[:-1] += course.left_between.sum(axis=0)[1:]
    counts = {"at_risk": course.at_risk, "events": course.event, "competing": course.competing}
    columns = {name: who.sum(axis=0) for name, who in counts.items() if who.any()}
    index = pd.RangeIndex(1, len(bounds), name="step")
    return pd.DataFrame({"start": bounds[:-1], "end": bounds[1:], **columns, "lost": lost}, index=index)
