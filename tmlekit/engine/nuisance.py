"""What the fitted models predicted: all that a method needs of them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from tmlekit._base.arrays import Floats, Indices, Mask
from tmlekit._base.errors import TmlekitWarning
from tmlekit._base.findings import Finding, warnings_of
from tmlekit.data.design import Design
from tmlekit.data.sample import Sample
from tmlekit.estimands.plan import Plan
from tmlekit.learning.contract import LearnerReport, Predictor


@dataclass(frozen=True, eq=False)
class Selection:
    """What makes rows that were selected into the table stand for everybody. Arrays have shape (rows,)."""

    weights: Floats
    """1 over the chance of being in the table, given treatment and covariates. They multiply the sampling weights."""
    terms: Floats
    """What the row's own data add to its weight in a population, as a share of it. Their mean is 0."""


@dataclass(frozen=True, eq=False)
class Predictions:
    """Held-out predictions from one split into folds. Arrays have shape (branches, rows at risk) unless noted."""

    folds: Indices
    """Shape (rows,): the fold that holds each row out."""
    propensities: dict[int, Floats] = field(default_factory=dict)
    """By step, the chance g of each level: shape (levels, rows at risk)."""
    treatment_ratios: dict[tuple[int, int], Floats] = field(default_factory=dict)
    """By (policy, step), the policy's chance or density of each branch over the natural one."""
    observation: dict[tuple[int, int], Floats] = field(default_factory=dict)
    """By (policy, step), the chance of staying observed, if any row is lost."""
    outcomes: dict[tuple[int, int, int], Floats] = field(default_factory=dict)
    """By (policy, endpoint, step), the outcome regression Q."""
    endpoint_values: dict[int, Floats] = field(default_factory=dict)
    """By endpoint, if the models had to work it out: its value for each row at risk at its step."""
    own_observation: dict[tuple[int, int], Floats] = field(default_factory=dict)
    """By (policy, endpoint), the chance of being observed at the last step, if the endpoint has gaps of its own."""
    curved_confounding: dict[tuple[int, int], float] = field(default_factory=dict)
    """By (policy, endpoint), what ``StraightLines`` measured, where it can."""
    selection: Selection | None = None
    """Set by a layout whose rows are not a plain sample of the population."""
    population_ratio: Floats | None = None
    """Shape (rows,): with the sample's ``target_weights``, how much of the target a study's row with these covariates
    stands for. It multiplies the clever covariate, and the bound does not apply to it."""
    details: dict[str, Any] = field(default_factory=dict)
    """Plain data that plugins keep with the predictions, each under its own name."""
    reports: dict[str, LearnerReport] = field(default_factory=dict)
    """By model, what it wants the analyst to see."""
    models: dict[str, list[Predictor]] = field(default_factory=dict)
    """By model and fold, if they are kept."""

    def staying(self, policy: int, step: int, endpoint: int | None = None) -> Floats | None:
        """The chance of staying observed through a step; None if everybody does.

        Parameters
        ----------
        policy, step
            Their positions, from 0.
        endpoint
            The position of the endpoint that is measured at the end of the step, if any.
        """
        if endpoint is not None and (policy, endpoint) in self.own_observation:
            return self.own_observation[policy, endpoint]
        return self.observation.get((policy, step))


@dataclass(frozen=True, eq=False)
class CovariateSummaries:
    """What a saved result holds in place of the covariates."""

    fingerprint: str
    balance: pd.DataFrame
    overlap_profile: pd.DataFrame
    bounds: tuple[float, ...]  # the propensity bounds under which those tables hold


@dataclass(frozen=True, eq=False)
class Fit:
    """The models of one complete table, in one split into folds."""

    sample: Sample
    """Everything about the rows except their covariates."""
    plan: Plan
    """The means that are asked for."""
    predictions: Predictions
    """What the models predicted."""
    imputation: int = 0
    """Which of the completed tables it is of. Those of one table differ only in their split."""
    design: Design | None = None
    """The encoded covariates. A saved fit has none."""
    refit: Callable[[Floats], Fit] | None = None
    """Fits every model again with these row weights, in the same folds. A saved fit cannot."""
    without_covariates: Callable[[], Fit] | None = None
    """Fits models that see the treatment alone. A saved fit cannot."""
    saved: CovariateSummaries | None = None
    """Set if it was opened from a file."""

    def __repr__(self) -> str:
        return f"<Fit: rows={self.sample.size:,}, means={len(self.plan.means)}, imputation={self.imputation}>"


@dataclass(frozen=True, eq=False)
class Recorded:
    """The table before anything was imputed."""

    design: Design  # with its gaps marked
    has_treatment: Mask | None  # None if every row has


@dataclass(frozen=True, eq=False)
class Nuisance:
    """Every fitted model of an analysis, as predictions. Any method can start from it."""

    fits: tuple[Fit, ...]
    """One for each imputation and split."""
    settings: Mapping[str, Any]
    """The learners and folds, as plain data."""
    plugins: Mapping[str, str]
    """The version of each registered component."""
    descriptions: Mapping[str, str] = field(default_factory=dict)
    """Each learner in words, by what it models."""
    findings: tuple[Finding, ...] = ()
    """What was found amiss in the table."""
    alternative: Nuisance | None = None
    """The same analysis under the other assumption about gaps, if they are many."""
    versions: Mapping[str, str] | None = None
    """The software that fitted it, if it was opened from a file."""
    recorded: Recorded | None = None
    """The covariates as they were measured. A saved result has none."""
    saved_baseline: pd.DataFrame | None = None
    """What a saved result holds in their place."""
    defaults: Mapping[str, Any] = field(default_factory=dict)
    """Options of ``tk.Targeting`` that suit the design. Each applies unless the user sets it."""

    @property
    def warnings(self) -> tuple[TmlekitWarning, ...]:
        """The findings that are warnings, ready to be raised."""
        return warnings_of(self.findings)

    @property
    def sample(self) -> Sample:
        """The first fit's. The others differ from it only in what was imputed."""
        return self.fits[0].sample

    @property
    def plan(self) -> Plan:
        """The first fit's. The others have the same labels."""
        return self.fits[0].plan

    @property
    def imputations(self) -> int:
        """How many completed tables there are."""
        return self.fits[-1].imputation + 1

    @property
    def splits(self) -> int:
        """How many times each was split into folds."""
        return len(self.fits) // self.imputations

    def __repr__(self) -> str:
        return f"<Nuisance: rows={self.sample.size:,}, imputations={self.imputations}, splits={self.splits}>"
