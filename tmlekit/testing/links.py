"""The promises of a link."""

import warnings
from collections.abc import Iterator

import numpy as np

from tmlekit._base.arrays import Bounds, Floats
from tmlekit._base.errors import TmlekitWarning
from tmlekit.engine.fluctuate import fluctuate
from tmlekit.engine.submodel import Link, Submodel
from tmlekit.testing.case import Subject, can_be_sent_to_a_worker, require

SHARES = np.array([1e-6, 1e-3, *np.linspace(0.02, 0.98, 49), 1 - 1e-3, 1 - 1e-6])


def _is_bounded(link: Link) -> bool:
    return getattr(link, "bounded", True)


def _ranges(link: Link) -> Iterator[tuple[Bounds, Floats]]:
    """Bounds, and rising means inside them. An unbounded link, such as the log, may need positive means."""
    for low, high in [(0.0, 1.0), (2.0, 394.0), *[(-50.0, 10.0)] * _is_bounded(link)]:
        yield (low, high), low + (high - low) * SHARES


def maps_invert(subject: Subject) -> None:
    """inverse(forward(mean)) gives back any mean inside the bounds, whatever they are.

    If forward() scales by (mean - low) / (high - low), inverse() must undo that too.
    """
    link = subject.component
    for bounds, means in _ranges(link):
        back = link.inverse(link.forward(means.copy(), bounds), bounds)
        require(np.shape(back) == means.shape, f"shape {np.shape(back)} from shape {means.shape}")
        errors = np.nan_to_num(np.abs(back - means), nan=np.inf) / (bounds[1] - bounds[0])
        worst = errors.argmax()
        require(errors[worst] < 1e-8, f"{means[worst]:.9g} came back as {back[worst]:.9g}, with bounds {bounds}")


def maps_increase(subject: Subject) -> None:
    """Both maps increase, so that the score has at most one root.

    Change the sign of a falling map. Keep inverse() from turning back for large arguments.
    """
    link = subject.component
    for bounds, means in _ranges(link):
        require((np.diff(link.forward(means, bounds)) > 0).all(), f"forward() does not rise over {bounds}")
        steps = np.diff(link.inverse(np.linspace(-40, 40, 801), bounds))
        require((steps >= -1e-12).all(), f"inverse() falls somewhere between -40 and 40, with bounds {bounds}")


def keeps_the_bounds(subject: Subject) -> None:
    """inverse() is never NaN, even at infinity, and if the link is `bounded` it stays inside the bounds.

    Use a form that is safe from overflow, such as scipy.special.expit; or set `bounded = False`.
    """
    link = subject.component
    linear = np.array([-np.inf, -1e300, -1e3, -40, -5, 0, 5, 40, 1e3, 1e300, np.inf])
    for (low, high), _ in _ranges(link):
        with np.errstate(all="ignore"):
            means = link.inverse(linear.copy(), (low, high))
        slack = 1e-12 * (high - low) if _is_bounded(link) else np.inf
        inside = (means >= low - slack) & (means <= high + slack)
        worst = inside.argmin()
        require(inside.all(), f"inverse({linear[worst]:g}) is {means[worst]:g}, with bounds {(low, high)}")


def maps_its_domain(subject: Subject) -> None:
    """forward() is finite for any prediction that the core has clipped into the link's domain.

    A link that is not `bounded` states its domain by the limits of inverse(): if forward() needs positive means,
    inverse(-inf) must be 0.
    """
    for (low, high), _ in _ranges(subject.component):
        submodel = Submodel(subject.component, (low, high), clip=1e-6)
        means = submodel.clipped(low + (high - low) * np.array([-10, -0.1, 0, 1, 1.1, 10]))
        with np.errstate(all="ignore"):
            finite = np.isfinite(subject.component.forward(means.copy(), (low, high)))
        require(finite.all(), f"forward({means[finite.argmin()]:g}) is not finite, in the domain {submodel.domain}")


def solves_the_score(subject: Subject) -> None:
    """One targeting step along it solves sum(w H (y - Q)) = 0.

    Make inverse() continuous, and let it reach every mean between the bounds.
    """
    rng = np.random.default_rng(0)
    for (low, high), _ in _ranges(subject.component):
        for level in (0.1, 0.9):
            y = low + (high - low) * rng.binomial(4, level, 200) / 4
            initial = low + (high - low) * rng.uniform(0.3, 0.7, 200)
            clever, weights = rng.uniform(1, 3, (2, 200))
            with warnings.catch_warnings(action="ignore", category=TmlekitWarning):
                step = fluctuate(y, initial, clever, weights, subject.component, (low, high))
            score = np.average(clever * (y - step.predictions), weights=weights) / (high - low)
            require(step.converged and abs(score) < 1e-9, f"status {step.status!r}, with a mean score of {score:.2g}")


def leaves_its_inputs_alone(subject: Subject) -> None:
    """Neither map writes to its argument, which the root-finder uses again.

    Work on a copy: `x = x - low`, not `x -= low`.
    """
    for bounds, means in _ranges(subject.component):
        for method, values in (("forward", means), ("inverse", np.linspace(-2, 2, 5))):
            given = values.copy()
            getattr(subject.component, method)(given, bounds)
            require(np.array_equal(given, values), f"{method}() changed its argument")


CHECKS = (
    maps_invert,
    maps_increase,
    keeps_the_bounds,
    maps_its_domain,
    solves_the_score,
    leaves_its_inputs_alone,
    can_be_sent_to_a_worker,
)
