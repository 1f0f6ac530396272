"""The distribution of a time to an event is its curve of risk, which is known up to the last horizon."""

from math import inf
from typing import Any

import numpy as np

import tmlekit as tk

from .thresholds import Curve, arm_weights

TIMES = 16  # at which the risk is adjusted
POINTS_IN_A_STEP = 100


def risk_curve(planner: tk.Planner, level: Any) -> Curve:
    """The risk over time, if everybody were given one level."""
    weights, times = arm_weights(planner, level), planner.sample.times
    if times is None:
        return _in_steps(planner, level, int(np.count_nonzero(weights)))
    horizon = float(tk.without_rounding_errors(planner.sample.endpoints[planner.endpoint].horizon))
    events = times.exit[times.ended_by(horizon, tk.Ending.EVENT)]
    earlier = np.unique(np.quantile(events, np.arange(1, TIMES) / TIMES, method="inverted_cdf"))
    earlier = earlier[(earlier > 0) & (earlier < horizon)]
    risks = [own.mean(tk.Static(level)) for own in (*map(planner.by, earlier.tolist()), planner)]
    moments = np.union1d(times.exit[(weights > 0) & (times.exit <= horizon)], [horizon])
    crude = _aalen_johansen(times, weights, moments)
    # Times are compared without their last bits, which would show as digits that the table does not have.
    shown, thresholds = (np.array([float(f"{t:.11g}") for t in own]) for own in (moments, [*earlier, horizon]))
    return Curve(thresholds, risks, shown, crude, int(np.count_nonzero(weights)), (0.0, inf))


def _aalen_johansen(times: tk.EventTimes, weights: tk.Floats, moments: tk.Floats) -> tk.Floats:
    """The unadjusted risk by each moment; without competing events, one less Kaplan and Meier's estimate."""

    def total(cells: tk.Indices, among: Any = True) -> tk.Floats:
        return np.asarray(np.bincount(cells, weights * among, len(moments) + 1)[:-1])

    leaving = moments.searchsorted(times.exit)
    entry = np.zeros(len(weights)) if times.entry is None else times.entry
    entering = np.where(entry > 0, moments.searchsorted(entry, "right"), 0)
    at_risk = (total(entering) - total(leaving)).cumsum() + total(leaving)
    event, competing = (
        total(leaving, times.ending == ending) / np.maximum(at_risk, 1e-12)
        for ending in (tk.Ending.EVENT, tk.Ending.COMPETING)
    )
    event_free = np.append(1.0, np.cumprod((1 - event - competing).clip(0))[:-1])
    return np.asarray((event_free * event).cumsum())


def _in_steps(planner: tk.Planner, level: Any, rows: int) -> Curve:
    """An event falls at the end of its step; on a grid, anywhere within it."""
    roles, endpoints = planner.sample.roles, planner.sample.endpoints
    if roles.number(endpoints[-1].step) != len(endpoints):
        raise tk.OptionError(
            "A quantile of the time needs the risk at every step, so `horizons` may not skip any. Leave it out, or "
            "list every step up to the last that you want."
        )
    risks = [planner.at(position).mean(tk.Static(level)) for position in range(len(endpoints))]
    ends = points = np.array([float(endpoint.horizon) for endpoint in endpoints])
    start = 0.0 if roles.grid is None else float(roles.grid[0])
    if roles.grid is not None:
        points = np.linspace([start, *ends[:-1]], ends, POINTS_IN_A_STEP + 1)[1:].T.ravel()
    return Curve(ends, risks, points, np.arange(1, len(points) + 1) / len(points), max(rows, 1), (start, inf))
