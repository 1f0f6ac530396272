"""The contract of a method: the step that turns fitted models into means with influence values."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import isfinite
from typing import Any, Literal, Protocol

import numpy as np

from tmlekit._base.arrays import Floats, Indices, Mask, Name
from tmlekit._base.errors import DataError, OptionError, PluginError, blaming
from tmlekit._base.workers import Workers
from tmlekit.data.features import Features, Variable
from tmlekit.data.sample import Sample
from tmlekit.engine.clever import Bound, lay_tracks
from tmlekit.engine.models import in_folds
from tmlekit.engine.nuisance import Fit
from tmlekit.engine.recursion import MeanEstimate
from tmlekit.engine.submodel import Submodel
from tmlekit.engine.tracks import Track
from tmlekit.engine.treatment_models import SMALLEST_PROBABILITY, discrete_ratio, with_factor
from tmlekit.estimands.plan import Plan
from tmlekit.learning.contract import Learner, TargetKind, Task
from tmlekit.learning.crossfit import cross_fit
from tmlekit.plugin.describing import name_of

Form = Literal["weighted", "covariate", "single"]


class Method(Protocol):
    """A way to estimate means from fitted models, such as TMLE or AIPW.

    It may also have ``check(sample, plan)``, which raises before anything is fitted if it does not cover a design;
    ``variance``, the variance estimator that suits it, or None if its influence values give no valid interval; and
    ``label`` and ``description``, for the summary and the methods paragraph.
    """

    def estimate(self, task: MethodTask) -> Sequence[MeanEstimate]:
        """Estimate every mean.

        Parameters
        ----------
        task
            The fitted models, as predictions and weights.

        Returns
        -------
        sequence of MeanEstimate
            One for each of ``task.tracks``, in their order.
        """


@dataclass(frozen=True, eq=False)
class MethodTask:
    """What a method is handed: the means of one outcome, in one split of one complete table."""

    fit: Fit
    """The models' held-out ``predictions``. The members below give what most methods need of it."""
    plan: Plan
    """The policies and populations of the means."""
    submodel: Submodel
    """The user's link; ``submodel.fluctuate`` solves a score along it."""
    fluctuation: Form
    """The user's choice of form. Under "single", consecutive tracks are the two sides of a difference."""
    bound: Bound
    """The user's bound on the weights, which ``tracks`` already obey."""
    weights: Floats | None
    """Shape (rows,): the sampling weights, times the counts of any resample."""
    seed: int
    """The only source of randomness."""
    workers: Workers
    """``workers.map`` uses the fit's threads."""
    laid: list[Track] | None = None
    """The tracks, if they are already laid."""

    @cached_property
    def tracks(self) -> list[Track]:
        """For each mean, the initial predictions and the clever covariate at every step."""
        return self.laid or lay_tracks(self.sample, self.plan, self.fit.predictions, self.bound, self.weights)

    def of_means(self, indices: Sequence[int]) -> MethodTask:
        """The same task for some means of one outcome.

        Parameters
        ----------
        indices
            Their positions in the plan.
        """
        plan, tracks = self.plan, [self.tracks[index] for index in indices]
        sample = replace(self.sample.at(tracks[0].endpoint), endpoints=plan.endpoints)
        fewer = replace(plan, means=tuple(track.key for track in tracks), quantities=())
        return replace(self, fit=replace(self.fit, sample=sample), plan=fewer, laid=tracks)

    @property
    def sample(self) -> Sample:
        """The treatment ``received`` at each step, the ``outcome``'s kind and bounds, and the ``clusters``."""
        return self.fit.sample

    @property
    def folds(self) -> Indices:
        """Shape (rows,): the fold that holds each row out."""
        return self.fit.predictions.folds

    @property
    def propensities(self) -> Mapping[int, Floats]:
        """By step, the held-out chance of each level, shape (levels, rows at risk)."""
        return self.fit.predictions.propensities

    def extra(self, name: Name) -> Any:
        """A column of the table, with a value for each row. It raises for a saved result, which holds none.

        Parameters
        ----------
        name
            One that the method lists in ``supports = tk.Supports(extra_columns=(...))``.
        """
        if self.fit.design is None or name not in self.fit.design.extra_columns:
            raise DataError(
                f"This method needs the column {name!r}, which the result does not hold. Fit again with the method, "
                "and list the column in its `supports.extra_columns`."
            )
        return self.fit.design.extra_columns[name]

    def features(self, step: int = 0, *, with_treatment: bool = False) -> Features:
        """What the models saw of the rows at risk. It raises for a saved result, which holds no covariates.

        Parameters
        ----------
        step
            From 0.
        with_treatment
            Whether to include that step's treatment.
        """
        if self.fit.design is None:
            raise DataError("This method needs the covariates, but a saved result does not hold them. Fit again.")
        return self.fit.design.features(step, with_treatment)

    def regress(
        self,
        learner: Learner,
        inputs: Features | Sequence[Floats],
        target: Floats,
        kind: TargetKind,
        *,
        among: Mask | None = None,
        step: int = 0,
    ) -> Floats:
        """Cross-fit another regression in the same folds, with the sampling weights, and predict every row at risk.

        Parameters
        ----------
        learner
            Such as a field of type ``tk.AnyLearner``.
        inputs
            Features, or a list of vectors with a value for each row at risk.
        target
            Shape (rows at risk,).
        kind
            As in ``tk.Task``.
        among
            The rows to fit on; by default all.
        step
            Whose rows at risk these are, from 0.

        Returns
        -------
        numpy.ndarray
            Held-out predictions, shape (rows at risk,), or (rows at risk, classes) for a categorical target.
        """
        rows, target = self.sample.steps[step].rows, np.asarray(target, dtype=float)
        if not isinstance(inputs, Features):
            variables = tuple(Variable(f"x{index + 1}") for index in range(len(inputs)))
            inputs = Features(np.array(inputs, dtype=float).T, variables, rows)
        classes = int(target.max()) + 1 if kind == "categorical" else 0
        task = Task(inputs, target, kind, seed=self.seed, classes=classes, step=step, workers=self.workers.serial())
        folded = in_folds("the method", task, target[None], among, self.folds, self.weights, self.sample.fold_groups)
        return cross_fit(learner, folded).predict_by_fold(inputs, self.folds[rows])[0]

    def with_propensities(self, propensities: Mapping[int, Floats]) -> MethodTask:
        """The same task, with its weights laid out again under other propensities.

        Parameters
        ----------
        propensities
            For the steps that change, the chance of each level, shape (levels, rows at risk).
        """
        if self.plan.depends_on_propensity:
            raise OptionError("This method changes the propensity, so it cannot estimate what the propensity defines.")
        touched = [by_step[step] for by_step in self.plan.assignments for step in propensities]
        if any(own.entering is not None or own.kind not in ("natural", "set", "modified") for own in touched):
            raise OptionError("This method changes the propensity, so it cannot estimate a policy with its own weight.")
        fitted = self.fit.predictions
        changed = {step: np.maximum(chances, SMALLEST_PROBABILITY) for step, chances in propensities.items()}
        ratios = {
            (policy, step): with_factor(discrete_ratio(by_step[step], chances), by_step[step])
            for step, chances in changed.items()
            for policy, by_step in enumerate(self.plan.assignments)
            if by_step[step].kind != "natural"
        }
        predictions = replace(
            fitted, propensities=fitted.propensities | changed, treatment_ratios=fitted.treatment_ratios | ratios
        )
        return replace(self, fit=replace(self.fit, predictions=predictions), laid=None)


