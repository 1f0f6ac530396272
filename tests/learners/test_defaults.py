"""The learners of the default stacks, against known regression functions."""

import numpy as np
import pytest
from scipy.special import expit

import tmlekit as tk
from tables import confounded, glms
from tmlekit.learning import crossfit
from tmlekit_plugins.learners import base
from tmlekit_plugins.learners.adaptive_basis import learner as adaptive_basis
from tmlekit_plugins.learners.adaptive_basis.tableau import Tableau

SHAPES = {
    "curve": lambda a, w: np.sin(2 * w[0]) + w[1] ** 2 / 2,
    "steps": lambda a, w: 2 * (w[0] > 0.4) - 2 * (np.abs(w[1]) < 0.7),
    "product": lambda a, w: w[0] * w[1],
    "varying effect": lambda a, w: 2 * a * w[2],
    "oblique": lambda a, w: np.abs(w[0] + w[1] - w[2]),
    "signs": lambda a, w: np.sign(w[0] * w[1]),
    "hill": lambda a, w: 4 * np.exp(-(w[0] ** 2) - (w[1] - 0.5) ** 2),
}


def fit(shape, size=1000, learner="adaptive_basis", binary=False, units=1.0):
    """Held-out predictions under treatment, and their true values."""
    rng = np.random.default_rng(0)
    w, a = rng.normal(size=(5, size)), rng.binomial(1, 0.5, size)
    mean = (lambda a: expit(a + shape(a, w))) if binary else (lambda a: a + shape(a, w))
    y = rng.binomial(1, mean(a)) if binary else mean(a) + rng.normal(0, 0.5, size)
    columns = {f"w{index}": units * (column + 7) for index, column in enumerate(w)}
    estimator = glms(outcome_learner=learner, folds=3)
    result = estimator.fit({**columns, "a": a, "y": y}, outcome="y", treatment="a", covariates=list(columns))
    return result.diagnostics.predictions.query("treatment == 1").initial.to_numpy(), mean(1)


def error(predicted, truth):
    return np.mean((predicted - truth) ** 2)


@pytest.mark.parametrize("name", SHAPES)
def test_it_removes_nine_tenths_of_a_glms_error(name):
    assert error(*fit(SHAPES[name])) < 0.1 * error(*fit(SHAPES[name], learner="glm"))


def test_it_learns_a_product_from_a_binary_outcome():
    product = SHAPES["product"]
    assert error(*fit(product, binary=True)) < 0.5 * error(*fit(product, learner="glm", binary=True))


def test_it_costs_little_when_the_truth_is_linear():
    def line(a, w):
        return w[0] - w[1]

    assert error(*fit(line)) < 0.5**2 / 20


def test_units_do_not_matter():
    np.testing.assert_allclose(fit(SHAPES["curve"], units=1e6)[0], fit(SHAPES["curve"])[0], atol=0.02)


def test_terms_found_on_a_sample_are_refitted_on_every_row(monkeypatch):
    monkeypatch.setattr(adaptive_basis, "SEARCH_CELLS", 0)
    monkeypatch.setattr(adaptive_basis, "FEWEST_SEARCH_ROWS", 500)
    # Seven coefficients from 333 training rows would leave an error near 7 x 0.25 / 333 = 0.005.
    assert error(*fit(lambda a, w: w[0] - w[1], size=30_000)) < 0.001
    assert error(*fit(SHAPES["varying effect"], size=30_000)) < 0.001
    # A GLM misses this product, whose variance is 1.
    assert error(*fit(SHAPES["product"], size=30_000)) < 0.1


def test_boosting_mends_its_starting_fit_and_otherwise_leaves_it():
    boosted = {"name": "lightgbm", "start": "glm"}
    assert error(*fit(SHAPES["steps"], learner=boosted)) < 0.2 * error(*fit(SHAPES["steps"], learner="glm"))
    np.testing.assert_array_equal(fit(lambda a, w: w[0], learner=boosted)[0], fit(lambda a, w: w[0], learner="glm")[0])


def test_the_defaults_adjust_for_a_product_that_confounds():
    rng = np.random.default_rng(0)
    w, x = rng.normal(size=(2, 2000))
    a = rng.binomial(1, expit(0.6 * w * x))
    data, roles = {"w": w, "x": x, "a": a, "y": a + w * x + rng.normal(size=2000)}, {"outcome": "y", "treatment": "a"}
    flexible, linear = (estimator.fit(data, **roles, covariates=["w", "x"])["ate"] for estimator in (tk.TMLE(), glms()))
    assert abs(flexible.estimate - 1) < 3 * flexible.std_error < abs(linear.estimate - 1)


