"""The promises of an imputer. One that draws nothing, and so leaves every gap to be marked, keeps them all."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from unittest import SkipTest

import numpy as np

from tmlekit._base.arrays import Floats, Name
from tmlekit._base.workers import Workers
from tmlekit.imputation.checking import checked_draws
from tmlekit.imputation.contract import ImputationColumn, ImputationTask
from tmlekit.testing.case import Subject, can_be_sent_to_a_worker, require

ROWS = 600
BLANK = np.arange(ROWS) % 4 == 0


def _task(values: Floats | None = None) -> tuple[ImputationTask, Floats]:
    """A task with gaps in a confounder "x", in a text covariate and in the outcome; and the true "x"."""
    rng = np.random.default_rng(0)
    x, noise, other = rng.standard_normal((3, ROWS))
    a = (x + rng.logistic(size=ROWS) > 0).astype(float)
    stage = np.digitize(other, [-0.5, 0.5]).astype(float)
    columns = (
        ImputationColumn("x", np.where(BLANK, np.nan, x if values is None else values), "covariate"),
        ImputationColumn("stage", np.where(rng.random(ROWS) < 0.1, np.nan, stage), "covariate", ("I", "II", "III")),
        ImputationColumn("constant", np.ones(ROWS), "covariate"),
        ImputationColumn("a", a, "treatment", (0, 1)),
        ImputationColumn(None, np.where(rng.random(ROWS) < 0.05, np.nan, a + 2 * x + noise), "outcome"),
    )
    return ImputationTask(columns, ("x", "stage"), count=3), x


def _draws_of_x(subject: Subject, task: ImputationTask) -> list[Floats]:
    draws = [draw["x"][BLANK] for draw in checked_draws(subject.component, task) if "x" in draw]
    if not draws:
        raise SkipTest("it draws no values")
    return draws


def _are_equal(first: Sequence[Mapping[Name, Floats]], second: Sequence[Mapping[Name, Floats]]) -> bool:
    return all(np.array_equal(one[name], two[name]) for one, two in zip(first, second, strict=True) for name in one)


def fills_only_the_gaps(subject: Subject) -> None:
    """It gives task.count imputations of whole columns, with known values kept, and leaves the task as it was.

    Copy a column's values before you write to its gaps. For text, draw positions in its levels.
    """
    task, _ = _task()
    checked_draws(subject.component, task)
    for column, fresh in zip(task.columns, _task()[0].columns, strict=True):
        require(np.array_equal(column.values, fresh.values, equal_nan=True), f"it wrote to {column.name!r}")


def follows_its_seed(subject: Subject) -> None:
    """The draws depend on task.seed, and not on earlier calls or the number of threads.

    Give each imputation its own generator, from np.random.default_rng(task.seed).spawn(task.count).
    """
    task, _ = _task()
    first = checked_draws(subject.component, task)
    require(_are_equal(first, checked_draws(subject.component, replace(task, workers=Workers(2)))), "two runs differ")
    other = checked_draws(subject.component, replace(task, seed=1))
    require(not first or not _are_equal(first, other), "another seed gave the same draws")


def draws_and_does_not_predict(subject: Subject) -> None:
    """Imputations differ by about as much as the missing values are uncertain, or intervals would be too narrow.

    Add noise to each prediction, or take the value of a random similar row.
    """
    task, x = _task()
    draws = _draws_of_x(subject, task)
    # A proper draw is as far from another draw as from the truth.
    ratio = np.std(draws[0] - draws[1]) / np.std(draws[0] - x[BLANK])
    require(ratio > 0.7, f"two draws differ by {ratio:.2f} times their error")


def uses_the_outcome(subject: Subject) -> None:
    """Drawn values bear on the outcome as known ones do, or their rows would stay confounded.

    Predict each gap from all of task.columns, including the treatment and the outcome.
    """
    task, x = _task()
    y = task.columns[-1].values[BLANK]
    seen = ~np.isnan(y)
    for draw in _draws_of_x(subject, task):
        found, true = (np.corrcoef(values[seen], y[seen])[0, 1] for values in (draw, x[BLANK]))
        require(abs(found - true) < 0.15, f"a correlation with the outcome of {found:.2f}, for a true {true:.2f}")


def honours_weights(subject: Subject) -> None:
    """Rows with no weight do not inform the draws of others.

    Pass task.weights to each model, and draw donors in proportion to them.
    """
    weightless = np.arange(ROWS) % 4 == 1
    task, _ = _task(np.where(weightless, 50.0, _task()[1]))
    for draw in _draws_of_x(subject, replace(task, weights=1.0 - weightless, clusters=np.arange(ROWS) // 12)):
        require(draw.max() < 10, f"it drew {draw.max():.3g}, where rows that have weight are standard normal")


CHECKS = (
    fills_only_the_gaps,
    follows_its_seed,
    draws_and_does_not_predict,
    uses_the_outcome,
    honours_weights,
    can_be_sent_to_a_worker,
)
