"""The shapes from which the adaptive basis builds its terms."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial, reduce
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
KNOTS = {
    "above": (0.06, 0.18, 0.34, 0.5, 0.66, 0.82, 0.94),
    "rise": (0.25, 0.5, 0.75, 0.92),
    "fall": (0.08, 0.3, 0.6),
    "bump": (0.2, 0.5, 0.8),
    "ramp": (0.5,),
}
FEW_KNOTS = {"above": (0.5,)}
MANY_COLUMNS = 200  # beyond this many that are not binary, each gets few shapes
STORED_CELLS = 3_000_000  # up to this many, shapes are stored once they have been computed
REACH = 1.0  # in standard deviations, past all but the most extreme rows

Direction = tuple[tuple[int, float], ...]  # (column, weight)


class Factor(NamedTuple):
    column: int
    shape: str
    knot: float = 0.0
    direction: Direction = ()  # if given, the shape follows this sum of columns
    multiplied: bool = False  # or their product


Term = tuple[Factor, ...]  # a product, with its factors in order
INTERCEPT: Term = ()


def line(column: int) -> Term:
    return (Factor(column, "line"),)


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
        values = np.empty(matrix.T.shape, dtype=np.float32)
        np.multiply(matrix.T - self.centre[:, None], self.factor[:, None], out=values)
        return values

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
        self[INTERCEPT] = np.ones(standard.shape[1], dtype=np.float32)
        self._along = lru_cache(maxsize=8)(partial(_along, standard))

    def __missing__(self, term: Term) -> Singles:
        if len(term) > 1:
            return self[term[:1]] * self[term[1:]]
        column, shape, knot, direction, multiplied = term[0]
        along = self._along(direction, multiplied) if direction else self.standard[column]
        values = np.asarray(SHAPES[shape](along, knot), dtype=np.float32)
        if len(self) * len(values) < STORED_CELLS:
            self[term] = values
        return values

    def matrix(self, terms: Sequence[Term], times: Singles | None = None) -> Singles:
        """Shape (terms, rows). Each term is multiplied by ``times`` as it is written, which saves a pass."""
        values = np.empty((len(terms), self.standard.shape[1]), dtype=np.float32)
        for term, row in zip(terms, values, strict=True):
            if times is None:
                row[:] = self[term]
            else:
                np.multiply(self[term], times, out=row)
        return values


def _along(standard: Singles, direction: Direction, multiplied: bool) -> Singles:
    parts: list[Singles] = [weight * standard[column] for column, weight in direction]
    return reduce(np.multiply if multiplied else np.add, parts)
