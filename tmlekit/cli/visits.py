"""The flags for a file with a row per visit, as the arguments of ``widen``."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import click
import numpy as np
import pandas as pd

from tmlekit._base.errors import DataError, OptionError
from tmlekit.cli.building import levels_in, number_in, numbers_in
from tmlekit.cli.components import ROLES
from tmlekit.cli.messages import errors_in_file_rows, with_file_rows
from tmlekit.data.long import Wide, widen
from tmlekit.data.long.people import ABSENT

VISIT_KEYS = ("id", "time", "survival", "skipped", "grid", "carry", "end", "stop")


def visit_arguments(analysis: Mapping[str, Any]) -> dict[str, Any]:
    """Those keys of an analysis that go to ``widen``; none if the file has a row per person."""
    visits = {key: analysis[key] for key in VISIT_KEYS if key in analysis}
    if visits.keys() <= {"grid"}:  # a grid alone gives the times of a list of outcomes
        return {}
    if not {"id", "time", "survival"} <= visits.keys():
        raise OptionError("A file with a row per visit needs `id`, `time`, and either `survival` or --no-survival.")
    if not isinstance(visits["survival"], bool):
        raise OptionError("In an analysis file, survival is true or false, without quotes.")
    if analysis.keys() & {"attended", "fold_column"}:
        raise OptionError("`attended` and `fold_column` need a file with a row per person.")
    if analysis.keys() & ROLES.values() or any(isinstance(analysis[role], dict) for role in ROLES):
        raise OptionError("With a row per visit, the outcome and the treatment are one column each, and nothing more.")
    if isinstance(visits.get("grid"), str):
        visits["grid"] = numbers_in(visits["grid"], "grid")
    if isinstance(visits.get("carry"), str):
        visits["carry"] = number_in(visits["carry"], "carry")
    statuses = ("event", "censored") if "grid" in visits and visits["survival"] else ("censored",)
    return visits | {key: analysis[key] for key in (*statuses, "unit") if key in analysis}


def widened(data: pd.DataFrame, arguments: dict[str, Any]) -> Wide:
    """``widen``, with statuses as they were typed. Its report goes to stderr."""
    keys = arguments.keys() & {"event", "censored", "competing"}
    statuses: dict[str, Any] = {key: levels_in([data[arguments["outcome"]]], arguments[key]) for key in keys}
    if str(arguments.get("competing")) in data.columns:
        del statuses["competing"]
    with errors_in_file_rows(data.index.tolist()):
        wide = widen(data, **(arguments | statuses))
    if wide.report is not None:
        click.echo(f"{wide.report}\n", err=True)
    return wide


@contextmanager
def errors_in_visits(wide: Wide, file_rows: Sequence[int]) -> Iterator[None]:
    """Turn the column and the people that an error names in the wide table into the file's own column and rows."""
    try:
        yield
    except DataError as error:
        message = str(error)
        for name, source in wide.sources.items():
            if message.startswith(f"Column {name!r} "):
                # Whoever has no row there is known by another of theirs.
                rows = np.where(source.rows == ABSENT, next(iter(wide.sources.values())).rows, source.rows)
                message = with_file_rows(message, [file_rows[row] for row in rows])
                raise DataError(message.replace(repr(name), repr(source.name), 1)) from error
        raise
