"""The contract of an imputer: what it is given, and what it gives back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

import numpy as np

from tmlekit._base.arrays import Floats, Indices, Mask, Name
from tmlekit._base.workers import Workers


@dataclass(frozen=True, eq=False)
class ImputationColumn:
    """One column that an imputer may use."""

    name: Name
    """Its name in the table, if it is a covariate or the treatment."""
    values: Floats
    """Shape (rows,): numbers, or positions in ``levels``, with NaN in gaps. Read it, never write to it."""
    role: Literal["covariate", "treatment", "outcome", "auxiliary"]
    """A covariate, the first treatment, the outcome, or anything else that is known of follow-up."""
    levels: tuple[Any, ...] | None = None
    """The labels, if it holds text."""
    applies: Mask | None = None
    """The rows that can have a value, if not all do. The others, such as those lost before it, hold NaN."""

    @property
    def gaps(self) -> Mask:
        """Where its values are missing."""
        return np.isnan(self.values)

    @property
    def wanted(self) -> Mask:
        """The gaps in rows that can have a value. What is drawn for any other gap is ignored."""
        return self.gaps if self.applies is None else self.gaps & self.applies


@dataclass(frozen=True, eq=False)
class ImputationTask:
    """A table with gaps, as numbers."""

    columns: tuple[ImputationColumn, ...]
    """All that is known of each row. The outcome may have gaps too, but those are left to the observation model."""
    to_fill: tuple[Name, ...]
    """The names of the covariates, and perhaps the treatment, whose gaps are to be filled."""
    count: int
    """How many imputations are wanted."""
    weights: Floats | None = None
    """Each row's sampling weight."""
    clusters: Indices | None = None
    """Each row's cluster, numbered from 0."""
    seed: int = 0
    """The source of all randomness."""
    workers: Workers = field(default_factory=Workers)
    """``workers.map`` runs the imputations side by side."""
    is_studied: Mask | None = None
    """Set if the other rows have only covariates. The imputer is then handed each part as a task of its own."""


class Imputer(Protocol):
    """A way to fill gaps. It never changes itself or its task.

    It may also have ``supports``, whose ``covariates`` are checked for misspellings, and a ``description``.
    """

    def impute(self, task: ImputationTask) -> Sequence[Mapping[Name, Floats]]:
        """Draw the missing values, given all else that is known of their rows.

        Parameters
        ----------
        task
            The columns, and how many imputations are wanted.

        Returns
        -------
        list of dict
            For each imputation, the whole of each column that was filled, by name. A covariate that is left out keeps
            its gaps, which the models see as the median with an indicator. To fill none, return an empty list.
        """
