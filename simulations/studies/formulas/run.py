"""Coverage and double robustness for compliers, changes and rates. Prints tables, and resumes from its store."""

import warnings
from pathlib import Path

import click
import numpy as np

import tmlekit as tk
import tmlekit_simulations as sim
from tmlekit_simulations.scenarios.formulas import instrument, person_time, two_periods

SEED, ROWS = 2027, 500
SCENARIOS = {
    "compliers": {
        "Two-sided": instrument(),
        "One-sided": instrument(one_sided=True),
        "Weak instrument": instrument(strength=0.3),
    },
    "change": {
        "Constant effect": two_periods(),
        "Varying effect": two_periods(variation=1),
        "Poorer overlap": two_periods(variation=1, overlap=0.7),
    },
    "rates": {
        "Common events": person_time(),
        "Treatment lengthens the time": person_time(lengthening=1),
        "Rare events": person_time(events=0.08),
    },
}


@click.command(help=__doc__)
@click.argument("question", type=click.Choice(list(SCENARIOS)))
@click.option("--replicates", default=300)
@click.option("--robustness", is_flag=True, help="Run the double-robustness check in place of the coverage study.")
@click.option("--results", type=click.Path(path_type=Path), default="results/formulas")
@click.option("--jobs", default=-1)
def main(question: str, replicates: int, robustness: bool, results: Path, jobs: int) -> None:
    warnings.simplefilter("ignore", tk.TmlekitWarning)
    scenarios = [scenario.replace(name=name) for name, scenario in SCENARIOS[question].items()]
    estimator = tk.TMLE(n_jobs=1, progress=False)
    if robustness:
        for estimand in scenarios[0].truth:
            print(sim.check_double_robustness(estimator, scenarios[0], estimand=estimand, sizes=[2000], n_jobs=jobs))
        return
    study = sim.Study(
        scenarios=scenarios, estimators={"tmlekit": estimator}, sizes=[ROWS], replicates=replicates, seed=SEED
    )
    rows = study.run(n_jobs=jobs, store=results / question).replicates
    # A failed replicate or a withheld interval is a miss.
    rows["covers"] = rows["truth"].between(rows["ci_lower"], rows["ci_upper"])
    rows["unbounded"] = np.isinf(rows["ci_upper"])
    shares = rows.groupby(["estimand", "scenario"], sort=False)[["covers", "unbounded"]].mean()
    print(tk.format_table(shares.map("{:.1%}".format).reset_index(), "markdown"))


if __name__ == "__main__":
    main()
