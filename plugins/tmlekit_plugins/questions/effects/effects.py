"""What ``TMLE.fit_effects`` returns: an effect for each row, and whether the effects really differ."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

import tmlekit as tk

from . import calibration, report
from .calibration import Calibration, Predicted
from .conditional import held_out_effects, learn_effects, precision
from .new_rows import Encoder

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_GROUPS = 20
BATCH_ROWS = 1 << 15  # predicted at once, so that the copies of their features stay small


@dataclass(frozen=True, eq=False)
class LastStage:
    """The model of the effect in one imputation and split."""

    model: tk.CrossFit
    encoder: Encoder
    predicted: Predicted


@dataclass(frozen=True, eq=False, repr=False)
class Effects:
    """Conditional effects, E[Y(level) - Y(reference) | covariates], in the outcome's units."""

    result: tk.Result
    """The average effect, or the estimands that were asked for, from the same models."""
    level: Any
    """The level of treatment that is compared with the reference."""
    stages: Sequence[LastStage]
    """One for each of the result's fits."""

    @cached_property
    def held_out(self) -> tk.Floats:
        """An effect for each row of the table, in its order, from models that were fitted to other rows."""
        return self._possible(np.mean([stage.predicted.effects for stage in self.stages], axis=0))

    @property
    def learners(self) -> pd.DataFrame:
        """The candidates of the last stage, with their weights."""
        return pd.DataFrame(list(self.stages[0].model.report.candidates))

    def predict(self, data: Any) -> tk.Floats:
        """The effects of new rows. For those of the fitted table, use ``held_out``.

        Parameters
        ----------
        data
            A pandas or polars frame, or a dict of arrays, with the covariates.

        Returns
        -------
        numpy.ndarray
            Shape (rows,): the mean of every fold's prediction.
        """
        table = tk.Table(data)
        effects = np.zeros(len(table.rows))
        for stage in self.stages:
            features, folds = stage.encoder.features(table), range(stage.model.folded.count)
            for rows in np.array_split(table.rows, 1 + len(table.rows) // BATCH_ROWS):
                batch = features.take(rows)
                effects[rows] += np.mean([stage.model.predict(fold, batch) for fold in folds], axis=0)
        return self._possible(effects / len(self.stages))

    def calibration(self) -> Calibration:
        """Test whether rows with larger held-out effects really have larger effects.

        Returns
        -------
        Calibration
            The ``slope`` of the effect on its prediction, with its ``ci``, and a one-sided ``p_value`` against 0.
        """
        return calibration.calibration(self.result, self._predicted, self._position)

    def by_quantile(self, groups: int = 5) -> pd.DataFrame:
        """The effect among the rows with the lowest held-out effects, the next lowest, and so on.

        Parameters
        ----------
        groups
            How many equal groups, from 2 to 20.

        Returns
        -------
        pandas.DataFrame
            A row for each group: its mean ``predicted`` effect, and the ``estimate`` by TMLE, with its interval.
        """
        if not (isinstance(groups, Integral) and 2 <= groups <= MOST_GROUPS):
            raise tk.OptionError(f"`groups` must be a whole number from 2 to {MOST_GROUPS}, not {groups!r}.")
        return calibration.by_quantile(self.result, self._predicted, self._position, groups)

    def plot_quantiles(self, groups: int = 5, *, ax: Axes | None = None) -> Axes:
        """Draw each group's estimated effect against its predicted one. Calibrated effects lie on the diagonal.

        Parameters
        ----------
        groups
            How many equal groups.
        ax
            Where to draw; by default a new figure.
        """
        return tk.draw(report.quantile_figure(self.by_quantile(groups)), ax)

    def report(self, path: str | PathLike[str], *, title: str | None = None, **wording: Any) -> None:
        """Write the result's HTML report, with a section on the conditional effects.

        Parameters
        ----------
        path, title, **wording
            As in ``Result.report``.
        """
        self.with_section().report(path, title=title, **wording)

    def with_section(self) -> tk.Result:
        """The result, with a section on the conditional effects in its summary, its report and its saved file."""
        return replace(self.result, fixed_sections=(*self.result.sections, report.effects_section(self)))

    def __repr__(self) -> str:
        return f"{self.result!r}\n\n{report.effects_summary(self)}"

    def _possible(self, effects: tk.Floats) -> tk.Floats:
        """No effect can exceed the outcome's known range, as a straight line's can."""
        outcome = self.result.nuisance.sample.outcome
        span = outcome.bounds[1] - outcome.bounds[0]
        return effects.clip(-span, span) if outcome.bounds_are_known else effects

    @property
    def _predicted(self) -> list[Predicted]:
        return [stage.predicted for stage in self.stages]

    @property
    def _position(self) -> int:
        return position_of(self.result.nuisance.sample, self.level)


@dataclass(frozen=True)
class EveryArm:
    """An estimand that reports nothing. It refuses what has no conditional effect, and asks for every arm's models."""

    level: Any

    def plan(self, planner: tk.Planner) -> tk.Planned:
        sample = planner.sample
        if len(sample.steps) > 1 or sample.roles.survival or sample.treatment.levels is None:
            raise tk.OptionError(
                "Conditional effects need one treatment with levels, no mediators, and one outcome that is not a time "
                "to an event. tk.Projection and tk.Subgroups describe how any effect varies."
            )
        calibration.every_arm(planner)
        position_of(sample, self.level)
        return {}


def position_of(sample: tk.Sample, level: Any) -> int:
    """Where the level that is compared with the reference lies among the levels."""
    others = (sample.treatment.levels or ())[1:]
    if level is None and len(others) > 1:
        raise tk.DataError(
            f"Say by `level=` which treatment is compared with the reference: {tk.listing(others, most=20)}."
        )
    if (position := 1 if level is None else int(sample.treatment.code(level))) == 0:
        raise tk.OptionError(f"`level` is compared with the reference, so it cannot be the reference {level!r} itself.")
    return position


def fit_effects(estimator: tk.TMLE, data: Any, analysis: tk.Analysis, learner: Any, level: Any) -> Effects:
    """What ``TMLE.fit_effects`` does: an ordinary fit that keeps its models, and then the last stage."""
    if estimator.folds == 1:
        raise tk.OptionError("Each row's effect comes from the other folds' models, so `folds` must be above 1.")
    if estimator.folds == "auto" and not analysis.roles.covariates and analysis.fold_column is None:
        estimator = estimator.replace(folds=10)  # there would otherwise be none
    last_stage = tk.resolve("outcome_learner", learner)
    tk.check_learner(last_stage, "continuous", analysis.weights is not None, analysis.roles.covariates)
    estimands = {"(every arm)": EveryArm(level), **analysis.labelled_estimands}
    nuisance = estimator.fit_nuisance(data, analysis.replace(estimands=estimands, keep_models=True))
    sample, position = nuisance.sample, position_of(nuisance.sample, level)
    cells = sample.size * len(sample.roles.covariates)
    with tk.working(estimator.n_jobs, estimator.progress, cells) as workers:
        stages = _last_stages(tk.Table(data), nuisance, position, last_stage, estimator.seed, workers)
    return Effects(estimator.target(nuisance), (sample.treatment.levels or ())[position], stages)


def _last_stages(
    table: tk.Table, nuisance: tk.Nuisance, position: int, learner: tk.Learner, seed: int, workers: tk.Workers
) -> list[LastStage]:
    """A model of the effect for each fit, which must have kept its models and asked for ``EveryArm`` first."""
    stages = []
    for fit in nuisance.fits:
        assert fit.design is not None
        sample, predictions = fit.sample, fit.predictions
        arms = range(len(sample.treatment.levels or ()))
        fitted = tk.fitted_models(
            sample, fit.design, predictions, arms, predictions.models["outcome"], sample.weights, seed, workers
        )
        workers.begin("conditional effect")
        model = learn_effects(fitted, position, learner)
        predicted = Predicted(held_out_effects(fitted, model), precision(fitted, position))
        # Without the fit's threads, it can be pickled.
        model = replace(model, folded=replace(model.folded, task=replace(model.folded.task, workers=tk.Workers())))
        encoder = Encoder.of(table, fitted.folded.task.features, sample.roles.covariates, sample.summarised)
        stages.append(LastStage(model, encoder, predicted))
    return stages
