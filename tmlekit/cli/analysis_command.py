"""The base of every command that analyses a table's file."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from tmlekit._base.errors import TmlekitError
from tmlekit.cli.flags import KEYS, SECTIONS
from tmlekit.cli.messages import in_flags, warnings_on_stderr
from tmlekit.cli.request import read_request

EXISTING = click.Path(exists=True, dir_okay=False, path_type=Path)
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

    def __init__(self, *arguments: Any, **settings: Any) -> None:
        super().__init__(*arguments, **settings)
        shared = [option for options in SECTIONS.values() for option in options]
        self._groups: dict[str, Sequence[click.Parameter]] = {
            "Analysis": [ANALYSIS_FILE, *SECTIONS["analysis"]],
            "Options": self.params,
            "Estimator": SECTIONS["estimator"],
            "Reading the file": SECTIONS["file"],
        }
        self.params = [click.Argument(["file"], type=EXISTING), ANALYSIS_FILE, *shared, *self.params]

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """Write the help in groups.

        Parameters
        ----------
        ctx, formatter
            As click passes them.
        """
        for title, options in self._groups.items():
            with formatter.section(title):
                formatter.write_dl([record for option in options if (record := option.get_help_record(ctx))], 28)

    def invoke(self, ctx: click.Context) -> Any:
        """Join the flags into a request, and run the command.

        Parameters
        ----------
        ctx
            As click passes it.
        """
        flags = {key: ctx.params.pop(key) for keys in KEYS.values() for key in keys}
        try:
            with warnings_on_stderr() as ctx.meta["warnings"]:
                ctx.params["request"] = read_request(ctx.params.pop("file"), ctx.params.pop("analysis"), flags)
                return super().invoke(ctx)
        except TmlekitError as error:
            raise click.ClickException(in_flags(str(error))) from error
        except MemoryError as error:
            raise click.ClickException("There is not enough memory. Use fewer rows, covariates or levels.") from error
