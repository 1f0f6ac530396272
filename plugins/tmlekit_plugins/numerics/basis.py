"""The shapes from which the adaptive basis builds its terms, and a quick search for promising ones."""

from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import tmlekit as tk

Singles = NDArray[np.float32]

SHAPES: dict[str, Callable[[Any, float], Any]] = {
    "line": lambda x, knot: x,
    "square": lambda x, knot: x * x / 2,
    "cube": lambda x, knot: x * x * x / 4,
    "above": lambda x, knot: x > knot,
    "below": lambda x, knot: x <= knot,
    "sign": lambda x, knot: np.sign(x - knot),
    "rise": lambda x, knot: np.maximum(x - knot, 0),
    "fall": lambda x, knot: np.maximum(knot - x, 0),
    "bump": lambda x, knot: np.exp(-2 * (x - knot) ** 2),
    "ramp": lambda x, knot: np.tanh(2 * (x - knot)),
}
MIRRORS = {"above": "below", "below": "above", "rise": "fall", "fall": "rise"}
KNOTS = {
    "above": (0.06, 0.18, 0.34, 0.5, 0.66, 0.82, 0.94),
    "rise": (0.25, 0.5, 0.75, 0.92),
    "fall": (0.08, 0.3, 0.6),
    "bump": (0.2, 0.5, 0.8),
    "ramp": (0.5,),
}
FEW_KNOTS = {"above": (0.5,)}
MANY_COLUMNS = 200  # beyond this many that are not binary, each gets few shapes
MOST_KNOTS = 400
REACH = 1.0  # in standard deviations, past all but the most extreme rows
MOST_FACTORS = 3
MOST_PARENTS = 24
SHORTLIST = 24


Direction = tuple[tuple[int, float], ...]  # (column, weight)


class Factor(NamedTuple):
    column: int
    shape: str
    knot: float = 0.0
    direction: Direction = ()  # if given, the shape follows this sum of columns
    multiplied: bool = False  # or their product


Term = tuple[Factor, ...]  # a product, with its factors in order


