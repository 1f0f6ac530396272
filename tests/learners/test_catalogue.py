import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.linear_model import Ridge

import tmlekit as tk
from tables import confounded, glms, visits

QUICK = {
    "ridge": "ridge",
    "gam": "gam",
    "hal": {"name": "hal", "max_terms": 40},
    "steps": {"name": "hal", "smoothness": 0, "max_terms": 40},
    "random_forest": {"name": "random_forest", "trees": 10},
    "neural_network": {"name": "neural_network", "max_passes": 3},
    "interactions": {"name": "glm", "interactions": "treatment"},
    "correlation": {"name": "screen", "learner": "glm"},
    "lasso screen": {"name": "screen", "learner": "glm", "method": "lasso"},
    "sigmoid": {"name": "calibrated", "learner": "glm"},
    "isotonic": {"name": "calibrated", "learner": "glm", "method": "isotonic"},
    "by_arm": {"name": "by_arm", "learner": "ridge"},
}
each_learner = pytest.mark.parametrize("learner", QUICK.values(), ids=QUICK)
pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "ignore::tmlekit.TmlekitWarning")


def features_of(matrix):
    return tk.Features(matrix, tuple(map(tk.Variable, range(matrix.shape[1]))), np.arange(len(matrix)))


def both(learner, **options):
    return glms(outcome_learner=learner, propensity_learner=learner, n_jobs=1, **{"folds": 2} | options)


def test_ridge_matches_scikit_learn():
    rng = np.random.default_rng(0)
    x, y, weights = rng.normal(size=(80, 4)), rng.normal(size=80), rng.uniform(1, 3, 80)
    standard = (x - x.mean(axis=0)) / x.std(axis=0)
    expected = Ridge(alpha=0.5 * 80).fit(standard, y, weights / weights.mean()).predict(standard)
    task = tk.Task(features_of(x), y, "continuous", weights)
    fitted = tk.resolve("outcome_learner", {"name": "ridge", "penalty": 0.5}).fit(task)
    assert fitted.predict(task.features) == pytest.approx(expected)


def curve(x):
    return np.sin(2 * x[:, 0]) + x[:, 1] ** 2 / 2


def product(x):
    return x[:, 0] * x[:, 1]


def step(x):
    return 2.0 * (x[:, 0] > 0) * (x[:, 1] > 0)


@pytest.mark.parametrize(
    ("learner", "truth"),
    [
        ("gam", curve),
        ({"name": "hal", "max_terms": 100}, curve),
        ({"name": "hal", "max_terms": 100}, product),
        ({"name": "hal", "smoothness": 0, "knots": 12}, step),
        ("random_forest", step),
        ("neural_network", product),
    ],
)
def test_a_flexible_learner_finds_most_of_what_a_line_misses(learner, truth):
    rng = np.random.default_rng(0)
    x, new = rng.uniform(-2, 2, size=(2, 600, 3))
    task = tk.Task(features_of(x), truth(x) + rng.normal(size=600) / 2, "continuous")
    flexible, line = (
        tk.resolve("outcome_learner", spec).fit(task).predict(features_of(new)) for spec in (learner, "glm")
    )
    assert np.mean((flexible - truth(new)) ** 2) < np.mean((line - truth(new)) ** 2) / 4


def test_ridge_beats_least_squares_on_a_wide_table():
    rng = np.random.default_rng(0)
    x, new = rng.normal(size=(2, 100, 60))
    task = tk.Task(features_of(x), x.sum(axis=1) / 8 + rng.normal(size=100), "continuous")
    errors = [
        tk.resolve("outcome_learner", name).fit(task).predict(features_of(new)) - new.sum(axis=1) / 8
        for name in ("ridge", "glm")
    ]
    assert np.mean(errors[0] ** 2) < np.mean(errors[1] ** 2) / 2


@each_learner
def test_units_do_not_matter(learner):
    data = confounded(200)
    rescaled = data.assign(w=data["w"] * 2.0**-27, x=data["x"] * 2.0**40, y=data["y"] * 1024)
    one, other = (both(learner).fit(t, outcome="y", treatment="a", covariates=["w", "x"]) for t in (data, rescaled))
    assert other["ate"].estimate / 1024 == pytest.approx(one["ate"].estimate, rel=1e-4)


@each_learner
def test_awkward_columns_with_weights_clusters_and_three_arms(learner):
    rng = np.random.default_rng(0)
    w, a = rng.normal(size=300), rng.integers(3, size=300)
    covariates = {"w": w, "copy": w, "one": 1.0, "gaps": np.where(w > 1, np.nan, w), "g": ["once"] + ["often"] * 299}
    data = pd.DataFrame(covariates | {"a": a, "y": 3 * (a == 2) + w + rng.normal(size=300)})
    result = both(learner).fit(
        data.assign(weight=rng.uniform(1, 2, 300), id=np.arange(300) // 3),
        outcome="y",
        treatment="a",
        covariates=list(covariates),
        weights="weight",
        cluster="id",
        estimands={"effect": tk.Difference(tk.Mean(tk.Static(2)), tk.Mean(tk.Static(0)))},
    )
    assert abs(result["effect"].estimate - 3) < 4 * result["effect"].std_error < 2


@each_learner
@pytest.mark.parametrize("covariates", [[], ["w", "x"]])
def test_a_tiny_table(learner, covariates):
    data = confounded(12).assign(a=[0, 1] * 6, y=[0, 0, 1, 1] * 3)
    assert -1 <= both(learner).fit(data, outcome="y", treatment="a", covariates=covariates)["ate"].estimate <= 1


@each_learner
def test_over_time_it_agrees_with_glms(learner):
    data, roles = visits(500, 2)
    own, plain = (both(spec).fit(data, **roles)["ate"] for spec in (learner, "glm"))
    assert abs(own.estimate - plain.estimate) < 2 * plain.std_error


@pytest.mark.parametrize("method", ["sigmoid", "isotonic"])
def test_calibration_mends_an_overconfident_learner(method):
    class Overconfident:
        def fit(self, task):
            return self

        def predict(self, features):
            return expit(4 * features.matrix[:, 0] + 1)

    rng = np.random.default_rng(0)
    x = rng.normal(size=(3000, 1))
    task = tk.Task(features_of(x), rng.binomial(1, expit(x[:, 0])) * 1.0, "binary")
    learner = tk.resolve("propensity_learner", {"name": "calibrated", "learner": Overconfident(), "method": method})
    chances = learner.fit(task).predict(task.features)
    assert np.abs(chances - expit(x[:, 0])).mean() < 0.03
    assert 0 < chances.min() < chances.max() < 1
