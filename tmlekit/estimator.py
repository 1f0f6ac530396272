"""The estimator that users assemble."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from functools import cached_property, partial
from typing import Annotated, Any, Literal, Self

import pydantic

from tmlekit._base.errors import DataError, did_you_mean
from tmlekit._base.workers import Workers, working
from tmlekit.data.analysis import Analysis
from tmlekit.data.sample import Sample, read_sample
from tmlekit.data.splitting import split
from tmlekit.data.table import Table
from tmlekit.engine.fitting import Learners, fit_predictions
from tmlekit.engine.nuisance import Nuisance
from tmlekit.engine.recursion import Form, auto_clip, target
from tmlekit.engine.submodel import Link, Submodel
from tmlekit.estimands.planner import make_plan
from tmlekit.inference.cautions import cautions
from tmlekit.inference.estimates import Inferrer, Solver
from tmlekit.inference.variance import VarianceEstimator
from tmlekit.learning.contract import Supports
from tmlekit.learning.crossfit import check_support
from tmlekit.plugin.describing import describe, plugins_in, with_defaults
from tmlekit.plugin.options import Options
from tmlekit.plugin.resolving import resolve
from tmlekit.result import Result


def _own_copy(spec: Any) -> Any:
    """Copy the dicts and lists of a spec, so that later edits by the caller cannot reach a frozen estimator."""
    if isinstance(spec, Mapping):
        return {key: _own_copy(value) for key, value in spec.items()}
    return [_own_copy(item) for item in spec] if isinstance(spec, list | tuple) else spec


Spec = Annotated[Any, pydantic.BeforeValidator(_own_copy), pydantic.PlainSerializer(describe, when_used="json")]
Auto = Literal["auto"]
NUISANCE_OPTIONS = ("outcome_learner", "propensity_learner", "observation_learner", "folds", "repeats", "seed")


class Targeting(Options):
    """The options that apply once the models are fitted. ``Result.retarget`` changes them without refitting."""

    link: Spec = "logistic"
    """The scale on which predictions are updated."""
    fluctuation: Form = "weighted"
    """Whether the density ratio is a weight, a covariate with an epsilon per arm, or one for a difference."""
    variance: Spec = "finite_sample"
    """The variance estimator."""
    propensity_bound: Auto | Annotated[float, pydantic.Field(ge=0, lt=1)] = "auto"
    """A bound b caps the cumulative density ratio at 1 / b; 0 for none."""
    prediction_clip: Auto | Annotated[float, pydantic.Field(ge=0, lt=0.5)] = "auto"
    """How far a bounded link keeps initial predictions from the outcome's bounds, as a share of their distance."""
    confidence_level: Annotated[float, pydantic.Field(gt=0, lt=1)] = 0.95
    seed: pydantic.NonNegativeInt = 0
    n_jobs: Literal[-1] | pydantic.PositiveInt = -1
    """Threads to use; -1 for every core, unless the table is small. The numbers do not depend on it."""
    progress: bool = True
    """Show progress on stderr once a fit has lasted a few seconds."""

    @cached_property
    def _link(self) -> Link:
        link: Link = resolve("link", self.link)
        return link

    @cached_property
    def _variance(self) -> VarianceEstimator:
        variance: VarianceEstimator = resolve("variance", self.variance)
        return variance

    @cached_property
    def _targeting_record(self) -> tuple[dict[str, Any], dict[str, str]]:
        return {name: getattr(self, name) for name in Targeting.model_fields}, plugins_in([self._link, self._variance])

    @cached_property
    def _targeting_settings(self) -> dict[str, Any]:
        options = {name: getattr(self, name) for name in Targeting.model_fields}
        options |= {"link": with_defaults("link", self.link), "variance": with_defaults("variance", self.variance)}
        return {name: describe(value) for name, value in options.items()}

    @pydantic.model_validator(mode="after")
    def _resolve_targeting(self) -> Self:
        # Resolving now reports a bad name at once, and lets workers use plugins that only this process knows.
        _ = self._targeting_record, self._targeting_settings
        return self

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and all(getattr(self, n) == getattr(other, n) for n in type(self).model_fields)

    def __hash__(self) -> int:
        return hash((self.fluctuation, self.propensity_bound, self.prediction_clip, self.seed))

    def target(self, nuisance: Nuisance, solver: Solver | None = None) -> Result:
        """Target fitted models. A ``solver`` replaces the targeting step, for other estimators on the same fits."""
        sample = nuisance.sample
        plan = nuisance.plan.in_pairs() if self.fluctuation == "single" else nuisance.plan
        clip = auto_clip(sample) if self.prediction_clip == "auto" else self.prediction_clip
        submodel = Submodel(self._link, sample.outcome.bounds, clip)
        solver = solver or partial(target, submodel=submodel, form=self.fluctuation)
        with working(self.n_jobs, self.progress, cells=sample.size * len(plan.means)) as workers:
            inference = Inferrer(
                nuisance, plan, solver, self.propensity_bound, self._variance, self.confidence_level, self.seed, workers
            ).infer()
        found = cautions(nuisance, inference, submodel)
        for caution in found:
            warnings.warn(caution, stacklevel=3)
        options, plugins = self._targeting_record
        return Result(
            nuisance,
            inference,
            options,
            settings={**self._targeting_settings, **nuisance.settings},
            clip=clip if submodel.is_bounded else None,
            warnings=tuple(map(str, found)),
            plugins={**nuisance.plugins, **plugins},
        )


