"""``tmlekit estimate``."""

from pathlib import Path
from typing import Any

import click

from tmlekit._base.errors import TmlekitError
from tmlekit.cli.flags import SECTIONS

EXISTING = click.Path(exists=True, dir_okay=False, path_type=Path)
WRITABLE = click.Path(dir_okay=False, writable=True, path_type=Path)
FORMATS = click.Choice(["text", "json", "csv", "latex", "markdown"])
OUTPUT = [
    click.Option(["--format", "output"], type=FORMATS, default="text", help="What to print; text by default."),
    click.Option(["--simultaneous"], is_flag=True, help="Print intervals that cover all estimands at once."),
    click.Option(["--report"], type=WRITABLE, help="Also write an HTML report with the diagnostics."),
    click.Option(["--save"], type=WRITABLE, help="Also save the result, for tk.load. It holds row-level data."),
]
ANALYSIS_FILE = click.Option(["--analysis"], type=EXISTING, help="A TOML file of these options. Flags override it.")
GROUPS = {
    "Analysis": [ANALYSIS_FILE, *SECTIONS["analysis"]],
    "Output": OUTPUT,
    "Estimator": SECTIONS["estimator"],
    "Reading the file": SECTIONS["file"],
}


class GroupedHelp(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, options in GROUPS.items():
            with formatter.section(title):
                formatter.write_dl([record for option in options if (record := option.get_help_record(ctx))], 28)


@click.command("estimate", GroupedHelp, params=[option for options in GROUPS.values() for option in options])
@click.argument("file", type=EXISTING)
def command(
    file: Path,
    analysis: Path | None,
    output: str,
    simultaneous: bool,
    report: Path | None,
    save: Path | None,
    **flags: Any,
) -> None:
    """Estimate a treatment's effect from a table.

    FILE is delimited text (which may be compressed), Excel, Parquet, Stata, SPSS or SAS.
    COLUMNS are names separated by commas. For example:

    \b
      tmlekit estimate cohort.csv --outcome ldl_1y --treatment statin \\
          --covariates age,sex,smoking,bmi,diabetes,ldl_baseline
    """
    _check_destinations({"--report": report, "--save": save}, [file, analysis])

    from tmlekit.cli.messages import in_flags, warnings_on_stderr
    from tmlekit.cli.output import render
    from tmlekit.cli.request import read_request
    from tmlekit.cli.run import run

    try:
        with warnings_on_stderr() as warnings:
            finished = run(file, read_request(analysis, flags), warnings)
            click.echo(render(finished, output, simultaneous), nl=False)
            for path, write in ((save, finished.result.save), (report, finished.result.report)):
                if path is not None:
                    write(path)
                    click.echo(f"Wrote {path}", err=True)
    except TmlekitError as error:
        raise click.ClickException(in_flags(str(error))) from error
    except MemoryError as error:
        raise click.ClickException("There is not enough memory. Use fewer rows, covariates or levels.") from error


def _check_destinations(destinations: dict[str, Path | None], sources: list[Path | None]) -> None:
    """Find out before a long fit, and never write over the data."""
    taken = [path for path in sources if path is not None]
    for flag, path in destinations.items():
        if path is None:
            continue
        if not path.parent.is_dir():
            raise click.BadParameter(f"There is no folder {str(path.parent)!r}.", param_hint=flag)
        if flag == "--report" and path.suffix.lower() not in (".html", ".htm"):
            raise click.BadParameter("The report is a web page, so its name must end in .html.", param_hint=flag)
        if any(_is_same(path, other) for other in taken):
            raise click.BadParameter(f"This command already uses {path}. Choose another name.", param_hint=flag)
        taken.append(path)


def _is_same(first: Path, second: Path) -> bool:
    return first.samefile(second) if first.exists() and second.exists() else first.resolve() == second.resolve()