@dataclass(frozen=True)
class FromFunction:
    """A function of the tracks alone, as a method."""

    function: Callable[[Sequence[Track]], Sequence[MeanEstimate]]

    @property
    def label(self) -> str:
        return str(getattr(self.function, "__name__", type(self.function).__name__))

    def estimate(self, task: MethodTask) -> Sequence[MeanEstimate]:
        return self.function(task.tracks)


def run_method(method: Method, task: MethodTask) -> list[MeanEstimate]:
    """The one place where a method is called, and its output checked."""

    def fault(problem: str) -> PluginError:
        return PluginError(f"The method {name_of(method)} {problem}.")

    with blaming(f"The method {name_of(method)}"):
        means: list[Any] = list(method.estimate(task))
    if len(means) != len(task.tracks) or not all(isinstance(mean, MeanEstimate) for mean in means):
        raise fault(f"must give a tk.MeanEstimate for each of the {len(task.tracks)} tracks")
    for track, mean in zip(task.tracks, means, strict=True):
        if np.shape(mean.influence) != track.weights.shape:
            raise fault(f"gave influence values of shape {np.shape(mean.influence)} for {len(track.weights)} rows")
        # A resample may have nobody left to estimate from, which its variance estimator counts as a failure.
        if task.weights is task.sample.weights and not isfinite(mean.value + np.sum(mean.influence)):
            raise fault("gave an estimate or an influence value that is NaN or infinite")
        shapes = [np.shape(predicted) for predicted in mean.predictions]
        if shapes and (shapes != [initial.shape for initial in track.initial] or len(mean.targets) != len(shapes)):
            raise fault("must give predictions in the shapes of the initial ones, and a target for each")
        if mean.track is not None and mean.track.key != track.key:
            raise fault("must give its estimates in the order of the tracks")
        if track.basis is not None and not shapes:
            raise OptionError(
                f"The method {name_of(method)} uses no outcome model, so it cannot estimate a coefficient."
            )
    return means
