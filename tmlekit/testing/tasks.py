"""Small regressions with known answers, for the checks of learners."""

from dataclasses import dataclass, replace

import numpy as np

from tmlekit._base.arrays import Floats
from tmlekit.data.features import Features, Variable
from tmlekit.data.outcome import Outcome
from tmlekit.data.treatment import Treatment
from tmlekit.learning.contract import Supports, TargetKind, Task
from tmlekit.testing.case import Subject

ROWS = 300
KINDS: dict[str, tuple[TargetKind, ...]] = {
    "outcome_learner": ("continuous", "binary", "fractional"),
    "propensity_learner": ("binary", "categorical"),
}


@dataclass(frozen=True)
class Example:
    task: Task
    new: Features  # rows that the task does not hold
    truth: Floats  # their true means

    def with_target(self, means: Floats) -> Task:
        """The task with these means, which must lie in [0, 1], in place of the signal."""
        draws = np.random.default_rng(1).random(ROWS)
        target = draws < means if self.task.kind == "binary" else means + 0.1 * (draws - 0.5)
        return replace(self.task, target=target.astype(float))


def kinds_of(subject: Subject) -> list[TargetKind]:
    """The kinds of target that the learner declares, among those that its role can meet."""
    return [kind for kind in KINDS[subject.kind] if kind in Supports.of(subject.component).kinds]


def example(subject: Subject, kind: TargetKind, seed: int = 0) -> Example:
    """Numbers x1, x2 and x3, text ``group`` and, for an outcome, the treatment ``a``. Only x1 and x2 matter."""
    rng, size = np.random.default_rng(seed), 2 * ROWS
    supports, for_outcome = Supports.of(subject.component), subject.kind == "outcome_learner"
    x, group = rng.normal(size=(size, 3)), rng.integers(3, size=size)
    variables = [Variable("x1"), Variable("x2"), Variable("x3"), Variable("group", ("north", "south", "west"))]
    columns = [x, group[:, None] == [1, 2]]
    for name in dict.fromkeys(supports.covariates):
        if name not in ("x1", "x2", "x3", "group", "a"):
            variables, columns = [*variables, Variable(name)], [*columns, rng.normal(size=size)]
    if for_outcome:
        variables.append(Variable("a", (0, 1), np.dtype(int), is_treatment=True))
        columns.append(rng.integers(2, size=size))
    extra = {name: np.full(size, 1 / max(3, len(supports.extra_columns) + 1)) for name in supports.extra_columns}
    if kind == "binary" and len(extra) == 2:
        extra = {name: np.full(size, 0.5) for name in extra}
    matrix = np.asfortranarray(np.column_stack(columns))
    features = Features(matrix, tuple(variables), np.arange(size), "a" if for_outcome else None, extra)

    signal = 2 * x[:, 0] - x[:, 1]
    truth: Floats = 1 / (1 + np.exp(-signal))
    if kind == "continuous":
        truth = 50 + 10 * signal
        target = truth + 5 * rng.normal(size=size)
    elif kind == "categorical":
        odds = np.exp(np.outer(signal, [-1, 0, 1]))
        truth = odds / odds.sum(axis=1, keepdims=True)
        target = (rng.random((size, 1)) > truth.cumsum(axis=1)[:, :2]).sum(axis=1) * 1.0
    else:
        trials = 1 if kind == "binary" else 5
        target = rng.binomial(trials, truth) / trials
    models: Outcome | Treatment = Treatment((0, 1), has_reference=True, is_yes_no=True)
    if kind == "categorical":
        models = Treatment((0, 1, 2), has_reference=True)
    elif for_outcome:
        models = Outcome(kind, (target.min(), target.max()) if kind == "continuous" else (0.0, 1.0), False)
    task = Task(features, target, kind, seed=7, classes=3 if kind == "categorical" else 0, models=models)
    return Example(task.take(np.arange(ROWS)), features.take(np.arange(ROWS, size)), truth[ROWS:])
