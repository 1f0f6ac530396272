"""What the fitted models predicted: all that targeting needs of them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from tmlekit._base.arrays import Floats, Indices
from tmlekit.data.design import Design
from tmlekit.data.sample import Sample
from tmlekit.estimands.plan import Plan
from tmlekit.learning.contract import LearnerReport, Predictor


@dataclass(frozen=True, eq=False)
class Predictions:
    """Held-out predictions from one split into folds. Arrays have shape (branches, rows at risk) unless noted."""

    folds: Indices  # (rows,)
    propensities: dict[int, Floats] = field(default_factory=dict)  # by step: (levels, rows at risk)
    treatment_ratios: dict[tuple[int, int], Floats] = field(default_factory=dict)  # by (policy, step)
    observation: dict[tuple[int, int], Floats] = field(default_factory=dict)  # by (policy, step), if any row is lost
    outcomes: dict[tuple[int, int, int], Floats] = field(default_factory=dict)  # by (policy, horizon, step)
    reports: dict[str, LearnerReport] = field(default_factory=dict)  # by model
    models: dict[str, list[Predictor]] = field(default_factory=dict)  # by model and fold, if they are kept


@dataclass(frozen=True, eq=False)
class Nuisance:
    """Everything that targeting starts from. A saved one has no ``design`` and cannot ``refit``."""

    sample: Sample
    plan: Plan
    repeats: tuple[Predictions, ...]
    settings: Mapping[str, Any]  # the learners and folds, as plain data
    plugins: Mapping[str, str]
    design: Design | None = None
    refit: Callable[[Indices, Floats], Predictions] | None = None  # (folds, row weights)
