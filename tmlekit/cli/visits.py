"""The flags for a file with a row per visit, as the arguments of ``widen``."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import click
import numpy as np
import pandas as pd

from tmlekit._base.errors import DataError, OptionError
from tmlekit.cli.columns import names_in
from tmlekit.cli.messages import errors_in_file_rows, with_file_rows
from tmlekit.cli.questions import level_in
from tmlekit.data.long import Wide, widen
from tmlekit.data.long.people import ABSENT, MOST_TIMES
from tmlekit.files.names import Header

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
    if analysis.keys() & {"status", "entry", "or_else"}:
        raise OptionError("`status`, `entry` and `or_else` need a file with a row per person.")
    if isinstance(visits.get("grid"), str):
        visits["grid"] = numbers_in(visits["grid"], "grid")
    if isinstance(visits.get("carry"), str):
        visits["carry"] = _number(visits["carry"], "carry")
    statuses = ("event", "censored") if "grid" in visits and visits["survival"] else ("censored",)
    return visits | {key: analysis[key] for key in (*statuses, "unit") if key in analysis}


def widened(data: pd.DataFrame, arguments: dict[str, Any]) -> Wide:
    """``widen``, with statuses as they were typed. Its report goes to stderr."""
    statuses: dict[str, Any] = statuses_in(arguments, data[arguments["outcome"]])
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


def statuses_in(options: Mapping[str, Any], column: "pd.Series[Any]") -> dict[str, list[Any]]:
    """The statuses that were typed, separated by commas, as the column holds them."""
    found = Header([str(status) for status in column.dropna().unique()], "the statuses")
    return {
        key: [level_in([column], status) for status in names_in(options[key], found) if status]
        for key in options.keys() & {"event", "censored", "competing"}
    }


def numbers_in(text: str, key: str) -> list[float]:
    """Numbers separated by commas, or FROM:TO:BY with both ends."""
    if text.count(":") != 2:
        return [_number(time, key) for time in text.split(",")]
    start, end, width = (_number(part, key) for part in text.split(":"))
    steps = (end - start) / width if width > 0 else 0
    if not 0.5 < steps <= MOST_TIMES or abs(steps - round(steps)) > 1e-6:
        raise OptionError(f"In `{key}`, {text} must reach its end in a whole number of steps, at most {MOST_TIMES:,}.")
    return [float(time) for time in np.linspace(start, end, round(steps) + 1)]


def _number(text: str, key: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise OptionError(f"`{key}` takes numbers, and not {text!r}.") from None
