"""The GLM against statsmodels, and the lasso against scikit-learn."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy.special import expit, softmax
from sklearn.linear_model import ElasticNet, LogisticRegression

import tmlekit as tk

KINDS = ["continuous", "binary", "fractional", "categorical"]


def problem(kind, size=400, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(size, 4)) @ np.triu(np.ones((4, 4)))
    linear = x @ [0.8, -0.4, 0, 0.1]
    chances = softmax(np.c_[0 * linear, linear, 0.3 * x[:, 2]], axis=1)
    targets = {
        "continuous": 50 + linear + rng.normal(size=size),
        "binary": rng.binomial(1, expit(linear)),
        "fractional": rng.binomial(5, expit(linear)) / 5,
        "categorical": rng.multinomial(1, chances).argmax(axis=1),
    }
    return x * [1, 100, 0.01, 1] + 3, targets[kind].astype(float), rng.integers(1, 4, size).astype(float)


def cross_fit(learner, x, targets, kind, folds, weights=None):
    """Each fold's predictions for every row. Row i is held out by fold i modulo their number."""
    targets, rows = np.atleast_2d(targets), np.arange(len(x))
    features = tk.Features(np.asfortranarray(x), tuple(map(tk.Variable, range(x.shape[1]))), rows)
    task = tk.Task(features, targets[rows % len(targets), rows], kind, weights, classes=3 * (kind == "categorical"))
    fit = tk.cross_fit(tk.resolve("outcome_learner", learner), tk.FoldedTask(task, rows % folds, folds, targets))
    return [fit.predict(fold, features) for fold in range(folds)]


def reference_glm(x, y, kind, counts):
    """The fit with each row repeated as often as it counts."""
    design, rows = sm.add_constant(x), np.repeat(np.arange(len(x)), counts.astype(int))
    if kind == "categorical":
        return sm.MNLogit(y[rows], design[rows]).fit(disp=False).predict(design)
    family = sm.families.Gaussian() if kind == "continuous" else sm.families.Binomial()
    return sm.GLM(y[rows], design[rows], family).fit().predict(design)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("folds", [1, 3])
@pytest.mark.parametrize("kind", KINDS)
def test_glm(kind, folds, weighted):
    x, y, weights = problem(kind)
    for fold, predicted in enumerate(cross_fit("glm", x, y, kind, folds, weights if weighted else None)):
        trains = (np.arange(len(y)) % folds != fold) | (folds == 1)
        np.testing.assert_allclose(predicted, reference_glm(x, y, kind, trains * weights**weighted), atol=2e-5)


def test_glm_on_a_large_table():
    x, y, _ = problem("binary", 90_000)
    expected = reference_glm(x, y, "binary", np.ones(len(y)))
    np.testing.assert_allclose(cross_fit("glm", x, y, "binary", 1)[0], expected, atol=2e-5)


@pytest.mark.parametrize("kind", ["continuous", "fractional"])
def test_glm_with_a_target_for_each_fold(kind):
    x, targets = problem(kind)[0], np.array([problem(kind, seed=seed)[1] for seed in range(3)])
    for fold, predicted in enumerate(cross_fit("glm", x, targets, kind, 3)):
        expected = reference_glm(x, targets[fold], kind, np.arange(len(x)) % 3 != fold)
        np.testing.assert_allclose(predicted, expected, atol=2e-5)


@pytest.mark.parametrize("folds", [1, 4])
def test_glm_under_separation(folds):
    x, y, _ = problem("binary")
    flag = np.arange(len(y)) < 60
    for fold, predicted in enumerate(cross_fit("glm", np.c_[x, flag], y * ~flag, "binary", folds)):
        trains = ((np.arange(len(y)) % folds != fold) | (folds == 1)) & ~flag
        assert predicted[flag].max() < 1e-5
        np.testing.assert_allclose(predicted[~flag], reference_glm(x, y, "binary", trains)[~flag], atol=1e-4)


def awkward(case, x, y):
    rows = np.arange(len(y))
    return {
        "plain": (x, y),
        "levels seen once or twice": (np.c_[x, rows == 0, rows == 4, rows < 2, (rows == 8) | (rows == 12)], y),
        "separated": (x, (x[:, 0] > 3).astype(float)),
        "separated stratum": (np.c_[x, rows < 40], y * (rows >= 40)),
        "wide": (np.random.default_rng(0).normal(size=(40, 50)), y[:40]),
    }[case]


@pytest.mark.parametrize("kind", ["continuous", "binary", "categorical"])
@pytest.mark.parametrize("case", ["plain", "levels seen once or twice", "separated", "separated stratum", "wide"])
def test_held_out_targets_do_not_leak_through_shared_work(case, kind):
    x, y = awkward(case, *problem(kind)[:2])
    held = np.arange(len(y)) % 4 == 0
    changed = np.where(held, y.max() + y.min() - y, y)
    before, after = (cross_fit("glm", x, target, kind, 4)[0] for target in (y, changed))
    np.testing.assert_allclose(before[held], after[held], atol=1e-3 * y.std())


@pytest.mark.parametrize("l1_ratio", [1, 0.5, 0])
@pytest.mark.parametrize("kind", ["continuous", "binary"])
def test_lasso(kind, l1_ratio):
    (x, y, weights), penalty = problem(kind), 0.03
    standard = (x - x.mean(axis=0)) / x.std(axis=0)
    learner = {"name": "lasso", "penalty": penalty, "l1_ratio": l1_ratio}
    for fold, predicted in enumerate(cross_fit(learner, x, y, kind, 2, weights)):
        counts = weights * (np.arange(len(y)) % 2 != fold)
        if kind == "continuous":
            model = ElasticNet(alpha=penalty, l1_ratio=l1_ratio, tol=1e-10).fit(standard, y / y.std(), counts)
            expected = model.predict(standard) * y.std()
        else:
            options = {"solver": "saga", "tol": 1e-9, "max_iter": 5000, "random_state": 0}
            model = LogisticRegression(C=1 / (penalty * counts.sum()), l1_ratio=l1_ratio, **options)
            if model.get_params().get("penalty") == "l2":  # before scikit-learn 1.8, l1_ratio alone was ignored
                model.set_params(penalty="elasticnet")
            expected = model.fit(standard, y, counts).predict_proba(standard)[:, 1]
        np.testing.assert_allclose(predicted, expected, atol=1e-4)


def test_a_tuned_lasso_beats_the_glm_on_a_sparse_problem():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(150, 60))
    y = x[:, 0] + rng.normal(size=150)
    glm, lasso = (np.mean((cross_fit(name, x, y, "continuous", 1)[0] - x[:, 0]) ** 2) for name in ("glm", "lasso"))
    assert lasso < glm / 2
