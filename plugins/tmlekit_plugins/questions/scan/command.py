"""``tmlekit scan``."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import click

import tmlekit as tk

FILE = click.Path(dir_okay=False, path_type=Path)
EXISTING = click.Path(exists=True, dir_okay=False, path_type=Path)
FORMATS = click.Choice(["text", "csv", "markdown", "latex"])


@click.command("scan", cls=tk.AnalysisCommand)
@click.option("--treatments", metavar="COLUMNS", help="Several 0/1 exposures, in place of --treatment.")
@click.option("--outcomes-file", type=EXISTING, help="A Parquet file of outcomes with FILE's rows, read in blocks.")
@click.option("--refit", type=click.IntRange(0), help="How many leading discoveries to fit in full; 3 by default.")
@click.option("--store", type=click.Path(file_okay=False, path_type=Path), help="A folder from which to resume.")
@click.option("--dask", metavar="ADDRESS", help="Run on the Dask cluster whose scheduler is here.")
@click.option("--format", "output", type=FORMATS, default="text", help="A summary as text (the default), or every row.")
@click.option("--report", type=FILE, help="Also write an HTML report.")
@click.option("--save", type=FILE, help="Also save the rows as Parquet, for tk.Scan.load.")
def command(
    request: tk.Request,
    treatments: str | None,
    outcomes_file: Path | None,
    refit: int | None,
    store: Path | None,
    dask: str | None,
    output: Literal["text", "csv", "markdown", "latex"],
    report: Path | None,
    save: Path | None,
) -> None:
    """Estimate effects on thousands of outcomes, or of thousands of exposures.

    COLUMNS are names or patterns, separated by commas. For example:

    \b
      tmlekit scan cohort.csv --outcomes 'protein_*' --treatment statin \\
          --covariates age,sex,bmi --format csv --report scan.html
    """
    tk.check_outputs({"--report": report, "--save": save}, inputs=[*request.inputs, outcomes_file])
    analysis = dict(request.analysis)
    if treatments is not None:
        analysis["treatments"] = treatments
    if outcomes_file is not None:
        if analysis.keys() & {"outcome", "outcomes"}:
            raise click.UsageError("Give either --outcomes-file or the names of the outcomes, not both.")
        analysis["outcomes"] = []
    prepared = tk.prepare_analysis(replace(request, analysis=analysis))
    if any(isinstance(prepared.arguments.get(key), dict) for key in ("outcomes", "treatments")):
        raise click.UsageError("A scan takes its outcomes and treatments as columns or patterns, without labels.")
    if outcomes_file is not None and prepared.file_rows is None:
        raise click.UsageError("--outcomes-file needs FILE to have a row for each person, and not for each visit.")
    own: dict[str, Any] = {"outcomes": outcomes_file, "refit": refit, "store": store, "client": dask}
    arguments = (
        prepared.arguments | dict(prepared.own) | {key: value for key, value in own.items() if value is not None}
    )
    with prepared.in_file_terms():
        scan = prepared.estimator.scan(prepared.data, **arguments)
    scan = replace(scan, warnings=_with_warnings_of_the_file(scan))
    # Files come first, since printing fails if the reader of a pipe has gone; and a full disk still lets us print.
    try:
        for path, write in ((save, scan.save), (report, scan.report)):
            if path is not None:
                write(path)
                click.echo(f"Wrote {path}", err=True)
    finally:
        text = scan.summary() if output == "text" else tk.format_table(scan.to_frame(), output)
        click.echo(text.rstrip("\n"))


def _with_warnings_of_the_file(scan: tk.Scan) -> tuple[str, ...]:
    found: list[tk.Finding] = click.get_current_context().meta["warnings"]
    return tuple(dict.fromkeys([*scan.warnings, *(finding.text for finding in found)]))
