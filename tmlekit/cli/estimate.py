"""``tmlekit estimate``."""

from functools import partial
from pathlib import Path
from typing import Any

import click

from tmlekit._base.atomic import check_outputs
from tmlekit.cli.analysis_command import AnalysisCommand
from tmlekit.cli.request import Request

WRITABLE = click.Path(dir_okay=False, path_type=Path)
FORMATS = click.Choice(["text", "json", "csv", "latex", "markdown"])


@click.command("estimate", AnalysisCommand)
@click.option("--format", "output", type=FORMATS, default="text", help="What to print; text by default.")
@click.option("--simultaneous", is_flag=True, help="Give intervals that cover all estimands at once.")
@click.option("--report", type=WRITABLE, help="Also write an HTML report with the diagnostics.")
@click.option("--outcome-unit", metavar="NAME", help="What the report calls the outcome's unit, such as mmol/L.")
@click.option("--include-rows", is_flag=True, help="Let the report and JSON show cells, rows and small counts.")
@click.option("--save", type=WRITABLE, help="Also save the result, for tk.load. It holds row-level data.")
@click.option("--effects", type=WRITABLE, help="Also write each row's conditional effect, as CSV.")
def command(
    request: Request,
    output: str,
    simultaneous: bool,
    report: Path | None,
    outcome_unit: str | None,
    include_rows: bool,
    save: Path | None,
    effects: Path | None,
) -> None:
    """Estimate a treatment's effect from a table.

    FILE is delimited text (which may be compressed), Excel, Parquet, Stata, SPSS or SAS.
    COLUMNS are names separated by commas. For example:

    \b
      tmlekit estimate cohort.csv --outcome ldl_1y --treatment statin \\
          --covariates age,sex,smoking,bmi,diabetes,ldl_baseline
    """
    destinations = {"--report": report, "--save": save, "--effects": effects}
    check_outputs(destinations, inputs=request.inputs)
    for flag, path in destinations.items():
        if path is not None and not path.expanduser().parent.is_dir():
            raise click.BadParameter(f"There is no folder {str(path.parent)!r}.", param_hint=flag)
    if report is not None and report.suffix.lower() not in (".html", ".htm"):
        raise click.BadParameter("The report is a web page, so its name must end in .html.", param_hint="--report")
    if include_rows and report is None and output != "json":
        raise click.BadParameter("It is for --report or --format json.", param_hint="--include-rows")

    from tmlekit.cli.output import render, write_effects
    from tmlekit.cli.run import run

    if effects is not None:
        request.analysis["conditional_effects"] = True
    finished = run(request, click.get_current_context().meta["warnings"])
    wording: dict[str, Any] = {"simultaneous": simultaneous, "unit": outcome_unit, "names": finished.policy_names}
    # Files come first, since printing fails if the reader of a pipe has gone; and a full disk still lets us print.
    try:
        for path, write in (
            (save, finished.result.save),
            (effects, partial(write_effects, finished)),
            (report, partial((finished.effects or finished.result).report, include_rows=include_rows, **wording)),
        ):
            if path is not None:
                write(path)
                click.echo(f"Wrote {path}", err=True)
    finally:
        click.echo(render(finished, output, simultaneous, include_rows), nl=False)
