"""Turns a table with a row per visit into one with a row per person, and the roles of its columns."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal, NamedTuple

import pandas as pd

from tmlekit._base.arrays import Name
from tmlekit._base.errors import OptionError
from tmlekit.data.arguments import is_list
from tmlekit.data.long.grid import on_grid, read_grid
from tmlekit.data.long.people import LongRoles, People, Source
from tmlekit.data.long.report import GridReport
from tmlekit.data.long.schedule import on_schedule
from tmlekit.data.long.timeline import Clocks, read_timeline
from tmlekit.data.roles import as_list
from tmlekit.data.table import Table


class _Pair(NamedTuple):
    data: pd.DataFrame
    roles: dict[str, Any]


class Wide(_Pair):
    """The pair ``(data, roles)``, ready for ``estimator.fit(data, **roles)``."""

    report: GridReport | None = None
    """What was carried forward, who was lost and what was left out, if the steps have times."""
    sources: Mapping[Name, Source]
    """For each column that was copied from the long table, its name and rows there."""


def widen(
    data: Any,
    *,
    id: Name,
    time: Name,
    outcome: Name,
    treatment: Name,
    covariates: Any,
    survival: bool,
    time_varying: Any = None,
    observed: Name | None = None,
    competing: Any = None,
    weights: Name | None = None,
    cluster: Name | None = None,
    strata: Name | None = None,
    skipped: Literal["error", "censor"] = "error",
    grid: Iterable[float] | None = None,
    carry: float | Mapping[Name, float] | None = None,
    origin: Name | None = None,
    end: Name | None = None,
    stop: Name | None = None,
    event: Any = None,
    censored: Any = None,
    unit: str | None = None,
) -> Wide:
    """Turn a table with a row per visit into one with a row per person, in which ``x`` becomes ``x_1``, ``x_2``, ...

    Without a ``grid``, each distinct time is a step. A row then holds a visit's covariates and treatment, and what had
    happened by the end of that step; whoever has no further rows is lost from then on. If the last visit holds no
    treatment, it only ends the last step, and each row says what had happened by its own visit. With a ``grid``, visits
    may fall on any day, and each step gets the latest values recorded by its start.

    Parameters
    ----------
    data
        A pandas or polars frame, or a dict of arrays.
    id, time
        The columns that name the person, and say when the row was recorded.
    outcome, treatment
        One column each.
    covariates, time_varying
        The columns that are read once, at the start, and those that are read at every step.
    survival
        Whether the outcome is an event that can happen in any step, or is measured once, in the last.
    observed
        A column that is 0 if the person was lost during the row's step. Not for a grid.
    competing
        A column that is 1 if another event ruled the outcome out. With a grid, it may instead be the status of
        such an event, or a list of them.
    weights, cluster, strata
        Columns with one value for each person, as in ``fit``.
    skipped
        Whether a skipped visit, or a break between one row's ``stop`` and the next row, is an error or ends follow-up.
    grid
        The start of the first step and the end of each, in the unit of ``time``; in ``unit`` if that holds dates.
    carry
        The longest time for which a value is carried forward, or ``{column: time}``. After it a covariate is a gap,
        and a person whose treatment is unknown is lost. With ``stop`` it counts from there, and is 0 by default.
    origin
        A column with each person's time zero. By default it is 0 for numbers, and the person's first row for dates.
    end
        A column that says when each person's follow-up ended. With ``survival``, the outcome says why. Without a
        grid it is a number: the time from the first visit to the end of the last step.
    stop
        In place of ``end``: a column that says until when each row holds. The outcome is what happened then.
    event, censored
        The outcome's values for the event and for none; 1 and 0 by default.
    unit
        What the times count. Dates are counted in days (the default), weeks, or calendar months or years.

    Returns
    -------
    Wide
        The pair ``(data, roles)``. If the steps have times, it also has a ``report``.

    Examples
    --------
    >>> import tmlekit as tk
    >>> visits = {"id": [1, 1, 2, 2], "visit": [1, 2, 1, 2], "drug": [0, 1, 1, 0], "died": [0, 1, 0, 0]}
    >>> data, roles = tk.widen(
    ...     visits, id="id", time="visit", outcome="died", treatment="drug", covariates=[], survival=True
    ... )
    >>> roles["treatment"], data["drug_2"].tolist()
    (['drug_1', 'drug_2'], [1, 0])
    """
    statuses = {name: value for name, value in (("event", event), ("censored", censored)) if value is not None}
    table = Table(data)
    if grid is not None and competing is not None and (is_list(competing) or competing not in table.names):
        statuses["competing"], competing = competing, None
    design = {
        role: name
        for role, name in (("weights", weights), ("cluster", cluster), ("strata", strata))
        if name is not None
    }
    long = LongRoles(
        time, outcome, treatment, as_list(covariates), as_list(time_varying), survival, observed, competing
    )
    clocks = Clocks(origin, end, stop, statuses, censor_skipped=skipped == "censor", unit=unit)
    if skipped not in ("error", "censor"):
        raise OptionError(f"`skipped` must be 'error' or 'censor', not {skipped!r}.")
    _check_arguments(long, clocks, grid, carry)

    named = [id, time, *long.covariates, *design.values(), *long.time_varying, treatment, outcome]
    named += [name for name in (observed, competing, origin, stop, None if grid is None else end) if name is not None]
    table.require(named)
    for name in (*long.covariates, *long.time_varying, treatment, outcome):
        if table.raw(name).dtype.kind == "f":
            table.column(name).gaps()  # so that an infinity is named by its own column and row
    people = People(table, id, list(design.values()))
    if grid is None:
        roles, report = on_schedule(people, long, clocks)
    else:
        bounds = read_grid(grid, len(people))
        carry = 0 if carry is None and stop is not None else carry
        roles, report = on_grid(people, long, read_timeline(people, long, clocks, bounds), bounds, carry)
    wide = Wide(pd.DataFrame(people.columns), {"covariates": long.covariates, **roles, **design})
    wide.report, wide.sources = report, people.sources
    return wide


def _check_arguments(long: LongRoles, clocks: Clocks, grid: Any, carry: Any) -> None:
    if long.competing is not None and not long.survival:
        raise OptionError("Competing events need survival=True.")
    if clocks.statuses and not long.survival:
        raise OptionError("`event`, `censored` and `competing` name statuses, so they need survival=True.")
    if grid is None:
        given = {"carry": carry, "origin": clocks.origin, "stop": clocks.stop, **clocks.statuses}
        for name in (name for name, value in given.items() if value is not None):
            raise OptionError(f"`{name}` is for visits on irregular days, and needs a `grid`.")
        return
    if long.observed is not None:
        raise OptionError(
            "With a `grid`, losses are read from their times. Give `end` or `stop` in place of `observed`."
        )
    if clocks.end is not None and clocks.stop is not None:
        raise OptionError(
            "Give `end`, the time at which each person's follow-up ended, or each row's `stop`; not both."
        )
    if long.survival and clocks.end is None and clocks.stop is None:
        raise OptionError(
            "On a `grid`, events and losses need their own times. Give `end`, the column that says when each "
            "person's follow-up ended, or `stop`, the column that says until when each row holds."
        )
