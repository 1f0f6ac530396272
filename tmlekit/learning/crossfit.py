"""Fits a learner fold by fold and predicts held-out rows. The one place where a learner's output is checked."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from tmlekit._base.arrays import Floats, Indices, Name
from tmlekit._base.errors import DataError, OptionError, PluginError, blaming, did_you_mean
from tmlekit.data.features import Features
from tmlekit.learning.contract import FoldedTask, Learner, LearnerReport, Predictor, Supports, TargetKind, Task
from tmlekit.learning.weights import DirectWeights
from tmlekit.plugin.describing import name_of

ROUNDING = 1e-6  # leaves room for learners that work in single precision
BATCH_ROWS = 1 << 13  # predicted at once, so that the copies of their features stay small


@dataclass(frozen=True)
class Constant:
    """Predicts one value, or one row of class probabilities, for everybody."""

    value: float | Floats
    """What is predicted."""

    def predict(self, features: Features) -> Floats:
        return np.full((len(features), *np.shape(self.value)), self.value, dtype=float)


def check_learner(learner: Learner, kind: TargetKind, weighted: bool, covariates: Sequence[Name] | None = None) -> None:
    """Raise unless a learner can do a job. It needs no table, so it can be called before anything is fitted.

    Parameters
    ----------
    learner
        Any learner.
    kind
        The kind of target.
    weighted
        Whether the rows have weights.
    covariates
        If given, those that the learner may name.
    """
    supports = Supports.of(learner)
    for name in supports.covariates:
        if covariates is not None and name not in covariates:
            raise DataError(f"A learner asks for {name!r}, which is not a covariate. {did_you_mean(name, covariates)}")
    if kind not in supports.kinds:
        raise OptionError(
            f"The learner {name_of(learner)} cannot fit a {kind} target, only {', '.join(sorted(supports.kinds))}. "
            "Choose another learner, or widen its `supports`."
        )
    if weighted and not supports.weights:
        raise OptionError(
            f"The learner {name_of(learner)} cannot take row weights, and ignoring them would change the estimate. "
            "Choose a learner that can, or declare `supports = tk.Supports(weights=True)` if yours does."
        )


def fit_task(learner: Learner, task: Task) -> Predictor:
    """``learner.fit(task)``, except that a target without variation needs no learner.

    Parameters
    ----------
    learner
        Any learner.
    task
        The regression.

    Returns
    -------
    Predictor
        The fitted model.
    """
    first = task.target[0]
    if (task.target == first).all():
        return Constant(np.eye(task.classes)[int(first)] if task.kind == "categorical" else float(first))
    return _as_predictor(learner.fit(task), task)


def _as_predictor(fitted: Any, task: Task) -> Predictor:
    predictor: Predictor = DirectWeights.of(fitted, task) if hasattr(fitted, "predict_weights") else fitted
    return predictor


def fit_folds(learner: Learner, folded: FoldedTask) -> list[Predictor]:
    """A predictor per fold, sharing work between folds if the learner knows how."""
    if folded.count == 1:
        return [fit_task(learner, folded.task)]
    if hasattr(learner, "fit_folds") and folded.targets.min() < folded.targets.max():
        return [_as_predictor(fitted, folded.task) for fitted in learner.fit_folds(folded)]
    return folded.task.workers.map(lambda index: fit_task(learner, folded.training(index)), range(folded.count))


@dataclass(frozen=True, eq=False)
class CrossFit:
    """A learner fitted on each fold's training rows."""

    learner: Learner
    """What was fitted."""
    folded: FoldedTask
    """What it was fitted on."""
    predictors: list[Predictor]
    """One for each fold."""

    @property
    def report(self) -> LearnerReport:
        """The candidates of the first fold, and the warnings of all."""
        reports = [report for predictor in self.predictors if (report := getattr(predictor, "report", None))]
        warnings = dict.fromkeys(warning for report in reports for warning in report.warnings)
        return LearnerReport(reports[0].candidates if reports else (), tuple(warnings))

    def predict(self, index: int, features: Features) -> Floats:
        """One fold's checked predictions.

        Parameters
        ----------
        index
            The fold.
        features
            The rows to predict.
        """
        with _blame(self.learner, "predict"):
            predictions = np.asarray(self.predictors[index].predict(features), dtype=float)
        return _checked(predictions, len(features), self.folded.task, self.learner)

    def predict_held_out(self) -> Floats:
        """Each row of the task, predicted by the fold that held it out."""
        return self.predict_by_fold(self.folded.task.features, self.folded.fold)[0]

    @property
    def gives_weights(self) -> bool:
        """Whether the learner gave weights in place of probabilities."""
        return all(isinstance(predictor, DirectWeights) for predictor in self.predictors)

    def weights_by_fold(self, features: Features, fold: Indices) -> Floats:
        """Each row's weights from its own fold, if it ``gives_weights``.

        Parameters
        ----------
        features
            The rows.
        fold
            Shape (rows,): the fold that holds each out.
        """
        direct = [predictor for predictor in self.predictors if isinstance(predictor, DirectWeights)]
        rows = {index: np.flatnonzero(fold == index) for index in np.unique(fold)}
        with _blame(self.learner, "predict"):
            parts = [direct[index].predict_weights(features.take(own)) for index, own in rows.items()]
        return np.concatenate(parts)[np.concatenate(list(rows.values())).argsort()]

    def predict_by_fold(self, features: Features, fold: Indices, treatments: Floats | None = None) -> list[Floats]:
        """Each row, predicted by its own fold: as it is, or once under each row of ``treatments``.

        Parameters
        ----------
        features
            The rows to predict.
        fold
            Shape (rows,): the fold whose model predicts each.
        treatments
            Shape (branches, rows): doses, or positions in the levels.

        Returns
        -------
        list of numpy.ndarray
            Predictions for each branch.
        """
        if self.folded.count == 1:
            return self._predict_under(0, features, treatments)
        task = self.folded.task
        shape = (len(features), task.classes) if task.kind == "categorical" else (len(features),)
        outputs = [np.empty(shape) for _ in range(1 if treatments is None else len(treatments))]

        # Every fold takes its turn on one stretch of rows, which is then read from memory only once.
        length = BATCH_ROWS * self.folded.count

        def fill(batch: tuple[int, int]) -> None:
            start, index = batch
            if len(rows := start + (fold[start : start + length] == index).nonzero()[0]):
                given = None if treatments is None else treatments[:, rows]
                for output, part in zip(outputs, self._predict_under(index, features.take(rows), given), strict=True):
                    output[rows] = part

        task.workers.map(fill, list(product(range(0, len(fold), length), range(self.folded.count))))
        return outputs

    def _predict_under(self, index: int, features: Features, treatments: Floats | None) -> list[Floats]:
        if treatments is None:
            return [self.predict(index, features)]
        return [self.predict(index, features.with_treatment(values)) for values in treatments]


