"""Tables and learners that several tests share."""

import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import tmlekit as tk

ROOT = Path(__file__).parents[1]
REFERENCE = ROOT / "tests" / "reference"
RHC = ROOT.parent / "shared" / "data"
needs_rhc = pytest.mark.skipif(not RHC.exists(), reason="the RHC study's data are not distributed with tmlekit")

ROLES = {"outcome": "y", "treatment": "a", "covariates": ["w"]}
MEANS = {"always": tk.Mean(tk.Static(1)), "never": tk.Mean(tk.Static(0))}


def glms(**options):
    return tk.TMLE(
        **{"outcome_learner": "glm", "propensity_learner": "glm", "folds": 1, "variance": "influence"} | options
    )


class CellMeans:
    """A saturated model: the target's mean in each combination of the features."""

    supports = tk.Supports(kinds=tk.ALL_KINDS, weights=True)

    def fit(self, task):
        target = np.eye(task.classes)[task.target.astype(int)] if task.kind == "categorical" else task.target
        weights = np.ones(len(target)) if task.weights is None else task.weights
        cells, codes = np.unique(task.features.matrix, axis=0, return_inverse=True)
        means = [np.average(target[codes == i], axis=0, weights=weights[codes == i]) for i in range(len(cells))]
        return Lookup(dict(zip(map(tuple, cells), means, strict=True)), np.average(target, axis=0, weights=weights))


class Lookup:
    def __init__(self, means, otherwise):
        self.means, self.otherwise = means, otherwise

    def predict(self, features):
        return np.array([self.means.get(tuple(row), self.otherwise) for row in features.matrix])


def saturated(**options):
    return glms(**{"outcome_learner": CellMeans(), "propensity_learner": CellMeans(), "propensity_bound": 0} | options)


def t40():
    """Forty rows whose effects can be worked out by hand: means 0.6 and 0.3."""
    cells = [(0, 0, 15, 3), (0, 1, 5, 2), (1, 0, 5, 2), (1, 1, 15, 12)]
    rows = [(w, a, int(i < events)) for w, a, count, events in cells for i in range(count)]
    return pd.DataFrame(rows, columns=["w", "a", "y"])


def confounded(n, seed=0, binary=False):
    """GLMs are right for both models. The continuous outcome has an ATE of 1."""
    rng = np.random.default_rng(seed)
    w, x = rng.normal(size=(2, n))
    a = rng.binomial(1, expit(0.6 * w - 0.3 * x))
    y = rng.binomial(1, expit(a + w - 0.5)) if binary else a + w + 0.5 * x + rng.normal(size=n)
    return pd.DataFrame({"w": w, "x": x, "a": a, "y": y})


def rhc_analytic():
    data = pd.read_csv(RHC / "rhc_analytic.csv.gz", keep_default_na=False)
    return data, {"outcome": "Y", "treatment": "A", "covariates": [name for name in data if name not in ("Y", "A")]}


class Recorder:
    """A mean that records, for each prediction, the task that it was fitted on and the rows that it was asked for."""

    supports = tk.Supports(weights=True)

    def __init__(self):
        self.calls = []

    def fit(self, task):
        def predict(features):
            self.calls.append((task, features.rows))
            return np.full(len(features), task.target.mean())

        return SimpleNamespace(predict=predict)


def visits(size, steps, seed=0, survival=True):
    """Treatment, a covariate and loss to follow-up feed one another. Values go on after an event or a loss."""
    rng = np.random.default_rng(seed)
    columns = {"w": rng.normal(size=size)}
    level, treated, observed, event = columns["w"], 0, 1, 0
    for step in range(1, steps + 1):
        level = 0.5 * level - 0.4 * treated + rng.normal(size=size)
        treated = rng.binomial(1, expit(0.4 * level + (step > 1) * (3 * treated - 1.5)))
        observed = observed & rng.binomial(1, expit(3 - 0.4 * level))
        event = event * survival | rng.binomial(1, expit(0.5 * level - 0.5 * treated - 2 * survival))
        columns |= {f"l{step}": level, f"a{step}": treated, f"c{step}": observed, f"y{step}": event}
    named = {letter: [f"{letter}{step}" for step in range(1, steps + 1)] for letter in "lacy"}
    roles = {"covariates": ["w"], "time_varying": [[name] for name in named["l"]], "treatment": named["a"]}
    return pd.DataFrame(columns), roles | {"observed": named["c"], "outcome": named["y"] if survival else f"y{steps}"}


def python_in(page):
    """The code of a Markdown page."""
    return "\n".join(re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL))


def binary_table(names):
    """Every combination of x1 in 0, 1, 2 and these 0/1 columns, each a few times."""
    return tk.testing.discrete_table(x1=range(3), **dict.fromkeys(names, (0, 1)))
