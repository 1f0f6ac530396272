"""What structural equations need for a time to an event.

The equations of the time and the status say what would happen if nobody were lost. A hidden equation, ``_lost_at``,
says when follow-up would end without any event.
"""

from typing import Any

import numpy as np

import tmlekit as tk

LOST_AT = "_lost_at"

Columns = dict[Any, Any]


def check_outcome(outcome: tk.TimeAndStatus) -> None:
    """Refuse what a drawn table cannot have."""
    if outcome.origin is not None or not outcome.censored:
        raise tk.OptionError("In equations, tk.TimeToEvent counts numbers from 0 and needs a status for `censored`.")


def as_followed(outcome: tk.TimeAndStatus, columns: Columns) -> Columns:
    """The rows that are still event-free when they enter, each censored if it is lost first."""
    seen = _censored_at(outcome, columns, columns.get(LOST_AT, np.inf))
    if outcome.entry is None:
        return seen
    enters = (seen[outcome.time] > seen[outcome.entry]) | (seen[outcome.entry] == 0)
    return {name: values[enters] for name, values in seen.items()}


def as_fully_followed(outcome: tk.TimeAndStatus, columns: Columns) -> Columns:
    """Everybody, from time zero to the last horizon."""
    seen = _censored_at(outcome, columns, outcome.horizons[-1])
    return seen if outcome.entry is None else seen | {outcome.entry: np.zeros(len(seen[outcome.entry]))}


def times_of_event(outcome: tk.TimeAndStatus, columns: Columns) -> tk.Floats:
    """When each row has the event; infinite if another comes first."""
    times, statuses = columns[outcome.time].astype(float), columns[outcome.status]
    if np.isnan(times).any() or (np.isin(statuses, outcome.censored) & (times < outcome.horizons[-1])).any():
        raise tk.OptionError(
            f"The equations of {outcome.time!r} and {outcome.status!r} must say what happens if nobody is lost. "
            f"To lose rows, add an equation named {LOST_AT!r} for the time at which each would be."
        )
    return np.where(np.isin(statuses, outcome.event), times, np.inf)


def at_endpoint(times: tk.Floats, horizon: float, is_time_lost: bool) -> tk.Floats:
    """Whether each event comes by the horizon, or the share of the horizon that comes after it."""
    if is_time_lost:
        return np.maximum(1 - times / horizon, 0)
    return (tk.without_rounding_errors(times) <= tk.without_rounding_errors(horizon)).astype(float)


def _censored_at(outcome: tk.TimeAndStatus, columns: Columns, end: Any) -> Columns:
    is_lost = end < columns[outcome.time]
    return columns | {
        outcome.time: np.where(is_lost, end, columns[outcome.time]),
        outcome.status: np.where(is_lost, outcome.censored[0], columns[outcome.status]),
    }
