"""``fluctuate``: one targeting step on a user's own arrays."""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from tmlekit._base.arrays import Bounds, Floats
from tmlekit._base.errors import DataError, OptionError, TmlekitWarning
from tmlekit.data.outcome import checked_bounds
from tmlekit.engine.submodel import TOLERANCE, Root, Status, Submodel, solve
from tmlekit.plugin.resolving import resolve


@dataclass(frozen=True, eq=False)
class Fluctuation:
    """The outcome of ``fluctuate``."""

    epsilon: float
    """The size of the update."""
    score: float
    """sum(weights clever (y - Q)) at that epsilon."""
    status: Status
    """Whether the score was solved, and if not why."""
    predictions: Floats
    """The updated predictions."""
    clipped: int
    """How many initial predictions were moved inside the bounds."""
    outside_bounds: int
    """How many updated predictions lie outside the bounds that were given."""
    submodel: Submodel
    """The link, with its bounds and clip."""
    inputs: tuple[Floats, Floats, Floats, Floats]
    """The outcome, the initial predictions, the clever covariate and the weights."""
    has_bounds: bool
    """Whether bounds were given, or the link needs them."""

    @property
    def converged(self) -> bool:
        """Whether the score is zero at a finite epsilon."""
        return self.status == "converged"

    @property
    def prediction_range(self) -> Bounds:
        """The least and the greatest updated prediction."""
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
        """Apply the same epsilon to other predictions, each with its own clever covariate.

        Parameters
        ----------
        initial
            Other predictions, such as every row's under treatment.
        clever
            Their clever covariate.

        Returns
        -------
        numpy.ndarray
            The updated predictions.
        """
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

    Parameters
    ----------
    y
        The outcome.
    initial
        Its predictions.
    clever
        The clever covariate.
    weights
        Each row's weight; by default 1.
    link
        A link's name, option dict or object.
    bounds
        The outcome's limits.
    clip
        A share of the distance between the bounds.

    Returns
    -------
    Fluctuation
        Epsilon, and the updated predictions.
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
