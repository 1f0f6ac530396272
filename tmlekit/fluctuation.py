"""One targeting step: move predictions along a link until sum(w H (y - Q)) = 0."""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from functools import cached_property
from math import copysign, inf, isfinite, nextafter
from typing import Any, Literal, Protocol

import numpy as np

from tmlekit.arrays import Bounds, Floats
from tmlekit.components import name_of, resolve
from tmlekit.data.outcome import checked_bounds
from tmlekit.errors import DataError, OptionError, PluginError, TmlekitWarning

Status = Literal["converged", "no finite root", "zero clever covariate", "not converged"]

TOLERANCE = 1e-12  # of the score, relative to the total size of its terms
MOST_ITERATIONS = 200


class Link(Protocol):
    """An increasing map between a mean and the scale on which it is fluctuated."""

    @property
    def bounded(self) -> bool:
        """Whether means stay inside the bounds. If so, the core clips initial predictions away from them."""

    def forward(self, mean: Floats, bounds: Bounds) -> Floats: ...

    def inverse(self, linear: Floats, bounds: Bounds) -> Floats:
        """The mean. At plus and minus infinity, its limits."""


@dataclass(frozen=True)
class Submodel:
    """Q(epsilon) = inverse(forward(Q) + epsilon H), for one link and range."""

    link: Link
    bounds: Bounds
    clip: float  # as a share of the range

    @property
    def is_bounded(self) -> bool:
        return getattr(self.link, "bounded", True)

    def clipped(self, initial: Floats) -> Floats:
        if not self.is_bounded:
            return initial
        low, high = self.bounds
        margin = (self.clip or 1e-100) * (high - low)
        # The neighbouring floats keep a tiny margin from rounding away.
        inner = max(low + margin, nextafter(low, high)), min(high - margin, nextafter(high, low))
        return np.minimum(np.maximum(initial, inner[0]), inner[1])

    def offset(self, initial: Floats) -> Floats:
        offset = np.asarray(self.link.forward(self.clipped(initial), self.bounds), dtype=float)
        if offset.shape != initial.shape or not isfinite(offset.sum()):
            raise PluginError(f"The link {name_of(self.link)} must map each mean inside the bounds to a finite number.")
        return offset

    def mean(self, offset: Floats, epsilon: float, clever: Floats | float) -> Floats:
        shift = epsilon * clever if isfinite(epsilon) else np.where(clever, np.copysign(inf, clever) * epsilon, 0.0)
        return self.link.inverse(offset + shift, self.bounds)

    def checked_mean(self, offset: Floats, epsilon: float, clever: Floats | float) -> Floats:
        mean = np.asarray(self.mean(offset, epsilon, clever), dtype=float)
        if mean.shape != offset.shape or not isfinite(mean.sum()):
            raise PluginError(f"The link {name_of(self.link)} must map each number to a finite mean.")
        return mean

    def outside(self, predictions: Floats) -> int:
        low, high = self.bounds
        slack = 1e-12 * max(abs(low), abs(high))
        return int(np.count_nonzero((predictions < low - slack) | (predictions > high + slack)))


@dataclass(frozen=True)
class Root:
    epsilon: float  # infinite if there is no finite root; predictions are then the limit
    score: float  # sum(w H (y - Q)) at epsilon
    status: Status


def solve(
    submodel: Submodel, y: Floats, offset: Floats, clever: Floats | float, weights: Floats, tolerance: float = TOLERANCE
) -> Root:
    """Find the score's root by secant steps inside a bracket. Links increase, so it falls as epsilon grows."""
    direction = weights * clever
    sizes = np.abs(direction)
    if not sizes.any():
        return Root(0.0, 0.0, "zero clever covariate")

    def score(epsilon: float) -> float:
        return float(direction @ (y - submodel.mean(offset, epsilon, clever)))

    residuals = y - submodel.checked_mean(offset, 0.0, clever)
    start, scale = float(direction @ residuals), float(sizes @ np.abs(residuals))
    # The floor is the rounding error of y - Q, below which no score can be trusted.
    enough = max(tolerance * scale, 4e-16 * float(sizes @ np.abs(y)))
    if abs(start) <= enough:
        return Root(0.0, start, "converged")
    sign = copysign(1.0, start)
    with np.errstate(all="ignore"):
        limit = score(sign * inf)
        if sign * limit >= -enough:
            return Root(sign * inf, limit, "no finite root")
        # Work with x = sign * epsilon, so that the root lies in (low, high) = (0, inf).
        low, high, previous, previous_score = 0.0, inf, 0.0, abs(start)
        x = 1e-3 * (float(np.abs(offset).max()) or 1.0) / float(np.abs(clever).max())
        for iteration in range(MOST_ITERATIONS):
            current = sign * score(sign * x)
            if abs(current) <= enough:
                return Root(sign * x, sign * current, "converged")
            low, high = (x, high) if current > 0 else (low, x)
            fall = previous_score - current
            proposal = x + current * (x - previous) / fall if fall else inf
            previous, previous_score = x, current
            if high == inf:
                x = min(proposal, 1e3 * x) if proposal > x else 2 * x
            elif high - low <= 4e-16 * high:
                # The score changes sign between neighbouring floats: a root unless the link jumps there.
                return Root(sign * x, sign * current, "converged" if abs(current) < 1e-6 * scale else "not converged")
            else:
                trusted = low < proposal < high and (iteration < 12 or iteration % 2)
                x = proposal if trusted else (low + high) / 2
    return Root(sign * previous, sign * previous_score, "not converged")


