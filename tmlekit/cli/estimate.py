"""``tmlekit estimate``."""

import json
from pathlib import Path

import click


@click.command("estimate")
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--outcome", required=True)
@click.option("--treatment", required=True)
@click.option("--covariates", required=True, help="Column names, separated by commas.")
@click.option("--format", "output", type=click.Choice(["text", "json"]), default="text")
def command(file: Path, outcome: str, treatment: str, covariates: str, output: str) -> None:
    """Estimate a treatment's effect from a table."""
    import pandas as pd

    from tmlekit.estimator import TMLE

    data = pd.read_csv(file, keep_default_na=False, na_values=["", "NA"])
    result = TMLE().fit(data, outcome=outcome, treatment=treatment, covariates=covariates.split(","))
    estimates = {label: vars(estimate) for label, estimate in result.estimates.items()}
    click.echo(json.dumps({"estimates": estimates}) if output == "json" else result)
