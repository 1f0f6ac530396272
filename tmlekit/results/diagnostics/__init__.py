"""The steps of the method and its diagnostics, as ``result.diagnostics``."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pandas as pd

from tmlekit._base.errors import OptionError
from tmlekit.results.comparisons import locate
from tmlekit.results.diagnostics import balance, estimates, measured, models, plots, robustness, steps, weights
from tmlekit.results.follow_up import at_risk
from tmlekit.results.html.page import html_fragment, html_table
from tmlekit.results.record import Record

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, repr=False)
class Diagnostics:
    """Tables and figures about one split into folds. Rows are known by their position in the table; steps count from 1.

    Each ``plot_`` method draws on ``ax``, or on a new figure, and returns the axis.
    """

    result: Record
    """What they are of."""
    repeat: int = 0
    """Which split, or imputation, from 0."""

    def for_repeat(self, repeat: int) -> Diagnostics:
        """The same for another split into folds, or another imputation.

        Parameters
        ----------
        repeat
            From 0.
        """
        if repeat not in range(count := len(self.result.nuisance.fits)):
            raise OptionError(f"There is no repeat {repeat!r}. They run from 0 to {count - 1}.")
        return Diagnostics(self.result, repeat)

    @property
    def folds(self) -> pd.Series[Any]:
        """The fold that holds each row out."""
        return pd.Series(self.result.nuisance.fits[self.repeat].predictions.folds, name="fold").rename_axis("row")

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

    @property
    def weights(self) -> pd.DataFrame:
        """For each mean and step: the weights' spread, the effective sample size, and how many rows lack overlap."""
        return weights.weights(self.result, self.repeat)

    @property
    def lacking_overlap(self) -> pd.DataFrame:
        """The rows with almost no chance of following a policy and being observed, the least likely first."""
        return weights.lacking_overlap(self.result, self.repeat)

    @property
    def overlap_profile(self) -> pd.DataFrame:
        """For each mean, the baseline covariates of the rows that lack overlap, beside those of the others."""
        return self._overlap_profile.copy()

    @property
    def balance(self) -> pd.DataFrame:
        """Each covariate's mean in the groups compared, and its standardised difference, before and after weighting."""
        return self._balance.copy()

    @property
    def baseline(self) -> pd.DataFrame:
        """The numbers of ``result.baseline_table()``: a row for each covariate, level and arm, from measured values."""
        return measured.measured(self.result)

    @property
    def risks(self) -> pd.DataFrame:
        """Each model's risk, beside that of predicting the mean. It is cross-validated unless ``folds=1``."""
        return models.risks(self.result, self.repeat)

    @property
    def calibration(self) -> pd.DataFrame:
        """For each model, the predicted and observed means in up to ten groups of rows, over all steps."""
        return models.calibration(self.result, self.repeat)

    def at_risk(self, times: Sequence[float] | None = None) -> pd.DataFrame:
        """In a survival analysis, how many rows follow each mean's policy and are still at risk.

        Parameters
        ----------
        times
            For a time to an event, when to count; by default at 0 and at each horizon.

        Returns
        -------
        pandas.DataFrame
            A row for each mean, and a column for each time.
        """
        return at_risk(self.result, times)

    def influential(self, label: str | None = None, count: int = 10) -> pd.DataFrame:
        """The rows whose removal would most change an estimate, to first order (on the log scale for ratios).

        Parameters
        ----------
        label
            The estimand, by default the first contrast.
        count
            How many rows.
        """
        return robustness.influential(self.result, self.repeat, label, count)

    def stability(
        self,
        *,
        bounds: Sequence[float] = robustness.BOUNDS,
        clips: Sequence[float] = robustness.CLIPS,
        links: Sequence[Any] | None = None,
        variance: Any = None,
    ) -> pd.DataFrame:
        """The estimates as run, and with one setting changed at a time. No learner is refitted.

        Parameters
        ----------
        bounds
            Propensity bounds to try.
        clips
            Prediction clips to try.
        links
            Links to try; by default those that suit any outcome.
        variance
            For the changed settings; by default the result's own, if that is quick.
        """
        return robustness.stability(self.result, bounds, clips, links, variance)

    def plot_propensities(self, *, level: Any = None, step: int = 1, ax: Axes | None = None) -> Axes:
        """The density, in each arm, of the chance of a level: by default the first after the reference.

        Parameters
        ----------
        level
            The level of treatment.
        step
            From 1.
        ax
            Where to draw, by default a new figure.
        """
        return plots.propensities(self.result, self.repeat, ax, step, level)

    def plot_weights(self, *, step: int | None = None, ax: Axes | None = None) -> Axes:
        """The cumulative weights of each mean, by default at the last step.

        Parameters
        ----------
        step
            From 1.
        ax
            Where to draw, by default a new figure.
        """
        return plots.weights(self.result, self.repeat, ax, step)

    def plot_balance(
        self, comparison: str | None = None, *, step: int | None = None, most: int = 25, ax: Axes | None = None
    ) -> Axes:
        """A Love plot of the ``most`` least balanced terms, by default for the first comparison in ``balance``.

        Parameters
        ----------
        comparison
            As in ``balance``.
        step
            From 1.
        most
            How many terms to show.
        ax
            Where to draw, by default a new figure.
        """
        return plots.balance(self._balance, ax, comparison, step, most)

    def plot_calibration(self, model: str = "outcome", *, ax: Axes | None = None) -> Axes:
        """Observed against predicted means, for a model in ``calibration``.

        Parameters
        ----------
        model
            Its name.
        ax
            Where to draw, by default a new figure.
        """
        return plots.calibration(self.calibration, ax, model)

    def plot_learners(self, *, ax: Axes | None = None) -> Axes:
        """The weight of each candidate in each stack.

        Parameters
        ----------
        ax
            Where to draw, by default a new figure.
        """
        return plots.learners(self.learners, ax)

    def plot_predictions(self, *, ax: Axes | None = None) -> Axes:
        """The range and middle half of the predictions before and after targeting, against the outcome's bounds.

        Parameters
        ----------
        ax
            Where to draw, by default a new figure.
        """
        return plots.predictions(self.result, self.repeat, ax)

    def plot_influential(self, label: str | None = None, count: int = 10, *, ax: Axes | None = None) -> Axes:
        """The rows of ``influential``.

        Parameters
        ----------
        label
            The estimand, by default the first contrast.
        count
            How many rows.
        ax
            Where to draw, by default a new figure.
        """
        return plots.influential(self.influential(label, count), ax)

    def plot_stability(self, label: str | None = None, *, ax: Axes | None = None, **settings: Any) -> Axes:
        """An estimand's lines of ``stability(**settings)``.

        Parameters
        ----------
        label
            The estimand, by default the first contrast.
        ax
            Where to draw, by default a new figure.
        **settings
            Those of ``stability``.
        """
        label = locate(self.result, label)[1].label
        return estimates.stability(self.result, self.stability(**settings), ax, label)

    @cached_property
    def _balance(self) -> pd.DataFrame:
        return balance.balance(self.result, self.repeat)

    @cached_property
    def _overlap_profile(self) -> pd.DataFrame:
        return balance.overlap_profile(self.result, self.repeat)

    def _repr_html_(self) -> str:
        tables = {"Weights": self.weights, "Risks": self.risks, "Targeting": self.targeting, "Learners": self.learners}
        return html_fragment(*(html_table(table, name) for name, table in tables.items() if len(table)))

    def __repr__(self) -> str:
        tables = [
            table.to_string(index=False, float_format="{:.4g}".format)
            for table in (self.targeting, self.learners)
            if len(table)
        ]
        return "\n\n".join(tables)
