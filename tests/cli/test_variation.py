"""Projections, learned rules and conditional effects give the same numbers from an analysis file as from Python."""

import numpy as np
import pandas as pd
import pytest

import tmlekit as tk
from tables import confounded, glms

ROLES = {"outcome": "y", "treatment": "a", "covariates": ["w", "x"]}
FLAGS = "--outcome y --treatment a --covariates w,x --folds 3"
DATA = confounded(400).assign(y=lambda d: d.y + 2 * d.a * d.w)


def test_estimands(program):
    toml = """
        version = 1
        [analysis.policies]
        tree = { learned = { better = "smaller", depth = 1, covariates = ["W"], learner = "glm" } }
        [analysis.estimands]
        gain = { difference = ["tree", { static = 1 }] }
        slope = { projection = "w + x", estimand = "att" }
        groups = { subgroups = ["w", "X"], cuts = { w = [0], X = [0.5] } }
    """
    estimands = {
        "gain": tk.Difference(tk.Learned(better="smaller", depth=1, covariates=["w"], learner="glm"), tk.Static(1)),
        "slope": tk.Projection("w + x", "att"),
        "groups": tk.Subgroups(["w", "x"], cuts={"w": [0], "x": [0.5]}),
    }
    found, expected = program.json(DATA, FLAGS, toml), glms(folds=3).fit(DATA, **ROLES, estimands=estimands)
    estimates = {label: row["estimate"] for label, row in found["estimates"].items()}
    assert estimates == pytest.approx(expected.to_frame().estimate.to_dict())
    assert found["heterogeneity"]["slope"]["statistic"] == pytest.approx(expected.heterogeneity("slope").statistic)
    assert [rows[0]["given 1"] for rows in found["rules"].values()] == [1]


def test_conditional_effects(program):
    expected = glms(folds=3).fit_effects(DATA, **ROLES, learner="glm")
    found = program.json(DATA, f"{FLAGS} --effect-learner glm --effects effects.csv")["conditional_effects"]
    assert found["calibration"]["slope"] == pytest.approx(expected.calibration().slope)
    written = pd.read_csv("effects.csv")
    assert list(written["row"]) == list(range(2, 402))
    np.testing.assert_allclose(written["effect"], expected.held_out, atol=1e-9)
    toml = 'version = 1\n[analysis]\nconditional_effects = true\neffect_learner = "ridge"'
    assert "test of calibration shows" in program.run(DATA, FLAGS, toml).stdout
    assert "already" in program.error(DATA, f"{FLAGS} --effects t.csv")
