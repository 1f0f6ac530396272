"""Runs the second battery or its confirming set, and prints its table as Markdown."""

import warnings
from pathlib import Path

import click
import imputed_elsewhere
import numpy as np
import pandas as pd
import real
import real_confirming
from recorded import Recorded
from run import SEED

import tmlekit as tk
import tmlekit_simulations as sim
from tables import coverage, rmse

SETS = {"tuning": real.PROBLEMS, "confirming": real_confirming.PROBLEMS, "not_acted_on": [real.NOT_ACTED_ON]}
# The estimate under the other assumption changes no number here, so it is not computed.
DEFAULT = tk.TMLE(compare_assumptions=False)
VALUES = ["truth", "estimate", "ci_lower", "ci_upper"]
PEER_BATCH = 25


def ours(problems: list[Recorded], estimator: tk.TMLE, replicates: int, store: Path, jobs: int) -> pd.DataFrame:
    scenarios = [problem.scenario() for problem in problems]
    study = sim.Study(scenarios=scenarios, estimators={"tmlekit": estimator}, replicates=replicates, seed=SEED)
    rows = study.run(n_jobs=jobs, store=store).replicates
    rows.loc[rows["estimand"] == "rr", VALUES] = np.log(rows.loc[rows["estimand"] == "rr", VALUES])
    return rows


def theirs(problem: Recorded, method: str, replicates: int, folder: Path) -> pd.DataFrame:
    """A peer's estimates, kept in batches so that a run can be resumed or extended."""
    paths = {start: folder / f"{problem.name}-{method}-{start}.csv" for start in range(0, replicates, PEER_BATCH)}
    for start, path in paths.items():
        if not path.exists():
            rows = imputed_elsewhere.estimates(problem, method, range(start, start + PEER_BATCH), SEED)
            rows.to_csv(path, index=False)
    return pd.concat(map(pd.read_csv, paths.values()))


def measures(problem: Recorded, rows: pd.DataFrame, peer_replicates: int, folder: Path) -> dict[str, str]:
    found = {
        "Scenario": problem.name.replace("_", " "),
        "Rows": f"{problem.size:,}",
        "Coverage": f"{coverage(rows):.1%}",
        "Width": f"{(rows['ci_upper'] - rows['ci_lower']).mean() / 2 / 1.96 / rmse(rows):.2f}",
        "Bias / RMSE": f"{(rows['estimate'] - rows['truth']).mean() / rmse(rows):.2f}",
        "RMSE": f"{rmse(rows):.3g}",
    }
    for method in imputed_elsewhere.METHODS if problem.has_gaps and peer_replicates else ():
        peer = theirs(problem, method, peer_replicates, folder)
        paired = rmse(rows[rows["replicate"].isin(peer["replicate"])])
        found[f"RMSE / {method.replace('_', ' ')}"] = f"{paired / rmse(peer):.2f}"
    return found


@click.command(help=__doc__)
@click.argument("problems", type=click.Choice(list(SETS)))
@click.option("--imputer", default="chained")
@click.option("--replicates", default=300)
@click.option("--peer-replicates", default=50, help="A multiple of 25. The peers need R with mice; 0 for none.")
@click.option("--results", type=click.Path(path_type=Path), default="results/real")
@click.option("--jobs", default=-1)
def main(problems: str, imputer: str, replicates: int, peer_replicates: int, results: Path, jobs: int) -> None:
    warnings.simplefilter("ignore", tk.TmlekitWarning)
    (results / "peers").mkdir(parents=True, exist_ok=True)
    rows = ours(SETS[problems], DEFAULT.replace(imputer=imputer), replicates, results / "store", jobs)
    table = [
        measures(problem, rows[rows["scenario"] == problem.name], peer_replicates, results / "peers")
        for problem in SETS[problems]
    ]
    print(tk.format_table(pd.DataFrame(table).fillna(""), "markdown"))
    print(f"\nMean coverage: {np.mean([coverage(own) for _, own in rows.groupby('scenario')]):.1%}")


if __name__ == "__main__":
    main()
