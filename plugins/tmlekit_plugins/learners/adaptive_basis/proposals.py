"""Terms that no fixed dictionary holds: steps at exactly the right knot, and curves along oblique directions."""

from collections.abc import Iterator, Mapping
from itertools import combinations
from math import sqrt

import numpy as np

import tmlekit as tk
from tmlekit_plugins.learners.adaptive_basis.basis import Direction, Factor, Singles, Term
from tmlekit_plugins.learners.adaptive_basis.dictionary import Dictionary

SHARPENED = 16  # the most recent terms whose knots are reconsidered
DIRECTION_COLUMNS = 6
RAMP_KNOTS = np.array([[-1.6], [-0.8], [0.0], [0.8], [1.6]], dtype=np.float32)
OBLIQUE_SHAPES = [
    ("square", 0.0),
    ("cube", 0.0),
    *((shape, knot) for shape in ("ramp", "rise", "bump") for knot in (-1.0, -0.4, 0.0, 0.4, 1.0)),
]
PRODUCT_SHAPES = [(shape, knot) for shape in ("ramp", "bump") for knot in (-2.0, -1.0, 0.0, 1.0, 2.0)]


def sharper_terms(
    dictionary: Dictionary, slopes: Mapping[Term, float], curvature: Singles, residuals: Singles
) -> Iterator[Term]:
    """Each term with its steps moved to the best knots, or with steps in place of a smooth shape."""
    for term, slope in list(slopes.items())[-SHARPENED:]:
        if len(term) > 1 or term[0].direction:
            yield from _with_signs(term)
        movable = [i for i, f in enumerate(term) if not f.direction and not dictionary.is_binary[f.column]]
        if not movable:
            continue
        unexplained = residuals + slope * curvature * dictionary.columns[term]
        moved = term
        for index in movable:
            column, shape, knot, *_ = term[index]
            if shape in ("above", "below"):
                moved = _best_step(dictionary, moved, index, curvature, unexplained)
            elif shape == "bump":
                band = (*term[:index], Factor(column, "above"), Factor(column, "below", knot + 0.6), *term[index + 1 :])
                band = _best_step(dictionary, band, index, curvature, unexplained)
                yield _best_step(dictionary, band, index + 1, curvature, unexplained)
            elif shape == "ramp" or len(term) > 1:
                yield _best_step(dictionary, term, index, curvature, unexplained)
        yield moved


def _with_signs(term: Term) -> Iterator[Term]:
    """A ramp may stand in for a change of sign, which no single 0/1 step can replace inside a product."""
    signs = [i for i, factor in enumerate(term) if factor.shape in ("ramp", "above", "below")]
    ramps = [i for i in signs if term[i].shape == "ramp"]
    for changed in (ramps, *combinations(signs, 2)):
        yield tuple(factor._replace(shape="sign") if i in changed else factor for i, factor in enumerate(term))


def _best_step(dictionary: Dictionary, term: Term, index: int, curvature: Singles, residuals: Singles) -> Term:
    """The term with one factor replaced by the step that best fits the residuals, found by running sums."""
    column, rest = term[index].column, term[:index] + term[index + 1 :]
    bins, knots = dictionary.bins(column)
    others = dictionary.columns[rest]
    weighted = curvature * others
    below = np.array([np.bincount(bins, v) for v in (residuals * others, weighted, weighted * others)]).cumsum(axis=1)
    pull, mass, size = np.concatenate([below[:, :-1], below[:, -1:] - below[:, :-1]], axis=1)
    total = float(curvature.sum())
    gains = (pull - mass * (float(residuals.sum()) / total)) ** 2 / (np.abs(size - mass**2 / total) + 1e-3 * total**0.5)
    side, position = divmod(int(gains.argmax()), len(knots))
    step = Factor(column, "above" if side or not rest else "below", float(knots[position]))
    return (*term[:index], step, *term[index + 1 :])


def oblique_terms(
    dictionary: Dictionary, known: Singles, linear: tk.Floats, curvature: Singles, residuals: Singles
) -> list[Term]:
    """Shapes along the strongest product, and the directions in which the fit rises and its residuals curve most."""
    columns = dictionary.graded_columns
    if len(columns) < 2:
        return []
    values = dictionary.columns.standard[columns]
    response = curvature * (linear - curvature @ linear / curvature.sum()).astype(np.float32) + residuals
    bends = ((values * residuals) @ values.T).astype(float)
    np.fill_diagonal(bends, 0)
    rising = (values @ response).astype(float)
    near = np.argsort(-np.abs(bends).max(axis=1))[:DIRECTION_COLUMNS]
    eigenvalues, vectors = np.linalg.eigh(bends[np.ix_(near, near)])
    steep = np.argsort(-np.abs(rising))[:DIRECTION_COLUMNS]
    pair: Direction = tuple((int(columns[i]), 1.0) for i in np.unravel_index(np.abs(bends).argmax(), bends.shape))
    terms: list[Term] = [(Factor(pair[0][0], shape, knot, pair, multiplied=True),) for shape, knot in PRODUCT_SHAPES]
    for chosen, start in ((steep, rising[steep]), (near, vectors[:, np.abs(eigenvalues).argmax()])):
        weights = _pursue(values[chosen], start, known, curvature, residuals)
        direction: Direction = tuple(
            (int(c), round(float(w), 3)) for c, w in zip(columns[chosen], weights, strict=True) if w
        )
        if len(direction) > 1:
            terms += [(Factor(direction[0][0], shape, knot, direction),) for shape, knot in OBLIQUE_SHAPES]
    return terms


def _pursue(values: Singles, direction: tk.Floats, known: Singles, curvature: Singles, residuals: Singles) -> tk.Floats:
    """Projection pursuit: Gauss-Newton steps on a direction and a smooth curve along it. Slight weights become 0."""
    others, derivative = np.concatenate([known, values]), np.zeros(len(residuals), dtype=np.float32)
    total, roots = float(curvature.sum()), np.sqrt(curvature)
    noise = float(residuals @ residuals) / float(curvature @ curvature) * total / len(residuals)
    centred = values - values.mean(axis=1, keepdims=True)
    covariance = (centred @ centred.T).astype(float) / len(residuals)
    for iteration in range(7):
        direction = direction / (_spread(direction, covariance) or 1)
        ramps = np.tanh(1.5 * (direction.astype(np.float32) @ values - RAMP_KNOTS))
        design = np.concatenate([ramps, derivative * values, others])
        score = design @ residuals
        design *= roots
        gram = (design @ design.T).astype(float)
        gram.flat[:: len(gram) + 1] += 1e-3 * gram.diagonal() + 1e-4 * total
        solution = np.linalg.solve(gram, score)
        # A direction that explains no more than noise would is not worth following.
        if iteration == 2 and solution @ score < 30 * noise:
            return np.zeros(len(values))
        step = solution[len(ramps) : len(ramps) + len(values)]
        direction = direction + step * min(1, 0.5 / (float(np.linalg.norm(step)) + 1e-12))
        derivative = 1.5 * solution[: len(ramps)].astype(np.float32) @ (1 - ramps**2)
    direction = np.where(np.abs(direction) > 0.15 * np.abs(direction).max(), direction, 0)
    return np.asarray(direction / (_spread(direction, covariance) or 1))


def _spread(direction: tk.Floats, covariance: tk.Floats) -> float:
    """The standard deviation along a direction."""
    return sqrt(abs(direction @ covariance @ direction))