def test_slack_evens_a_stacks_weights_at_the_stated_cost():
    data, roles = confounded(400), {"outcome": "y", "treatment": "a", "covariates": ["w", "x"]}
    risks, weights = [], []
    for slack in (0, 0.4):
        stack = {"name": "super_learner", "library": ["glm", "mean"], "slack": slack}
        diagnostics = glms(outcome_learner=stack, folds=4).fit(data, **roles).diagnostics
        risks.append(diagnostics.risks.set_index("model").risk["outcome"])
        weights.append(diagnostics.learners.weight.to_numpy())
    assert risks[1] / risks[0] == pytest.approx(1 + 0.4 / 400**0.5, abs=1e-3)
    assert weights[0][1] < weights[1][1] < 0.5
    assert weights[1].sum() == pytest.approx(1)


def test_a_tableau_agrees_with_least_squares_after_any_moves():
    rng = np.random.default_rng(0)
    columns = (rng.normal(size=(8, 200)) + rng.normal(size=200)).astype(np.float32)
    y = rng.normal(size=8) @ columns + rng.normal(size=200)
    inside = columns[:4].astype(float)
    slopes = np.linalg.lstsq(inside.T, y)[0]
    residuals = y - slopes @ inside
    tableau = Tableau(columns, inside @ inside.T, slopes[2:], columns @ residuals, residuals @ residuals, ridge=0)
    for index in (3, 0, 5, 2, 3, 0, 4):
        tableau.move(index, columns[2:])
        kept = np.concatenate([columns[:2], columns[2:][tableau.chosen]])
        assert tableau.remaining == pytest.approx(np.linalg.lstsq(kept.T.astype(float), y)[1][0], rel=1e-3)


def test_the_ways_of_a_large_table_give_the_same_numbers(monkeypatch):
    data, roles = confounded(400), {"outcome": "y", "treatment": "a", "covariates": ["w", "x"]}
    plain = tk.TMLE(folds=3, n_jobs=1).fit(data, **roles)["ate"]
    monkeypatch.setattr(base, "NESTED_CELLS", 0)
    assert tk.TMLE(folds=3, n_jobs=2).fit(data, **roles)["ate"] == plain
    monkeypatch.setattr(crossfit, "BATCH_ROWS", 50)
    assert tk.TMLE(folds=3, n_jobs=2).fit(data, **roles)["ate"].ci == pytest.approx(plain.ci)


def pseudo_outcome(shape, kind):
    """A regression whose target has little noise and differs by fold, and its true mean."""
    rng = np.random.default_rng(0)
    w, fold = rng.normal(size=(4, 1500)), np.arange(1500) % 3
    link = expit if kind == "fractional" else np.asarray
    targets = link(shape(0, w) + 0.2 * rng.normal(size=1500) + 0.02 * np.arange(3)[:, None])
    features = tk.Features(w.T, tuple(map(tk.Variable, "abcd")), np.arange(1500))
    task = tk.Task(features, targets[fold, np.arange(1500)], kind, is_pseudo_outcome=True)
    return tk.FoldedTask(task, fold, 3, targets), link(shape(0, w))


@pytest.mark.parametrize("kind", ["continuous", "fractional"])
@pytest.mark.parametrize("name", ["curve", "steps", "product"])
def test_one_search_serves_every_fold_of_a_pseudo_outcome(name, kind):
    folded, truth = pseudo_outcome(SHAPES[name], kind)
    learners = (tk.resolve("outcome_learner", learner) for learner in ("super_learner", "glm"))
    default, glm = (error(tk.cross_fit(learner, folded).predict_held_out(), truth) for learner in learners)
    assert default < 0.05 * glm


def test_trees_still_improve_on_a_poor_start_for_a_pseudo_outcome():
    folded, truth = pseudo_outcome(SHAPES["steps"], "continuous")
    trees = tk.resolve("outcome_learner", {"name": "lightgbm", "start": "glm"})
    assert error(tk.cross_fit(trees, folded).predict_held_out(), truth) < 0.1 * truth.var()
