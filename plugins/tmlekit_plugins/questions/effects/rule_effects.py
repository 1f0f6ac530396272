"""The conditional effects behind a learned rule, fitted so that the rule's value has an honest standard error.

If two folds each learn from the other, and there is little but noise to learn, their errors are correlated, which the
influence curve leaves out. So a fold learns from all the others only if they show clearly that the effect varies.
Otherwise it learns from the half of them that come next in a circle, none of which then learns from it.
"""

from dataclasses import replace

import numpy as np

import tmlekit as tk

from .conditional import effect_task, with_first_guess

CLEAR_VARIATION = 3.0  # standard errors


def learn_rule_effects(fitted: tk.FittedModels, level: int, learner: tk.Learner) -> tk.CrossFit:
    """Each fold's model of a level's effect."""
    features, folds = fitted.folded.task.features, range(fitted.folded.count)
    # The held-out predictions of the other rows were fitted to this fold's outcomes, so each fold uses its own model.
    folded = effect_task(fitted, level, learner, [fitted.predict_outcomes(fold, features) for fold in folds])
    from_all = tk.cross_fit(with_first_guess(learner, fitted, level), folded)
    held_out = from_all.predict_held_out()

    def predictor(fold: int) -> tk.Predictor:
        teachers = np.flatnonzero(is_teacher(folded.fold, fold, folded.count))
        if not len(teachers) or _evidence_of_variation(folded, held_out, fold) > CLEAR_VARIATION:
            return from_all.predictors[fold]
        task = replace(folded.task, target=folded.target(fold), workers=folded.task.workers.serial())
        return tk.cross_fit(learner, task.take(teachers).as_one_fold()).predictors[0]

    return replace(from_all, predictors=folded.task.workers.map(predictor, folds))


def is_teacher(folds: tk.Indices, pupil: int, count: int) -> tk.Mask:
    """The rows of the folds that follow one in a circle. Of two that lie opposite, the first learns from the second."""
    ahead = (folds - pupil) % count
    return np.asarray((ahead > 0) & ((2 * ahead < count) | ((2 * ahead == count) & (folds > pupil))))


def _evidence_of_variation(folded: tk.FoldedTask, held_out: tk.Floats, fold: int) -> float:
    """Outside a fold: the covariance of pseudo-outcomes and held-out effects, over its standard error."""
    task, rows = folded.task, folded.fold != fold
    weights = (np.ones(len(rows)) if task.weights is None else task.weights)[rows]
    codes = np.unique(folded.fold[rows], return_inverse=True)[1]
    # Centred within folds, since each fold's mean prediction falls as its own mean outcome rises.
    predicted, found = (
        values - (np.bincount(codes, weights * values) / np.bincount(codes, weights))[codes]
        for values in (held_out[rows], task.target[rows])
    )
    terms = weights * predicted * found
    if task.groups is not None:
        terms = np.bincount(task.groups[rows], terms)
    return float(terms.sum() / (np.linalg.norm(terms) or 1))
