"""What a set of rows is about. It is stored with them, so that they can be read without the study that made them."""

from __future__ import annotations

import platform
import re
from dataclasses import dataclass, field

import tmlekit as tk

Plain = bool | int | float | str | None


@dataclass(frozen=True, eq=False)
class Configuration:
    """One estimator, on one scenario at one size."""

    id: str
    """A digest of everything that decides the rows."""
    scenario: str
    size: int
    estimator: str
    draws: str = ""
    """A digest of what decides the tables. Rows are paired only if they share it."""
    seed: int | None = None
    parameters: dict[str, Plain] = field(default_factory=dict)
    truth: dict[str, float] = field(default_factory=dict)
    """By estimand, in the order in which they are shown."""
    truth_mcse: dict[str, float] = field(default_factory=dict)
    ratios: list[str] = field(default_factory=list)
    """The estimands that are judged on the log scale."""
    confidence_level: float = 0.95
    outcome_model: str | None = None
    propensity_model: str | None = None
    method: str = ""
    options: str = ""
    tmlekit_version: str = ""
    software: str = ""

    @property
    def folder(self) -> str:
        return folder_prefix(self.scenario, self.size, self.estimator) + self.id


def folder_prefix(scenario: str, size: int, estimator: str) -> str:
    scenario, estimator = (re.sub(r"[^A-Za-z0-9]+", "_", name)[:40] for name in (scenario, estimator))
    return f"s-{scenario}-{size}-{estimator}-"


def software() -> str:
    """The versions of Python, the numerical libraries and every plugin."""
    entries, _ = tk.get_registry().search()
    plugins = {f"{entry.source.distribution} {entry.source.version}" for entry in entries if not entry.is_built_in}
    return ", ".join([f"Python {platform.python_version()}", *tk.library_versions(), *sorted(plugins)])
