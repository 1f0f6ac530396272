"""The estimator that users assemble."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Annotated, Any, Never, Self

import pydantic

from tmlekit._base.arrays import Name
from tmlekit._base.disclosure import Private
from tmlekit._base.docstrings import taking_fields_of
from tmlekit._base.errors import DataError, TmlekitError, blaming, did_you_mean
from tmlekit._base.findings import Finding
from tmlekit._base.workers import working
from tmlekit.analysis import Analysis
from tmlekit.data.outcome import OutcomeKind
from tmlekit.data.reading import prepared_table, read_sample
from tmlekit.data.sample import Sample
from tmlekit.data.splitting import has_nothing_to_learn, split
from tmlekit.data.treatment import TreatmentKind
from tmlekit.engine.fitting import count_models, fit_models
from tmlekit.engine.layout import Layout
from tmlekit.engine.models import Learners
from tmlekit.engine.nuisance import Nuisance
from tmlekit.estimands.plan import Plan
from tmlekit.estimands.planning import make_plan
from tmlekit.imputation.completing import Imputing, Version
from tmlekit.inference.checking import check_table
from tmlekit.inference.options import Auto, Spec, TargetingOptions, check_design
from tmlekit.inference.size import check_size
from tmlekit.learning.contract import Supports
from tmlekit.learning.crossfit import check_learner
from tmlekit.plugin.describing import describe, description_of, plugins_in
from tmlekit.plugin.registry import get_registry
from tmlekit.plugin.resolving import resolve
from tmlekit.result import Result, announced
from tmlekit.results.concluding import conclude

if TYPE_CHECKING:
    from tmlekit.questions import Effects

NUISANCE_OPTIONS = (
    "outcome_learner",
    "propensity_learner",
    "observation_learner",
    "folds",
    "repeats",
    "seed",
    "imputer",
    "imputations",
    "impute_treatment",
    "compare_assumptions",
)


class Targeting(TargetingOptions):
    """The options that apply once the models are fitted. ``Result.retarget`` changes them without refitting."""

    def target(self, nuisance: Nuisance, *, warn: bool = True) -> Result:
        """Turn fitted models into estimates.

        Parameters
        ----------
        nuisance
            From ``TMLE.fit_nuisance``.
        warn
            Whether to raise the result's warnings. It holds them either way.

        Returns
        -------
        Result
            The estimates, with their intervals and warnings.
        """
        record, warnings = conclude(nuisance, self)
        return announced(record, warnings if warn else (), stacklevel=4)


@dataclass(frozen=True)
class _Fitting:
    """What the names of the learners stand for, and how a result records them."""

    learners: Learners
    imputing: Imputing
    needs: Supports
    settings: dict[str, Any]
    plugins: dict[str, str]
    descriptions: dict[str, str]


class TMLE(Targeting):
    """A targeted maximum likelihood estimator. It is frozen and holds no data.

    A component is a name, a ``{"name": ..., **options}`` dict or an object; a learner may also be
    any scikit-learn estimator or pipeline.

    Examples
    --------
    >>> import tmlekit as tk
    >>> estimator = tk.TMLE(propensity_learner={"name": "lasso", "l1_ratio": 0.5}, folds=5)
    >>> estimator.replace(propensity_learner="glm")
    TMLE(propensity_learner='glm', folds=5)
    """

    outcome_learner: Spec = "super_learner"
    """Models the outcome; by default a Super Learner of flexible regressions."""
    propensity_learner: Spec = "super_learner"
    """Models the treatment; by default a Super Learner too."""
    observation_learner: Spec = None
    """Models staying observed; the propensity learner by default."""
    folds: Auto | pydantic.PositiveInt = "auto"
    """Folds for cross-fitting, or 1 for none. "auto" is 10; 5 for a large table; 1 without covariates."""
    repeats: pydantic.PositiveInt = 1
    """How many splits into folds to average over."""
    imputer: Spec = "chained"
    """Fills gaps in covariates: "chained" imputes, and "indicator" takes the median with a marker."""
    imputations: Auto | Annotated[int, pydantic.Field(ge=2, le=1000)] = "auto"
    """How many completed tables to pool; by default from 2 to 20, by how much is missing."""
    impute_treatment: bool = False
    """Impute gaps in the first treatment too, which are otherwise an error."""
    compare_assumptions: bool = True
    """Where gaps are many, also estimate under the other assumption about them, as ``result.alternative``."""

    @cached_property
    def _fitting(self) -> _Fitting:
        outcome = resolve("outcome_learner", self.outcome_learner)
        propensity = resolve("propensity_learner", self.propensity_learner)
        given = self.observation_learner
        observation = propensity if given is None else resolve("propensity_learner", given)
        by_option = {"outcome_learner": outcome, "propensity_learner": propensity, "observation_learner": observation}
        by_role = {"outcome": outcome, "treatment": propensity, "observed": observation}
        needs, for_targeting = (
            Supports.of(*by_role.values()),
            Supports.of(self.components.variance, self.components.method).extra_columns,
        )
        imputer = resolve("imputer", self.imputer)
        other = partial(resolve, "imputer", TMLE.model_fields["imputer"].default) if self.compare_assumptions else None
        return _Fitting(
            Learners(outcome, propensity, observation),
            Imputing(imputer, self.imputations, self.impute_treatment, other, self.seed),
            replace(needs, extra_columns=(*needs.extra_columns, *for_targeting)),
            describe({name: getattr(self, name) for name in NUISANCE_OPTIONS} | by_option | {"imputer": imputer}),
            plugins_in(list(by_role.values())),
            {role: description_of(learner, role) for role, learner in (by_role | {"shift": propensity}).items()},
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

    @taking_fields_of(Analysis)
    def fit(
        self,
        data: Any,
        *,
        outcome: Name | Sequence[Name] | Layout,
        treatment: Name | Sequence[Name] | Layout,
        covariates: Sequence[Name],
        estimands: str | Sequence[str] | Mapping[str, Any] | None = None,
        design: Layout | str | Mapping[str, Any] | Sequence[Any] | None = None,
        time_varying: Sequence[Sequence[Name]] | None = None,
        observed: Name | Sequence[Name] | None = None,
        attended: Sequence[Name] | None = None,
        competing: Name | Sequence[Name] | None = None,
        history: int | None = None,
        horizons: Sequence[float] | None = None,
        grid: Sequence[float] | None = None,
        pooled: bool | Auto = "auto",
        weights: Name | None = None,
        cluster: Name | None = None,
        strata: Name | None = None,
        fold_column: Name | None = None,
        reference: Any = None,
        event: Any = None,
        outcome_kind: OutcomeKind | None = None,
        outcome_bounds: tuple[float, float] | None = None,
        treatment_kind: TreatmentKind | None = None,
        keep_models: bool = False,
        checks: bool = True,
        mediators: Sequence[Name] | None = None,
        sites: Sequence[Name] | None = None,
        **misspelt: Never,
    ) -> Result:
        """Estimate causal effects from a table. The arguments after ``data`` are the fields of ``tk.Analysis``.

        Parameters
        ----------
        data
            A pandas or polars frame, or a dict of arrays, with a row for each person.
        **misspelt
            Any other argument is refused, with the closest name.

        Returns
        -------
        Result
            The estimates with their intervals, warnings and diagnostics.

        Examples
        --------
        >>> import tmlekit as tk
        >>> data = {"treated": [0, 1] * 50, "recovered": [0, 1, 0, 1, 0, 1, 1, 1, 1, 0] * 10}
        >>> estimator = tk.TMLE(outcome_learner="glm", propensity_learner="glm", folds=1)
        >>> result = estimator.fit(data, outcome="recovered", treatment="treated", covariates=[])
        >>> round(result["ate"].estimate, 2)
        0.4
        """
        analysis = Analysis(
            outcome=outcome,
            treatment=treatment,
            covariates=covariates,
            estimands=estimands,
            design=design,
            time_varying=time_varying,
            observed=observed,
            attended=attended,
            competing=competing,
            history=history,
            horizons=horizons,
            grid=grid,
            pooled=pooled,
            weights=weights,
            cluster=cluster,
            strata=strata,
            fold_column=fold_column,
            reference=reference,
            event=event,
            outcome_kind=outcome_kind,
            outcome_bounds=outcome_bounds,
            treatment_kind=treatment_kind,
            keep_models=keep_models,
            checks=checks,
            mediators=mediators,
            sites=sites,
            **misspelt,
        )
        return self.target(self.fit_nuisance(data, analysis))

    def fit_effects(
        self,
        data: Any,
        *,
        outcome: Any,
        treatment: Any,
        covariates: Any,
        learner: Any = "effect_stack",
        level: Any = None,
        **options: Any,
    ) -> Effects:
        """Estimate how the effect of one treatment depends on the covariates.

        Parameters
        ----------
        data, outcome, treatment, covariates
            As in ``fit``.
        learner
            The last stage, which regresses a doubly robust pseudo-outcome on the covariates: any outcome learner. The
            default blends several with the outcome model's own difference between the arms.
        level
            With more than two arms, the one to compare with the reference.
        **options
            The other arguments of ``fit``, such as ``weights``, ``cluster`` or ``estimands``.

        Returns
        -------
        Effects
            Each row's ``held_out`` effect, ``predict`` for new rows, and checks of whether the variation is real.
        """
        analysis = Analysis(outcome=outcome, treatment=treatment, covariates=covariates, **options)
        effects: Effects = get_registry().exported("fit_effects")(self, data, analysis, learner, level)
        return effects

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
        fitting = self._fitting
        table = prepared_table(data, analysis, fitting.needs.extra_columns)
        # A learner that names a covariate expects its levels, and without folds every level can be learned.
        by_level = analysis.roles.covariates if self.folds == 1 else fitting.needs.covariates
        read = partial(read_sample, analysis=analysis, extra_columns=fitting.needs.extra_columns, by_level=by_level)
        with working(self.n_jobs, self.progress, cells=len(table.rows) * len(analysis.roles.covariates)) as workers:
            recorded, pooled, other = fitting.imputing.versions(table, analysis, read, workers)
        nuisance, plan = self._fit_versions(pooled, analysis)
        found = check_table(recorded.table, recorded.sample, plan) if analysis.checks else ()
        try:
            alternative = self._fit_versions(other, analysis.replace(keep_models=False))[0] if other else None
        except TmlekitError as error:
            alternative = None
            text = "There is no estimate under the other assumption about gaps."
            found += (Finding.of("gaps", text, Private(f" {error}")),)
        return replace(nuisance, findings=found, alternative=alternative)

    def _fit_versions(self, versions: list[Version], analysis: Analysis) -> tuple[Nuisance, Plan]:
        """The models of each version of the table, and the first one's plan. All are checked before any is fitted."""
        fitting, first = self._fitting, versions[0]
        plans = [_reviewed_plan(version, analysis) for version in versions]
        check_design(self, first.sample, plans[0])
        self._check_learners(first.sample)
        check_size(first.sample, plans[0], len(versions) * self.repeats)
        count = self._folds_for(first.sample, plans[0])
        splits = [
            (imputation, split(version.sample, count, self.seed, repeat, imputation, len(versions)))
            for imputation, version in enumerate(versions)
            for repeat in range(self.repeats)
        ]
        fits = []
        with working(self.n_jobs, self.progress, cells=first.design.matrix.size) as workers:
            if self.progress:
                workers.expect(len(splits) * count_models(first.sample, plans[0]))
            fit = partial(
                fit_models, layouts=analysis.layouts, seed=self.seed, workers=workers, keep_models=analysis.keep_models
            )
            for imputation, folds in splits:
                sample, design = versions[imputation].sample, versions[imputation].design
                fitted = fit(sample, design, plans[imputation], fitting.learners, folds, sample.weights)
                fits.append(replace(fitted, imputation=imputation))
        plugins, descriptions = {**fitting.plugins, **plans[0].plugins}, dict(fitting.descriptions)
        if first.imputer is not None:
            plugins |= plugins_in([first.imputer])
            descriptions["imputer"] = description_of(first.imputer)
        return Nuisance(tuple(fits), fitting.settings, plugins, descriptions), plans[0]

    def _folds_for(self, sample: Sample, plan: Plan) -> Auto | int:
        """Without covariates nothing is cross-fitted, unless that is asked for or the models must face new rows."""
        is_asked_for = self.folds != "auto" or self.repeats > 1 or sample.given_folds is not None
        learns_rule = any(by_step[0].pending is not None for by_step in plan.assignments)
        return 1 if has_nothing_to_learn(sample) and not (is_asked_for or learns_rule) else self.folds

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
        for name in Supports.of(self._fitting.imputing.imputer).covariates:
            if name not in (known := sample.roles.all_covariates):
                raise DataError(f"The imputer names {name!r}, which is no covariate. {did_you_mean(name, known)}")
        learners, columns = self._fitting.learners, [*sample.roles.all_covariates, *sample.roles.treatments]
        check = partial(check_learner, weighted=sample.weights is not None, covariates=columns)
        check(learners.outcome, sample.outcome.kind)
        if len(sample.steps) > 1 and sample.outcome.kind == "binary":
            check(learners.outcome, "fractional")
        check(learners.propensity, "categorical" if len(sample.treatment.levels or ()) > 2 else "binary")
        if self.observation_learner is not None or not all(step.observed.all() for step in sample.steps):
            check(learners.observation, "binary")


def _reviewed_plan(version: Version, analysis: Analysis) -> Plan:
    plan = make_plan(analysis.labelled_estimands, version.sample, version.table)
    for layout in analysis.layouts:
        with blaming(layout, "review the plan"):
            plan = layout.review(version.sample, plan)
    return plan
