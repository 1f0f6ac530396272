"""``tmlekit estimate``."""

from functools import partial
from pathlib import Path
from typing import Any

import click

from tmlekit._base.atomic import check_outputs
from tmlekit.cli.analysis_command import AnalysisCommand
from tmlekit.cli.flags import WRITABLE, flag_for
from tmlekit.cli.request import Request

FORMATS = click.Choice(["text", "json", "csv", "latex", "markdown"])


class Estimate(AnalysisCommand):
    _takes_outputs = True


@click.command("estimate", Estimate)
@click.option("--format", "output", type=FORMATS, default="text", help="What to print; text by default.")
@click.option("--simultaneous", is_flag=True, help="Give intervals that cover all estimands at once.")
@click.option("--report", type=WRITABLE, help="Also write an HTML report with the diagnostics.")
@click.option("--outcome-unit", metavar="NAME", help="What the report calls the outcome's unit, such as mmol/L.")
@click.option("--include-rows", is_flag=True, help="Let the report and JSON show cells, rows and small counts.")
@click.option("--save", type=WRITABLE, help="Also save the result, for tk.load. It holds row-level data.")
def command(
    request: Request,
    output: str,
    simultaneous: bool,
    report: Path | None,
    outcome_unit: str | None,
    include_rows: bool,
    save: Path | None,
) -> None:
    """Estimate a treatment's effect from a table.

    FILE is delimited text (which may be compressed), Excel, Parquet, Stata, SPSS or SAS.
    COLUMNS are names separated by commas. For example:

    \b
      tmlekit estimate cohort.csv --outcome ldl_1y --treatment statin \\
          --covariates age,sex,smoking,bmi,diabetes,ldl_baseline
    """
    destinations = {"--report": report, "--save": save} | {flag_for(key): path for key, path in request.outputs.items()}
    check_outputs(destinations, inputs=request.inputs)
    for flag, path in destinations.items():
        if path is not None and not path.expanduser().parent.is_dir():
            raise click.BadParameter(f"There is no folder {str(path.parent)!r}.", param_hint=flag)
    if report is not None and report.suffix.lower() not in (".html", ".htm"):
        raise click.BadParameter("The report is a web page, so its name must end in .html.", param_hint="--report")
    if include_rows and report is None and output != "json":
        raise click.BadParameter("It is for --report or --format json.", param_hint="--include-rows")

    from tmlekit.cli.output import render
    from tmlekit.cli.run import run

    finished = run(request, click.get_current_context().meta["warnings"], include_rows)
    answer = finished.answer
    wording: dict[str, Any] = {"simultaneous": simultaneous, "unit": outcome_unit, "names": finished.policy_names}
    # Files come first, since printing fails if the reader of a pipe has gone; and a full disk still lets us print.
    try:
        for path, write in (
            (save, finished.result.save),
            *((path, answer.files[key]) for key, path in request.outputs.items()),
            (report, partial(answer.report, finished.result, include_rows=include_rows, **wording)),
        ):
            if path is not None:
                write(path)
                click.echo(f"Wrote {path}", err=True)
    finally:
        click.echo(render(finished, output, simultaneous), nl=False)
