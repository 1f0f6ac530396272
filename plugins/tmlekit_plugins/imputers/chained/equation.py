"""The regressions that predict one column from the others, and the search for their curves and products."""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np

import tmlekit as tk
from tmlekit_plugins.imputers.chained.terms import FARTHEST, Terms

MOST_MAIN_TERMS = 100
ROWS_PER_TERM = 5
MOST_FACTORS = 25  # the terms whose products are searched
SHORTLIST = 24
MOST_ADDED = 12
RIDGE = 0.5  # in rows: it steadies collinear terms, and shrinks next to nothing
TINY = 1e-12


def regress(design: tk.Floats, targets: tk.Floats, weights: tk.Floats) -> tk.Floats:
    """Weighted least squares, with a design of shape (terms, rows) and targets of shape (targets, rows)."""
    rows = weights.nonzero()[0]
    roots = np.sqrt(weights[rows])
    weighted = design.take(rows, axis=1)
    weighted *= roots
    gram = weighted @ weighted.T + RIDGE * np.eye(len(design))
    return np.asarray(np.linalg.solve(gram, weighted @ (targets[:, rows] * roots).T).T, dtype=float)


def residuals_of(design: tk.Floats, targets: tk.Floats, weights: tk.Floats) -> tk.Floats:
    """What that regression leaves of the targets."""
    residuals: tk.Floats = targets - regress(design, targets, weights) @ design
    return residuals


@dataclass(frozen=True, eq=False)
class Equation:
    """The predictors of one column: terms of the others, and products of two factors.

    The factors are all the terms, followed by the part of the outcome that the other columns do not explain. That part
    is what tells of the missing value.
    """

    main: tk.Indices
    unexplained: tk.Floats  # (main terms,) the coefficients of that last factor
    products: tuple[tuple[int, int], ...] = ()  # a curve is a product with the intercept, factor 0

    def design(self, matrix: tk.Floats) -> tk.Floats:
        """Shape (predictors, rows)."""
        main = matrix[self.main]
        if not self.products:
            return main
        factors = [*matrix, self.unexplained @ main]
        return np.vstack([main, *(_product(factors[first], factors[second]) for first, second in self.products)])


def _product(first: tk.Floats, second: tk.Floats) -> tk.Floats:
    clipped: tk.Floats = (first * second).clip(-(FARTHEST**2), FARTHEST**2)
    return clipped


def main_terms(terms: Terms, hidden: list[int], targets: tk.Floats, weights: tk.Floats, roles: list[str]) -> Equation:
    """The main terms of every column not ``hidden`` or, if rows are too few, of those most related to the targets."""
    role = np.array([*roles, "intercept"])[terms.owner]
    offered = (terms.is_main & ~np.isin(terms.owner, hidden)).nonzero()[0]
    # A term that varies only outside the known rows would take a part of the intercept, and move every prediction.
    values = terms.matrix[offered]
    offered = offered[(np.ptp(values[:, weights > 0], axis=1) > 0) | (np.ptp(values, axis=1) == 0)]
    relation = np.abs((targets * weights) @ terms.matrix[offered].T).max(axis=0)
    relation[np.isin(role[offered], ("intercept", "treatment", "outcome"))] = np.inf
    room = max(min(MOST_MAIN_TERMS, np.count_nonzero(weights) // ROWS_PER_TERM), int(np.isinf(relation).sum()))
    main = offered[np.argsort(-relation, kind="stable")[:room]]

    design, unexplained = terms.matrix[main], np.zeros(len(main))
    for outcome in (role[main] == "outcome").nonzero()[0][:1]:
        others = np.arange(len(main)) != outcome
        unexplained[outcome] = 1
        unexplained[others] = -regress(design[others], design[[outcome]], np.ones(len(weights)))[0]
        unexplained /= (unexplained @ design).std() + TINY
    return Equation(main, unexplained)


def with_products(equation: Equation, terms: Terms, targets: tk.Floats, weights: tk.Floats) -> Equation:
    """Add curves and products one by one, while the best has more evidence than the best of so many would by chance.

    Evidence is the squared score over its sandwich variance, which a few far rows cannot make large.
    """
    design, roots = equation.design(terms.matrix), np.sqrt(weights)
    factors = [*terms.matrix, equation.unexplained @ terms.matrix[equation.main]]
    residuals = residuals_of(design, targets, weights) * roots
    candidates, searched = _shortlist(equation, terms, factors, residuals * roots)
    if not candidates:
        return equation
    # Candidates are kept orthogonal to the design, as the residuals are, so that each step is one product of matrices.
    offered = np.array([_product(factors[first], factors[second]) for first, second in candidates])
    offered = residuals_of(design, offered, weights) * roots
    for _ in range(min(MOST_ADDED, int(np.count_nonzero(weights)) // ROWS_PER_TERM - len(design))):
        evidence = ((offered @ residuals.T) ** 2 / (offered**2 @ residuals.T**2 + 1)).max(axis=1)
        if evidence[best := evidence.argmax()] < 2 * np.log(searched * len(targets)):
            break
        equation = replace(equation, products=(*equation.products, candidates[best]))
        direction = offered[best] / np.linalg.norm(offered[best])
        offered -= np.outer(offered @ direction, direction)
        residuals -= np.outer(residuals @ direction, direction)
    return equation


def _shortlist(
    equation: Equation, terms: Terms, factors: list[tk.Floats], residuals: tk.Floats
) -> tuple[list[tuple[int, int]], int]:
    """The pairs of factors with the most evidence on their own, and how many pairs were searched.

    Main terms and the unexplained outcome are paired with each other, and curves with that outcome or left alone.
    """
    unexplained = len(factors) - 1
    paired = [*equation.main[1:MOST_FACTORS].tolist(), unexplained]
    curves = (~terms.is_main & np.isin(terms.owner, terms.owner[equation.main[:MOST_FACTORS]])).nonzero()[0].tolist()
    evidence: dict[tuple[int, int], float] = {}
    for firsts, seconds in [(paired, paired), ([0, unexplained], curves)] if curves else [(paired, paired)]:
        left, right = (np.array([factors[factor] for factor in side]) for side in (firsts, seconds))
        each = [(part @ right.T) ** 2 / (part**2 @ right.T**2 + 1) for part in left * residuals[:, None]]
        for (first, second), value in zip(product(firsts, seconds), np.max(each, axis=0).flat, strict=True):
            evidence[min(first, second), max(first, second)] = value
    return sorted(evidence, key=evidence.__getitem__, reverse=True)[:SHORTLIST], len(evidence)
