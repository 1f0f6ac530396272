"""Coverage of each variance estimator when one model is wrong, and of simultaneous intervals."""

import sys
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from scipy.special import expit

import tmlekit as tk
import tmlekit_simulations as sim

REPLICATES, SEED, STEPS = 1000, 1, 6
GLMS = tk.TMLE(outcome_learner="glm", propensity_learner="glm", folds=1, progress=False)


def one_model_wrong(store: str | None) -> None:
    estimators = {
        f"{variance}, {wrong} wrong": sim.WithModels(GLMS.replace(variance=variance), **{wrong: "wrong"})
        for variance in ("influence", "finite_sample", "bootstrap")
        for wrong in ("outcome", "propensity")
    }
    study = sim.Study(scenarios=["continuous"], estimators=estimators, sizes=[500], replicates=REPLICATES, seed=SEED)
    print(study.run(store=store).table("markdown", ["bias", "empirical_se", "model_se", "coverage"]))


def hazard(a: Any, w: Any) -> Any:
    return expit(-2.2 - 0.6 * a + 0.8 * w)


def survival_band(replicate: int) -> tuple[tk.Result, list[float]]:
    """One treatment, six steps and informative censoring, with models that are saturated."""
    rng, size = np.random.default_rng([SEED, replicate]), 1000
    w = rng.binomial(1, 0.5, size)
    a = rng.binomial(1, 0.35 + 0.3 * w)
    event, lost = rng.geometric(hazard(a, w)), rng.geometric(0.03 + 0.04 * w)
    steps = range(1, STEPS + 1)
    data = {"w": w, "a": a} | {f"y{t}": event <= t for t in steps} | {f"seen{t}": lost > t for t in steps}
    roles = {"outcome": [f"y{t}" for t in steps], "observed": [f"seen{t}" for t in steps]}
    estimator = GLMS.replace(outcome_learner={"name": "glm", "interactions": "all"})
    free = [[np.mean((1 - hazard(arm, np.array([0, 1]))) ** t) for t in steps] for arm in (0, 1)]
    return estimator.fit(data, treatment="a", covariates=["w"], **roles), np.subtract(*free).tolist()


def several_estimands(name: str, estimands: list[str]) -> Callable[[int], tuple[tk.Result, list[float]]]:
    scenario = sim.get_scenario(name)
    roles: Mapping[str, Any] = {**scenario.roles, "estimands": estimands}

    def fit(replicate: int) -> tuple[tk.Result, list[float]]:
        result = GLMS.fit(scenario.draw(1000, replicate, SEED), **roles)
        return result, [scenario.truth[label] for label in result]

    return fit


def joint_coverage() -> None:
    families = {
        "ATE, ATT, ATC, RR and OR": several_estimands("binary", ["ate", "att", "atc", "rr", "or"]),
        "two arms against a third": several_estimands("three_arms", ["ate"]),
        "a risk difference at six horizons": survival_band,
    }
    print("\n| Family | Pointwise | Simultaneous | Simultaneous, `influence` |\n|---|---:|---:|---:|")
    for name, fit in families.items():
        covered = [
            (
                covers(result, truth, False),
                covers(result, truth, True),
                covers(result.retarget(variance="influence"), truth, True),
            )
            for result, truth in map(fit, range(REPLICATES))
        ]
        print(f"| {name} | " + " | ".join(f"{share:.1%}" for share in np.mean(covered, axis=0)) + " |")


def covers(result: tk.Result, truth: list[float], simultaneous: bool) -> bool:
    is_curve = result.nuisance.sample.roles.survival
    frame = result.curve("ate", simultaneous=simultaneous) if is_curve else result.to_frame(simultaneous=simultaneous)
    return bool(((frame.ci_lower <= truth) & (frame.ci_upper >= truth)).all())


if __name__ == "__main__":
    warnings.simplefilter("ignore", tk.TmlekitWarning)
    joint_coverage()
    one_model_wrong(sys.argv[1] if len(sys.argv) > 1 else None)
