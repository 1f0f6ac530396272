"""The base of every command that analyses a table's file."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import click

from tmlekit._base.errors import TmlekitError
from tmlekit.cli.flags import option_of, plugin_flags, sections
from tmlekit.cli.request import read_request

EXISTING = click.Path(exists=True, dir_okay=False, path_type=Path)
TABLE_FILE = click.Argument(["file"], type=EXISTING)
ANALYSIS_FILE = click.Option(["--analysis"], type=EXISTING, help="A TOML file of these options. Flags override it.")


class AnalysisCommand(click.Command):
    """A click command that takes FILE and the flags of ``tmlekit estimate``, beside options of its own.

    Use it as ``@click.command(cls=tk.AnalysisCommand)``. In place of those flags the function gets ``request``, a
    ``Request`` for ``prepare_analysis``. Errors and warnings are worded for somebody who typed flags.

    Parameters
    ----------
    *arguments, **settings
        Those of ``click.Command``.
    """

    _takes_outputs = False  # the flags for files that plugins write

    def __init__(self, *arguments: Any, **settings: Any) -> None:
        super().__init__(*arguments, **settings)
        self._own: list[click.Parameter] = vars(self).pop("params")

    @cached_property
    def params(self) -> list[click.Parameter]:  # type: ignore[override]
        """Every argument and option. Plugins add some, so they are found only once the command is used."""
        return [TABLE_FILE, *(option for options in self._groups().values() for option in options)]

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Read the arguments, with the flags of the plugins that are registered at this moment.

        Parameters
        ----------
        ctx, args
            As click passes them.
        """
        vars(self).pop("params", None)
        return super().parse_args(ctx, args)

    def _groups(self) -> dict[str, Sequence[click.Parameter]]:
        own = {option.name for option in self._own}  # a command's own option stands before a plugin's
        flags = {name: {key: flag for key, flag in keys.items() if key not in own} for name, keys in sections().items()}
        outputs = [option_of(flag) for flag in plugin_flags() if flag.role == "output" and self._takes_outputs]
        return {
            "Analysis": [ANALYSIS_FILE, *flags["analysis"].values()],
            "Options": [*self._own, *outputs],
            "Estimator": [*flags["estimator"].values()],
            "Reading the file": [*flags["file"].values()],
        }

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """Write the help in groups.

        Parameters
        ----------
        ctx, formatter
            As click passes them.
        """
        for title, options in self._groups().items():
            with formatter.section(title):
                formatter.write_dl([record for option in options if (record := option.get_help_record(ctx))], 28)

    def invoke(self, ctx: click.Context) -> Any:
        """Join the flags into a request, and run the command.

        Parameters
        ----------
        ctx
            As click passes it.
        """
        from tmlekit.cli.messages import in_flags, warnings_on_stderr  # it loads NumPy, which --help can do without

        own = {"file", "analysis", *(option.name for option in self._own)}
        flags = {key: ctx.params.pop(key) for key in list(ctx.params) if key not in own}
        try:
            with warnings_on_stderr() as ctx.meta["warnings"]:
                ctx.params["request"] = read_request(ctx.params.pop("file"), ctx.params.pop("analysis"), flags)
                return super().invoke(ctx)
        except TmlekitError as error:
            raise click.ClickException(in_flags(str(error))) from error
        except MemoryError as error:
            raise click.ClickException("There is not enough memory. Use fewer rows, covariates or levels.") from error
