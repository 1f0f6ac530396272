"""What all pairs share: covariates, imputations, folds and design. The engine finds them, for a stand-in outcome."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

import tmlekit as tk

from .columns import Columns
from .imputing import Informed, informants
from .options import ScanOptions

OUTCOME, TREATMENT = "(each outcome)", "(each treatment)"


@dataclass(frozen=True, eq=False)
class Exposure:
    """One treatment with its fitted propensity. Arrays by arm have the reference first."""

    treated: tk.Floats  # (rows,): 0 or 1
    chance: tk.Floats  # (rows,): g, the chance of being treated
    ratios: tk.Floats  # (2, rows): the weight of each arm, 1 / g(arm), before any bound

    @staticmethod
    def of(fit: tk.Fit) -> Exposure:
        predictions = fit.predictions
        ratios = np.concatenate([predictions.treatment_ratios[policy, 0] for policy in policies_by_arm(fit)])
        return Exposure(np.asarray(fit.sample.received[0]), predictions.propensities[0][1], ratios)


def policies_by_arm(fit: tk.Fit) -> list[int]:
    """The positions in a plan of "treat nobody" and "treat everybody"."""
    levels = [by_step[0].values[0, 0] for by_step in fit.plan.assignments]
    return [levels.index(0), levels.index(1)]


@dataclass(frozen=True, eq=False)
class Ground:
    """One complete version of the table."""

    features: tk.Features  # the covariates, and then the treatment or its stand-in
    folds: tk.Indices
    weights: tk.Floats | None
    fold_groups: tk.Indices | None
    units: tk.Units
    seed: int
    lines: tk.StraightLines | None
    exposure: Exposure | None = None  # if there is only one
    outcome_terms: tk.Floats | None = None  # (terms, rows), if the outcomes share their terms
    exposure_terms: tk.Floats | None = None

    @staticmethod
    def of(fit: tk.Fit, seed: int) -> Ground:
        sample = fit.sample
        assert fit.design is not None
        units = tk.Units(sample.size, sample.clusters, sample.strata)
        features = fit.design.features(0, with_treatment=True)
        exposure = None if features.treatment == TREATMENT else Exposure.of(fit)
        lines = tk.StraightLines.of(fit.design.features(0, with_treatment=False).matrix, sample)
        return Ground(features, fit.predictions.folds, sample.weights, sample.fold_groups, units, seed, lines, exposure)

    @property
    def row_weights(self) -> tk.Floats:
        return np.ones(len(self.folds)) if self.weights is None else self.weights

    def folded(
        self, features: tk.Features, target: tk.Floats, kind: tk.TargetKind, models: Any = None
    ) -> tk.FoldedTask:
        """The regression of a target, on the rows that have weight and in which it is not NaN."""
        task = tk.Task(features, target, kind, self.weights, self.fold_groups, self.seed, models=models)
        folded = tk.FoldedTask(task, self.folds, int(self.folds.max()) + 1, target[None])
        usable = ~np.isnan(target) & (self.row_weights > 0)
        return folded if usable.all() else folded.take(np.flatnonzero(usable))


@dataclass(frozen=True)
class Unfitted:
    """Stands in for a learner, so that the engine reads the columns that it needs and checks what it supports."""

    supports: tk.Supports

    @staticmethod
    def of(*learners: tk.Learner) -> Unfitted:
        return Unfitted(replace(tk.Supports.of(*learners), kinds=tk.ALL_KINDS))

    def fit(self, task: tk.Task) -> tk.Predictor:
        predictor: tk.Predictor = tk.resolve("outcome_learner", "mean").fit(task)
        return predictor


def lay_ground(
    estimator: tk.TMLE, table: Mapping[tk.Name, Any], options: ScanOptions, outcomes: Columns, treatments: Columns
) -> tuple[list[Ground], list[tk.Finding]]:
    """The ground of each imputation, and what the engine found amiss in the covariates or in a lone treatment."""
    size, rng, is_lone = outcomes.source.size, np.random.default_rng(estimator.seed), len(treatments) == 1
    treatment = treatments.source.raw(treatments.names) if is_lone else {TREATMENT: rng.permutation(size) % 2}
    data = {**table, **treatment, OUTCOME: rng.random(size)}
    analysis = options.analysis(OUTCOME, *treatment, estimands="ate")
    learners = estimator.learners
    template = estimator.replace(
        outcome_learner=Unfitted.of(learners.outcome, learners.observation),
        observation_learner=None,
        compare_assumptions=False,
    )
    unfitted = template.replace(propensity_learner=Unfitted.of(learners.propensity))

    recorded = unfitted.replace(imputer="indicator").fit_nuisance(data, analysis.replace(checks=False)).fits[0]
    _check(recorded.sample, is_lone)
    if recorded.sample.gaps:
        told = informants(recorded, tk.Table(data), [outcomes] if is_lone else [outcomes, treatments])
        analysis = analysis.replace(design=Informed(columns=told))
    nuisance = (template if is_lone else unfitted).fit_nuisance(data, analysis)
    findings: Sequence[tk.Finding] = template.target(nuisance, warn=False).findings if is_lone else nuisance.findings
    return [Ground.of(fit, estimator.seed) for fit in nuisance.fits], list(findings)


def _check(sample: tk.Sample, is_lone: bool) -> None:
    if (count := len(sample.treatment.levels or ())) != 2:
        raise tk.DataError(
            f"A scan compares two arms, but the treatment {sample.roles.treatments[0]!r} has {count} levels. Scan the "
            "rows of two arms at a time."
        )
    if sample.summarised and not is_lone:
        raise tk.OptionError(
            f"A scan of several treatments cannot adjust for {tk.listing(sample.summarised)} as sites, whose summaries "
            "belong to one treatment. Scan one treatment at a time, or pass sites=[] for an effect of each level."
        )