class Scaler:
    """Standardises the columns, and pulls outliers in, so that no term explodes on one row."""

    def __init__(self, matrix: tk.Floats) -> None:
        self.centre, spread = matrix.mean(axis=0), matrix.std(axis=0)
        self.factor = 1 / np.where(spread > 1e-13 * np.abs(self.centre), spread, np.inf)
        ordered = np.sort(self._unbounded(matrix), axis=1)
        self.distinct = 1 + np.count_nonzero(np.diff(ordered, axis=1), axis=1)
        trim = np.where(self.distinct > 10, np.clip(len(matrix) // 1000, 1, 10), 0)
        columns = np.arange(len(ordered))
        self.low, self.high = ordered[columns, trim, None], ordered[columns, -1 - trim, None]
        self.percentiles = ordered[:, np.linspace(0, len(matrix) - 1, 101).astype(int)]

    def standard(self, matrix: tk.Floats) -> Singles:
        """Shape (columns, rows)."""
        values = self._unbounded(matrix)
        return np.clip(values, self.low - REACH, self.high + REACH, out=values)

    def _unbounded(self, matrix: tk.Floats) -> Singles:
        return np.asarray((matrix.T - self.centre[:, None]) * self.factor[:, None], dtype=np.float32, order="C")

    def factors(self, column: int) -> Iterator[Factor]:
        if self.distinct[column] == 2:
            yield Factor(column, "above")
        elif self.distinct[column] > 2:
            yield from (Factor(column, shape) for shape in ("line", "square", "cube"))
            for shape, shares in (KNOTS if np.count_nonzero(self.distinct > 2) <= MANY_COLUMNS else FEW_KNOTS).items():
                knots = {float(self.percentiles[column, round(100 * share)]) for share in shares}
                # Just above the observed value, so that rounding cannot move ties across a step.
                yield from (Factor(column, shape, knot + 1e-4) for knot in sorted(knots))


class Columns(dict[Term, Singles]):
    """Each term's values on some rows. Those that are not stored are computed when asked for."""

    def __init__(self, standard: Singles) -> None:
        self.standard = standard

    def __missing__(self, term: Term) -> Singles:
        if len(term) > 1:
            return self[term[:1]] * self[term[1:]]
        column, shape, knot, direction, multiplied = term[0]
        parts = [weight * self.standard[index] for index, weight in direction] or [self.standard[column]]
        along = reduce(np.multiply if multiplied else np.add, parts)
        return np.asarray(SHAPES[shape](along, knot), dtype=np.float32)

    def matrix(self, terms: Sequence[Term]) -> Singles:
        return np.array([self[term] for term in terms], dtype=np.float32).reshape(len(terms), self.standard.shape[1])


class Dictionary:
    """Ranks single shapes and products by their correlation with a residual, which takes a few matrix products."""

    def __init__(self, scaler: Scaler, standard: Singles, treatment: range, interactions: bool) -> None:
        self.columns = Columns(standard)
        self.treatment, self.interactions, self.is_binary = treatment, interactions, scaler.distinct == 2
        self.factors = [factor for column in range(len(standard)) for factor in scaler.factors(column)]
        self.owner = np.array([factor.column for factor in self.factors], dtype=np.intp)
        self.lines = np.unique(self.owner, return_index=True)[1]
        self.columns.update({(factor,): self.columns[factor,] for factor in self.factors})
        self.atoms = _unit_rows(self.columns.matrix([(factor,) for factor in self.factors]))
        self.squares = self.atoms**2
        # A shape is judged by what it adds to its own column's straight line.
        own_line = self.atoms[self.lines[np.searchsorted(self.owner[self.lines], self.owner)]]
        self.novelty = np.maximum(1 - (np.vecdot(self.atoms, own_line) / standard.shape[1]) ** 2, 0.02)
        self.novelty[self.lines] = 1
        self.line_atoms = self.atoms[self.lines]
        self.pair_sizes = self.squares[self.lines] @ self.squares[self.lines].T + 1
        self.graded_columns = np.flatnonzero(scaler.distinct > 2)
        self._bins: dict[int, tuple[tk.Indices, tk.Floats]] = {}
        self._prices: dict[Term, tuple[float, float]] = {}
        self._parents: dict[Term, tuple[Singles, Singles]] = {}

    def shortlist(self, chosen: Sequence[Term], strong: Sequence[int], residuals: Singles) -> list[Term]:
        """Terms worth an exact test: new shapes, the factors of chosen products, and products with what is strong."""
        scores = (self.atoms @ residuals) ** 2 / self.novelty
        found: list[Term] = [(self.factors[index],) for index in _top(scores, SHORTLIST + len(chosen) // 2)]
        found += [(factor,) for term in chosen[-MOST_PARENTS:] for factor in term]
        if self.interactions:
            found += self._products(chosen, strong, residuals)
        return found

    def bins(self, column: int) -> tuple[tk.Indices, tk.Floats]:
        """How many knots lie below each row, and the knots, which are halfway between a column's values."""
        if column not in self._bins:
            values = self.columns.standard[column]
            distinct = np.unique(values).astype(float)
            knots = ((distinct[1:] + distinct[:-1]) / 2)[:: 1 + len(distinct) // MOST_KNOTS]
            self._bins[column] = np.searchsorted(knots, values), knots
        return self._bins[column]

    def _products(self, chosen: Sequence[Term], strong: Sequence[int], residuals: Singles) -> Iterator[Term]:
        pairs = np.triu(((self.line_atoms * residuals) @ self.line_atoms.T) ** 2 / self.pair_sizes, 1)
        best = [divmod(index, len(pairs)) for index in _top(pairs.ravel(), SHORTLIST // 3)]
        products: list[tuple[Term, Factor]] = [
            ((self.factors[self.lines[i]],), self.factors[self.lines[j]]) for i, j in best if i < j
        ]

        line_of = {self.factors[index].column: (self.factors[index],) for index in self.lines}
        seeds: list[Term] = [line_of[column] for column in (*self.treatment, *strong) if column in line_of]
        seeds += [parent for parent, _ in products[:2]] + [(factor,) for _, factor in products[:2]]
        growing = [term for term in chosen if self.degree(term) < MOST_FACTORS][-MOST_PARENTS:]
        pieces = [term[:i] + term[i + 1 :] for term in chosen[-MOST_PARENTS // 2 :] for i in range(len(term))]
        if parents := [parent for parent in dict.fromkeys(seeds + growing + pieces) if parent]:
            values, sizes = map(np.array, zip(*map(self._parent, parents), strict=True))
            scores = ((values * residuals) @ self.atoms.T) ** 2 / sizes
            for index in _top(scores.ravel(), SHORTLIST):
                position, atom = divmod(index, len(self.factors))
                products.append((parents[position], self.factors[atom]))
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
            product = 2 * shaped + 3 * (self.degree(term) - 1) if len(term) > 1 else 0
            self._prices[term] = 1.0 if shaped or len(term) > 1 else 0.5, oblique + product
        return self._prices[term]

    def _parent(self, term: Term) -> tuple[Singles, Singles]:
        """A term's centred values, and the size of its product with each atom; infinite within one column."""
        if term not in self._parents:
            values = _unit_rows(self.columns[term][None])[0]
            sizes = self.squares @ values**2 + 1
            for factor in term:
                sizes[self.owner == factor.column] = np.inf
            self._parents[term] = values, sizes
        return self._parents[term]

    def _mirrored(self, term: Term) -> Iterator[Term]:
        for index, factor in enumerate(term):
            if factor.shape in MIRRORS:
                yield (*term[:index], factor._replace(shape=MIRRORS[factor.shape]), *term[index + 1 :])


def _unit_rows(values: Singles) -> Singles:
    centred = values - values.mean(axis=1, keepdims=True)
    scaled: Singles = centred / np.sqrt(np.vecdot(centred, centred) / values.shape[1] + 1e-12)[:, None]
    return scaled


def _top(scores: Singles, count: int) -> list[int]:
    """The positions of the largest scores, largest first."""
    best = np.argpartition(-scores, count)[:count] if len(scores) > count else np.arange(len(scores))
    return [int(index) for index in best[np.argsort(-scores[best])]]
