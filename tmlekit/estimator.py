"""The estimator that users assemble."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Annotated, Any, Never, Self, overload

import pydantic

from tmlekit._base.arrays import Name
from tmlekit._base.docstrings import taking_fields_of
from tmlekit._base.errors import blaming, concerning
from tmlekit.analysis import Analysis
from tmlekit.data.outcome import OutcomeKind
from tmlekit.data.treatment import TreatmentKind
from tmlekit.engine.layout import Layout
from tmlekit.engine.models import Learners
from tmlekit.engine.nuisance import Nuisance
from tmlekit.fitter import NUISANCE_OPTIONS, Fitter, Resolved
from tmlekit.imputation.completing import Imputing
from tmlekit.inference.options import Auto, Spec
from tmlekit.joint_result import JointResult
from tmlekit.learning.contract import Supports
from tmlekit.plugin.describing import describe, description_of, plugins_in
from tmlekit.plugin.registry import get_registry
from tmlekit.plugin.resolving import resolve
from tmlekit.result import Result
from tmlekit.targeting import Targeting

if TYPE_CHECKING:
    from tmlekit.questions import Effects, Scan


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
    def _fitting(self) -> Resolved:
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
        return Resolved(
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
    def learners(self) -> Learners:
        """The learners that the options name."""
        return self._fitting.learners

    @property
    def supports(self) -> Supports:
        """What all of its learners support, and what any of its components needs."""
        return self._fitting.needs

    @overload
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
    ) -> Result: ...

    @overload
    def fit(
        self,
        data: Any,
        *,
        outcomes: Sequence[Name] | Mapping[str, Any],
        treatment: Name | Sequence[Name] | Layout,
        covariates: Sequence[Name],
        **options: Any,
    ) -> JointResult: ...

    @taking_fields_of(Analysis)
    def fit(
        self,
        data: Any,
        *,
        outcome: Name | Sequence[Name] | Layout | None = None,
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
        outcomes: Sequence[Name] | Mapping[str, Any] | None = None,
        negative_controls: Sequence[Name] | None = None,
        **misspelt: Any,
    ) -> Result | JointResult:
        """Estimate causal effects from a table. The arguments after ``data`` are the fields of ``tk.Analysis``.

        Parameters
        ----------
        data
            A pandas or polars frame, or a dict of arrays, with a row for each person.
        outcomes
            In place of ``outcome``: a list of columns, or a dict of labels and outcomes of any kind. The ``estimands``
            and the arguments that describe an outcome, such as ``event``, may then be dicts by those labels.
        negative_controls
            Those of the ``outcomes``, or further columns, that treatment cannot affect. They are reported apart.
        **misspelt
            Any other argument is refused, with the closest name.

        Returns
        -------
        Result
            The estimates with their intervals, warnings and diagnostics. For ``outcomes``, a ``tk.JointResult``.

        Examples
        --------
        >>> import tmlekit as tk
        >>> data = {"treated": [0, 1] * 50, "recovered": [0, 1, 0, 1, 0, 1, 1, 1, 1, 0] * 10}
        >>> estimator = tk.TMLE(outcome_learner="glm", propensity_learner="glm", folds=1)
        >>> result = estimator.fit(data, outcome="recovered", treatment="treated", covariates=[])
        >>> round(result["ate"].estimate, 2)
        0.4
        """
        arguments: dict[str, Any] = dict(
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
        if outcomes is None and negative_controls is None:
            return self.target(self.fit_nuisance(data, Analysis(**arguments)))
        analyses, controls = get_registry().exported("outcome_analyses")(outcomes, negative_controls, arguments)
        results = {}
        for name, nuisance in self.fit_together(data, analyses).items():
            with concerning(name):
                results[name] = self.target(nuisance, warn=False)
        return JointResult.of(results, apart=controls, stacklevel=3)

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

    def scan(
        self,
        data: Any,
        *,
        outcomes: Any = None,
        treatment: Name | None = None,
        covariates: Any,
        outcome: Name | None = None,
        treatments: Any = None,
        store: str | os.PathLike[str] | None = None,
        client: Any = None,
        **options: Any,
    ) -> Scan:
        """Estimate the effect of each of many two-armed treatments on each of many outcomes.

        Parameters
        ----------
        data
            As in ``fit``, or the path of a Parquet file, which is read in blocks.
        outcomes, treatments
            Columns of ``data``; or a frame, a matrix or a Parquet file with the same rows in the same order.
        outcome, treatment
            One column, in place of either.
        covariates
            As in ``fit``.
        store
            A folder that keeps finished batches, from which the same scan resumes.
        client
            A Dask client, or its scheduler's address, to run the batches on.
        **options
            ``weights``, ``cluster``, ``strata``, ``fold_column``, ``reference``, ``sites`` and ``checks``, as in
            ``fit``; ``estimands``, as one of ate, rr and or; and ``refit``, at most how many of the leading discoveries
            are fitted again in full (3 by default).

        Returns
        -------
        Scan
            A row for each pair, with q-values, plots and a report.
        """
        columns = {"outcome": outcome, "outcomes": outcomes, "treatment": treatment, "treatments": treatments}
        scan: Scan = get_registry().exported("scan")(
            self, data, columns, store, client, covariates=covariates, **options
        )
        return scan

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
        return self.fit_together(data, {"": analysis})[""]

    def fit_together(self, data: Any, analyses: Mapping[str, Analysis]) -> dict[str, Nuisance]:
        """``fit_nuisance`` for several analyses, which share folds, imputations and any model that is the same in each.

        Parameters
        ----------
        data
            A pandas or polars frame, or a dict of arrays.
        analyses
            By name. They have the same rows, treatment and design.

        Returns
        -------
        dict
            The ``Nuisance`` of each. ``tk.JointResult.of`` joins their results.
        """
        defaults = self._defaults_for(analyses.values())
        for_targeting = {name: value for name, value in defaults.items() if name in Targeting.model_fields}
        own = self._with_defaults(defaults)
        nuisances = Fitter(own._fitting, own, own.folds, own.repeats, folds_for_rules=self.folds).fit(data, analyses)
        return {name: replace(nuisance, defaults=for_targeting) for name, nuisance in nuisances.items()}

    def _defaults_for(self, analyses: Iterable[Analysis]) -> dict[str, Any]:
        """The options that the layouts and the propensity learner find fitting. Of several, the first has its way."""
        defaults: dict[str, Any] = {}
        for analysis in analyses:
            for source in (*analysis.layouts, self._fitting.learners.propensity):
                if (suggest := getattr(source, "estimator_defaults", None)) is not None:
                    with blaming(source, "choose the estimator's options"):
                        defaults = {**suggest(self._chosen, analysis.roles), **defaults}
        return defaults

    def shares_nuisance_with(self, other: TMLE) -> bool:
        """Whether both estimators would fit the same models, so that either can target the other's.

        Parameters
        ----------
        other
            Another estimator.
        """
        reads_the_same = self.supports.extra_columns == other.supports.extra_columns
        # An option that is left open may take a design's default.
        sets_the_same = all((name in self._chosen) == (name in other._chosen) for name in NUISANCE_OPTIONS)
        return (
            reads_the_same
            and sets_the_same
            and all(getattr(self, name) == getattr(other, name) for name in NUISANCE_OPTIONS)
        )
