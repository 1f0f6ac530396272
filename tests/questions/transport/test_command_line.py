"""Transport and several exposures give the same numbers from the command line as from Python."""

import json

import numpy as np
import pytest
from click.testing import CliRunner

import tmlekit as tk
from tmlekit.cli import main
from tmlekit_simulations.scenarios import exposures

GLM = tk.TMLE(outcome_learner="glm", propensity_learner="glm", folds=1)
FLAGS = "--outcome y --covariates w1,w2,w3 --outcome-learner glm --propensity-learner glm --folds 1 --format json"


@pytest.mark.parametrize(
    "flags",
    [
        ["--treatment", "a", "--target", "target.csv"],
        ["--treatment", "a", "--design", '{name="transport", target="target.csv", weights="weight"}'],
        ["--treatment", '{name="joint", columns=["a", "b"]}'],
    ],
)
def test_the_numbers_are_those_of_python(flags, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    study = exposures.joint_exposures().sample(400, rng)
    target = exposures.target_covariates(200, rng, 0.5, curved=False).assign(weight=rng.uniform(1, 2, 200))
    study.to_csv("study.csv", index=False)
    target.to_csv("target.csv", index=False)
    roles = {"treatment": tk.Joint(["a", "b"])}
    if flags[1] == "a":
        roles = {"treatment": "a", "design": tk.Transport(target, weights="weight" if "--design" in flags else None)}
    expected = GLM.fit(study, outcome="y", covariates=exposures.NAMES, **roles)

    ran = CliRunner().invoke(main, ["estimate", "study.csv", *FLAGS.split(), *flags], catch_exceptions=False)
    assert ran.exit_code == 0, ran.output
    written = ran.stdout
    found = json.loads(written)["estimates"]
    for label in expected:
        assert found[label]["estimate"] == pytest.approx(expected[label].estimate)
    assert str(target["w1"].iloc[0])[:8] not in written
