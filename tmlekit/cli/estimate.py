"""``tmlekit estimate``."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, Literal

import click

from tmlekit._base.atomic import check_outputs
from tmlekit.cli.analysis_command import AnalysisCommand
from tmlekit.cli.flags import WRITABLE, flag_for
from tmlekit.cli.request import Request

FORMATS = click.Choice(["text", "json", "csv", "latex", "markdown"])
ADJUSTMENTS = click.Choice(["holm", "max_t", "fdr"])


class Estimate(AnalysisCommand):
    _takes_outputs = True


@click.command("estimate", Estimate)
@click.option("--format", "output", type=FORMATS, default="text", help="What to print; text by default.")
@click.option("--simultaneous", is_flag=True, help="Give intervals that cover all estimands at once.")
@click.option("--adjust", type=ADJUSTMENTS, help="Adjust p-values for each other; max_t by default with --outcomes.")
@click.option("--report", type=WRITABLE, help="Also write an HTML report with the diagnostics.")
@click.option("--outcome-unit", metavar="NAME", help="What the report calls the outcome's unit, such as mmol/L.")
@click.option("--baseline-table", type=WRITABLE, help="Also write the covariates by arm: .docx, .tex, .md or .csv.")
@click.option("--results-table", type=WRITABLE, help="Also write the unadjusted and adjusted estimates, likewise.")
@click.option("--include-rows", is_flag=True, help="Let reports, tables and JSON show cells, rows and small counts.")
@click.option("--save", type=WRITABLE, help="Also save the result, for tk.load. It holds row-level data.")
def command(
    request: Request,
    output: str,
    simultaneous: bool,
    adjust: Literal["holm", "max_t", "fdr"] | None,
    report: Path | None,
    outcome_unit: str | None,
    baseline_table: Path | None,
    results_table: Path | None,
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
    tables = {key: path for key, path in [("baseline_table", baseline_table), ("results_table", results_table)] if path}
    destinations = {"--report": report, "--save": save}
    destinations |= {flag_for(key): path for key, path in (tables | dict(request.outputs)).items()}
    check_outputs(destinations, inputs=request.inputs)
    for flag, path in destinations.items():
        if path is not None and not path.expanduser().parent.is_dir():
            raise click.BadParameter(f"There is no folder {str(path.parent)!r}.", param_hint=flag)
    if report is not None and report.suffix.lower() not in (".html", ".htm"):
        raise click.BadParameter("The report is a web page, so its name must end in .html.", param_hint="--report")
    if include_rows and report is None and not tables and output != "json":
        raise click.BadParameter("It is for --report, --format json and the tables.", param_hint="--include-rows")

    from tmlekit.cli.joint import render_joint, run_joint
    from tmlekit.cli.output import render
    from tmlekit.cli.run import run
    from tmlekit.results.tables.writing import checked_suffix, write_table

    for table_path in tables.values():
        checked_suffix(table_path)
    warnings = click.get_current_context().meta["warnings"]
    wording: dict[str, Any] = {"include_rows": include_rows, "simultaneous": simultaneous, "unit": outcome_unit}
    files: list[tuple[Path | None, Callable[[Path], object]]]
    if "outcomes" in request.analysis:
        joint, adjust = run_joint(request, warnings, include_rows), adjust or "max_t"
        write_report = partial(joint.result.report, names=joint.policy_names, adjust=adjust, **wording)
        files = [(save, joint.result.save), (report, write_report)]
        text = partial(render_joint, joint, output, simultaneous, adjust)
        result: Any = joint.result
    else:
        finished = run(request, warnings, include_rows)
        files = [
            (save, finished.result.save),
            *((path, finished.answer.files[key]) for key, path in request.outputs.items()),
            (report, partial(finished.answer.report, finished.result, names=finished.policy_names, **wording)),
        ]
        text, result = partial(render, finished, output, simultaneous, adjust), finished.result
    files += [
        (baseline_table, lambda path: write_table(result.baseline_table(include_rows=include_rows), path)),
        (results_table, lambda path: write_table(result.results_table(include_rows=include_rows), path)),
    ]
    # Files come first, since printing fails if the reader of a pipe has gone; and a full disk still lets us print.
    try:
        for path, write in files:
            if path is not None:
                write(path)
                click.echo(f"Wrote {path}", err=True)
    finally:
        click.echo(text(), nl=False)
