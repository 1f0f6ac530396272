"""A quick search for promising terms of the adaptive basis."""

from collections.abc import Iterator, Sequence
from itertools import pairwise, product

import numpy as np

import tmlekit as tk
from tmlekit_plugins.learners.adaptive_basis.basis import Columns, Factor, Scaler, Singles, Term

MIRRORS = {"above": "below", "below": "above", "rise": "fall", "fall": "rise"}
MOST_KNOTS = 400
MOST_FACTORS = 3
MOST_PARENTS = 24
SHORTLIST = 24
FOLLOW_UP = 12
SCOUTS = 5  # the shapes of each column that a product is first tried with

Child = tuple[Term, Factor]  # a parent, and the factor that multiplies it


class Dictionary:
    """Ranks single shapes and products by their correlation with a residual, which takes a few matrix products."""

    def __init__(self, scaler: Scaler, standard: Singles, treatment: range, interactions: bool) -> None:
        self.columns = Columns(standard)
        self.treatment, self.interactions, self.is_binary = treatment, interactions, scaler.distinct == 2
        self.factors = [factor for column in range(len(standard)) for factor in scaler.factors(column)]
        owner = np.array([factor.column for factor in self.factors], dtype=np.intp)
        self.lines = np.unique(owner, return_index=True)[1]
        self.spans = [slice(*ends) for ends in pairwise([*self.lines.tolist(), len(self.factors)])]  # by column
        self.columns.update({(factor,): self.columns[factor,] for factor in self.factors})
        self.atoms = _standardise(self.columns.matrix([(factor,) for factor in self.factors]))
        self.novelty, scouts = np.ones(len(self.factors), dtype=np.float32), []
        for span in self.spans:
            likeness = np.abs(self.atoms[span] @ self.atoms[span].T) / standard.shape[1]
            # A shape is judged by what it adds to its own column's straight line.
            self.novelty[span][1:] = np.maximum(1 - likeness[0, 1:] ** 2, 0.02)
            scouts += [span.start + index for index in _unlike(likeness)]
        self.scouts, self.scout_owner = self.atoms[scouts], owner[scouts]
        self.scout_squares, self.first_scouts = self.scouts**2, np.unique(self.scout_owner, return_index=True)[1]
        self.line_atoms, line_squares = self.atoms[self.lines], self.scout_squares[self.first_scouts]
        self.pair_sizes = line_squares @ line_squares.T + 1
        self.graded_columns = np.flatnonzero(scaler.distinct > 2)
        self._bins: dict[int, tuple[tk.Indices, tk.Floats]] = {}
        self._prices: dict[Term, tuple[float, float]] = {}
        self._parents: dict[Term, tuple[Singles, Singles]] = {}
        self._child_sizes: dict[tuple[Term, int], Singles] = {}

    def shortlist(self, chosen: Sequence[Term], strong: Sequence[int], residuals: Singles) -> list[Term]:
        """Terms worth an exact test: new shapes, the factors of chosen products, and products with what is strong."""
        found = self._shapes(chosen, residuals, SHORTLIST + len(chosen) // 2)
        if self.interactions:
            pairs = self._best_pairs(residuals)
            line_of = {self.factors[index].column: (self.factors[index],) for index in self.lines}
            seeds: list[Term] = [line_of[column] for column in (*self.treatment, *strong) if column in line_of]
            seeds += [parent for parent, _ in pairs[:2]] + [(factor,) for _, factor in pairs[:2]]
            found += self._products(pairs + self._best_children(seeds + self._parents_among(chosen), residuals))
        return found

    def follow_up(self, new: Sequence[Term], residuals: Singles) -> list[Term]:
        """A shorter list, for residuals that have hardly changed: new shapes, and products with the new terms."""
        found = self._shapes(new, residuals, FOLLOW_UP)
        if self.interactions:
            found += self._products(self._best_children(self._parents_among(new), residuals, FOLLOW_UP))
        return found

    def bins(self, column: int) -> tuple[tk.Indices, tk.Floats]:
        """How many knots lie below each row, and the knots, which are halfway between a column's values."""
        if column not in self._bins:
            values = self.columns.standard[column]
            distinct = np.unique(values).astype(float)
            knots = ((distinct[1:] + distinct[:-1]) / 2)[:: 1 + len(distinct) // MOST_KNOTS]
            self._bins[column] = np.searchsorted(knots, values), knots
        return self._bins[column]

    def _shapes(self, chosen: Sequence[Term], residuals: Singles, count: int) -> list[Term]:
        scores = (self.atoms @ residuals) ** 2 / self.novelty
        found: list[Term] = [(self.factors[index],) for index in _top(scores, count)]
        return found + [(factor,) for term in chosen[-MOST_PARENTS:] for factor in term]

    def _best_pairs(self, residuals: Singles) -> list[Child]:
        """The best products of two straight lines."""
        pairs = np.triu(((self.line_atoms * residuals) @ self.line_atoms.T) ** 2 / self.pair_sizes, 1)
        best = [divmod(index, len(pairs)) for index in _top(pairs.ravel(), SHORTLIST // 3)]
        return [((self.factors[self.lines[i]],), self.factors[self.lines[j]]) for i, j in best if i < j]

    def _parents_among(self, chosen: Sequence[Term]) -> list[Term]:
        """The terms that may take a further factor, and what is left of the latest ones without one of theirs."""
        growing = [term for term in chosen if self.degree(term) < MOST_FACTORS][-MOST_PARENTS:]
        pieces = [term[:i] + term[i + 1 :] for term in chosen[-MOST_PARENTS // 2 :] for i in range(len(term))]
        return growing + [piece for piece in pieces if piece]

    def _products(self, products: Sequence[Child]) -> Iterator[Term]:
        for rank, (parent, factor) in enumerate(products):
            if all(factor.column != other.column for other in parent):
                term = tuple(sorted((*parent, factor)))
                yield term
                yield from self._mirrored(term) if rank < 2 * SHORTLIST // 3 else ()
                yield from (parent, (factor,)) if rank % 3 == 0 else ()

    def degree(self, term: Term) -> int:
        return sum(factor.column not in self.treatment for factor in term)

    def price(self, term: Term) -> tuple[float, float]:
        """The share of the threshold that a term must reach, and a surcharge for the choices that went into it."""
        if term not in self._prices:
            shaped = sum(factor.shape != "line" and not self.is_binary[factor.column] for factor in term)
            oblique = 3 * sum(len(factor.direction) for factor in term)
            joint = 2 * shaped + 3 * (self.degree(term) - 1) if len(term) > 1 else 0
            self._prices[term] = 1.0 if shaped or len(term) > 1 else 0.5, oblique + joint
        return self._prices[term]

    def _best_children(self, parents: list[Term], residuals: Singles, count: int = SHORTLIST) -> list[Child]:
        """The best products of a parent and a shape. A few shapes of each column show where to try them all."""
        if not (parents := list(dict.fromkeys(parents))):
            return []
        values, sizes = map(np.array, zip(*map(self._parent, parents), strict=True))
        values *= residuals
        scouted = np.maximum.reduceat((self.scouts @ values.T) ** 2 / sizes.T, self.first_scouts)
        children: list[Child] = []
        scores = []
        for index in _top(scouted.ravel(), count):
            column, position = divmod(index, len(parents))
            if scouted[column, position] > 0:
                parent, span = parents[position], self.spans[column]
                scores.append((self.atoms[span] @ values[position]) ** 2 / self._sizes_of_children(parent, column))
                children += product([parent], self.factors[span])
        return [children[index] for index in _top(np.concatenate(scores), count)] if scores else []

    def _parent(self, term: Term) -> tuple[Singles, Singles]:
        """A term's centred values, and the size of its product with each scout; infinite within one column."""
        if term not in self._parents:
            values = _standardise(self.columns.matrix([term]))[0]
            sizes = self.scout_squares @ values**2 + 1
            for factor in term:
                sizes[self.scout_owner == factor.column] = np.inf
            self._parents[term] = values, sizes
        return self._parents[term]

    def _sizes_of_children(self, parent: Term, column: int) -> Singles:
        """The size of a parent's product with each shape of a column."""
        if (parent, column) not in self._child_sizes:
            products = self.atoms[self.spans[column]] * self._parent(parent)[0]
            self._child_sizes[parent, column] = np.vecdot(products, products) + 1
        return self._child_sizes[parent, column]

    def _mirrored(self, term: Term) -> Iterator[Term]:
        for index, factor in enumerate(term):
            if factor.shape in MIRRORS:
                yield (*term[:index], factor._replace(shape=MIRRORS[factor.shape]), *term[index + 1 :])


def _standardise(values: Singles) -> Singles:
    """Centre and scale each row, in place."""
    values -= values.mean(axis=1, keepdims=True)
    values /= np.sqrt(np.vecdot(values, values) / values.shape[1] + 1e-12)[:, None]
    return values


def _unlike(likeness: Singles) -> list[int]:
    """The first shape, and then each time the one least like any that is already taken."""
    taken = [0]
    while len(taken) < min(SCOUTS, len(likeness)):
        taken.append(int(likeness[taken].max(axis=0).argmin()))
    return taken


def _top(scores: Singles | tk.Floats, count: int) -> list[int]:
    """The positions of the largest scores, largest first."""
    best = np.argpartition(-scores, count)[:count] if len(scores) > count else np.arange(len(scores))
    positions: list[int] = best[np.argsort(-scores[best])].tolist()
    return positions
