"""Coverage of the default estimator over time. Prints a table, as Markdown, and resumes from its store."""

import importlib
import warnings
from pathlib import Path

import click
import numpy as np
import pandas as pd

import tmlekit as tk
import tmlekit_simulations as sim

SEED = 2027


def measures(rows: pd.DataFrame) -> dict[str, str]:
    """Width is the mean half-width over 1.96 x RMSE. A failed replicate or a withheld interval is a miss."""
    errors = rows["estimate"] - rows["truth"]
    rmse = float(np.sqrt((errors**2).mean()))
    covers = (rows["ci_lower"] <= rows["truth"]) & (rows["truth"] <= rows["ci_upper"])
    return {
        "Rows": f"{rows['size'].iloc[0]:,}",
        "Replicates": f"{len(rows)}",
        "Coverage": f"{covers.mean():.1%}",
        "Width": f"{(rows['ci_upper'] - rows['ci_lower']).mean() / 2 / 1.96 / rmse:.2f}",
        "Bias / RMSE": f"{errors.mean() / rmse:.2f}",
        "RMSE": f"{rmse:.3g}",
    }


@click.command(help=__doc__)
@click.argument("problems", type=click.Choice(["events", "visits"]))
@click.option("--replicates", default=300)
@click.option("--only", multiple=True, help="The name of a scenario to run; all by default.")
@click.option("--results", type=click.Path(path_type=Path), default="results/follow_up")
@click.option("--jobs", default=-1)
def main(problems: str, replicates: int, only: tuple[str, ...], results: Path, jobs: int) -> None:
    warnings.simplefilter("ignore", tk.TmlekitWarning)
    module = importlib.import_module(problems)
    seed = getattr(module, "SEED", SEED)
    scenarios = [one for one in module.scenarios() if not only or one.name in only]
    estimators = {"tmlekit": tk.TMLE(n_jobs=1, progress=False)}
    study = sim.Study(scenarios=scenarios, estimators=estimators, replicates=replicates, seed=seed, estimands=["ate"])
    rows = study.run(n_jobs=jobs, store=results / problems).replicates
    by_scenario = rows.groupby("scenario", sort=False)
    table = pd.DataFrame({"Scenario": str(name).replace("_", " "), **measures(own)} for name, own in by_scenario)
    if problems == "events":
        named = {scenario.name: scenario for scenario in scenarios}
        table["Over riskRegression's"] = [
            f"{module.against_peer(named[str(name)], own, results / 'risk_regression'):.2f}"
            for name, own in by_scenario
        ]
    print(tk.format_table(table, "markdown"))


if __name__ == "__main__":
    main()
