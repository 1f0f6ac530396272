"""The ``tmlekit`` program. Commands load only when they are called, so that it starts quickly."""

from importlib import import_module
from typing import Any, cast

import click

from tmlekit import __version__
from tmlekit._base.errors import TmlekitError
from tmlekit.plugin.registry import get_registry

# Each of these modules defines `command`.
CORE_COMMANDS = {
    "estimate": "tmlekit.cli.estimate",
    "new-plugin": "tmlekit.cli.new_plugin",
    "plugins": "tmlekit.cli.plugins",
}


class Program(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted({*CORE_COMMANDS, *(entry.name for entry in get_registry().entries("command"))})

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in CORE_COMMANDS:
            return cast(click.Command, import_module(CORE_COMMANDS[cmd_name]).command)
        try:
            return cast(click.Command, get_registry().find("command", cmd_name).factory())
        except Exception as error:
            # A broken or ambiguous command fails when it is called, and leaves --help and the others working.
            return _failing(cmd_name, str(error))

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (TmlekitError, OSError) as error:
            if isinstance(error, BrokenPipeError):
                raise
            raise click.ClickException(str(error)) from error


def _failing(name: str, cause: str) -> click.Command:
    def fail() -> None:
        raise click.ClickException(cause)

    settings = {"ignore_unknown_options": True, "allow_extra_args": True}
    return click.Command(name, callback=fail, help="Unavailable.", context_settings=settings, add_help_option=False)


@click.group(cls=Program, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="tmlekit")
def main() -> None:
    """Targeted maximum likelihood estimation."""
