"""Stepwise selection of basis terms on one fold's training rows."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

import tmlekit as tk
from tmlekit_plugins.learners.adaptive_basis.basis import INTERCEPT, Singles, Term, line
from tmlekit_plugins.learners.adaptive_basis.dictionary import Dictionary
from tmlekit_plugins.learners.adaptive_basis.proposals import oblique_terms, sharper_terms
from tmlekit_plugins.learners.adaptive_basis.surface import LAYOUTS, Surface, interacting_columns, lay_surface
from tmlekit_plugins.learners.adaptive_basis.tableau import Tableau
from tmlekit_plugins.numerics.linear import expit

MOST_TERMS = 100
MOST_ROUNDS = 6
MOST_NEWTON_STEPS = 13
STEPS_ON_OLD_CURVATURE = 2  # enough after a few terms have come or gone
FEWEST_ROWS = 6  # that a term may effectively rest on
STRONG_COLUMNS = 6
SURFACE_RIDGES = (1e-1, 1e-2, 1e-3, 1e-4)
PURSUIT_ROUNDS = (0, 2)
# The whole dictionary is surveyed again once the deviance has fallen by this much a row, or by this much in all.
SURVEY_SHARE, SURVEY_GAIN = 0.04, 200
STRONG_SHARE = 0.1  # once terms have lowered the deviance by this much a row, every round is a survey
RUNNERS_UP = 12  # of one round, which the next tests again
LOGIT_RIDGE = 0.1  # a vague prior, which keeps logistic coefficients finite when the classes separate
KEPT_CELLS = 250_000  # of a round's candidates, between thresholds
NO_GRAM = np.empty((0, 0))


@dataclass(frozen=True)
class Model:
    terms: tuple[Term, ...]
    coefficients: tk.Floats  # for the fixed columns, then the terms
    linear: tk.Floats  # the linear predictor of every row, held out or not
    surface: Surface | None = None  # its bumps' coefficients come last


class _Round(NamedTuple):
    candidates: list[Term]  # the model's terms come first
    prices: tk.Floats  # (candidates, 2), as the dictionary gives them
    roots: Singles  # of each row's weight
    values: Singles | None  # the candidates times those roots, unless they were too large to keep
    tableau: Tableau


class Search:
    """Adds terms whose score statistic passes a threshold, and drops those that no longer do."""

    def __init__(
        self,
        dictionary: Dictionary,
        main_terms: tk.Indices,
        target: tk.Floats,
        weights: tk.Floats,
        kind: tk.TargetKind,
    ) -> None:
        self.dictionary, self.main_terms = dictionary, main_terms
        self.target, self.weights, self.kind = target, weights, kind
        self.fixed = (INTERCEPT, *map(line, main_terms.tolist()))
        self.size = int(np.count_nonzero(weights))
        self.ridge = 1e-6 * self.size if kind == "continuous" else LOGIT_RIDGE + 1e-6 * self.size
        self._rounds = 0
        self._oblique: list[Term] = []
        self._round: _Round | None = None
        self._settled_at = np.inf  # the lowest threshold at which the search is done
        self._gain, self._gain_at_survey = 0.0, -np.inf  # falls in deviance from the fixed columns' fit
        self._explored: tuple[Term, ...] = ()
        self._runners_up: list[Term] = []
        level = np.zeros(len(target))
        self._refit((), level, self._working(level)[0], NO_GRAM)

    def advance(self, threshold: float, rounds: int = MOST_ROUNDS) -> Model:
        """The model after so many rounds at this threshold, or once they have settled."""
        for _ in range(rounds):
            if self._settled_at <= threshold:
                break
            current = self._round or self._tabulate()
            terms, gain = self._select(current, threshold)
            if terms == self.model.terms:  # a round that changes nothing serves the next threshold too
                is_small = len(current.candidates) * len(self.target) <= KEPT_CELLS
                self._round = current if is_small else current._replace(values=None)
            else:
                self._round = None
                self._gain += gain
                fixed = slice(len(self.fixed))
                self._refit(terms, self.model.linear, self._curvature, self._last_gram[fixed, fixed])
            if self._round or gain < 2.5 * threshold:
                self._settled_at = threshold
        return self.model

    def with_surfaces(self, model: Model) -> list[Model]:
        """The model refitted beside a ridge-penalised surface, for each layout and penalty."""
        columns = interacting_columns(self.dictionary, model.terms, model.coefficients[len(self.fixed) :].tolist())
        if not columns:
            return [model] * (len(LAYOUTS) * len(SURFACE_RIDGES))
        curvature, residuals = self._working(model.linear)
        response = (curvature * model.linear + residuals).astype(np.float32)
        known = self.dictionary.columns.matrix(self.fixed + model.terms)
        known_gram, models = self._gram(known, curvature), []
        for layout in LAYOUTS:
            surface = lay_surface(self.dictionary, columns, layout)
            design = np.concatenate([known, surface.matrix(self.dictionary.columns.standard)])
            gram, moments = self._gram(design, curvature, known_gram), design @ response
            penalised = np.diag((np.arange(len(gram)) >= len(known)) * gram.diagonal()[len(known) :].mean())
            for ridge in SURFACE_RIDGES:
                coefficients = np.linalg.solve(gram + ridge * penalised, moments)
                models.append(
                    Model(model.terms, coefficients, (coefficients.astype(np.float32) @ design).astype(float), surface)
                )
        return models

    def _working(self, linear: tk.Floats) -> tuple[tk.Floats, tk.Floats]:
        """Each row's weight in the quadratic approximation of the loss, and its weighted residual."""
        if self.kind == "continuous":
            return self.weights, self.weights * (self.target - linear)
        mean = expit(linear)
        return self.weights * np.maximum(mean * (1 - mean), 1e-5), self.weights * (self.target - mean)

    def _gram(self, design: Singles, curvature: tk.Floats, known: tk.Floats = NO_GRAM) -> tk.Floats:
        """The design's weighted cross-products, of which those among its first rows may be ``known``."""
        first, gram = len(known), np.empty((len(design), len(design)))
        roots = np.sqrt(curvature, dtype=np.float32)
        scaled = design[first:] * roots
        gram[:first, :first] = known
        gram[first:, first:] = scaled @ scaled.T + self.ridge * np.eye(len(scaled))
        if first:
            gram[first:, :first] = np.multiply(scaled, roots, out=scaled) @ design[:first].T
            gram[:first, first:] = gram[first:, :first].T
        return gram

    def _refit(self, terms: tuple[Term, ...], linear: tk.Floats, curvature: tk.Floats, known: tk.Floats) -> None:
        """Newton's method. It starts with this curvature, under which some cross-products are ``known``."""
        design = self.dictionary.columns.matrix(self.fixed + terms)
        gram = self._gram(design, curvature, known)
        for step in range(MOST_NEWTON_STEPS):
            latest, residuals = self._working(linear)
            if step >= STEPS_ON_OLD_CURVATURE:
                curvature, gram = latest, self._gram(design, latest)
            coefficients = np.linalg.solve(gram, design @ (curvature * linear + residuals).astype(np.float32))
            fitted = (coefficients.astype(np.float32) @ design).astype(float)
            if self.kind == "continuous" or curvature @ (fitted - linear) ** 2 < 0.5:
                break
            # Short steps keep Newton's method from overshooting on rare events.
            linear = linear + (fitted - linear).clip(-2, 2)
        self.model = Model(terms, np.asarray(coefficients), fitted)
        # The last step was too small to change these, so the next round starts from them.
        self._curvature, self._last_gram = curvature, gram

    def _candidates(self, curvature: Singles, residuals: Singles) -> list[Term]:
        """The model's terms, then others that are worth an exact test."""
        model, dictionary, count = self.model, self.dictionary, len(self.fixed)
        slopes = dict(zip(model.terms, model.coefficients[count:].tolist(), strict=True))
        if self._needs_survey():
            strong = self.main_terms[np.argsort(-np.abs(model.coefficients[1:count]))[:STRONG_COLUMNS]].tolist()
            if dictionary.interactions and self._rounds in PURSUIT_ROUNDS:
                known = dictionary.columns.matrix((INTERCEPT, *model.terms[: MOST_TERMS // 4]))
                self._oblique += oblique_terms(dictionary, known, model.linear, curvature, residuals)
            found = dictionary.shortlist(model.terms, strong, residuals)
            found += [*sharper_terms(dictionary, slopes, curvature, residuals), *self._oblique]
            self._gain_at_survey = self._gain
        else:
            # The residuals are nearly those of the last full survey, so what failed by far would fail again.
            new = {term: slope for term, slope in slopes.items() if term not in self._explored}
            found = dictionary.follow_up(list(new), residuals)
            found += [*sharper_terms(dictionary, new, curvature, residuals), *self._runners_up]
        self._explored = model.terms
        self._rounds += 1
        fixed = set(self.fixed)
        return [term for term in dict.fromkeys([*model.terms, *found]) if term not in fixed]

    def _needs_survey(self) -> bool:
        """Whether much rests on the search, the fit has changed much, or it has an oblique term to build on."""
        is_oblique = any(factor.direction for term in self.model.terms for factor in term)
        has_changed = self._gain - self._gain_at_survey > min(SURVEY_SHARE * self.size, SURVEY_GAIN)
        return self._gain > STRONG_SHARE * self.size or has_changed or is_oblique

    def _tabulate(self) -> _Round:
        """New candidates set against the current model."""
        model, count, curvature = self.model, len(self.fixed), self._curvature
        residuals, roots = self._working(model.linear)[1], np.sqrt(curvature, dtype=np.float32)
        candidates = self._candidates(curvature.astype(np.float32), residuals.astype(np.float32))
        columns = self.dictionary.columns.matrix([*self.fixed, *candidates], roots)
        scaled = np.divide(residuals, roots, out=np.zeros(len(roots)), where=roots > 0)
        score = (columns @ scaled.astype(np.float32)).astype(float)
        score[: len(model.coefficients)] -= self.ridge * model.coefficients
        tableau = Tableau(
            columns, self._last_gram, model.coefficients[count:], score, float(scaled @ scaled), self.ridge
        )
        prices = np.array([self.dictionary.price(term) for term in candidates]).reshape(-1, 2)
        return _Round(candidates, prices, roots, columns[count:], tableau)

    def _select(self, current: _Round, threshold: float) -> tuple[tuple[Term, ...], float]:
        """The terms to keep, and by how much they lower the deviance."""
        candidates, _, roots, values, tableau = current
        costs, spare = self._costs(current, threshold), self.size - len(self.fixed)
        before, variance = tableau.remaining, 1.0
        for _ in range(3 * MOST_TERMS if candidates else 0):
            count = int(np.count_nonzero(tableau.chosen))
            if self.kind != "binary":
                variance = max(tableau.remaining / max(spare - count, 1), 1e-6)
            moves = tableau.best_moves(costs, variance, 0.1 * threshold, count < min(MOST_TERMS, spare // 5))
            if not moves:
                break
            if not tableau.chosen[moves[-1]] and not self._is_supported(candidates[moves[-1]]):
                tableau.bar(moves[-1])
                continue
            values = self.dictionary.columns.matrix(candidates, roots) if values is None else values
            for index in moves:
                tableau.move(index, values)
        terms = tuple(candidates[index] for index in tableau.chosen.nonzero()[0])
        self._runners_up = [candidates[index] for index in tableau.runners_up(costs, variance)[:RUNNERS_UP]]
        return terms, (before - tableau.remaining) / variance

    def _is_supported(self, term: Term) -> bool:
        squares = self.dictionary.columns[term] ** 2 * (self.weights > 0)
        return bool(squares.sum() ** 2 >= FEWEST_ROWS * (squares @ squares))

    def _costs(self, current: _Round, threshold: float) -> tk.Floats:
        """What each candidate must show. There are more products than shapes, and more shapes than lines."""
        # A column that is known to bend most likely has more shape than one term can hold.
        bent = {term[0].column for term in self.model.terms if _is_bend(term)}
        prices = current.prices.copy()
        prices[[term[0].column in bent and _is_bend(term) for term in current.candidates], 0] = 1 / 3
        return np.asarray(prices @ [threshold, 1])


def _is_bend(term: Term) -> bool:
    return len(term) == 1 and term[0].shape not in ("line", "above") and not term[0].direction
