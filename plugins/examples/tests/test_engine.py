"""The estimand and the method, through everything that a built-in one works with."""

import numpy as np
import pytest
from scipy.special import expit

import tmlekit as tk
import tmlekit_simulations as sim

GLMS = tk.TMLE(outcome_learner={"name": "glm", "interactions": "treatment"}, propensity_learner="glm", folds=3)
ROLES = {"outcome": "y", "treatment": "a", "covariates": ["w"], "cluster": "household", "estimands": ["entropy"]}
EQUATIONS = {
    "household": lambda past, n, rng: np.arange(n) // 2,
    "w": lambda past, n, rng: rng.integers(2, size=n),
    "a": lambda past, n, rng: rng.binomial(1, expit(2 * past["w"])),
    "y": lambda past, n, rng: past["a"] * (1 + 3 * past["w"]) + past["w"] + rng.normal(size=n),
}


@pytest.fixture(scope="module")
def scenario():
    return sim.from_equations(EQUATIONS, name="households", roles=ROLES, draws=100_000)


def test_the_equations_give_its_truth(scenario):
    g = expit(np.array([0.0, 2.0]))
    entropy = -g * np.log(g) - (1 - g) * np.log(1 - g)
    expected = entropy @ [1, 4] / entropy.sum()
    assert scenario.truth["entropy[1]"] == pytest.approx(expected, abs=4 * scenario.truth_mcse["entropy[1]"])


def test_both_are_kept_by_retarget_files_and_reports(scenario, tmp_path):
    result = GLMS.replace(method="normalised_aipw").fit(scenario.draw(1000), **ROLES)
    assert {"tmlekit-example:entropy", "tmlekit-example:normalised_aipw"} <= result.plugins.keys()
    result.save(tmp_path / "result.tmle")
    again = tk.load(tmp_path / "result.tmle").retarget(confidence_level=0.9)
    assert again["entropy[1]"].estimate == result["entropy[1]"].estimate
    assert again["entropy[1]"].estimate != again.retarget(method="tmle")["entropy[1]"].estimate
    again.report(tmp_path / "report.html")
    assert "with normalised weights" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_both_run_in_a_study(scenario):
    estimators = {"mine": GLMS.replace(method="normalised_aipw")}
    runs = sim.Study(scenarios=[scenario], estimators=estimators, sizes=[500], replicates=100).run(n_jobs=1)
    rows = runs.replicates
    assert ((rows["ci_lower"] < rows["truth"]) & (rows["truth"] < rows["ci_upper"])).mean() > 0.88
