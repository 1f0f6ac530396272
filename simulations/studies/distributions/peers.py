"""The RMSE of three quantile effects, against DoubleMLQTE's on the same tables.

Usage: python simulations/studies/distributions/peers.py REPLICATES
"""

import sys
import warnings

import numpy as np
import pandas as pd
from doubleml import DoubleMLData, DoubleMLQTE
from lightgbm import LGBMClassifier

import tmlekit as tk
import tmlekit_simulations as sim

PROBABILITIES = [0.25, 0.5, 0.75]
LABELS = [f"quantiles[{p}]" for p in PROBABILITIES]
SCENARIO = sim.get_scenario("skewed_costs").only(LABELS)


def double_ml(table: pd.DataFrame) -> list[float]:
    """With small, slow-learning trees, since LightGBM's defaults overfit so few rows."""
    learners = (LGBMClassifier(num_leaves=8, learning_rate=0.05, n_jobs=1, verbose=-1) for _ in range(2))
    data = DoubleMLData(table, "y", "a", list(SCENARIO.roles["covariates"]))
    return list(DoubleMLQTE(data, *learners, quantiles=PROBABILITIES).fit().coef)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    truth, errors = np.array([SCENARIO.truth[label] for label in LABELS]), []
    for replicate in range(int(sys.argv[1])):
        np.random.seed(replicate)  # noqa: NPY002 (DoubleML draws its folds from here)
        table = SCENARIO.draw(800, replicate)
        ours = tk.TMLE(n_jobs=1, progress=False).fit(table, **SCENARIO.roles).to_frame()["estimate"]
        errors.append([ours[LABELS] - truth, double_ml(table) - truth])
        own, peer = np.sqrt(np.mean(np.square(errors), axis=0)).round(1)
        print(f"{len(errors)} tables: tmlekit {own}, DoubleMLQTE {peer}", flush=True)