def cross_fit(learner: Learner, folded: FoldedTask) -> CrossFit:
    """Fit a learner on each fold's training rows. Its predictions are checked.

    Parameters
    ----------
    learner
        Any learner.
    folded
        The regression, with its folds.

    Returns
    -------
    CrossFit
        A predictor for each fold.
    """
    check_learner(learner, folded.task.kind, folded.task.weights is not None)
    with _blame(learner, "fit"):
        predictors = fit_folds(learner, folded)
    if len(predictors) != folded.count:
        raise PluginError(f"{name_of(learner)} gave {len(predictors)} predictors for {folded.count} folds.")
    return CrossFit(learner, folded, predictors)


def _blame(learner: Learner, action: str) -> AbstractContextManager[None]:
    return blaming(f"The learner {name_of(learner)}", action)


def _checked(predictions: Floats, rows: int, task: Task, learner: Learner) -> Floats:
    expected = (rows, task.classes) if task.kind == "categorical" else (rows,)
    if predictions.shape != expected:
        raise PluginError(f"The learner {name_of(learner)} predicted shape {predictions.shape}, not {expected}.")
    low, high = predictions.min(), predictions.max()
    if not -np.inf < low <= high < np.inf:
        raise PluginError(f"The learner {name_of(learner)} predicted NaN or infinite values.")
    if task.kind == "continuous":
        return predictions
    if low < -ROUNDING or high > 1 + ROUNDING:
        raise PluginError(
            f"The learner {name_of(learner)} predicted from {low:.4g} to {high:.4g} for a {task.kind} target, "
            "whose mean lies in [0, 1]."
        )
    if task.kind == "categorical" and np.abs(predictions.sum(axis=1) - 1).max() > ROUNDING * task.classes:
        raise PluginError(f"The learner {name_of(learner)} predicted class probabilities that do not sum to one.")
    return predictions if low >= 0 and high <= 1 else predictions.clip(0, 1)
