"""The steps of the method and its diagnostics, as ``result.diagnostics``."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd

from tmlekit.diagnostics import steps

if TYPE_CHECKING:
    from tmlekit.result import Result


@dataclass(frozen=True, repr=False)
class Diagnostics:
    """Tables about one split into folds. Rows are known by their position in the table; steps count from 1."""

    result: Result
    repeat: int = 0

    def for_repeat(self, repeat: int) -> Diagnostics:
        return Diagnostics(self.result, repeat)

    @property
    def folds(self) -> pd.Series[Any]:
        """The fold that holds each row out."""
        return pd.Series(self.result.nuisance.repeats[self.repeat].folds, name="fold").rename_axis("row")

    @property
    def propensities(self) -> pd.DataFrame:
        """Each row's chance of each level of treatment, before any bound."""
        return steps.propensities(self.result, self.repeat)

    @property
    def predictions(self) -> pd.DataFrame:
        """For each mean, step and row: the initial and targeted predictions, and the clever covariate."""
        return steps.predictions(self.result, self.repeat)

    @property
    def targeting(self) -> pd.DataFrame:
        """For each mean and step: who follows the policy, their weights, the share bounded, and epsilon."""
        return steps.targeting(self.result, self.repeat)

    @property
    def influence(self) -> pd.DataFrame:
        """Each row's influence value for each estimand, in the outcome's units (the log scale for ratios)."""
        return steps.influence(self.result, self.repeat)

    @property
    def learners(self) -> pd.DataFrame:
        """Each stack's candidates, with their weights and cross-validated risks."""
        return steps.learners(self.result, self.repeat)

    def __repr__(self) -> str:
        tables = [
            table.to_string(index=False, float_format="{:.4g}".format)
            for table in (self.targeting, self.learners)
            if len(table)
        ]
        return "\n\n".join(tables)
