"""Coverage of quantiles, wins, shares of a scale, median times and average hazards, with the default estimator.

Usage: python simulations/studies/distributions/coverage.py STORE [REPLICATES [SCENARIO ...]]
"""

import sys

import pandas as pd

import tmlekit as tk
import tmlekit_simulations as sim

SCENARIOS = ["skewed_costs", "heaped_answers", "many_zeros", "ordered_scale"]
COHORTS = ["halved_survival", "halved_crossing", "halved_at_visits"]


def scenarios() -> list[sim.Scenario]:
    each = [sim.get_scenario(name) for name in sys.argv[3:] or (*SCENARIOS, *COHORTS)]
    return [scenario.only(list(scenario.truth)) for scenario in each]


if __name__ == "__main__":
    replicates = int(sys.argv[2]) if len(sys.argv) > 2 else 300
    study = sim.Study(scenarios=scenarios(), estimators={"default": tk.TMLE()}, sizes=[800], replicates=replicates)
    table: pd.DataFrame = study.run(store=sys.argv[1], n_jobs=1).performance()
    print(table[["scenario", "estimand", "bias", "rmse", "coverage", "failures"]].to_string())