class TMLE(Targeting):
    """A targeted maximum likelihood estimator. It is frozen and holds no data.

    A component is a name, a ``{"name": ..., **options}`` dict or an object; a learner may also be
    any scikit-learn estimator or pipeline.
    """

    outcome_learner: Spec = "super_learner"
    propensity_learner: Spec = "super_learner"
    observation_learner: Spec = None
    """Models staying observed; the propensity learner by default."""
    folds: Auto | pydantic.PositiveInt = "auto"
    """Folds for cross-fitting; 1 for none."""
    repeats: pydantic.PositiveInt = 1
    """How many splits into folds to average over."""

    @cached_property
    def _learners(self) -> Learners:
        propensity = resolve("propensity_learner", self.propensity_learner)
        given = self.observation_learner
        observation = propensity if given is None else resolve("propensity_learner", given)
        return Learners(resolve("outcome_learner", self.outcome_learner), propensity, observation)

    @cached_property
    def _nuisance_record(self) -> tuple[dict[str, Any], dict[str, str], Supports]:
        learners = {f"{role}_learner": learner for role, learner in vars(self._learners).items()}
        settings = describe({name: getattr(self, name) for name in NUISANCE_OPTIONS} | learners)
        return settings, plugins_in(list(learners.values())), Supports.of(*learners.values())

    @pydantic.model_validator(mode="after")
    def _resolve_learners(self) -> Self:
        if self.repeats > 1 and self.folds == 1:
            raise ValueError("`repeats` repeats the split into folds, so it needs folds above 1")
        _ = self._nuisance_record
        return self

    @property
    def supports(self) -> Supports:
        """What all of its learners support, and what any of them needs."""
        return Supports.of(*vars(self._learners).values())

    def fit(self, data: Any, *, outcome: Any, treatment: Any, covariates: Any, **options: Any) -> Result:
        """Estimate from a pandas or polars frame, or a dict of arrays. ``Analysis`` lists every argument."""
        analysis = Analysis(outcome=outcome, treatment=treatment, covariates=covariates, **options)
        return self.target(self.fit_nuisance(data, analysis))

    def fit_nuisance(self, data: Any, analysis: Analysis) -> Nuisance:
        """The first half of ``fit``: validate the table and fit every model. ``target`` is the second."""
        settings, plugins, needs = self._nuisance_record
        table = Table(data)
        sample, design = read_sample(table, analysis, needs.extra_columns)
        plan = make_plan(analysis.labelled_estimands, sample, table)
        if self.fluctuation == "single":
            plan.in_pairs()  # refuses what one epsilon cannot estimate, before anything is fitted
        self._check_learners(sample, needs)
        splits = [split(sample, self.folds, self.seed, repeat) for repeat in range(self.repeats)]
        fit = partial(fit_predictions, sample, design, plan, self._learners, seed=self.seed)
        with working(self.n_jobs, self.progress, cells=design.matrix.size) as workers:
            repeats = [
                fit(folds, sample.weights, workers=workers, keep_models=analysis.keep_models) for folds in splits
            ]
        return Nuisance(sample, plan, tuple(repeats), settings, plugins, design, partial(fit, workers=Workers()))

    def shares_nuisance_with(self, other: TMLE) -> bool:
        """Whether both estimators would fit the same models, so that either can target the other's."""
        return all(getattr(self, name) == getattr(other, name) for name in NUISANCE_OPTIONS)

    def _check_learners(self, sample: Sample, needs: Supports) -> None:
        for name in needs.covariates:
            if name not in (known := [*sample.roles.all_covariates, *sample.roles.treatments]):
                raise DataError(f"A learner asks for {name!r}, which is not a covariate. {did_you_mean(name, known)}")
        learners, weighted = self._learners, sample.weights is not None
        check_support(learners.outcome, sample.outcome.kind, weighted)
        if len(sample.steps) > 1 and sample.outcome.kind == "binary":
            check_support(learners.outcome, "fractional", weighted)
        check_support(
            learners.propensity, "categorical" if len(sample.treatment.levels or ()) > 2 else "binary", weighted
        )
        if not all(step.observed.all() for step in sample.steps):
            check_support(learners.observation, "binary", weighted)
