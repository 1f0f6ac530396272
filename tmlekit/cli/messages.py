"""Words the library's errors and warnings for somebody who typed flags and has a file open."""

import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import click

from tmlekit._base.errors import DataError
from tmlekit._base.findings import Finding
from tmlekit.cli.flags import flag_for, forms, sections
from tmlekit.plugin.forms import Rewording

POSITIONS = re.compile(r"at position ([\d, .]+), counting from 0")
PHRASES = {
    "tk.Mean(tk.Shift(add=1))": "--shift 1",
    "tk.Shift(upper=...)": "a shift policy with `upper`",
    "tk.Shift": "a shift policy",
    "tk.Modified": "a recode policy",
    "tk.Stochastic": "a stochastic policy",
    "pass censored=None": "pass --censored ''",
    "survival=True": "--survival",
    "with None (or [] for time_varying)": "with an empty entry",
    "start with None": "start with an empty entry",
}


def in_flags(message: str) -> str:
    def as_flag(found: re.Match[str]) -> str:
        value = (found[2] or found[4] or "").strip("'")
        return f"{flag_for(found[1] or found[3])} {value}".rstrip()

    for rewording in forms(Rewording):
        message = re.sub(rewording.pattern, rewording.replacement, message)
    for phrase, replacement in PHRASES.items():
        message = message.replace(phrase, replacement)
    key = "|".join(key for keys in sections().values() for key in keys)
    return re.sub(rf"`({key})(?:=([^`]*))?`|(?:^|(?<=pass ))({key})=('[^']*'|[\w.]*\w)", as_flag, message)


@contextmanager
def errors_in_file_rows(rows: Sequence[int] | None) -> Iterator[None]:
    """Turn the positions in the table that an error gives into the numbers of those rows in the file."""
    try:
        yield
    except DataError as error:
        if rows is None:
            raise
        raise DataError(with_file_rows(str(error), rows)) from error


def with_file_rows(message: str, rows: Sequence[int]) -> str:
    """Positions in the table, as the numbers of those rows in the file."""
    return POSITIONS.sub(lambda found: "at row " + re.sub(r"\d+", lambda at: str(rows[int(at[0])]), found[1]), message)


@contextmanager
def warnings_on_stderr() -> Iterator[list[Finding]]:
    """Show each warning as it comes, once and without source code. Yields the list of those shown so far."""
    shown: list[Finding] = []

    def show(message: Warning | str, *_: Any, **__: Any) -> None:
        if (finding := Finding.of_warning(message)) not in shown:
            shown.append(finding)
            click.echo(f"Warning: {in_flags(str(message))}", err=True)

    with warnings.catch_warnings():
        warnings.simplefilter("always", UserWarning)
        warnings.showwarning = show
        yield shown
