"""The table of learners in docs/evidence/learners.md: what each supports, its CPU time and its held-out risk.

python simulations/benchmarks/learners.py RHC.csv [LEARNER ...]

The file is the analytic table of the RHC study, with outcome Y and treatment A.
"""

import argparse
import time
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, xlogy
from threadpoolctl import threadpool_limits

import tmlekit as tk

LEARNERS: dict[str, Any] = {
    "`mean`": "mean",
    "`glm`": "glm",
    "`glm`, treatment interactions": {"name": "glm", "interactions": "treatment"},
    "`ridge`": "ridge",
    "`lasso`": "lasso",
    "`gam`": "gam",
    "`adaptive_basis`": "adaptive_basis",
    "`hal`": "hal",
    "`lightgbm`": "lightgbm",
    "`random_forest`": "random_forest",
    "`neural_network`": "neural_network",
    "`screen` of `glm`": {"name": "screen", "learner": "glm"},
    "`by_arm` of `lasso`": {"name": "by_arm", "learner": "lasso"},
    "`calibrated` of `glm`": {"name": "calibrated", "learner": "glm"},
    "`super_learner`, the outcome's stack for both models": "super_learner",
    "`super_learner`, that stack nested": {"name": "super_learner", "nested": True},
}
FOLDS = 10
SMALL_TABLES = 10


@dataclass
class Collector:
    """A learner that keeps the tasks which the engine makes."""

    tasks: list[tk.Task] = field(default_factory=list)

    def fit(self, task: tk.Task) -> tk.Predictor:
        self.tasks.append(task)
        return tk.Constant(float(task.target.mean()))


def tasks_of(table: pd.DataFrame) -> list[tk.Task]:
    """The outcome's regression, and the treatment's."""
    collector = Collector()
    analysis = tk.Analysis(outcome="Y", treatment="A", covariates=list(table.columns.drop(["Y", "A"])))
    estimator = tk.TMLE(outcome_learner=collector, propensity_learner=collector, folds=1, n_jobs=1, progress=False)
    estimator.fit_nuisance(table, analysis)
    return sorted(collector.tasks, key=lambda task: task.kind != "continuous")


def small_table(seed: int) -> pd.DataFrame:
    """300 rows and six covariates, which act through a curve, a product and a step. The noise has variance 1."""
    rng = np.random.default_rng(seed)
    w = rng.normal(size=(6, 300))
    a = rng.binomial(1, expit(0.7 * w[0] + 0.5 * (w[1] ** 2 - 1) - 0.5 * w[2]))
    y = a + w[0] + np.sin(2 * w[1]) + 0.7 * w[0] * w[2] + (w[3] > 0) + rng.normal(size=300)
    return pd.DataFrame({f"w{index + 1}": column for index, column in enumerate(w)} | {"A": a, "Y": y})


def measure(learner: tk.Learner, tasks: list[tk.Task]) -> list[float]:
    """CPU seconds for both models, the outcome's squared error and the treatment's log loss."""
    start, predictions = time.process_time(), []
    for task in tasks:
        fold = np.random.default_rng(0).permutation(len(task.target)) % FOLDS
        predictions.append(
            tk.cross_fit(learner, tk.FoldedTask(task, fold, FOLDS, task.target[None])).predict_held_out()
        )
    seconds = time.process_time() - start
    (y, a), chances = (task.target for task in tasks), predictions[1].clip(1e-6, 1 - 1e-6)
    losses = (y - predictions[0]) ** 2, -xlogy(a, chances) - xlogy(1 - a, 1 - chances)
    return [seconds, *(float(loss.mean()) for loss in losses)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("rhc")
    parser.add_argument("learners", nargs="*", help="only the rows whose label holds one of these words")
    arguments = parser.parse_args()
    rhc = tasks_of(pd.read_csv(arguments.rhc, keep_default_na=False))
    small = [tasks_of(small_table(seed)) for seed in range(SMALL_TABLES)]
    measures = [f"{table}: {what}" for table in ("RHC", "Small") for what in ("seconds", "squared error", "log loss")]
    print("| Learner | Targets | Weights | " + " | ".join(measures) + " |\n|---|---|---|" + "---:|" * 6)
    for label, spec in LEARNERS.items():
        if arguments.learners and not any(word in label for word in arguments.learners):
            continue
        learner = tk.resolve("outcome_learner", spec)
        supports = tk.Supports.of(learner)
        with threadpool_limits(1):
            measure(learner, small[0])  # so that imports are not timed
            figures = [*measure(learner, rhc), *np.mean([measure(learner, tasks) for tasks in small], axis=0)]
        cells = [
            label,
            "all" if supports.kinds == tk.ALL_KINDS else ", ".join(sorted(supports.kinds)),
            "yes" if supports.weights else "no",
            *map(format, figures, [".2f", ".1f", ".4f", ".3f", ".2f", ".3f"]),
        ]
        print("| " + " | ".join(cells) + " |", flush=True)


if __name__ == "__main__":
    main()
