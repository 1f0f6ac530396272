"""What the estimands have asked for, and the forms in which they answer."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from tmlekit.data.endpoints import Endpoint
from tmlekit.estimands.formulas import Formula
from tmlekit.estimands.plan import MeanKey, Population
from tmlekit.estimands.policies import Policy

HIDDEN_RISK = "risk"  # the measure of the endpoints that `by` adds


@dataclass(frozen=True)
class Family:
    """Formulas that belong together: one estimand in several subgroups or along a curve, or some coefficients."""

    formulas: Mapping[str, Formula]
    """By the text that follows the estimand's label, in square brackets."""
    axis: str | None = None
    """For a curve, what it runs along. ``result.curve`` then gives it. Without one, they are subgroups."""
    positions: Sequence[float] | None = None
    """For a curve, where each formula lies."""
    tested: Collection[str] | None = None
    """For coefficients, those that ``result.heterogeneity`` tests against 0. Otherwise it tests that all are equal."""
    details: Mapping[str, Any] = field(default_factory=dict)
    """Plain data to keep with the result, under the name of the plugin that will read it."""


# A dict's keys follow the estimand's label, each in square brackets.
Planned = Formula | Family | Mapping[str, "Planned"]


@dataclass(frozen=True, eq=False)
class Requests:
    """All that the estimands have asked for so far, each thing once."""

    endpoints: list[Endpoint]
    policies: list[Policy] = field(default_factory=list)
    populations: dict[Hashable, Population] = field(default_factory=dict)
    means: dict[MeanKey, int] = field(default_factory=dict)
    plugins: dict[str, str] = field(default_factory=dict)
    methods: dict[str, tuple[str, ...]] = field(default_factory=dict)
    shown: dict[tuple[Formula, str], int] = field(default_factory=dict)  # by formula and measure, a mean to name it
