"""A result of every kind, each fitted once."""

import warnings
from functools import cache

import matplotlib
import numpy as np
import pandas as pd
import pytest

import tmlekit as tk
from tables import MEANS, confounded, glms

matplotlib.use("Agg")

ROLES = {"outcome": "y", "treatment": "a", "covariates": ["w", "x", "sex", "site"]}
OVER_TIME = {"treatment": ["a1", "a2"], "covariates": ["w"], "time_varying": [[], ["l2"]]}


def cohort(binary=False, n=300):
    data, rng = confounded(n, binary=binary), np.random.default_rng(1)
    return data.assign(
        x=data.x.mask(rng.random(n) < 0.1),
        sex=rng.choice(["f", "m"], n),
        site=rng.choice(["east", "north", "west"], n),
        ward=rng.integers(25, size=n),
        weight=rng.choice([0, 0.5, 1, 3], n),
        arm=rng.choice(["placebo", "low", "high"], n),
        dose=data.w / 2 + rng.normal(size=n),
        gappy=data.y.mask(rng.random(n) < 0.2),
    )


def visits(n=300):
    rng = np.random.default_rng(2)
    data = pd.DataFrame({name: rng.normal(size=n) for name in ("w", "l2")})
    for name, chance in {"a1": 0.5, "a2": 0.5, "y1": 0.2, "y2": 0.3, "seen1": 0.9, "came": 0.9, "seen2": 0.9}.items():
        data[name] = rng.binomial(1, chance, n)
    data["y2"] |= data.y1
    data["came"] &= data.seen1
    data["seen2"] &= data.came
    return data


def high_w(history, step):
    return (history["w"] > 0).astype(int)


def objects():
    from sklearn.linear_model import LinearRegression, LogisticRegression

    estimands = {
        "rule": tk.Difference(tk.Dynamic(high_w), tk.Stochastic(0.3)),
        "own": tk.Function(lambda first, second: first - 2 * second, [tk.Static(1), tk.Static(0)]),
    }
    estimator = glms(outcome_learner=LinearRegression(), propensity_learner=LogisticRegression())
    return estimator.fit(cohort(), **ROLES, estimands=estimands)


STACK = {"name": "super_learner", "library": ["glm", "mean"]}
KINDS = {
    "binary": lambda: glms(outcome_learner=STACK, folds=3).fit(
        cohort(True), **ROLES, estimands=["ate", "att", "rr", "or"]
    ),
    "survey": lambda: glms(folds=2, repeats=2).fit(
        cohort(), **ROLES | {"outcome": "gappy"}, weights="weight", cluster="ward"
    ),
    "arms": lambda: glms().fit(cohort(), **ROLES | {"treatment": "arm"}, reference="placebo"),
    "subgroups": lambda: glms(link="identity").fit(cohort(), **ROLES, estimands={"ate": tk.Subgroups("sex")}),
    "single": lambda: glms(fluctuation="single", propensity_bound=0.2).fit(cohort(True), **ROLES),
    "dose": lambda: glms().fit(
        cohort(), **ROLES | {"treatment": "dose"}, estimands={"more": tk.Difference(tk.Shift(add=0.3), tk.Natural())}
    ),
    "survival": lambda: glms().fit(
        visits(),
        **OVER_TIME,
        outcome=["y1", "y2"],
        observed=["seen1", "seen2"],
        attended=[None, "came"],
        estimands=MEANS | {"ate": "ate", "rr": "rr", "rmst": "rmst"},
    ),
    "objects": objects,
    "bare": lambda: glms().fit(cohort(), **ROLES | {"covariates": []}, estimands={"mean": tk.Natural()}),
    "no events": lambda: glms().fit(cohort(True).eval("y = y * a"), **ROLES, estimands=["rr", "ate"]),
}


@cache
def _fitted(kind):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", tk.TmlekitWarning)
        return KINDS[kind]()


@pytest.fixture
def fitted():
    return _fitted


@pytest.fixture(params=KINDS)
def any_result(request):
    return _fitted(request.param)
