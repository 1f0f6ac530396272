"""The estimator that users assemble."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import pydantic

from tmlekit._base.errors import DataError, did_you_mean
from tmlekit._base.workers import working
from tmlekit.data.analysis import Analysis
from tmlekit.data.sample import Sample, read_sample
from tmlekit.data.splitting import split
from tmlekit.data.table import Table
from tmlekit.engine.fitting import count_models, fit_models
from tmlekit.engine.method import Solver
from tmlekit.engine.models import Learners
from tmlekit.engine.nuisance import Nuisance
from tmlekit.estimands.planning import make_plan
from tmlekit.inference.checks import check_table
from tmlekit.inference.options import Auto, Spec, TargetingOptions, check_design
from tmlekit.learning.contract import Supports
from tmlekit.learning.crossfit import check_support
from tmlekit.plugin.describing import describe, description_of, plugins_in
from tmlekit.plugin.resolving import resolve
from tmlekit.result import Result, announced
from tmlekit.results.concluding import conclude

NUISANCE_OPTIONS = ("outcome_learner", "propensity_learner", "observation_learner", "folds", "repeats", "seed")


class Targeting(TargetingOptions):
    """The options that apply once the models are fitted. ``Result.retarget`` changes them without refitting."""

    def target(self, nuisance: Nuisance, solver: Solver | None = None) -> Result:
        """Turn fitted models into estimates.

        Parameters
        ----------
        nuisance
            From ``TMLE.fit_nuisance``.
        solver
            A function of the tracks, which is then the ``method``.

        Returns
        -------
        Result
            The estimates, with their intervals and warnings.
        """
        return announced(*conclude(nuisance, self if solver is None else self.replace(method=solver)), stacklevel=4)


@dataclass(frozen=True)
class _Fitting:
    """What the names of the learners stand for, and how a result records them."""

    learners: Learners
    needs: Supports
    settings: dict[str, Any]
    plugins: dict[str, str]
    descriptions: dict[str, str]


class TMLE(Targeting):
    """A targeted maximum likelihood estimator. It is frozen and holds no data.

    A component is a name, a ``{"name": ..., **options}`` dict or an object; a learner may also be
    any scikit-learn estimator or pipeline.
    """

    outcome_learner: Spec = "super_learner"
    """Models the outcome."""
    propensity_learner: Spec = "super_learner"
    """Models the treatment."""
    observation_learner: Spec = None
    """Models staying observed; the propensity learner by default."""
    folds: Auto | pydantic.PositiveInt = "auto"
    """Folds for cross-fitting; 1 for none."""
    repeats: pydantic.PositiveInt = 1
    """How many splits into folds to average over."""

    @cached_property
    def _fitting(self) -> _Fitting:
        outcome = resolve("outcome_learner", self.outcome_learner)
        propensity = resolve("propensity_learner", self.propensity_learner)
        given = self.observation_learner
        observation = propensity if given is None else resolve("propensity_learner", given)
        by_option = {"outcome_learner": outcome, "propensity_learner": propensity, "observation_learner": observation}
        by_role = {"outcome": outcome, "treatment": propensity, "observed": observation}
        needs, for_variance = Supports.of(*by_role.values()), Supports.of(self.components.variance).extra_columns
        return _Fitting(
            Learners(outcome, propensity, observation),
            replace(needs, extra_columns=(*needs.extra_columns, *for_variance)),
            describe({name: getattr(self, name) for name in NUISANCE_OPTIONS} | by_option),
            plugins_in(list(by_role.values())),
            {role: description_of(learner, role) for role, learner in by_role.items()},
        )

    @pydantic.model_validator(mode="after")
    def _resolve_learners(self) -> Self:
        if self.repeats > 1 and self.folds == 1:
            raise ValueError("`repeats` repeats the split into folds, so it needs folds above 1")
        _ = self._fitting
        return self

    @property
    def supports(self) -> Supports:
        """What all of its learners support, and what any of its components needs."""
        return self._fitting.needs

    def fit(self, data: Any, *, outcome: Any, treatment: Any, covariates: Any, **options: Any) -> Result:
        """Estimate from a pandas or polars frame, or a dict of arrays. ``Analysis`` lists every argument."""
        analysis = Analysis(outcome=outcome, treatment=treatment, covariates=covariates, **options)
        return self.target(self.fit_nuisance(data, analysis))

    def fit_nuisance(self, data: Any, analysis: Analysis) -> Nuisance:
        """The first half of ``fit``: check the table, and fit every model. ``target`` is the second.

        Parameters
        ----------
        data
            A pandas or polars frame, or a dict of arrays.
        analysis
            The other arguments of ``fit``.

        Returns
        -------
        Nuisance
            The models' held-out predictions.
        """
        fitting, table = self._fitting, Table(data)
        sample, design = read_sample(table, analysis, fitting.needs.extra_columns)
        plan = make_plan(analysis.labelled_estimands, sample, table)
        check_design(self, sample, plan)
        self._check_learners(sample)
        splits = [split(sample, self.folds, self.seed, repeat) for repeat in range(self.repeats)]
        with working(self.n_jobs, self.progress, cells=design.matrix.size) as workers:
            if self.progress:
                workers.expect(len(splits) * count_models(sample, plan))
            fits = tuple(
                fit_models(
                    sample,
                    design,
                    plan,
                    fitting.learners,
                    folds,
                    sample.weights,
                    seed=self.seed,
                    workers=workers,
                    keep_models=analysis.keep_models,
                )
                for folds in splits
            )
        found = check_table(table, sample, plan) if analysis.checks else ()
        return Nuisance(fits, fitting.settings, {**fitting.plugins, **plan.plugins}, fitting.descriptions, found)

    def shares_nuisance_with(self, other: TMLE) -> bool:
        """Whether both estimators would fit the same models, so that either can target the other's.

        Parameters
        ----------
        other
            Another estimator.
        """
        reads_the_same = self.supports.extra_columns == other.supports.extra_columns
        return reads_the_same and all(getattr(self, name) == getattr(other, name) for name in NUISANCE_OPTIONS)

    def _check_learners(self, sample: Sample) -> None:
        for name in self._fitting.needs.covariates:
            if name not in (known := [*sample.roles.all_covariates, *sample.roles.treatments]):
                raise DataError(f"A learner asks for {name!r}, which is not a covariate. {did_you_mean(name, known)}")
        learners, weighted = self._fitting.learners, sample.weights is not None
        check_support(learners.outcome, sample.outcome.kind, weighted)
        if len(sample.steps) > 1 and sample.outcome.kind == "binary":
            check_support(learners.outcome, "fractional", weighted)
        check_support(
            learners.propensity, "categorical" if len(sample.treatment.levels or ()) > 2 else "binary", weighted
        )
        if not all(step.observed.all() for step in sample.steps):
            check_support(learners.observation, "binary", weighted)
