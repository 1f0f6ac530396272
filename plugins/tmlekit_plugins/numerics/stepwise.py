"""Stepwise selection of basis terms on one fold's training rows."""

from dataclasses import dataclass

import numpy as np

import tmlekit as tk
from tmlekit_plugins.numerics.basis import Dictionary, Factor, Singles, Term
from tmlekit_plugins.numerics.linear import expit
from tmlekit_plugins.numerics.proposals import oblique_terms, sharper_terms
from tmlekit_plugins.numerics.surface import LAYOUTS, Surface, interacting_columns, lay_surface

MOST_TERMS = 100
MOST_ROUNDS = 6
FEWEST_ROWS = 6  # that a term may effectively rest on
STRONG_COLUMNS = 6
SURFACE_RIDGES = (1e-1, 1e-2, 1e-3, 1e-4)
PURSUIT_ROUNDS = (0, 2)
SWAP_MARGIN = 3.0
LOGIT_RIDGE = 0.1  # a vague prior, which keeps logistic coefficients finite when the classes separate


@dataclass(frozen=True)
class Model:
    terms: tuple[Term, ...]
    coefficients: tk.Floats  # for the fixed columns, then the terms
    linear: tk.Floats  # the linear predictor of every row, held out or not
    surface: Surface | None = None  # its bumps' coefficients come last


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
        self.dictionary, self.main_terms, self.target, self.weights, self.kind = (
            dictionary,
            main_terms,
            target,
            weights,
            kind,
        )
        self.fixed = np.concatenate(
            [np.ones((1, len(target)), dtype=np.float32), dictionary.columns.standard[main_terms]]
        )
        self._rounds = 0
        self._oblique: list[Term] = []
        self.size = int(np.count_nonzero(weights))
        self.ridge = 1e-6 * self.size if kind == "continuous" else LOGIT_RIDGE + 1e-6 * self.size
        self.model = self._refit((), np.zeros(len(target)))
        self._table: tuple[list[Term], tk.Floats, tk.Floats] | None = None

    def advance(self, threshold: float) -> Model:
        for _ in range(MOST_ROUNDS if threshold < np.inf else 0):
            candidates, swept, usable = self._table = self._table or self._tabulate()
            terms, gain = self._select(candidates, swept.copy(), usable, threshold)
            if terms == self.model.terms:
                break
            self.model, self._table = self._refit(terms, self.model.linear), None
            if gain < 2.5 * threshold:
                break
        return self.model

    def with_surfaces(self, model: Model) -> list[Model]:
        """The model refitted beside a ridge-penalised surface, for each layout and penalty."""
        columns = interacting_columns(self.dictionary, model.terms, model.coefficients[len(self.fixed) :].tolist())
        if not columns:
            return [model] * (len(LAYOUTS) * len(SURFACE_RIDGES))
        curvature, residuals = self._working(model.linear)
        response = (curvature * model.linear + residuals).astype(np.float32)
        known = np.concatenate([self.fixed, self.dictionary.columns.matrix(model.terms)])
        models = []
        for layout in LAYOUTS:
            surface = lay_surface(self.dictionary, columns, layout)
            design = np.concatenate([known, surface.matrix(self.dictionary.columns.standard)])
            gram, moments = self._gram(design, curvature), design @ response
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

    def _gram(self, design: Singles, curvature: tk.Floats) -> tk.Floats:
        scaled = design * np.sqrt(curvature, dtype=np.float32)
        gram = (scaled @ scaled.T).astype(float)
        gram.flat[:: len(gram) + 1] += self.ridge
        return gram

    def _refit(self, terms: tuple[Term, ...], linear: tk.Floats) -> Model:
        design = np.concatenate([self.fixed, self.dictionary.columns.matrix(terms)])
        for _ in range(1 if self.kind == "continuous" else 12):
            curvature, residuals = self._working(linear)
            moments = design @ (curvature * linear + residuals).astype(np.float32)
            coefficients = np.linalg.solve(self._gram(design, curvature), moments)
            change = coefficients.astype(np.float32) @ design - linear
            if self.kind == "continuous" or curvature @ change**2 < 0.5:
                break
            # Short steps keep Newton's method from overshooting on rare events.
            linear = linear + change.clip(-2, 2)
        return Model(terms, coefficients, (coefficients.astype(np.float32) @ design).astype(float))

    def _candidates(self, curvature: Singles, residuals: Singles) -> list[Term]:
        """The model's terms, then others that are worth an exact test."""
        model, dictionary, count = self.model, self.dictionary, len(self.fixed)
        strong = self.main_terms[np.argsort(-np.abs(model.coefficients[1:count]))[:STRONG_COLUMNS]].tolist()
        found = dictionary.shortlist(model.terms, strong, residuals)
        found += sharper_terms(dictionary, model.terms, model.coefficients[count:], curvature, residuals)
        if dictionary.interactions and self._rounds in PURSUIT_ROUNDS:
            known = np.concatenate([self.fixed[:1], dictionary.columns.matrix(model.terms[: MOST_TERMS // 4])])
            self._oblique += oblique_terms(dictionary, known, model.linear, curvature, residuals)
        self._rounds += 1
        lines = {(Factor(column, "line"),) for column in self.main_terms.tolist()}
        return [term for term in dict.fromkeys([*model.terms, *found, *self._oblique]) if term not in lines]

    def _tabulate(self) -> tuple[list[Term], tk.Floats, tk.Floats]:
        """Cross-products of the candidates and the working response, with the current model swept out."""
        model, count = self.model, len(self.fixed)
        curvature, residuals = self._working(model.linear)
        candidates = self._candidates(curvature.astype(np.float32), residuals.astype(np.float32))
        values = self.dictionary.columns.matrix(candidates)
        design = np.concatenate([self.fixed, values])
        gram, score = self._gram(design, curvature), design @ residuals.astype(np.float32)
        inside = count + len(model.terms)
        score[:inside] -= self.ridge * model.coefficients

        inverse = np.linalg.inv(gram[:inside, :inside])
        loadings = inverse @ gram[:inside, inside:]
        outside = gram[inside:, inside:] - gram[inside:, :inside] @ loadings
        response = np.r_[model.coefficients[count:], score[inside:] - score[:inside] @ loadings]
        remaining = np.divide(residuals**2, curvature, out=np.zeros(len(curvature)), where=curvature > 0).sum()
        swept = np.block(
            [
                [-inverse[count:, count:], loadings[count:], response[: inside - count, None]],
                [loadings[count:].T, outside, response[inside - count :, None]],
                [response[None], np.array([[remaining]])],
            ]
        )
        squares = values**2 * (self.weights > 0)
        supported = squares.sum(axis=1) ** 2 >= FEWEST_ROWS * np.vecdot(squares, squares)
        # The least that a candidate must keep of itself, once the model is swept out, to count as new.
        return candidates, swept, np.where(supported, 3 * self.ridge + 3e-4 * gram.diagonal()[count:], np.inf)

    def _select(
        self, candidates: list[Term], swept: tk.Floats, floor: tk.Floats, threshold: float
    ) -> tuple[tuple[Term, ...], float]:
        """The terms to keep, and by how much they lower the deviance."""
        before, spread = swept[-1, -1], 1.0
        chosen = np.arange(len(candidates)) < len(self.model.terms)
        costs = self._costs(candidates, threshold)
        most = min(MOST_TERMS, (self.size - len(self.fixed)) // 5)
        pivots, response = swept.diagonal()[:-1], swept[-1, :-1]
        for _ in range(3 * MOST_TERMS if candidates else 0):
            count = np.count_nonzero(chosen)
            spread = (
                1 if self.kind == "binary" else max(swept[-1, -1] / max(self.size - len(self.fixed) - count, 1), 1e-6)
            )
            margins = response**2 / (np.abs(pivots) + 1e-30) / spread - costs
            weakest = np.where(chosen, margins, np.inf)
            strongest = np.where(pivots > floor, margins, -np.inf)
            if weakest.min() < -0.1 * threshold:
                moves = [int(weakest.argmin())]
            elif strongest.max() > 0 and count < most:
                moves = [int(strongest.argmax())]
            elif not (moves := _best_swap(swept, chosen, margins, costs, floor, spread)):
                break
            for index in moves:
                _sweep(swept, index)
                chosen[index] = not chosen[index]
        return tuple(candidates[index] for index in chosen.nonzero()[0]), (before - swept[-1, -1]) / spread

    def _costs(self, candidates: list[Term], threshold: float) -> tk.Floats:
        """What each candidate must show. There are more products than shapes, and more shapes than lines."""
        # A column that is known to bend most likely has more shape than one term can hold.
        bent = {term[0].column for term in self.model.terms if _is_bend(term)}
        prices = np.array([self.dictionary.price(term) for term in candidates]).reshape(-1, 2)
        prices[[_is_bend(term) and term[0].column in bent for term in candidates], 0] = 1 / 3
        return np.asarray(prices @ [threshold, 1])


def _is_bend(term: Term) -> bool:
    return len(term) == 1 and term[0].shape not in ("line", "above") and not term[0].direction


def _best_swap(
    swept: tk.Floats, chosen: tk.Mask, margins: tk.Floats, costs: tk.Floats, floor: tk.Floats, spread: float
) -> list[int]:
    """A chosen term and a clearly better one to put in its place, such as the same step at a better knot."""
    if not len(inside := chosen.nonzero()[0]):
        return []
    loadings, own = swept[inside, :-1], -swept[inside, inside, None]
    pivots = swept.diagonal()[:-1] + loadings**2 / own
    response = swept[-1, :-1] + loadings * swept[inside, -1:] / own
    gains = response**2 / np.where((pivots > floor) & ~chosen, pivots, np.inf) / spread - costs - margins[inside, None]
    out, into = divmod(int(gains.argmax()), len(chosen))
    return [int(inside[out]), into] if gains[out, into] > SWAP_MARGIN else []


def _sweep(matrix: tk.Floats, index: int) -> None:
    """Move a variable into a regression, or out of it, in place."""
    pivot, row = matrix[index, index], matrix[index].copy()
    matrix -= row[:, None] * (row / pivot)
    matrix[index] = matrix[:, index] = row / abs(pivot)
    matrix[index, index] = -1 / pivot
