"""The double-robustness check of quantiles, wins, median times and average hazards.

Usage: python simulations/studies/distributions/robustness.py FOLDER [REPLICATES]
"""

import sys

import tmlekit as tk
import tmlekit_simulations as sim

CASES = {
    "median": "skewed_costs",
    "win_probability": "ordered_scale",
    "win_ratio": "ordered_scale",
    "quantiles[0.75]": "many_zeros",
    "average_hazard_ratio": "halved_survival",
}

if __name__ == "__main__":
    replicates = int(sys.argv[2]) if len(sys.argv) > 2 else 150
    for number, (estimand, scenario) in enumerate([*CASES.items(), ("median", "halved_survival")]):
        options = {"sizes": [2000], "replicates": replicates, "store": f"{sys.argv[1]}/{number}", "n_jobs": 1}
        print(sim.check_double_robustness(tk.TMLE(folds=1), scenario, estimand=estimand, **options), flush=True)