@dataclass(frozen=True, eq=False)
class Fluctuation:
    """The outcome of ``fluctuate``."""

    epsilon: float
    score: float
    status: Status
    predictions: Floats
    clipped: int  # initial predictions that were moved inside the bounds
    outside_bounds: int  # updated predictions outside the bounds that were given
    submodel: Submodel
    inputs: tuple[Floats, Floats, Floats, Floats]  # y, initial, clever, weights
    has_bounds: bool

    @property
    def converged(self) -> bool:
        return self.status == "converged"

    @property
    def prediction_range(self) -> Bounds:
        return float(self.predictions.min()), float(self.predictions.max())

    @cached_property
    def stability(self) -> dict[float, float]:
        """For other tolerances of the root-finder, the largest change in any updated prediction."""
        y, initial, clever, weights = self.inputs
        offset = self.submodel.offset(initial)
        roots = {
            tolerance: _solve_rows(self.submodel, y, offset, clever, weights, tolerance)
            for tolerance in (1e-4, 1e-8, 1e-14)
        }
        return {
            tolerance: float(np.abs(self.submodel.mean(offset, root.epsilon, clever) - self.predictions).max())
            for tolerance, root in roots.items()
        }

    def update(self, initial: Any, clever: Any) -> Floats:
        """Apply the same epsilon to other predictions, each with its own clever covariate."""
        initial, clever = _vectors(initial=initial, clever=clever)
        predictions = self.submodel.checked_mean(self.submodel.offset(initial), self.epsilon, clever)
        if self.has_bounds:
            _warn_outside(self.submodel, predictions)
        return predictions

    def __repr__(self) -> str:
        low, high = self.prediction_range
        outside = f", {self.outside_bounds} outside the bounds {self.submodel.bounds}" if self.outside_bounds else ""
        return (
            f"Fluctuation({self.status}: epsilon {self.epsilon:.6g}, score {self.score:.2g}, "
            f"predictions from {low:.4g} to {high:.4g}{outside}, {self.clipped} clipped)"
        )


def fluctuate(
    y: Any,
    initial: Any,
    clever: Any,
    weights: Any = None,
    link: Any = "logistic",
    bounds: Bounds | None = None,
    clip: float = 1e-8,
) -> Fluctuation:
    """Solve sum(weights clever (y - Q)) = 0 for Q = inverse(forward(initial) + epsilon clever).

    A bounded link needs ``bounds``, which are (0, 1) by default, and first moves ``initial`` at least
    ``clip`` times their distance inside them.
    """
    y, initial, clever, weights = _vectors(
        y=y, initial=initial, clever=clever, weights=1.0 if weights is None else weights
    )
    link = resolve("link", link)
    if weights.min() < 0:
        raise DataError("`weights` must be zero or more.")
    if not 0 < clip < 0.5:
        raise OptionError(f"`clip` must lie between 0 and 0.5, not {clip!r}.")
    submodel = Submodel(link, (0.0, 1.0) if bounds is None else checked_bounds(bounds, "bounds"), clip)
    has_bounds = bounds is not None or submodel.is_bounded
    if has_bounds and (count := submodel.outside(y)):
        raise DataError(f"{count} values of y lie outside the bounds {submodel.bounds}. Pass `bounds` that hold them.")
    offset = submodel.offset(initial)
    root = _solve_rows(submodel, y, offset, clever, weights, TOLERANCE)
    predictions = submodel.checked_mean(offset, root.epsilon, clever)
    clipped = int(np.count_nonzero(submodel.clipped(initial) != initial))
    outside = _warn_outside(submodel, predictions) if has_bounds else 0
    inputs = (y, initial, clever, weights)
    return Fluctuation(
        root.epsilon, root.score, root.status, predictions, clipped, outside, submodel, inputs, has_bounds
    )


def _warn_outside(submodel: Submodel, predictions: Floats) -> int:
    if count := submodel.outside(predictions):
        warnings.warn(f"{count} updated predictions lie outside the bounds {submodel.bounds}.", TmlekitWarning, 3)
    return count


def _solve_rows(
    submodel: Submodel, y: Floats, offset: Floats, clever: Floats, weights: Floats, tolerance: float
) -> Root:
    active = weights * clever != 0
    return solve(submodel, y[active], offset[active], clever[active], weights[active], tolerance)


def _vectors(**arrays: Any) -> list[Floats]:
    """Finite vectors of one length; a lone number stands for every row."""
    try:
        vectors = [np.array(values, dtype=float) for values in arrays.values()]
    except (TypeError, ValueError) as error:
        raise DataError(f"{', '.join(arrays)} must be numbers: {error}") from error
    shapes = {name: vector.shape for name, vector in zip(arrays, vectors, strict=True) if vector.ndim}
    if len(set(shapes.values())) > 1 or any(len(shape) > 1 or shape == (0,) for shape in shapes.values()):
        raise DataError(f"The inputs must be vectors of one length, but their shapes are {shapes}.")
    for name, vector in zip(arrays, vectors, strict=True):
        if count := np.count_nonzero(~np.isfinite(vector)):
            raise DataError(f"`{name}` has {count} missing or infinite values.")
    return list(np.broadcast_arrays(*map(np.atleast_1d, vectors)))
