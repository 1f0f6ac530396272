"""The promises of a learner."""

# One check watches NumPy's global generator.
# ruff: noqa: NPY002

from copy import deepcopy
from dataclasses import replace
from unittest import SkipTest

import cloudpickle
import numpy as np

from tmlekit._base.arrays import Floats
from tmlekit.data.features import Features
from tmlekit.learning.contract import FoldedTask, Learner, Supports, TargetKind, Task
from tmlekit.learning.crossfit import CrossFit, cross_fit
from tmlekit.testing.case import Subject, can_be_sent_to_a_worker, require
from tmlekit.testing.tasks import KINDS, ROWS, Example, example, kinds_of


def _fitted(subject: Subject, kind: TargetKind | None = None) -> tuple[Example, CrossFit]:
    kind = kind or _plain_kind(subject)
    if kind not in subject.fits:
        problem = example(subject, kind)
        subject.fits[kind] = problem, cross_fit(subject.component, problem.task.as_one_fold())
    shared: tuple[Example, CrossFit] = subject.fits[kind]
    return shared


def _plain_kind(subject: Subject) -> TargetKind:
    kinds = kinds_of(subject)
    require(kinds, f"it supports none of the targets of its role: {', '.join(KINDS[subject.kind])}")
    return kinds[0]


def _predictions(learner: Learner, task: Task, new: Features) -> Floats:
    return cross_fit(learner, task.as_one_fold()).predict(0, new)


def _two_levels(subject: Subject) -> tuple[Example, Task]:
    """A target that is high in even rows and low in odd ones, which no feature tells apart."""
    problem = example(subject, _plain_kind(subject))
    return problem, problem.with_target(np.where(np.arange(ROWS) % 2, 0.1, 0.9))


def _level(predictions: Floats) -> float:
    return float(predictions.mean() if predictions.ndim == 1 else predictions[:, 1].mean())


def predicts_in_shape_and_range(subject: Subject) -> None:
    """For each kind of target that it declares, it gives a finite mean for each row, in [0, 1] unless continuous.

    Return shape (rows,), or (rows, task.classes) with rows that sum to one. Leave the kinds that it cannot fit
    out of `supports`.
    """
    for kind in kinds_of(subject) or [_plain_kind(subject)]:
        problem, fit = _fitted(subject, kind)
        fit.predict(0, problem.new)


def predicts_each_row_alone(subject: Subject) -> None:
    """A row's prediction does not depend on the rows that are predicted with it.

    Learn centres, scales and levels in fit(), and only apply them in predict().
    """
    problem, fit = _fitted(subject)
    together = fit.predict(0, problem.new)
    for rows in (np.array([3]), np.array([9, 4, 1])):
        apart = fit.predict(0, problem.new.take(rows))
        require(np.allclose(apart, together[rows], rtol=1e-5), f"{apart} alone, but {together[rows]} among others")


def allows_an_absent_class(subject: Subject) -> None:
    """A categorical target gets a column for each of task.classes, even for a class that the training rows lack.

    Place each fitted class's probability in its own column, by its number, and fill the others with 0.
    """
    if "categorical" not in kinds_of(subject):
        raise SkipTest("it fits no categorical target in this role")
    problem = example(subject, "categorical")
    task = problem.task.take((problem.task.target != 1).nonzero()[0])
    shares = _predictions(subject.component, task, problem.new).mean(axis=0)
    require(shares[1] <= shares.min() + 1e-9, f"mean probabilities of {shares}, though no row had class 1")


def learns_a_signal(subject: Subject) -> None:
    """On 300 rows with a strong linear signal, it explains at least half of the true mean's variance in new rows.

    Predict the mean of task.target in its own units, and P(target = 1), not a class or a logit, if it is binary.
    """
    for kind in kinds_of(subject):
        problem, fit = _fitted(subject, kind)
        errors = fit.predict(0, problem.new) - problem.truth
        explained = 1 - np.mean(errors**2) / problem.truth.var(axis=0).mean()
        require(explained > 0.5, f"it explained {explained:.0%} for a {kind} target")


def predicts_the_mean_without_splits(subject: Subject) -> None:
    """Where every column is an indicator too rare to split on, it still predicts about the target's mean.

    Start from the mean, so that a tree with no split, or a model with no term, does not predict 0.
    """
    problem = example(subject, _plain_kind(subject))
    features = problem.task.features
    rare = np.arange(ROWS)[:, None] // (ROWS // 50) == np.arange(features.matrix.shape[1])
    # Most targets are 1, so that the mean of a few tied neighbours passes, and the smallest target does not.
    target = (np.arange(ROWS) % 7 > 0).astype(float)
    task = replace(problem.task, target=target, features=replace(features, matrix=np.asfortranarray(rare, dtype=float)))
    if task.kind == "categorical":
        raise SkipTest("it fits only categorical targets")
    level, mean = _level(_predictions(subject.component, task, task.features)), target.mean()
    require(abs(level - mean) < 0.3, f"{level:.3f} for a target whose mean is {mean:.3f}")


