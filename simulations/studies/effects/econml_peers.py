"""EconML's CausalForestDML and DRLearner at their defaults. Writes the RMSE of their effects for each table.

They have no held-out effects, so they predict the rows that they were fitted on. This file does not import tmlekit,
and can run in an environment of its own: python econml_peers.py results/effects
"""

import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from econml.dml import CausalForestDML
from econml.dr import DRLearner


def main(folder: Path) -> None:
    warnings.simplefilter("ignore")
    for path in sorted((folder / "tables").iterdir()):
        table = pd.read_csv(path)
        x = pd.get_dummies(table.drop(columns=["a", "y", "effect"]), drop_first=True, dtype=float)
        binary = table["y"].nunique() == 2
        for peer in (
            CausalForestDML(discrete_treatment=True, discrete_outcome=binary, n_jobs=1, random_state=1),
            DRLearner(discrete_outcome=binary, random_state=1),
        ):
            output = folder / type(peer).__name__ / path.name
            if not output.exists():
                effects = peer.fit(table["y"], table["a"], X=x).effect(x).ravel()
                output.parent.mkdir(exist_ok=True)
                pd.DataFrame({"rmse": [np.sqrt(np.mean((effects - table["effect"]) ** 2))]}).to_csv(output, index=False)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
