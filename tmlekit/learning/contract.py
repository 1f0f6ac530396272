"""The contract of a learner: what it is given, and what it gives back."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, Protocol, get_args

import numpy as np

from tmlekit._base.arrays import Floats, Indices, Name
from tmlekit._base.workers import Workers
from tmlekit.data.features import Features
from tmlekit.data.folds import deal_folds
from tmlekit.data.outcome import Outcome
from tmlekit.data.treatment import Treatment

TargetKind = Literal["continuous", "binary", "fractional", "categorical"]
# For a time to an event: a fractional target, with weights, whose odds are a row's relative rate.
Rate = Literal["event rate", "observation rate"]
ALL_KINDS: frozenset[TargetKind] = frozenset(get_args(TargetKind))


@dataclass(frozen=True)
class Supports:
    """What a learner can do and what it needs. The core refuses anything else before it fits."""

    kinds: frozenset[TargetKind] = frozenset({"continuous", "binary", "fractional"})
    """The kinds of target that it can fit."""
    weights: bool = False
    """Whether it uses row weights."""
    covariates: tuple[Name, ...] = ()
    """Covariates that it names, which are checked for misspellings."""
    extra_columns: tuple[Name, ...] = ()
    """Other columns of the table that it reads."""

    @staticmethod
    def of(*learners: object) -> Supports:
        """What all of these learners support, and what any of them needs.

        Parameters
        ----------
        *learners
            Any objects. One without ``supports`` has the defaults.
        """
        each: list[Supports] = [getattr(learner, "supports", None) or Supports() for learner in learners]
        if len(each) == 1:
            return each[0]
        return Supports(
            kinds=ALL_KINDS.intersection(*(supports.kinds for supports in each)),
            weights=all(supports.weights for supports in each),
            covariates=tuple(name for supports in each for name in supports.covariates),
            extra_columns=tuple(name for supports in each for name in supports.extra_columns),
        )


@dataclass(frozen=True, eq=False)
class Task:
    """One regression: estimate the mean of ``target`` given ``features``."""

    features: Features
    """The inputs."""
    target: Floats
    """Shape (rows,): 0 or 1 if binary, in [0, 1] if fractional, 0 to classes - 1 if categorical."""
    kind: TargetKind
    """One of continuous, binary, fractional and categorical."""
    weights: Floats | None = None
    """Positive row weights, if there are any."""
    groups: Indices | None = None
    """Rows of one group must share a fold."""
    seed: int = 0
    """The only source of randomness."""
    classes: int = 0
    """Set if categorical; a class may be absent from the rows."""
    step: int = 0
    """The time step, from 0."""
    workers: Workers = field(default_factory=Workers)
    """``workers.map`` uses the fit's threads."""
    models: Outcome | Treatment | Literal["observed"] | Rate | None = None
    """What the target stands for: the outcome, the treatment, or staying observed."""
    is_pseudo_outcome: bool = False
    """Predictions made after a later treatment, which are smoother than an outcome."""
    pooled_steps: int = 1
    """How many time steps' rows are stacked in it."""

    @property
    def is_shift(self) -> bool:
        """Whether each row is here twice: with its natural dose and target 0, and with a policy's dose and target 1."""
        return self.kind == "binary" and isinstance(self.models, Treatment) and self.models.levels is None

    def take(self, rows: Indices) -> Task:
        """Only some rows.

        Parameters
        ----------
        rows
            Positions among these rows.
        """
        return replace(
            self,
            features=self.features.take(rows),
            target=self.target[rows],
            weights=None if self.weights is None else self.weights[rows],
            groups=None if self.groups is None else self.groups[rows],
        )

    def with_inner_folds(self, count: int = 5) -> FoldedTask:
        """Folds for a learner that tunes itself, and a last one that holds nothing out: the fit to keep.

        Parameters
        ----------
        count
            How many folds hold rows out.
        """
        strata = self.target if self.kind in ("binary", "categorical") else np.zeros(len(self.target))
        fold = deal_folds(count, [strata], self.groups, np.random.default_rng(self.seed))
        return FoldedTask(self, fold, int(fold.max()) + 2, self.target[None, :])

    def as_one_fold(self) -> FoldedTask:
        """A single fold that trains on every row."""
        return FoldedTask(self, np.full(len(self.target), -1), 1, self.target[None, :])


@dataclass(frozen=True, eq=False)
class FoldedTask:
    """A regression for each fold, on the rows of the other folds.

    Held-out rows may inform only choices that are pooled over all folds, such as a penalty.
    """

    task: Task
    """All rows; each has the target of the fold that holds it out."""
    fold: Indices
    """Shape (rows,): the fold that holds each row out."""
    count: int
    """The number of folds."""
    targets: Floats
    """Shape (count, rows), or (1, rows) if the folds share one."""

    @cached_property
    def held_out(self) -> list[Indices]:
        """The positions of the rows that each fold holds out."""
        return [(self.fold == index).nonzero()[0] for index in range(self.count)]

    def target(self, index: int) -> Floats:
        """The target of every row, as this fold must see it.

        Parameters
        ----------
        index
            The fold.
        """
        target: Floats = self.targets[index % len(self.targets)]
        return target

    def training(self, index: int) -> Task:
        """One fold's own regression.

        Parameters
        ----------
        index
            The fold.
        """
        task = replace(self.task, target=self.target(index), workers=self.task.workers.serial())
        return task.take((self.fold != index).nonzero()[0])

    def take(self, rows: Indices) -> FoldedTask:
        """Only some rows, in the same folds.

        Parameters
        ----------
        rows
            Positions among these rows.
        """
        return FoldedTask(self.task.take(rows), self.fold[rows], self.count, self.targets[:, rows])

    def with_features(self, features: Features) -> FoldedTask:
        """The same regression on other inputs.

        Parameters
        ----------
        features
            For the same rows.
        """
        return replace(self, task=replace(self.task, features=features))


class Predictor(Protocol):
    """A fitted model. It may also have a ``report``, a ``LearnerReport``."""

    def predict(self, features: Features) -> Floats:
        """The target's mean for each row, shape (rows,); if categorical, probabilities of shape (rows, classes).

        Parameters
        ----------
        features
            The rows to predict.
        """


class Learner(Protocol):
    """A way to fit a regression. It never changes itself or its task.

    It may also have ``supports``, and ``fit_folds(FoldedTask)`` that returns a predictor per fold. For a scan it may
    have ``fit_many(FoldedTask, targets)``, with targets of shape (targets, rows) and NaN in their gaps. That returns a
    predictor per fold, each of which predicts the shape (rows, targets); or None, to have them fitted one by one.
    """

    def fit(self, task: Task) -> Predictor:
        """Estimate the mean of the task's target.

        Parameters
        ----------
        task
            The features, the target and the weights.

        Returns
        -------
        Predictor
            A new object with ``predict``.
        """


@dataclass(frozen=True)
class LearnerReport:
    """What a fitted model wants the analyst to see."""

    candidates: Sequence[Mapping[str, str | float]] = ()
    """Rows of a table, such as a stack's weights and risks."""
    warnings: Iterable[str] = ()
    """Sentences that the result repeats."""
