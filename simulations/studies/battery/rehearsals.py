"""Sets the coverage that a rehearsal finds from one table beside the true coverage, and prints a Markdown table."""

import warnings
from pathlib import Path

import click
import tuning

import tmlekit as tk
import tmlekit_simulations as sim

SEED = 2027
PROBLEMS = ("linear", "curved", "stepped", "thin_overlap", "twelve_clusters", "missing_outcomes")
ESTIMATORS = {"glm": tk.TMLE(outcome_learner="glm", propensity_learner="glm"), "default": tk.TMLE()}


@click.command(help=__doc__)
@click.argument("problems", nargs=-1, type=click.Choice([problem.name for problem in tuning.PROBLEMS]))
@click.option("--estimator", "labels", type=click.Choice(list(ESTIMATORS)), multiple=True, default=list(ESTIMATORS))
@click.option("--store", type=click.Path(path_type=Path), default="results/rehearsals")
@click.option("--jobs", default=-1)
def main(problems: tuple[str, ...], labels: tuple[str, ...], store: Path, jobs: int) -> None:
    warnings.simplefilter("ignore", tk.TmlekitWarning)
    estimators, by_name = {label: ESTIMATORS[label] for label in labels}, {each.name: each for each in tuning.PROBLEMS}
    print("| Problem | Estimator | True coverage | Kernel, network world | Verdict |\n|---|---|---:|---:|---|")
    for problem in (by_name[name] for name in problems or PROBLEMS):
        study = sim.Study(scenarios=[problem.scenario()], estimators=estimators, replicates=300, seed=SEED)
        true = study.run(n_jobs=jobs, store=store, progress=False).performance().set_index("estimator")["coverage"]
        table = study.draw(problem.name, problem.size, 0)
        rehearsal = sim.rehearse(estimators, table, **problem.roles, n_jobs=jobs, store=store, progress=False)
        worlds = (
            rehearsal.performance().groupby("estimator")["coverage"].agg(lambda x: ", ".join(f"{c:.0%}" for c in x))
        )
        for label, verdict in rehearsal.verdicts()[["estimator", "verdict"]].itertuples(index=False):
            print(f"| `{problem.name}` | {label} | {true[label]:.0%} | {worlds[label]} | {verdict} |", flush=True)


if __name__ == "__main__":
    main()
