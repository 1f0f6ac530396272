"""``tmlekit plugins``."""

import inspect
from collections.abc import Sequence
from textwrap import indent

import click

from tmlekit.plugin.registry import Entry, get_registry


@click.command("plugins")
@click.argument("name", required=False)
@click.option("--check", is_flag=True, help="Run the conformance checks, and exit with 1 if any fails.")
def command(name: str | None, check: bool) -> None:
    """List the installed plugins, or check them. NAME is a component or a distribution."""
    entries, failures = get_registry().search(name)
    if check:
        failed = sum(not _passes(entry) for entry in entries)
        click.echo(f"{len(entries) - failed} passed, {failed} failed.")
    else:
        _print_table(entries)
    for failure in failures:
        click.echo(f"{failure}.")
    if check and (failed or failures):
        raise click.exceptions.Exit(1)


def _passes(entry: Entry) -> bool:
    from tmlekit.testing import cases

    own = cases(entry.kind, entry.qualified_name)
    problems = list(dict.fromkeys(problem for case in own if (problem := case.problem())))
    excused = [] if problems else [f"not checked: {case.name} ({case.excuse})" for case in own if case.excuse]
    click.echo(f"{'FAIL' if problems else 'ok':6}{entry.kind} {entry.qualified_name}")
    for text in problems + excused:
        click.echo(indent(text, " " * 6))
    return not problems


def _print_table(entries: Sequence[Entry]) -> None:
    rows = [("kind", "name", "distribution", "version", "options")]
    rows += [(e.kind, _usable_name(e), e.source.distribution, e.source.version, _options(e)) for e in entries]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        click.echo("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


def _usable_name(entry: Entry) -> str:
    """The qualified name, if the bare one is ambiguous or belongs to a built-in."""
    is_shared = sum(other.name == entry.name for other in get_registry().entries(entry.kind)) > 1
    return entry.qualified_name if is_shared and not entry.is_built_in else entry.name


def _options(entry: Entry) -> str:
    from tmlekit.plugin.describing import default_options

    if (defaults := default_options(entry)) is None:
        return "?"
    return ", ".join(
        f"{name} (required)" if default is inspect.Parameter.empty else f"{name}={default!r}"
        for name, default in defaults.items()
    )
