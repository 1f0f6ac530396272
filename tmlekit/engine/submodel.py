"""The path along which a link moves predictions, and the point on it where sum(w H (y - Q)) = 0."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from math import copysign, inf, isfinite, nextafter
from typing import Literal, Protocol, cast

import numpy as np

from tmlekit._base.arrays import Bounds, Floats
from tmlekit._base.errors import OptionError, PluginError
from tmlekit.data.sample import Sample
from tmlekit.plugin.describing import name_of

Status = Literal["converged", "no finite root", "zero clever covariate", "not converged"]

TOLERANCE = 1e-12  # of the score, relative to the total size of its terms
MOST_ITERATIONS = 200
LARGEST_AUTO_CLIP = 5e-4


class Link(Protocol):
    """An increasing map between a mean and the scale on which it is fluctuated.

    Its domain is the open interval of means that it can map: the outcome's bounds if it is ``bounded``, and otherwise
    the limits of ``inverse``, such as (0, inf) for the log. The core clips initial predictions into the domain.
    """

    @property
    def bounded(self) -> bool:
        """Whether means stay inside the outcome's bounds."""

    def forward(self, mean: Floats, bounds: Bounds) -> Floats:
        """The means on the link's scale, where each mean inside the domain is a finite number.

        Parameters
        ----------
        mean
            Predictions, in the outcome's units.
        bounds
            The outcome's limits.
        """

    def inverse(self, linear: Floats, bounds: Bounds) -> Floats:
        """The mean. At plus and minus infinity, its limits.

        Parameters
        ----------
        linear
            Values on the link's scale.
        bounds
            The outcome's limits.
        """


@dataclass(frozen=True)
class Submodel:
    """Q(epsilon) = inverse(forward(Q) + epsilon H), for one link and range."""

    link: Link
    """The scale of the update."""
    bounds: Bounds
    """The outcome's limits."""
    clip: float
    """How far initial predictions stay inside the link's domain, as a share of the outcome's range."""

    def __post_init__(self) -> None:
        (low, high), (lowest, highest) = self.bounds, self.domain
        slack = 1e-6 * (high - low)  # a link that guards against underflow stops just short of its limit
        if low < lowest - slack or high > highest + slack:
            raise OptionError(
                f"The link {name_of(self.link)} gives only means between {lowest:g} and {highest:g}, but the outcome "
                f"ranges from {low:g} to {high:g}. Use the logistic or identity link."
            )

    @property
    def is_bounded(self) -> bool:
        """Whether the link keeps means inside the outcome's bounds."""
        return getattr(self.link, "bounded", True)

    @cached_property
    def domain(self) -> Bounds:
        """The open interval of means that the link can map."""
        if self.is_bounded:
            return self.bounds
        with np.errstate(all="ignore"):
            lowest, highest = self.link.inverse(np.array([-inf, inf]), self.bounds)
        return float(lowest), float(highest)

    @property
    def clips(self) -> bool:
        """Whether the domain has an end, from which initial predictions are kept away."""
        return any(map(isfinite, self.domain))

    def clipped(self, initial: Floats) -> Floats:
        """The predictions, at least ``clip`` times the outcome's range inside the domain.

        Parameters
        ----------
        initial
            Predictions.
        """
        if not self.clips:
            return initial
        low, high = self.domain
        margin = (self.clip or 1e-100) * (self.bounds[1] - self.bounds[0])
        # The neighbouring floats keep a tiny margin from rounding away.
        inner = max(low + margin, nextafter(low, high)), min(high - margin, nextafter(high, low))
        return np.minimum(np.maximum(initial, inner[0]), inner[1])

    def offset(self, initial: Floats) -> Floats:
        """Clipped predictions, on the link's scale.

        Parameters
        ----------
        initial
            Predictions.
        """
        offset = np.asarray(self.link.forward(self.clipped(initial), self.bounds), dtype=float)
        if offset.shape != initial.shape or not isfinite(offset.sum()):
            raise PluginError(f"The link {name_of(self.link)} must map each mean in its domain to a finite number.")
        return offset

    def mean(self, offset: Floats, epsilon: float, clever: Floats | float) -> Floats:
        """The predictions at one point of the path.

        Parameters
        ----------
        offset
            From ``offset``.
        epsilon
            The point, which may be infinite.
        clever
            The direction H.
        """
        shift = epsilon * clever if isfinite(epsilon) else np.where(clever, np.copysign(inf, clever) * epsilon, 0.0)
        return self.link.inverse(offset + shift, self.bounds)

    def checked_mean(self, offset: Floats, epsilon: float, clever: Floats | float) -> Floats:
        """The same as ``mean``, but a link that gives no finite values is an error.

        Parameters
        ----------
        offset, epsilon, clever
            As for ``mean``.
        """
        mean = np.asarray(self.mean(offset, epsilon, clever), dtype=float)
        if mean.shape != offset.shape or not isfinite(mean.sum()):
            raise PluginError(f"The link {name_of(self.link)} must map each number to a finite mean.")
        return mean

    def fluctuate(
        self, initial: Floats, clever: Floats | float, target: Floats, weights: Floats
    ) -> tuple[Floats, Root]:
        """Move predictions along the submodel until sum(weights clever (target - Q)) = 0.

        Parameters
        ----------
        initial
            The predictions Q, of shape (branches, rows).
        clever
            The covariate H that each prediction moves along: a number, or that shape. With one more axis at the
            front, there is an epsilon and a score for each of its entries.
        target
            Shape (rows,): what the predictions are compared with.
        weights
            Shape (branches, rows): each prediction's weight in the score. It is 0 but for the treatment received.

        Returns
        -------
        tuple
            Every prediction, updated, and the ``Root``.
        """
        offset, (branch, row) = self.offset(initial), weights.nonzero()
        y, start, counted = target[row], offset[branch, row], weights[branch, row]
        if not isinstance(clever, np.ndarray):
            root = solve(self, y, start, clever, counted)
        elif clever.ndim == initial.ndim:
            root = solve(self, y, start, clever[branch, row], counted)
        else:
            epsilons, root = _solve_together(self, y, start, clever[:, branch, row], counted)
            return self.checked_mean(offset, 1.0, np.einsum("k,kbr->br", epsilons, clever)), root
        return self.checked_mean(offset, root.epsilon, clever), root

    def outside(self, predictions: Floats) -> int:
        """How many predictions lie outside the outcome's bounds.

        Parameters
        ----------
        predictions
            In the outcome's units.
        """
        low, high = self.bounds
        slack = 1e-12 * max(abs(low), abs(high))
        return int(np.count_nonzero((predictions < low - slack) | (predictions > high + slack)))


