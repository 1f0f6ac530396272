"""A table as the engine works on it: everything about the rows except their covariates."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from tmlekit._base.arrays import Floats, Indices, Mask, Name
from tmlekit.data.endpoints import Endpoint
from tmlekit.data.event_times import EventTimes
from tmlekit.data.followup import FollowUp
from tmlekit.data.outcome import Outcome
from tmlekit.data.roles import Roles
from tmlekit.data.statuses import Ending
from tmlekit.data.treatment import Treatment


@dataclass(frozen=True)
class GapsByDesign:
    """The gaps of a covariate that lie in groups of rows in which it is never recorded."""

    name: Name
    count: int
    by: tuple[Name, ...]
    """The columns whose values define those groups."""


@dataclass(frozen=True, eq=False)
class Sample:
    """Everything about the rows except their covariates."""

    roles: Roles
    """Which column is which."""
    outcome: Outcome
    """Its kind and bounds."""
    treatment: Treatment
    """Its levels."""
    steps: tuple[FollowUp, ...]
    """By step: who is at risk, who stays observed, and whose outcome is settled."""
    received: tuple[Floats | None, ...]
    """By step, for the rows at risk: doses, or positions in the levels."""
    weights: Floats | None
    """Sampling weights, scaled to a mean of one."""
    clusters: Indices | None
    """Each row's cluster, numbered from 0."""
    given_folds: Indices | None
    """Each row's fold, if the user chose them."""
    gaps: tuple[tuple[Name, int], ...]
    """How many values of each covariate were filled and marked."""
    event: Any = None
    """As the user gave it, for the report."""
    history: int | None = None
    """How many earlier steps the models see, as the user gave it."""
    strata: Indices | None = None
    """Each row's stratum in a survey's design, numbered from 0."""
    endpoints: tuple[Endpoint, ...] = ()
    """The outcomes whose means can be asked for."""
    summarised: tuple[Name, ...] = ()
    """The covariates that the models see only through summaries of each level."""
    imputed: tuple[tuple[Name, int], ...] = ()
    """How many values of each column were drawn by the imputer."""
    splits_clusters: bool = False
    """The models have an effect for each cluster, so every fold needs rows of each."""
    times: EventTimes | None = None
    """When and how each row's follow-up ended, if that is known in continuous time."""
    pooled: bool | Literal["auto"] = False
    """Whether the steps share their models of treatment and loss."""
    by_design: tuple[GapsByDesign, ...] = ()
    """Those of the ``gaps`` that no imputer is asked to fill."""
    details: Mapping[str, Any] = field(default_factory=dict)
    """Plain data and arrays that layouts keep with the rows, each under its own name. A saved result holds them."""
    target_weights: Floats | None = None
    """Set if means are taken over rows that were not studied: each such row's weight there, and 0 for the study's. They
    have only covariates. Their sampling weight is 0, and their treatment and follow-up are stand-ins."""
    source: Sample | None = None
    """Set by ``at``: the sample with the analysis's own outcome."""

    def at(self, endpoint: Endpoint) -> Sample:
        """The same rows, with an endpoint's own values as their outcome if it has any.

        Parameters
        ----------
        endpoint
            One of a plan's.
        """
        whole = self.whole
        if endpoint.follow_up is None or endpoint.outcome is None:
            return whole
        *earlier, last = whole.roles.steps
        roles = replace(whole.roles, steps=(*earlier, replace(last, outcome=endpoint.measure)), survival=False)
        steps = (*whole.steps[:-1], endpoint.follow_up)
        return replace(whole, roles=roles, outcome=endpoint.outcome, steps=steps, event=None, times=None, source=whole)

    @property
    def whole(self) -> Sample:
        """The same rows, with the analysis's own outcome."""
        return self.source or self

    @property
    def size(self) -> int:
        """The number of rows."""
        return len(self.steps[0].rows)

    @property
    def is_studied(self) -> Mask:
        """Which rows have a treatment and a follow-up of their own: all but those of ``target_weights``."""
        return np.ones(self.size, dtype=bool) if self.target_weights is None else self.target_weights == 0

    @property
    def study_size(self) -> int:
        """The number of those rows."""
        return self.size if self.target_weights is None else int(self.is_studied.sum())

    @property
    def fold_groups(self) -> Indices | None:
        """The groups of rows that must share a fold."""
        return None if self.splits_clusters else self.clusters

    @property
    def unexplained_gaps(self) -> list[tuple[Name, int]]:
        """How many values of each covariate were filled and marked, though not blank by design."""
        explained = {gaps.name: gaps.count for gaps in self.by_design}
        return [(name, left) for name, count in self.gaps if (left := count - explained.get(name, 0))]

    @property
    def lost(self) -> int:
        """How many rows have a missing outcome or were lost to follow-up."""
        if self.times is not None:
            return int(self.times.ended_by(self.endpoints[-1].horizon, Ending.LOST)[self.is_studied].sum())
        return sum(int(self.is_studied[step.rows[~step.observed]].sum()) for step in self.steps)

    def __repr__(self) -> str:
        return f"<Sample: rows={self.size:,}, steps={len(self.steps)}, lost={self.lost:,}>"
