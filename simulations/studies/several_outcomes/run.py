"""Coverage for several outcomes with the default estimator, and how often a family of tests errs.

Usage: python simulations/studies/several_outcomes/run.py STORE [--gaps]
"""

import sys
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
import pandas as pd

import tmlekit as tk
import tmlekit_simulations as sim

ADJUSTMENTS: tuple[Literal["max_t", "holm", "fdr"], ...] = ("max_t", "holm", "fdr")


def default(data: pd.DataFrame, roles: Mapping[str, Any]) -> dict[str, Any]:
    result: tk.JointResult = tk.TMLE(n_jobs=1, progress=False).fit(data, checks=False, **roles)
    rejects = {name: (result.to_frame(adjust=name)["p_adjusted"] < 0.05).any() for name in ADJUSTMENTS}
    return {**result.estimates, **rejects, "unadjusted": (result.to_frame()["p_value"] < 0.05).any()}


def with_gaps(scenario: sim.Scenario) -> sim.Scenario:
    """A confounder is blank in 4% of the rows, mostly among the treated."""

    def sample(n: int, rng: np.random.Generator) -> pd.DataFrame:
        table = pd.DataFrame(scenario.sample(n, rng))
        return table.assign(w1=table["w1"].mask(rng.random(n) < 0.02 + 0.04 * table["a"]))

    return scenario.replace(name=f"{scenario.name} with gaps", sample=sample)


if __name__ == "__main__":
    scenarios: list[Any] = ["many_outcomes", "mixed_outcomes", "score_and_death"]
    if "--gaps" in sys.argv:
        scenarios.append(with_gaps(sim.get_scenario("score_and_death")))
    study = sim.Study(scenarios=scenarios, estimators={"default": default}, sizes=[500], replicates=300)
    runs = study.run(store=sys.argv[1], n_jobs=1)
    print(runs.performance().to_string())
    without_effect = runs.replicates.query("scenario == 'many_outcomes'")
    print("Tables with any false finding:", without_effect[[*ADJUSTMENTS, "unadjusted"]].mean(), sep="\n")
