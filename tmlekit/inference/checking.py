"""The contract of a check of the table, and the running of all that are installed."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from tmlekit._base.arrays import Floats, Indices, Name
from tmlekit._base.errors import PluginError, blaming
from tmlekit._base.findings import Finding
from tmlekit.data.covariates import read_covariate
from tmlekit.data.sample import Sample
from tmlekit.data.statuses import Ending
from tmlekit.data.table import Column, Table
from tmlekit.estimands.plan import Plan
from tmlekit.plugin.registry import HOOKS, get_registry
from tmlekit.plugin.resolving import resolve

MOST_OF_A_CHECK = 5


class CheckTask:
    """The table as the user gave it, before any gap is filled or level encoded. All checks share one.

    Parameters
    ----------
    table
        The user's data.
    sample
        Who is at risk, treated and observed at each step.
    plan
        The means that are asked for.
    across
        For analyses that are fitted together: what a check has worked out for one, and may use for the next.
    """

    def __init__(self, table: Table, sample: Sample, plan: Plan, across: dict[str, Any] | None = None) -> None:
        self._table, self.sample, self.plan = table, sample, plan
        self.across = across
        self.shared: dict[str, Any] = {}  # what one check has worked out, and another may use

    @cached_property
    def baseline(self) -> list[Column]:
        """The baseline covariates, for all rows."""
        return self._covariates(self.sample.roles.covariates, self._table.rows)

    @cached_property
    def time_varying(self) -> list[list[Column]]:
        """By step, the covariates measured there, for the rows at risk."""
        steps = zip(self.sample.roles.steps, self.sample.steps, strict=True)
        return [self._covariates(roles.time_varying, follow_up.rows) for roles, follow_up in steps]

    @property
    def covariates(self) -> list[Column]:
        """Those of the baseline and of every step."""
        return self.known_at(len(self.sample.steps) - 1)

    @cached_property
    def weights(self) -> Floats:
        """Each row's sampling weight, or 1."""
        return np.ones(self.sample.size) if self.sample.weights is None else self.sample.weights

    def known_at(self, step: int) -> list[Column]:
        """The covariates measured up to a step, each for the rows at risk when it was measured.

        Parameters
        ----------
        step
            From 0.
        """
        return [*self.baseline, *(column for columns in self.time_varying[: step + 1] for column in columns)]

    def outcomes(self, step: int) -> list[Column]:
        """A step's outcome, for the rows in which it is observed. A time to an event has a status and a time.

        Parameters
        ----------
        step
            From 0.
        """
        sample, follow_up = self.sample, self.sample.steps[step]
        if (times := sample.times) is not None:
            has_event = times.ending == Ending.EVENT
            # A censored time, like an age at entry, may follow from a baseline date.
            lengths = times.exit - (0 if times.entry is None else times.entry)
            status = Column(times.status_column, has_event.astype(float), follow_up.rows)
            return [status, Column(times.time_column, lengths[has_event], follow_up.rows[has_event])]
        name, observed = sample.roles.steps[step].outcome, follow_up.observed
        return [] if name is None else [Column(name, follow_up.outcome[observed], follow_up.rows[observed])]

    def column(self, name: Name, rows: Indices | None = None) -> Column:
        """Any column of the table.

        Parameters
        ----------
        name
            Its name.
        rows
            Positions in the table, in order; by default all.
        """
        return self._table.column(name, rows)

    def cell(self, name: Name, row: int, digits: int = 10) -> str:
        """A cell in the user's own terms, such as a date in place of its count of days. Wrap it in ``tk.Private``.

        Parameters
        ----------
        name, row
            The column, and the position in the table.
        digits
            How many are significant, unless it is a whole number.
        """
        (value,) = self._table.raw(name, np.array([row])).tolist()
        if isinstance(value, float):
            return f"{value:.{15 if value.is_integer() else digits}g}"
        return str(value).removesuffix(" 00:00:00")

    def _covariates(self, names: Iterable[Name], rows: Indices) -> list[Column]:
        labelled = (*self.sample.summarised, self.sample.roles.cluster, self.sample.roles.fold)
        return [read_covariate(self._table, name, rows, name in labelled) for name in names]


class Check(Protocol):
    """Looks in the table for a fault that flexible models would smooth over. ``fit`` runs all that are installed."""

    def check(self, task: CheckTask) -> Iterable[Finding]:
        """A finding for each fault, which names the column and the way out. The first five are kept.

        Parameters
        ----------
        task
            The table, and what is asked of it.
        """
        ...


def check_table(table: Table, sample: Sample, plan: Plan, across: dict[str, Any] | None = None) -> tuple[Finding, ...]:
    """What every installed check finds."""
    task, registry = CheckTask(table, sample, plan, across), get_registry()
    found = []
    for entry in registry.entries("check"):
        found += run_check(resolve("check", entry.qualified_name), entry.qualified_name, task)
    for failure in registry.failures:
        if failure.cause.startswith(HOOKS["check"]):
            found.append(Finding("checks", f"Some checks of the table did not run: {failure}."))
    return tuple(found)


def run_check(check: Check, name: str, task: CheckTask) -> list[Finding]:
    """The first few findings of one check, which is named if it fails."""
    with blaming(f"The check {name}", remedy="Pass checks=False to fit without it."):
        found = list(check.check(task))
    if not all(isinstance(finding, Finding) for finding in found):
        raise PluginError(f"The check {name} must give a tk.Finding for each fault.")
    if len(found) <= MOST_OF_A_CHECK:
        return found
    *first, last = found[:MOST_OF_A_CHECK]
    more = f" There are {len(found) - MOST_OF_A_CHECK} more warnings of this kind."
    return [*first, replace(last, text=last.text + more, detail=last.detail and last.detail + more)]
