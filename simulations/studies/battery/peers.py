"""DoubleML with untuned LightGBM, and BART. Each gives the ATE, its standard error and its interval."""

import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd


def encoded(data: pd.DataFrame, roles: dict[str, Any]) -> pd.DataFrame:
    covariates = pd.get_dummies(data[roles["covariates"]], drop_first=True, dtype=float)
    return covariates.assign(a=data[roles["treatment"]], y=data[roles["outcome"]])


def doubleml(data: pd.DataFrame, roles: dict[str, Any]) -> dict[str, Any]:
    """The interactive regression model at its defaults. It has no model of missing outcomes, so those rows go."""
    import doubleml as dml
    from lightgbm import LGBMClassifier, LGBMRegressor

    table = encoded(data, roles).dropna()
    x, y, a = table.drop(columns=["a", "y"]).to_numpy(), table["y"].to_numpy(), table["a"].to_numpy()
    clusters = {"cluster_vars": data[roles["cluster"]].to_numpy()} if "cluster" in roles else {}
    outcome = (LGBMClassifier if np.isin(y, (0, 1)).all() else LGBMRegressor)(n_jobs=1, verbose=-1)
    np.random.seed(1)  # noqa: NPY002 (DoubleML draws its folds from the global generator)
    problem = dml.DoubleMLData.from_arrays(x, y, a, **clusters)
    model = dml.DoubleMLIRM(problem, outcome, LGBMClassifier(n_jobs=1, verbose=-1)).fit()
    return {"ate": (model.coef[0], model.se[0], *model.confint().iloc[0])}


def bart(data: pd.DataFrame, roles: dict[str, Any], target: str = "population") -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "table.csv"
        encoded(data, roles).to_csv(path, index=False)
        command = ["Rscript", Path(__file__).with_name("bart.R"), path, target]
        return {"ate": tuple(map(float, subprocess.check_output(command, text=True).split()))}
