"""Coverage of the mediation effects, and of a marginal structural model's coefficients, with the default estimator.

Usage: python simulations/studies/paths.py STORE
"""

import sys

import tmlekit as tk
import tmlekit_simulations as sim

STUDY = sim.Study(
    scenarios=["mediation", "months_of_treatment"], estimators={"default": tk.TMLE()}, sizes=[1000], replicates=300
)

if __name__ == "__main__":
    print(STUDY.run(store=sys.argv[1], n_jobs=1).performance().to_string())
