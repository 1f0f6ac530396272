"""A truth that differs by replicate, and wrong models for a method that fits its own."""

import numpy as np
import pandas as pd
import pytest

import tmlekit as tk
import tmlekit_simulations as sim

GLMS = tk.TMLE(outcome_learner="glm", propensity_learner="glm", folds=1)


def draw(n, rng):
    """Each table has an effect of its own, which every row's `gain` holds."""
    gain, a = rng.normal(), rng.integers(2, size=n)
    return {"a": a, "gain": np.full(n, gain), "y": gain * a + 0.1 * rng.normal(size=n)}


def difference(table):
    means = table.groupby("a")["y"].mean()
    return {"ate": (means[1] - means[0], 0.02)}


def test_each_replicate_is_judged_by_its_own_truth(tmp_path):
    scenario = sim.Scenario(
        name="varying",
        sample=draw,
        truth={"ate": 0},
        truth_of=lambda table, answer: {"ate": table["gain"][0]},
        roles={"outcome": "y", "treatment": "a", "covariates": []},
    )
    study = sim.Study(scenarios=[scenario], estimators={"tmle": GLMS, "own": difference}, sizes=[100], replicates=20)
    runs = study.run(n_jobs=1, store=tmp_path, progress=False)
    gains = [study.draw("varying", 100, replicate)["gain"][0] for replicate in range(20)]
    assert runs.replicates["truth"].tolist() == gains * 2
    for found in (runs.performance(), sim.load(tmp_path).performance(), sim.performance(pd.read_parquet(tmp_path))):
        assert (found["rmse"] < 0.04).all()  # against the fixed truth it would be about 1
        np.testing.assert_allclose(found["truth"], np.mean(gains))


class OwnAIPW:
    """Uses none of the fitted models."""

    def __init__(self, weights):
        self.weights = weights

    def estimate(self, task):
        glm, means = tk.resolve("outcome_learner", "glm"), []
        for track in task.tracks:
            (stage,) = track.stages
            y, followed = stage.follow_up.outcome, stage.followed[0]
            values = task.regress(glm, task.features(), y, "continuous", among=followed)
            if self.weights:
                values = values + followed * (y - values) / task.regress(glm, task.features(), followed, "binary")
            means.append(tk.MeanEstimate(values.mean(), values - values.mean()))
        return means


def check(method, replicates=30):
    estimator = tk.TMLE(method=method)
    options = {"sizes": [1000], "replicates": replicates, "margin": 0.1, "n_jobs": 1, "progress": False}
    return sim.check_double_robustness(estimator, "continuous", **options)


def test_wrong_models_reach_a_method_that_fits_its_own():
    assert check(OwnAIPW(weights=True)).verdict == "pass"
    assert check(OwnAIPW(weights=False)).failing_cells == [("wrong", "right")]


@pytest.mark.filterwarnings("ignore::tmlekit.TmlekitWarning")
def test_a_method_whose_models_cannot_be_told_apart_does_not_pass():
    class Opaque:
        def estimate(self, task):
            task.features()
            return tk.resolve("method", "aipw").estimate(task)

    found = check(Opaque(), replicates=2)
    assert found.verdict == "inconclusive" and "task.regress" in found.reason
