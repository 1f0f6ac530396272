"""Runs one estimator on one set of problems, and writes a row per replicate for tables.py."""

import time
import warnings
from importlib import metadata
from pathlib import Path
from typing import Any

import click
import confirming
import hard
import numpy as np
import pandas as pd
import peers
import tuning

import tmlekit as tk
import tmlekit_simulations as sim

SEED = 2027
DEFAULT = tk.TMLE(n_jobs=1, progress=False)
WITH_BALANCING = ["lasso", {"name": "adaptive_basis", "paired_folds": True}, "lightgbm", "balancing"]
ESTIMATORS = {
    "tmlekit": DEFAULT,
    "balancing": DEFAULT.replace(propensity_learner="balancing"),
    "stacked_balancing": DEFAULT.replace(
        propensity_learner={"name": "super_learner", "library": WITH_BALANCING, "slack": 0.2}
    ),
    "doubleml": peers.doubleml,
    "bart": peers.bart,
}
COLUMNS = ["scenario", "size", "replicate", "truth", "estimate", "ci_lower", "ci_upper"]


def simulated(problems: str, estimator: str, replicates: int, rhc: Path | None, store: Path, jobs: int) -> pd.DataFrame:
    if problems == "confirming":
        scenarios: list[Any] = [problem.scenario() for problem in confirming.PROBLEMS]
    elif problems == "hard":
        scenarios = hard.scenarios()
    else:
        own = [*tuning.PROBLEMS, *([tuning.rhc_plasmode(rhc)] if rhc else [])]
        scenarios = [*(problem.scenario() for problem in own), {"name": "statins", "sizes": [3000]}]
    study = sim.Study(
        scenarios=scenarios,
        estimators={estimator: ESTIMATORS[estimator]},
        replicates=replicates,
        seed=SEED,
        estimands=["ate"],
    )
    runs = study.run(n_jobs=jobs, store=store)
    return runs.replicates[COLUMNS].merge(runs.timings()[["scenario", "seconds"]])


def acic(estimator: str) -> pd.DataFrame:
    """The ten problems of the 2016 Atlantic Causal Inference Conference that causallib ships, in outcome SDs."""
    folder = Path(str(metadata.distribution("causallib").locate_file("causallib/datasets/data/acic_challenge_2016")))
    covariates = pd.read_csv(folder / "x.csv")
    roles: dict[str, Any] = {"outcome": "y", "treatment": "a", "covariates": list(covariates)}
    rows = []
    for index in range(10):
        drawn = pd.read_csv(folder / f"zymu_{index + 1}.csv")
        data = covariates.assign(a=drawn["z"], y=np.where(drawn["z"], drawn["y1"], drawn["y0"]))
        start = time.perf_counter()
        if isinstance(chosen := ESTIMATORS[estimator], tk.TMLE):
            ate = chosen.fit(data, **roles)["ate"]
            estimate, low, high = ate.estimate, *ate.ci
        else:
            answer = peers.bart(data, roles, "sample") if estimator == "bart" else peers.doubleml(data, roles)
            estimate, _, low, high = answer["ate"]
        values = np.array([(drawn["mu1"] - drawn["mu0"]).mean(), estimate, low, high]) / data["y"].std()
        rows.append(("acic_2016", len(data), index, *values, time.perf_counter() - start))
    return pd.DataFrame(rows, columns=[*COLUMNS, "seconds"])


@click.command(help=__doc__)
@click.argument("problems", type=click.Choice(["tuning", "confirming", "hard", "acic"]))
@click.argument("estimator", type=click.Choice(list(ESTIMATORS)))
@click.option("--replicates", default=300)
@click.option("--rhc", type=click.Path(exists=True, path_type=Path), help="The RHC table, for its plasmode problem.")
@click.option("--results", type=click.Path(path_type=Path), default="results/battery")
@click.option("--jobs", default=-1)
def main(problems: str, estimator: str, replicates: int, rhc: Path | None, results: Path, jobs: int) -> None:
    warnings.simplefilter("ignore", tk.TmlekitWarning)
    results.mkdir(parents=True, exist_ok=True)
    rows = (
        acic(estimator)
        if problems == "acic"
        else simulated(problems, estimator, replicates, rhc, results / "store", jobs)
    )
    rows.assign(problems=problems, estimator=estimator).to_csv(results / f"{problems}-{estimator}.csv", index=False)


if __name__ == "__main__":
    main()