def fits_fractional_targets(subject: Subject) -> None:
    """It estimates the mean of a target that lies between 0 and 1, as earlier time steps need.

    Do not round the target. Give a classifier each row twice, as a 1 with weight y and as a 0 with weight 1 - y;
    or leave "fractional" out of `supports`.
    """
    if "fractional" not in kinds_of(subject):
        raise SkipTest("it fits no fractional target in this role")
    problem = example(subject, "fractional")
    task = problem.with_target(np.where(np.arange(ROWS) % 10, 0.3, 0.6))
    level = _level(_predictions(subject.component, task, problem.new))
    require(abs(level - 0.33) < 0.1, f"a mean prediction of {level:.2f} for a target whose mean is 0.33")


def honours_weights(subject: Subject) -> None:
    """If it declares weights, a row with weight 9 counts like nine rows.

    Pass task.weights, which may be None, to the fit; or declare `Supports(weights=False)`.
    """
    if not Supports.of(subject.component).weights:
        raise SkipTest("it declares no weights")
    problem, task = _two_levels(subject)
    weights = np.where(np.arange(ROWS) % 2, 0.2, 1.8)
    level = _level(_predictions(subject.component, replace(task, weights=weights), problem.new))
    weighted, plain = np.average(task.target, weights=weights), task.target.mean()
    seen = f"a mean prediction of {level:.2f}; the weighted mean is {weighted:.2f}, and the unweighted {plain:.2f}"
    require(abs(level - weighted) < abs(level - plain), seen)


def repeats_under_one_seed(subject: Subject) -> None:
    """The same task gives the same predictions, and NumPy's global random state is left alone.

    Draw only from np.random.default_rng(task.seed), and pass task.seed to any library that takes a seed.
    """
    problem, fit = _fitted(subject)
    state = np.random.get_state()
    np.random.random()  # so that a learner which seeds it afresh is noticed
    before = cloudpickle.dumps(np.random.get_state())
    again = _predictions(subject.component, problem.task, problem.new)
    after = cloudpickle.dumps(np.random.get_state())
    np.random.set_state(state)
    require(np.allclose(again, fit.predict(0, problem.new), rtol=1e-10), "two fits to one task differ")
    require(after == before, "the global random state changed")


def leaves_its_inputs_alone(subject: Subject) -> None:
    """It writes to none of the arrays or frames that it is given, since other learners share them.

    Work on a copy: `x = x - centre`, not `x -= centre`.
    """
    problem = example(subject, _plain_kind(subject))
    weights = np.linspace(0.5, 2, ROWS) if Supports.of(subject.component).weights else None
    task, new = replace(problem.task, weights=weights), problem.new
    arrays = {"matrix": task.features.matrix, "target": task.target, "weights": weights, "new matrix": new.matrix}
    frames = [task.features.frame, new.frame]
    old_arrays, old_frames = deepcopy((arrays, frames))
    _predictions(subject.component, task, new)
    for name, values in arrays.items():
        require(np.array_equal(np.asarray(values), np.asarray(old_arrays[name])), f"it changed the {name}")
    require(all(frame.equals(old) for frame, old in zip(frames, old_frames, strict=True)), "it changed the frame")


def leaves_itself_alone(subject: Subject) -> None:
    """fit() does not change the learner, which serves every fold, in several threads at once.

    Return a new predictor that holds what was fitted, and store nothing on `self`.
    """

    def state() -> dict[str, bytes]:
        return {name: cloudpickle.dumps(value) for name, value in getattr(subject.component, "__dict__", {}).items()}

    problem, fit = _fitted(subject)
    predictions, before = fit.predict(0, problem.new).copy(), state()
    cross_fit(subject.component, example(subject, problem.task.kind, seed=1).task.as_one_fold())
    changed = [name for name, value in state().items() if before.get(name) != value]
    require(not changed, f"fit() changed its attributes {changed}")
    require(np.array_equal(fit.predict(0, problem.new), predictions), "a second fit changed the first one's predictor")


def keeps_folds_apart(subject: Subject) -> None:
    """Each predictor of fit_folds() is fitted without the rows that its fold holds out.

    Fit predictor k on folded.training(k); or remove fit_folds(), and the core will call fit() for each fold.
    """
    if not hasattr(subject.component, "fit_folds"):
        raise SkipTest("it has no fit_folds()")
    problem, task = _two_levels(subject)
    fit = cross_fit(subject.component, FoldedTask(task, np.arange(ROWS) % 2, 2, task.target[None]))
    low, high = (_level(fit.predict(fold, problem.new)) for fold in (0, 1))
    require(high - low > 0.5, f"folds whose training means are 0.1 and 0.9 predicted {low:.2f} and {high:.2f}")


CHECKS = (
    predicts_in_shape_and_range,
    predicts_each_row_alone,
    allows_an_absent_class,
    learns_a_signal,
    predicts_the_mean_without_splits,
    fits_fractional_targets,
    honours_weights,
    repeats_under_one_seed,
    leaves_its_inputs_alone,
    leaves_itself_alone,
    keeps_folds_apart,
    can_be_sent_to_a_worker,
)
