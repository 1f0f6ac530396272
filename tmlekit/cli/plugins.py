"""``tmlekit plugins``."""

import click

from tmlekit.registry import HOOKS, get_registry


@click.command("plugins")
def command() -> None:
    """List the installed plugins."""
    for kind in HOOKS:
        for entry in get_registry().entries(kind):
            click.echo(f"{kind:20}{entry.name:16}{entry.source.distribution} {entry.source.version}")
