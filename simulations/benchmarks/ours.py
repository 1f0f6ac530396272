"""tmlekit's workloads."""

from typing import Any

import numpy as np
from measure import Call, Figures

import tables
import tmlekit as tk
import tmlekit_simulations as sim

POLICIES = {"always": tk.Static(1), "never": tk.Static(0)}


def estimator(learner: Any, **options: Any) -> tk.TMLE:
    """``learner=None`` leaves both learners at their defaults."""
    learners = {"outcome_learner": learner, "propensity_learner": learner} if learner else {}
    return tk.TMLE(progress=False, **learners, **options)


def fit(
    learner: Any = "glm",
    folds: Any = "auto",
    n_jobs: int = 1,
    policies: tuple[str, ...] = (),
    multipliers: tuple[float, ...] = (),
    risks: bool = False,
    as_cleverly: bool = False,
    checks: bool = True,
    **shape: Any,
) -> Call:
    table, roles = tables.load(**shape)
    if policies:
        roles["estimands"] = {name: tk.Mean(POLICIES[name]) for name in policies}
    if multipliers:
        roles["estimands"] = {f"odds x {value}": tk.Incremental(value) for value in reversed(multipliers)}
    if as_cleverly and folds > 1:
        table["fold"], roles["fold_column"] = cleverly_folds(len(table), folds), "fold"
    chosen = estimator(learner, folds=folds, n_jobs=n_jobs)

    def call() -> Figures:
        result = chosen.fit(table, **roles, checks=checks)
        first = result[next(iter(result))]
        figures: Figures = {"estimate": first.estimate, "std_error": first.std_error}
        if risks:
            figures["risks"] = result.diagnostics.risks.set_index("model")["risk"][["outcome", "treatment"]].tolist()
        return figures

    return call


def study(replicates: int, folds: int, size: int = 500, n_jobs: int = 1, as_cleverly: bool = False) -> Call:
    """The estimate is the mean over replicates."""
    given = {"fold": cleverly_folds(size, folds)} if as_cleverly and folds > 1 else {}
    scenario = scenario_of(given)

    def call() -> Figures:
        estimators = {"tmle": estimator("glm", folds=folds)}
        plan = sim.Study(scenarios=[scenario], estimators=estimators, sizes=[size], replicates=replicates)
        rows = plan.run(n_jobs=n_jobs, progress=False).replicates
        return {name: rows[name].mean(skipna=False) for name in ("estimate", "std_error")}

    return call


def scenario_of(given: dict[str, Any]) -> sim.Scenario:
    return sim.Scenario(
        name="benchmark",
        sample=lambda rows, rng: tables.draw(rows, rng, 4) | given,
        truth={"ate": 0.0},  # never used: only the estimates are compared
        roles=tables.roles_of(4) | ({"fold_column": "fold"} if given else {}),
    )


def cleverly_folds(rows: int, folds: int) -> Any:
    """cleverly takes no folds but its own, so the check of agreement gives those to us."""
    from cleverly.learners import random_partition

    return np.asarray(random_partition(rows, folds, seed=0).assignment)
