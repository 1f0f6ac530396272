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

from . import NAME, calibration, report
from .calibration import Calibration, Predicted
from .conditional import held_out_effects, learn_effects, learn_effects_on_risk, models_of_risk, precision
from .modifiers import FIFTHS, modifiers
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


@dataclass(frozen=True, eq=False, repr=False)
class Effects:
    """Conditional effects, E[Y(level) - Y(reference) | covariates], in the outcome's units.

    For a time to an event they are differences in the risk by the last horizon.
    """

    result: tk.Result
    """The average effect, or the estimands that were asked for, from the same models."""
    level: Any
    """The level of treatment that is compared with the reference."""
    stages: Sequence[LastStage]
    """One for each of the result's fits. None are left after ``load``."""

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Effects:
        """Open a file that ``save`` wrote. It holds no models, so everything works except ``predict``.

        Parameters
        ----------
        path
            The file.
        """
        result = tk.load(path)
        if (kept := result.nuisance.fits[0].predictions.details.get(NAME)) is None:
            raise tk.FileError(f"{path} holds a result without conditional effects. Open it with tk.load.")
        result = replace(result, fixed_sections=_without_effects(result))
        return cls(result, (result.nuisance.sample.treatment.levels or ())[kept["level"]], ())

    def save(self, path: str | PathLike[str]) -> None:
        """Write the result with each row's effect, for ``tk.Effects.load``. ``tk.load`` opens it too.

        Parameters
        ----------
        path
            The file to write.
        """
        self.with_section().save(path)

    @cached_property
    def held_out(self) -> tk.Floats:
        """An effect for each row of the table, in its order, from models that were fitted to other rows."""
        return self._possible(np.mean([own.effects for own in self._predicted], axis=0))

    @property
    def learners(self) -> pd.DataFrame:
        """The candidates of the last stage, with their weights."""
        return pd.DataFrame(self._kept[0]["candidates"])

    @property
    def modifiers(self) -> pd.DataFrame:
        """Up to ten covariates, by the share of the held-out effects' variance that each accounts for alone.

        The further columns give its mean, or the share with one level, in each fifth of ``by_quantile``.
        """
        lines = [[own["covariate"], own["share"], own["shown"], *own["by_fifth"]] for own in self._kept[0]["modifiers"]]
        fifths = ["lowest fifth", "second", "third", "fourth", "highest fifth"]
        return pd.DataFrame(lines, columns=["covariate", "share of variance", "shown as", *fifths])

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
        if not self.stages:
            raise tk.DataError("Saved effects hold no models, so they cannot predict for new rows. Fit again.")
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

    def by_sign(self) -> pd.DataFrame | None:
        """The gain from targeting: the change in the mean outcome if only rows with one sign of effect are treated.

        Returns
        -------
        pandas.DataFrame or None
            For the negative and the positive held-out effects: their share of the rows, and the ``estimate`` against
            treating nobody. Against treating everybody, it is minus the other row's. None if 95% have one sign.
        """
        return calibration.by_sign(self.result, self._predicted, self._position)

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
        return replace(self.result, fixed_sections=(report.effects_section(self), *self.result.sections))

    def __repr__(self) -> str:
        return f"{self.result!r}\n\n{report.effects_summary(self)}"

    def _possible(self, effects: tk.Floats) -> tk.Floats:
        """No effect can exceed the outcome's known range, as a straight line's can."""
        outcome = self.result.nuisance.sample.outcome
        span = outcome.bounds[1] - outcome.bounds[0]
        return effects.clip(-span, span) if outcome.bounds_are_known else effects

    @property
    def _predicted(self) -> list[Predicted]:
        return [Predicted(kept["effects"], kept["precision"]) for kept in self._kept]

    @property
    def _kept(self) -> list[dict[str, Any]]:
        return [fit.predictions.details[NAME] for fit in self.result.nuisance.fits]

    @property
    def _position(self) -> int:
        return position_of(self.result.nuisance.sample, self.level)


def _without_effects(result: tk.Result) -> tuple[tk.Section, ...]:
    return tuple(section for section in result.sections if section.title != report.TITLE)


@dataclass(frozen=True)
class EveryArm:
    """An estimand that reports nothing. It refuses what has no conditional effect, and asks for every arm's models."""

    level: Any

    def plan(self, planner: tk.Planner) -> tk.Planned:
        sample = planner.sample
        if len(sample.steps) > 1 or (sample.roles.survival and sample.times is None) or sample.treatment.levels is None:
            raise tk.OptionError(
                "Conditional effects need one treatment with levels, no mediators, and one outcome or a "
                "tk.TimeToEvent. tk.Projection and tk.Subgroups describe how any effect varies."
            )
        if sample.target_weights is not None:
            raise tk.OptionError(
                "Conditional effects are the same in a target population. Leave out that design, and pass the target's "
                "rows to `predict`."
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
    for layout in analysis.layouts:
        if layout.restates_estimands:
            raise tk.OptionError(
                f"Conditional effects are differences in the mean of one column, so they do not cover {layout!r}. Use "
                "tk.Subgroups, or give a plain column as the outcome."
            )
    if estimator.folds == 1:
        raise tk.OptionError("Each row's effect comes from the other folds' models, so `folds` must be above 1.")
    if estimator.folds == "auto" and analysis.fold_column is None:
        # Left open, there would be no folds in a trial, or without covariates.
        estimator = estimator.replace(folds="auto" if analysis.roles.covariates else 10)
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
    """A model of the effect for each fit, which must have kept its models and asked for ``EveryArm`` first.

    What is to outlast the models goes into each fit's ``predictions.details``.
    """
    stages: list[LastStage] = []
    for fit in nuisance.fits:
        assert fit.design is not None
        sample, predictions = fit.sample, fit.predictions
        weights = calibration.weights_of(fit)
        workers.begin("conditional effect")
        if sample.times is None:
            arms, outcome_models = range(len(sample.treatment.levels or ())), predictions.models["outcome"]
            fitted = tk.fitted_models(
                sample, fit.design, predictions, arms, outcome_models, sample.weights, seed, workers
            )
            model = learn_effects(fitted, position, learner)
        else:
            is_weighted = sample.weights is not None or predictions.selection is not None
            fitted = models_of_risk(fit, weights if is_weighted else None, seed, workers)
            model = learn_effects_on_risk(fitted, position, learner)
        effects = held_out_effects(fitted, model)
        kept: dict[str, Any] = {"level": position, "effects": effects, "precision": precision(fitted, position)}
        if not stages:
            fifths = calibration.quantile_groups(fit, effects, FIFTHS, seed)
            kept["modifiers"] = modifiers(fitted.folded.task.features, effects, weights, fifths)
            kept["candidates"] = list(model.report.candidates)
        predictions.details[NAME] = kept
        # Without the fit's threads, it can be pickled.
        model = replace(model, folded=replace(model.folded, task=replace(model.folded.task, workers=tk.Workers())))
        encoder = Encoder.of(table, fitted.folded.task.features, sample.roles.covariates, sample.summarised)
        stages.append(LastStage(model, encoder))
    return stages
