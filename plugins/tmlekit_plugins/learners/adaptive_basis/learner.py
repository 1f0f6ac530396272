"""A MARS-like learner: a regression on the bends, steps and products that the data call for."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Literal

import numpy as np

import tmlekit as tk
from tmlekit_plugins.learners.adaptive_basis.basis import Columns, Scaler, Singles, Term
from tmlekit_plugins.learners.adaptive_basis.dictionary import Dictionary
from tmlekit_plugins.learners.adaptive_basis.stepwise import LOGIT_RIDGE, Model, Search
from tmlekit_plugins.learners.adaptive_basis.surface import Surface
from tmlekit_plugins.learners.base import (
    Pairing,
    TunedLearner,
    class_by_class,
    merged_folds,
    pairs_folds,
    standardised_target,
)
from tmlekit_plugins.numerics.linear import mean_of
from tmlekit_plugins.numerics.losses import Risk, convex_weights
from tmlekit_plugins.numerics.newton import fit_glm

THRESHOLDS = (np.inf, 60, 22, 14, 9, 6, 4)  # of the chi-squared statistic that a term must reach
ROWS_PER_MAIN_TERM = 4
SEARCH_CELLS = 1_000_000
FEWEST_SEARCH_ROWS = 10_000
FIRST_STOP = 14  # a search gets this far even if the held-out risk has not yet fallen
PSEUDO_OUTCOME_THRESHOLDS = (60, 14)
FEWEST_SEARCHES = 3  # where the rows are many and no term is strong
GLANCE_ROWS, GLANCE_THRESHOLD = 2_000, 30  # a term that explains about 1.5% of what is left


@dataclass(frozen=True)
class Expansion:
    scaler: Scaler
    terms: tuple[Term, ...]  # the intercept comes first
    surface: Surface | None

    def design(self, matrix: tk.Floats) -> Singles:
        standard = self.scaler.standard(matrix)
        values = Columns(standard).matrix(self.terms)
        return np.concatenate([values, self.surface.matrix(standard)]) if self.surface else values


@dataclass(frozen=True)
class BasisPredictor:
    expansion: Expansion
    coefficients: tk.Floats
    kind: tk.TargetKind

    def predict(self, features: tk.Features) -> tk.Floats:
        return mean_of(np.einsum("t,tr->r", self.coefficients, self.expansion.design(features.matrix)), self.kind)


class _Path:
    """Candidates, each a model for every fold, with their pooled held-out predictions and risks."""

    def __init__(self, folded: tk.FoldedTask) -> None:
        self.folded, self.risk = folded, Risk(folded.task)
        self.models: list[Sequence[Model]] = []
        self.held_out: list[tk.Floats] = []
        self.risks: list[float] = []

    def add(self, models: Sequence[Model]) -> None:
        self.models.append(models)
        self.held_out.append(self._predict(models))
        self.risks.append(self.risk(self.held_out[-1]))

    def risk_of(self, models: Sequence[Model]) -> float:
        return self.risk(self._predict(models))

    def _predict(self, models: Sequence[Model]) -> tk.Floats:
        linear = np.empty(len(self.folded.fold))
        for model, rows in zip(models, self.folded.held_out, strict=True):
            linear[rows] = model.linear[rows]
        return mean_of(linear, self.folded.task.kind)


class AdaptiveBasis(TunedLearner):
    """Stepwise selection over hinges, steps, bumps, powers and their products, refitted without shrinkage.

    The treatment is always kept. How much a term must show to get in is chosen by held-out risk.
    """

    main_terms: Literal["auto", "all", "selected"] = "auto"
    """Which columns always keep a straight line: by default all, or with too few rows those most tied to treatment."""
    interactions: bool = True
    """Whether to search for products of columns."""
    paired_folds: Pairing = False
    """From ten folds on, search once for each pair of folds, which halves the time.

    From 4,000 rows, and where no curve or product is strong, three searches serve all folds. With "auto", folds
    share a search only then.
    """

    def fit_folds(self, folded: tk.FoldedTask) -> Sequence[tk.Predictor]:
        if folded.task.kind == "categorical":
            return class_by_class(self, folded)
        if not pairs_folds(self.paired_folds, folded):
            return self._fit(folded)
        if pairs_folds("auto", folded) and not self._bends(folded.task):
            group_of = np.arange(folded.count) * FEWEST_SEARCHES // folded.count
        elif self.paired_folds == "auto":
            return self._fit(folded)
        else:
            group_of = np.arange(folded.count) // 2
        fits = self._fit(merged_folds(folded, group_of))
        by_fold = folded.task.workers.map(
            lambda group: _with_partners(fits[group], folded, np.flatnonzero(group_of == group)), range(len(fits))
        )
        return list(chain.from_iterable(by_fold))

    def _bends(self, task: tk.Task) -> bool:
        """Whether a glance at some rows finds a strong term. If so, much rests on the search, which needs every row."""
        rows = np.sort(np.random.default_rng(task.seed).permutation(len(task.target))[:GLANCE_ROWS])
        _, start = self._prepare(standardised_target(task.take(rows).as_one_fold())[0])
        return bool(start(0).advance(GLANCE_THRESHOLD, rounds=1).terms)

    def _fit(self, folded: tk.FoldedTask) -> list[BasisPredictor]:
        size, width = folded.task.features.matrix.shape
        most = max(FEWEST_SEARCH_ROWS, SEARCH_CELLS // max(width, 10))
        sample = folded
        if size > most:
            # Terms are found on a sample, and their coefficients on every training row.
            sample = folded.take(np.sort(np.random.default_rng(folded.task.seed).choice(size, most, replace=False)))
        if folded.task.is_pseudo_outcome:
            return _refit(self._shared_terms(sample.task), folded)
        found = self._search(sample, smooth=sample is folded)
        if sample is folded:
            return found
        return folded.task.workers.map(
            lambda fold: _refit(found[fold].expansion, folded.training(fold).as_one_fold())[0], range(folded.count)
        )

    def _shared_terms(self, task: tk.Task) -> Expansion:
        """One search for all folds. The outcome's noise has been regressed away, so there is little of it to chase."""
        scaler, start = self._prepare(standardised_target(task.as_one_fold())[0])
        search = start(0)
        for threshold in PSEUDO_OUTCOME_THRESHOLDS:
            search.advance(threshold)
        return Expansion(scaler, search.fixed + search.model.terms, None)

    def _prepare(self, folded: tk.FoldedTask) -> tuple[Scaler, Callable[[int], Search]]:
        """The columns' scaler, and a function that starts a fold's search."""
        task, matrix = folded.task, folded.task.features.matrix
        scaler = Scaler(matrix)
        treatment = range(matrix.shape[1])[task.features.treatment_columns]
        standard = scaler.standard(matrix)
        dictionary = Dictionary(scaler, standard, treatment, self.interactions)
        weights = _relative_weights(task)

        def start(fold: int) -> Search:
            own = weights * (folded.fold != fold)
            main_terms = self._main_terms(standard, treatment, task, own)
            return Search(dictionary, main_terms, folded.target(fold), own, task.kind)

        return scaler, start

    def _search(self, folded: tk.FoldedTask, smooth: bool) -> list[BasisPredictor]:
        folded, centre, scale = standardised_target(folded)
        task, matrix = folded.task, folded.task.features.matrix
        scaler, start = self._prepare(folded)
        searches = task.workers.map(start, range(folded.count))
        path = _Path(folded)
        for threshold in THRESHOLDS:
            first = task.workers.map(partial(Search.advance, threshold=threshold, rounds=1), searches)
            # If the best new terms only fit noise, further rounds would build on noise.
            is_noise = threshold < FIRST_STOP and path.risk_of(first) > min(path.risks)
            path.add(first if is_noise else task.workers.map(partial(Search.advance, threshold=threshold), searches))
            if threshold <= FIRST_STOP and path.risks[-1] > min(path.risks[:-1]) * (1 - 1 / len(matrix)):
                break
        best = path.models[int(np.argmin(path.risks))]
        if smooth:
            trials = _Path(folded)
            for models in zip(
                *task.workers.map(lambda pair: Search.with_surfaces(*pair), zip(searches, best, strict=True)),
                strict=True,
            ):
                trials.add(models)
            if min(trials.risks) < min(path.risks):
                path.add(trials.models[int(np.argmin(trials.risks))])
        shares = convex_weights(np.array(path.held_out), path.risk)
        predictors = []
        for search, models in zip(searches, zip(*path.models, strict=True), strict=True):
            terms, surface, coefficients = _blend(models, shares, len(search.fixed))
            coefficients = scale * coefficients
            coefficients[0] += centre
            predictors.append(BasisPredictor(Expansion(scaler, search.fixed + terms, surface), coefficients, task.kind))
        return predictors

    def _main_terms(self, standard: Singles, treatment: range, task: tk.Task, weights: tk.Floats) -> tk.Indices:
        """The columns that keep a straight line whatever it shows: shrinking a confounder's away would leave bias."""
        size, width = len(task.target), len(standard)
        information = size if task.kind == "continuous" else min(task.target.sum(), size - task.target.sum())
        affordable = int(information / ROWS_PER_MAIN_TERM)
        if self.main_terms == "all" or (self.main_terms == "auto" and width <= affordable):
            return np.arange(width)
        if self.main_terms == "selected" or not treatment:
            return np.array(treatment, dtype=np.intp)
        imbalance = np.abs((standard[treatment] * weights) @ standard.T).max(axis=0) / np.sqrt(weights @ weights)
        suspects = np.argsort(-imbalance)[: min(affordable // 2, np.count_nonzero(imbalance > 1))]
        return np.union1d(treatment, suspects)


def _refit(expansion: Expansion, folded: tk.FoldedTask) -> list[BasisPredictor]:
    fits = fit_glm(expansion.design(folded.task.features.matrix)[1:].T, folded, LOGIT_RIDGE)
    return [BasisPredictor(expansion, np.r_[fit.intercept, fit.slopes], folded.task.kind) for fit in fits]


def _with_partners(shared: BasisPredictor, folded: tk.FoldedTask, group: tk.Indices) -> list[BasisPredictor]:
    """A group's fit for each of its folds, after a Newton step that takes in the others' rows. A surface stays put."""
    task = folded.task
    design = shared.expansion.design(task.features.matrix)
    mean = mean_of((shared.coefficients.astype(np.float32) @ design).astype(float), task.kind)
    terms, weights = design[: len(shared.expansion.terms)], _relative_weights(task)
    residuals = task.target - mean
    curvature = np.ones(len(mean)) if task.kind == "continuous" else mean * (1 - mean)
    scaled = terms * np.sqrt(weights * curvature * ~np.isin(folded.fold, group), dtype=np.float32)
    gram = (scaled @ scaled.T).astype(float)
    gram.flat[:: len(gram) + 1] += LOGIT_RIDGE + 1e-4 * gram.diagonal()
    if task.kind != "continuous":
        curvature = np.maximum(curvature, np.abs(residuals) / 2)  # so that no surprise asks for over 2 in log odds
    predictors = []
    for fold in group:
        rows = np.flatnonzero(np.isin(folded.fold, group[group != fold]))
        added = terms[:, rows] * weights[rows]
        step = np.linalg.solve(gram + (added * curvature[rows]) @ terms[:, rows].T, added @ residuals[rows])
        predictors.append(
            replace(shared, coefficients=shared.coefficients + np.pad(step, (0, len(design) - len(step))))
        )
    return predictors


def _relative_weights(task: tk.Task) -> tk.Floats:
    return np.ones(len(task.target)) if task.weights is None else task.weights / task.weights.mean()


def _blend(
    models: Sequence[Model], shares: tk.Floats, fixed: int
) -> tuple[tuple[Term, ...], Surface | None, tk.Floats]:
    """One regression equal to a weighted mean of several, of which only the last may have a surface."""
    used = [(model, share) for model, share in zip(models, shares, strict=True) if share > 0]
    terms = tuple(dict.fromkeys(term for model, _ in used for term in model.terms))
    surface = used[-1][0].surface
    coefficients = np.zeros(fixed + len(terms) + (len(surface.centres) if surface else 0))
    for model, share in used:
        bumps = range(fixed + len(terms), len(coefficients)) if model.surface else ()
        positions = [*range(fixed), *(fixed + terms.index(term) for term in model.terms), *bumps]
        coefficients[positions] += share * model.coefficients
    return terms, surface, coefficients