@dataclass(frozen=True)
class Root:
    """Where a targeting step ended."""

    epsilon: float
    """Infinite if there is no finite root; predictions are then the limit. Of a vector, its largest entry."""
    score: float
    """sum(w H (y - Q)) at epsilon."""
    status: Status
    """Whether the score was solved, and if not why."""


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


def _solve_together(
    submodel: Submodel, y: Floats, offset: Floats, clever: Floats, weights: Floats
) -> tuple[Floats, Root]:
    """Solve a score for each row of ``clever``, by Newton's method. ``solve`` finds the length of each step."""
    epsilons, status = np.zeros(len(clever)), "not converged"
    weighted, nudge = weights * clever, 1e-6 * (float(np.abs(offset).max(initial=0)) or 1.0)
    enough = None
    for _ in range(MOST_ITERATIONS // 4):
        current = offset + epsilons @ clever
        means = submodel.checked_mean(current, 0.0, 1.0)
        scores = weighted @ (y - means)
        if enough is None:
            enough = np.abs(weighted) @ (1e-10 * np.abs(y - means) + 4e-16 * np.abs(y))
        if (np.abs(scores) <= enough).all():
            status = "converged" if len(y) else "zero clever covariate"
            break
        slopes = (submodel.mean(current, nudge, 1.0) - means) / nudge
        curvature = (weighted * slopes) @ clever.T
        units = np.sqrt(curvature.diagonal()).clip(1e-150)
        direction = np.linalg.lstsq(curvature / np.outer(units, units), scores / units)[0] / units
        length = solve(submodel, y, current, direction @ clever, weights, 1e-4).epsilon
        # Plain steps finish what is within that search's tolerance, and approach a root that lies at infinity.
        epsilons += direction * (length if length and isfinite(length) else 1.0)
    largest = float(epsilons[np.abs(epsilons).argmax()])
    return epsilons, Root(largest, float(scores[np.abs(scores).argmax()]), cast(Status, status))


def auto_clip(sample: Sample) -> float:
    """Far closer to the bounds than the outcome usually is, so that a rare event or an outlier flattens nothing."""
    low, high = sample.outcome.bounds
    if sample.roles.survival:
        return min(LARGEST_AUTO_CLIP, 0.01 / sample.size)
    last = sample.steps[-1]
    return clip_for((last.outcome[last.observed] - low) / (high - low), sample.outcome.kind == "binary")


def clip_for(scaled: Floats, is_binary: bool) -> float:
    """The default ``prediction_clip`` of an outcome.

    Parameters
    ----------
    scaled
        Its observed values, as shares of its range.
    is_binary
        Whether it has two values.
    """
    mean = float(scaled.sum()) / len(scaled)
    typical = min(mean, 1 - mean)
    if not is_binary:
        distances = np.minimum(scaled, 1 - scaled)
        if len(inside := distances[distances > 0]):
            typical = min(typical, float(np.partition(inside, len(inside) // 2)[len(inside) // 2]))
    return min(LARGEST_AUTO_CLIP, 0.01 * typical)
