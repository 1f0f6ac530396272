"""The peers' workloads, each at the fastest settings that still do the job."""

import json
import os
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from measure import ONE_THREAD, Call, Figures
from scipy.special import expit

import tables


def cleverly_estimator(solver: str, folds: int, table: pd.DataFrame, **question: Any) -> Any:
    """Unpenalised GLMs, from cleverly itself or from one of scikit-learn's solvers."""
    from cleverly import SplitPlan
    from cleverly.estimators import TMLE
    from cleverly.learners import GLM, random_partition
    from sklearn.linear_model import LinearRegression, LogisticRegression

    own, is_binary = solver == "own", table["Y"].nunique() == 2
    logistic = GLM("binomial") if own else LogisticRegression(C=np.inf, solver=solver)
    linear = GLM("gaussian") if own else LinearRegression()
    plan = SplitPlan.from_folds([random_partition(len(table), folds, seed=0)]) if folds > 1 else None
    return TMLE(
        outcome_learner=logistic if is_binary else linear,
        treatment_learner=logistic,
        q_bounds=None if is_binary else (table["Y"].min(), table["Y"].max()),
        **({"n_folds": folds, "split_plan": plan} if plan else {"cross_fit": False}),
        **(question or {"estimands": ["ate"], "target_weights": True}),
        simultaneous=False,
        random_state=0,
    )


def cleverly_fit(solver: str, folds: int, **shape: Any) -> Call:
    table, roles = tables.load(**shape)
    estimator = cleverly_estimator(solver, folds, table)
    return lambda: {"estimate": estimator.fit(table, **roles).single()["ate"].psi}


def cleverly_incremental(solver: str, folds: int, multipliers: list[float], **shape: Any) -> Call:
    """The estimate is the mean under the last multiplier."""
    from cleverly.interventions import Incremental

    table, roles = tables.load(**shape)
    estimator = cleverly_estimator(solver, folds, table, incremental=[Incremental(delta) for delta in multipliers])
    return lambda: {"estimate": estimator.fit(table, **roles).single()[f"ey_ipsi[odds x{multipliers[-1]:g}]"].psi}


def cleverly_study(solver: str, replicates: int, folds: int, size: int = 500) -> Call:
    from ours import scenario_of

    scenario = scenario_of({})
    estimator = cleverly_estimator(solver, folds, scenario.draw(size))

    def call() -> Figures:
        fits = (estimator.fit(scenario.draw(size, index), **scenario.roles) for index in range(replicates))
        return {"estimate": np.mean([fit.single()["ate"].psi for fit in fits])}

    return call


def numpy_study(replicates: int, folds: int, size: int = 500) -> Call:
    """This one estimator's arithmetic alone, with no checks, bounds or diagnostics: the cost of a loop in NumPy."""
    from ours import scenario_of

    scenario = scenario_of({})

    def logistic(columns: Any, target: Any, weights: Any = 1.0, offset: Any = 0.0) -> Any:
        coefficients = np.zeros(len(columns))
        while True:
            mean = expit(offset + coefficients @ columns)
            hessian = (columns * (weights * mean * (1 - mean))) @ columns.T
            coefficients += (step := np.linalg.solve(hessian, columns @ (weights * (target - mean))))
            if step @ step < 1e-8:
                return coefficients

    def replicate(index: int) -> tuple[float, float]:
        columns = np.array([np.ones(size), *scenario.sample(size, scenario.generator(0, size, index)).values()])
        covariates, treated, outcome = columns[:-2], columns[-2], columns[-1]
        chance, slopes = expit(logistic(covariates, treated) @ covariates), logistic(columns[:-1], outcome)
        untreated, scores = slopes[:-1] @ covariates, []
        for offset, ratio in ((untreated + slopes[-1], treated / chance), (untreated, (1 - treated) / (1 - chance))):
            targeted = expit(offset + logistic(columns[:1], outcome, ratio, offset))
            scores.append(targeted + ratio * (outcome - targeted))
        return (scores[0] - scores[1]).mean(), (scores[0] - scores[1]).std()

    return lambda: {"estimate": np.mean([replicate(index)[0] for index in range(replicates)])}


def cleverly_over_time(solver: str, folds: int, **shape: Any) -> Call:
    from cleverly.learners import GLM
    from cleverly.longitudinal import LTMLE
    from sklearn.linear_model import LogisticRegression

    table, roles = tables.load(**shape)
    roles["baseline"] = roles.pop("covariates")
    estimator = LTMLE(
        {"always": 1, "never": 0},
        outcome_learner=GLM("binomial"),
        pseudo_learner=GLM("binomial"),  # scikit-learn's logistic regression takes no fractions
        treatment_learner=GLM("binomial") if solver == "own" else LogisticRegression(C=np.inf, solver=solver),
        n_folds=folds,
        simultaneous=False,
        random_state=0,
    )
    return lambda: {"estimate": estimator.fit(table, **roles)["ey_regimen[always]"].psi}


def doubleml(**shape: Any) -> Call:
    from doubleml import DoubleMLData, DoubleMLIRM
    from lightgbm import LGBMClassifier, LGBMRegressor

    table, roles = tables.load(**shape)

    def call() -> Figures:
        np.random.seed(0)  # noqa: NPY002 (DoubleML draws its folds from the global generator)
        data = DoubleMLData(table, "Y", "A", roles["covariates"])
        model = DoubleMLIRM(data, LGBMRegressor(n_jobs=1, verbose=-1), LGBMClassifier(n_jobs=1, verbose=-1)).fit()
        held_out = {name: values.ravel() for name, values in model.predictions.items()}
        outcome = np.where(table["A"] == 1, held_out["ml_g1"], held_out["ml_g0"])
        return {"estimate": model.coef[0], "risks": tables.held_out_risks(table, outcome, held_out["ml_m"])}

    return call


def r(job: str, **shape: Any) -> Figures:
    """One run of a job in peers.R, which times itself."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        tables.load(**shape)[0].to_csv(path, index=False)
        command = ["Rscript", str(Path(__file__).with_name("peers.R")), job, str(path)]
        done = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True, env=os.environ | ONE_THREAD)
    figures: Figures = json.loads(done.stdout.splitlines()[-1])
    return figures
