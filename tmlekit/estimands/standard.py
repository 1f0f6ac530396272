"""Estimands: means under policies, and smooth functions of them. A bare policy stands for its mean."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from tmlekit._base.arrays import Name
from tmlekit.estimands.policies import Policy


@dataclass(frozen=True)
class Mean:
    """E[Y(policy)]; for survival, the risk of the event by each horizon."""

    policy: Policy
    _: KW_ONLY
    treated_with: Any = None  # only among those who received this level
    subgroup: Mapping[Name, Any] | None = None  # only among those with these values of baseline covariates


@dataclass(frozen=True)
class RestrictedMean:
    """Mean time free of the event up to each horizon h: the sum over t <= h of (time t - time t-1) (1 - risk t-1)."""

    policy: Policy
    _: KW_ONLY
    times: Sequence[float] | None = None  # when each step ends; 1, 2, 3, ... by default


@dataclass(frozen=True)
class Contrast:
    first: Estimand | Policy
    second: Estimand | Policy


class Difference(Contrast):
    """first - second."""


class Ratio(Contrast):
    """first / second, with its standard error on the log scale."""


class OddsRatio(Contrast):
    """The odds of the first over the odds of the second, with its standard error on the log scale."""


@dataclass(frozen=True)
class Function:
    """A smooth ``function(*estimates)`` of other estimands, with its standard error by the delta method."""

    function: Callable[..., float]
    of: Sequence[Estimand | Policy]


@dataclass(frozen=True)
class Subgroups:
    """An estimand within each value of a baseline covariate. ``result.heterogeneity`` tests whether they differ."""

    by: Name
    estimand: Estimand | str = "ate"


Estimand = Mean | RestrictedMean | Contrast | Function
