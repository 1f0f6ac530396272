"""Work that folds and rounds share: no fold sees its own rows, and little accuracy is lost."""

import numpy as np
import pytest
from scipy.special import expit

import tmlekit as tk
from tmlekit_plugins.learners.adaptive_basis import stepwise
from tmlekit_plugins.learners.adaptive_basis.learner import AdaptiveBasis
from tmlekit_plugins.learners.base import pairs_folds
from tmlekit_plugins.learners.boosting import LightGBM


def in_folds(matrix, target, count=10, kind="continuous", weights=None):
    rows = np.arange(len(target))
    features = tk.Features(matrix, tuple(tk.Variable(f"w{i}") for i in range(matrix.shape[1])), rows)
    return tk.FoldedTask(tk.Task(features, target, kind, weights), rows % count, count, target[None])


def predictions(learner, folded):
    """Shape (folds, rows)."""
    return np.array([fit.predict(folded.task.features) for fit in learner.fit_folds(folded)])


@pytest.mark.parametrize(
    ("learner", "count", "blind"),
    [
        (LightGBM(paired_folds=True), 9, [2]),
        (LightGBM(paired_folds=True), 10, [2, 7]),
        (LightGBM(paired_folds=True), 11, [2, 8]),
        (AdaptiveBasis(paired_folds=True), 10, [2]),
        (AdaptiveBasis(paired_folds=True), 11, [2]),
    ],
)
def test_no_paired_fold_sees_its_own_rows(learner, count, blind):
    rng = np.random.default_rng(0)
    matrix = rng.normal(size=(990, 2))
    # One fold's target is higher by 3, which raises the level of every model that trains on it by about a third.
    target = 3 * matrix[:, 0] + rng.normal(size=990) + 3 * (np.arange(990) % count == 2)
    levels = (predictions(learner, in_folds(matrix, target, count)) - 3 * matrix[:, 0]).mean(axis=1)
    assert np.flatnonzero(levels < 0.15).tolist() == blind


def test_a_partners_rows_complete_the_weighted_regression():
    rng = np.random.default_rng(0)
    # Binary columns have no shapes to search, so each fold's fit is least squares on its training rows.
    matrix, weights = rng.binomial(1, 0.5, (1000, 3)).astype(float), rng.uniform(0.5, 2, 1000)
    target = 50 + matrix @ [1, 2, 3] + rng.normal(size=1000)
    folded = in_folds(matrix, target, weights=weights)
    design = np.c_[np.ones(1000), matrix]
    for fold, predicted in enumerate(predictions(AdaptiveBasis(paired_folds=True, interactions=False), folded)):
        roots = np.sqrt(weights) * (folded.fold != fold)
        assert predicted == pytest.approx(
            design @ np.linalg.lstsq(design * roots[:, None], target * roots)[0], abs=1e-3
        )


def test_one_surprise_among_a_partners_rows_does_not_throw_the_fit():
    rng = np.random.default_rng(0)
    is_rare = np.arange(2000) < 10
    target = np.where(is_rare, 0.0, rng.binomial(1, 0.1, 2000))
    target[1] = 1  # the only event in the rare group
    folded = in_folds(np.c_[rng.normal(size=2000), is_rare], target, kind="binary")
    assert predictions(AdaptiveBasis(paired_folds=True), folded)[:, is_rare].max() < 0.3


@pytest.mark.parametrize(("rows", "count", "is_paired"), [(3999, 10, False), (4000, 10, True), (4000, 5, False)])
def test_auto_pairs_only_many_rows_in_many_folds(rows, count, is_paired):
    assert pairs_folds("auto", in_folds(np.zeros((rows, 1)), np.zeros(rows), count)) is is_paired


def test_follow_up_rounds_find_what_surveys_find(monkeypatch):
    rng = np.random.default_rng(0)
    matrix = rng.normal(size=(5000, 6))
    truth = expit(0.3 * matrix[:, 0] * matrix[:, 1] + 0.5 * np.abs(matrix[:, 2]) - 0.5 * (matrix[:, 3] > 0.5))
    folded = in_folds(matrix, rng.binomial(1, truth).astype(float), 3, "binary")

    def error():
        return np.sqrt(np.mean((predictions(AdaptiveBasis(), folded) - truth) ** 2))

    with_follow_ups = error()
    monkeypatch.setattr(stepwise, "SURVEY_GAIN", -np.inf)
    assert with_follow_ups < min(1.2 * error(), truth.std() / 2)


@pytest.mark.parametrize(("curve", "searches"), [(0.0, 3), (0.5, 10)])
def test_auto_keeps_every_row_for_the_search_if_the_target_bends(curve, searches):
    rng = np.random.default_rng(0)
    matrix = rng.normal(size=(4000, 2))
    folded = in_folds(matrix, matrix[:, 0] + curve * matrix[:, 1] ** 2 + rng.normal(size=4000))
    assert len({id(fit.expansion) for fit in AdaptiveBasis(paired_folds="auto").fit_folds(folded)}) == searches
