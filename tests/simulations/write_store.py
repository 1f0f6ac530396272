"""Writes a store with every kind of question, and the figures that it gave. Run it under a release.

python write_store.py FOLDER
"""

import sys
from pathlib import Path

import tmlekit as tk
import tmlekit_simulations as sim

SCENARIOS = [
    "binary",
    "subgroups",
    "effect_modification",
    "dose_curve",
    "mediation",
    "months_of_treatment",
    "survival",
    "competing_events",
]

if __name__ == "__main__":
    store, glms = Path(sys.argv[1]), tk.TMLE(outcome_learner="glm", propensity_learner="glm", folds=2)
    study = sim.Study(scenarios=SCENARIOS, estimators={"glm": glms}, sizes=[600], replicates=3, seed=1)
    study.run(store=store, n_jobs=1, progress=False).performance().to_csv(
        store.with_name(f"performance-{tk.__version__}.csv"), index=False
    )
