"""Turns a table with a row per visit into one with a row per person, and the roles of its columns."""

from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from tmlekit._base.arrays import Floats, Indices, Mask, Name
from tmlekit._base.errors import DataError, OptionError, listing
from tmlekit.data.followup import indicator
from tmlekit.data.roles import as_list
from tmlekit.data.table import Table

MOST_TIMES = 1_000
MOST_VISITS = 100_000_000  # people x times
ABSENT = -1


class Wide(NamedTuple):
    """Ready for ``estimator.fit(data, **roles)``."""

    data: pd.DataFrame
    roles: dict[str, Any]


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
    competing: Name | None = None,
    weights: Name | None = None,
    cluster: Name | None = None,
    skipped: Literal["error", "censor"] = "error",
) -> Wide:
    """Each distinct time becomes a step, and a column ``x`` that changes becomes ``x_1``, ``x_2``, ...

    A row holds a visit's covariates and treatment, and what had happened by the end of that step. With ``survival``
    the outcome is read at every step, and otherwise at the last. Whoever has no further rows is lost from then on.
    A skipped visit is an error, or with ``skipped="censor"`` the end of that person's follow-up.
    """
    if skipped not in ("error", "censor"):
        raise OptionError(f"`skipped` must be 'error' or 'censor', not {skipped!r}.")
    if competing is not None and not survival:
        raise OptionError("Competing events need survival=True.")
    table, varying = Table(data), as_list(time_varying)
    design = {role: name for role, name in (("weights", weights), ("cluster", cluster)) if name is not None}
    fixed = list(dict.fromkeys([id, *as_list(covariates), *design.values()]))
    table.require([time, *fixed, *varying, treatment, outcome, *as_list(observed), *as_list(competing)])
    person, ids, rows = _visits(table, id, time)

    def status(name: Name | None, otherwise: float) -> Floats:
        values = np.full(len(person), otherwise) if name is None else indicator(table, name, table.rows).values
        return np.append(values, np.nan)[rows]

    staying = status(observed, 1)
    goes_on = staying == 1
    if survival:
        goes_on &= (status(outcome, 0) == 0) & (status(competing, 0) != 1)
    # Still followed and free of events after a step, but without a row at the next.
    vanishes = np.logical_and.accumulate(goes_on, axis=1)[:, :-1] & (rows[:, 1:] == ABSENT)
    gone = np.logical_or.accumulate(np.pad(vanishes, ((0, 0), (1, 0))), axis=1)
    if skipped == "error":
        remedy = "Add the rows, with gaps where covariates were not measured, or pass skipped='censor'."
        _refuse(ids, (gone & (rows != ABSENT)).any(axis=1), f"skip a value of {time!r} and then return", remedy)
    rows[gone] = ABSENT

    columns, steps = _constants(table, fixed, person, ids), range(rows.shape[1])

    def add(name: str, values: Any) -> str:
        if name in columns:
            raise DataError(f"The wide table would have two columns named {name!r}. Rename one, or give it one role.")
        columns[name] = values
        return name

    def spread(name: Name, at: range = steps) -> list[str]:
        column = table.frame([name], table.rows)[name]
        return [add(f"{name}_{step + 1}", column.reindex(rows[:, step]).array) for step in at]

    by_covariate = [spread(name) for name in varying]
    roles: dict[str, Any] = {
        "covariates": as_list(covariates),
        "time_varying": [[names[step] for names in by_covariate] for step in steps],
        "treatment": spread(treatment),
        "outcome": spread(outcome) if survival else spread(outcome, steps[-1:])[0],
    }
    if competing is not None:
        roles["competing"] = spread(competing)
    if not survival:
        staying[:, :-1][vanishes] = 0
    elif vanishes.any():
        # Their last outcome is known, and to discard it while keeping the events would overstate the risk.
        present = np.logical_and.accumulate(np.pad(goes_on[:, :-1], ((0, 0), (1, 0)), constant_values=True), axis=1)
        attended = (present & ~gone).astype(int)
        roles["attended"] = [
            add(f"attended_{step + 1}", attended[:, step]) if step and vanishes[:, step - 1].any() else None
            for step in steps
        ]
    if observed is not None or (vanishes.any() and not survival):
        staying[gone] = 0
        roles["observed"] = [add(f"observed_{step + 1}", staying[:, step]) for step in steps]
    return Wide(pd.DataFrame(columns), roles | design)


def _visits(table: Table, id: Name, time: Name) -> tuple[Indices, list[Any], Indices]:
    """Each row's person, each person's id, and the row of each person at each step."""
    table.column(id).refuse_gaps("id")
    when = table.column(time)
    when.refuse_gaps("time")
    if when.labels is not None and not when.is_ordered:
        raise DataError(
            f"Column {time!r} holds text, whose order is unknown: {listing(when.labels)}. "
            "Convert it to numbers, dates or an ordered categorical."
        )
    person, found = pd.factorize(table.raw(id))
    ids = found.tolist()
    times, step = np.unique(when.values, return_inverse=True)
    if len(times) > MOST_TIMES or len(ids) * len(times) > MOST_VISITS:
        raise DataError(
            f"Column {time!r} has {len(times):,} values for {len(ids):,} people; the limits are {MOST_TIMES:,} times "
            f"and {MOST_VISITS:,} visits. Number the visits, or round the times to a schedule that everybody shares."
        )
    rows = np.full((len(ids), len(times)), ABSENT)
    rows[person, step] = table.rows
    twice = np.bincount(person, rows[person, step] != table.rows) > 0
    _refuse(ids, twice, f"have more than one row for a value of {time!r}", "Keep one row for each visit.")
    remedy = "Count time from each person's own start, on a schedule that everybody shares."
    _refuse(ids, rows[:, 0] == ABSENT, f"have no row at the first value of {time!r}", remedy)
    return person, ids, rows


def _constants(table: Table, names: list[Name], person: Indices, ids: list[Any]) -> dict[Name, Any]:
    """Each person's one value of these columns, from whichever rows give it."""
    frame = table.frame(names, table.rows)
    columns = {}
    for name in names:
        by_person = frame[name].mask(np.isnan(table.column(name).values)).groupby(person)
        remedy = "It must be fixed at baseline; a covariate that changes belongs in `time_varying`."
        _refuse(ids, by_person.nunique().to_numpy() > 1, f"have more than one value of {name!r}", remedy)
        columns[name] = by_person.first().array
    return columns


def _refuse(ids: list[Any], faulty: Mask, what: str, remedy: str) -> None:
    if count := np.count_nonzero(faulty):
        shown = listing(ids[index] for index in faulty.nonzero()[0][:6])
        raise DataError(f"{count} of {len(ids)} people {what} (id {shown}). {remedy}")
