"""The first half of a fit: from a table to the held-out predictions of every model."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from tmlekit._base.disclosure import Private
from tmlekit._base.errors import DataError, TmlekitError, blaming, concerning, did_you_mean
from tmlekit._base.findings import Finding
from tmlekit._base.workers import working
from tmlekit.analysis import Analysis
from tmlekit.data.reading import prepared_table, read_sample
from tmlekit.data.sample import Sample
from tmlekit.data.splitting import has_nothing_to_learn, split
from tmlekit.engine.fitting import count_models, fit_models
from tmlekit.engine.models import Learners
from tmlekit.engine.nuisance import Fit, Nuisance, Recorded
from tmlekit.estimands.plan import Plan
from tmlekit.estimands.planning import make_plan
from tmlekit.imputation.completing import Imputing, Source, Version
from tmlekit.inference.checking import check_table
from tmlekit.inference.options import Auto, TargetingOptions, check_design
from tmlekit.inference.size import check_size
from tmlekit.learning.contract import Supports
from tmlekit.learning.crossfit import check_learner
from tmlekit.learning.memory import Memory
from tmlekit.plugin.describing import description_of, plugins_in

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


@dataclass(frozen=True)
class Resolved:
    """What the names of the learners stand for, and how a result records them."""

    learners: Learners
    imputing: Imputing
    needs: Supports
    settings: dict[str, Any]
    plugins: dict[str, str]
    descriptions: dict[str, str]


@dataclass(frozen=True)
class Fitter:
    """An estimator's options, once a design has given its defaults."""

    resolved: Resolved
    options: TargetingOptions
    folds: Auto | int
    repeats: int
    folds_for_rules: Auto | int  # the user's own choice, which a design's default of no folds does not replace

    def fit(self, data: Any, analyses: Mapping[str, Analysis]) -> dict[str, Nuisance]:
        """Read, impute and check the table of each analysis, and fit its models."""
        analyses = {name: analysis.for_table(data) for name, analysis in analyses.items()}
        sources = {name: self._source(data, analysis, name) for name, analysis in analyses.items()}
        cells = max(len(own.table.rows) * len(own.analysis.roles.covariates) for own in sources.values())
        with working(self.options.n_jobs, self.options.progress, cells=cells) as workers:
            versions = self.resolved.imputing.versions(sources, workers)
        nuisances, plans = self._fit_versions({name: own.pooled for name, own in versions.items()}, analyses)
        alternatives: dict[str, Nuisance] = {}
        no_alternative: tuple[Finding, ...] = ()
        if other := {name: own.other for name, own in versions.items() if own.other}:
            try:
                plain = {name: analysis.replace(keep_models=False) for name, analysis in analyses.items()}
                alternatives = self._fit_versions(other, plain)[0]
            except TmlekitError as error:
                text = "There is no estimate under the other assumption about gaps."
                no_alternative = (Finding.of("gaps", text, Private(f" {error}")),)
        across: dict[str, Any] | None = {} if len(analyses) > 1 else None
        for name, (recorded, _, _) in versions.items():
            found = check_table(recorded.table, recorded.sample, plans[name], across) if analyses[name].checks else ()
            treatment = analyses[name].roles.treatments[0]
            gaps = sources[name].table.column(treatment).gaps() if self.resolved.imputing.fills_treatment else None
            nuisances[name] = replace(
                nuisances[name],
                findings=found + no_alternative,
                alternative=alternatives.get(name),
                recorded=Recorded(recorded.design, None if gaps is None else ~gaps),
            )
        return nuisances

    def _source(self, data: Any, analysis: Analysis, name: str) -> Source:
        needs = self.resolved.needs
        # A learner that names a covariate expects its levels, and without folds every level can be learned.
        by_level = analysis.roles.covariates if self.folds == 1 else needs.covariates
        read = partial(read_sample, analysis=analysis, extra_columns=needs.extra_columns, by_level=by_level)
        with concerning(name):
            return Source(prepared_table(data, analysis, needs.extra_columns), analysis, read)

    def _fit_versions(
        self, versions: Mapping[str, list[Version]], analyses: Mapping[str, Analysis]
    ) -> tuple[dict[str, Nuisance], dict[str, Plan]]:
        """For each analysis, the models of all its tables and the first one's plan. All are checked before any fit."""
        plans = {name: self._checked_plans(own, analyses[name], name) for name, own in versions.items()}
        firsts = [(own[0].sample, plans[name][0]) for name, own in versions.items()]
        count = self.folds if any(self._folds_for(*first) != 1 for first in firsts) else 1
        if count == 1 and any(_learns_rule(plan) for _, plan in firsts):
            count = self.folds_for_rules  # a rule must face new rows, whatever the design would choose
        samples = [[version.sample for version in table] for table in zip(*versions.values(), strict=True)]
        splits = [
            (imputation, split(sample, count, self.options.seed, repeat, imputation, len(samples), beside))
            for imputation, (sample, *beside) in enumerate(samples)
            for repeat in range(self.repeats)
        ]
        fits: dict[str, list[Fit]] = {name: [] for name in versions}
        cells = max(own[0].design.matrix.size for own in versions.values())
        with working(self.options.n_jobs, self.options.progress, cells=cells) as workers:
            if self.options.progress:
                workers.expect(len(splits) * sum(count_models(*first) for first in firsts))
            for imputation, folds in splits:
                memory = Memory() if len(analyses) > 1 else None
                for name, analysis in analyses.items():
                    version = versions[name][imputation]
                    with concerning(name):
                        fitted = fit_models(
                            version.sample,
                            version.design,
                            plans[name][imputation],
                            self.resolved.learners,
                            folds,
                            version.sample.weights,
                            layouts=analysis.layouts,
                            seed=self.options.seed,
                            workers=workers,
                            keep_models=analysis.keep_models,
                            memory=memory,
                        )
                    fits[name].append(replace(fitted, imputation=imputation))
        nuisances = {name: self._nuisance(own, plans[name][0], versions[name][0]) for name, own in fits.items()}
        return nuisances, {name: own[0] for name, own in plans.items()}

    def _checked_plans(self, versions: list[Version], analysis: Analysis, name: str) -> list[Plan]:
        with concerning(name):
            plans, sample = [_reviewed_plan(version, analysis) for version in versions], versions[0].sample
            check_design(self.options, sample, plans[0])
            self._check_learners(sample)
            check_size(sample, plans[0], len(versions) * self.repeats)
        return plans

    def _nuisance(self, fits: list[Fit], plan: Plan, first: Version) -> Nuisance:
        resolved = self.resolved
        plugins, descriptions = {**resolved.plugins, **plan.plugins}, dict(resolved.descriptions)
        if first.imputer is not None:
            plugins |= plugins_in([first.imputer])
            descriptions["imputer"] = description_of(first.imputer)
        return Nuisance(tuple(fits), resolved.settings, plugins, descriptions)

    def _folds_for(self, sample: Sample, plan: Plan) -> Auto | int:
        """Without covariates nothing is cross-fitted, unless that is asked for or the models must face new rows."""
        is_asked_for = self.folds != "auto" or self.repeats > 1 or sample.given_folds is not None
        return 1 if has_nothing_to_learn(sample) and not (is_asked_for or _learns_rule(plan)) else self.folds

    def _check_learners(self, sample: Sample) -> None:
        for name in Supports.of(self.resolved.imputing.imputer).covariates:
            if name not in (known := sample.roles.all_covariates):
                raise DataError(f"The imputer names {name!r}, which is no covariate. {did_you_mean(name, known)}")
        learners, columns = self.resolved.learners, [*sample.roles.all_covariates, *sample.roles.treatments]
        check = partial(check_learner, weighted=sample.weights is not None, covariates=columns)
        check(learners.outcome, sample.outcome.kind)
        if len(sample.steps) > 1 and sample.outcome.kind == "binary":
            check(learners.outcome, "fractional")
        check(learners.propensity, "categorical" if len(sample.treatment.levels or ()) > 2 else "binary")
        if learners.observation is not learners.propensity or not all(step.observed.all() for step in sample.steps):
            check(learners.observation, "binary")


def _learns_rule(plan: Plan) -> bool:
    return any(by_step[0].pending is not None for by_step in plan.assignments)


def _reviewed_plan(version: Version, analysis: Analysis) -> Plan:
    plan = make_plan(analysis.labelled_estimands, version.sample, version.table)
    for layout in analysis.layouts:
        with blaming(layout, "review the plan"):
            plan = layout.review(version.sample, plan)
    return plan
