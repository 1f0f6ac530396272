"""What ``TMLE.fit`` returns: a record, with its views at hand."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import TYPE_CHECKING, Any

from tmlekit._base.atomic import FilePath, replacing
from tmlekit._base.errors import TmlekitWarning
from tmlekit.plugin.registry import get_registry
from tmlekit.results import concluding
from tmlekit.results.record import Record
from tmlekit.results.summary import summary

# The other views are imported when they are first used, so that a fit starts quickly.
if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

    from tmlekit.questions import MarginTest
    from tmlekit.results.diagnostics import Diagnostics
    from tmlekit.results.sensitivity import Sensitivity


@dataclass(frozen=True, eq=False, repr=False)
class Result(Record):
    """Estimates with their intervals, and every step that led to them. ``result[label]`` is the last horizon.

    Examples
    --------
    >>> import tmlekit as tk
    >>> data = {"a": [0, 1] * 50, "y": [0, 1, 0, 1, 0, 1, 1, 1, 1, 0] * 10}  # risks of 0.4 and 0.8
    >>> estimator = tk.TMLE(outcome_learner="glm", propensity_learner="glm", folds=1)
    >>> result = estimator.fit(data, outcome="y", treatment="a", covariates=[], estimands=["ate", "rr"])
    >>> result.to_frame()["estimate"].round(2).to_dict()
    {'ate': 0.4, 'rr': 2.0}
    >>> low, high = result["rr"].ci
    >>> 1 < low < 2 < high
    True
    """

    @cached_property
    def diagnostics(self) -> Diagnostics:
        """The steps of the method, and checks of overlap, balance and fit."""
        from tmlekit.results.diagnostics import Diagnostics

        return Diagnostics(self)

    @property
    def sensitivity(self) -> Sensitivity:
        """How much unmeasured confounding would change a conclusion."""
        from tmlekit.results.sensitivity import Sensitivity

        return Sensitivity(self)

    def retarget(self, **changes: Any) -> Result:
        """The result under other options, from the same models. No learner is refitted.

        Parameters
        ----------
        **changes
            Options of ``tk.Targeting``: the method, link, fluctuation, bound, clip, variance or confidence level.

        Returns
        -------
        Result
            A new result. The options that are not named stay as they were.
        """
        return announced(*concluding.retarget(self, changes), stacklevel=3)

    def baseline_table(self, *, include_rows: bool = False) -> pd.DataFrame:
        """The baseline covariates in each arm, as text for a paper. ``tk.write_table`` writes it to a file.

        It describes only measured values, and counts the gaps. A column with a skewness beyond 1 gets its median.
        ``diagnostics.baseline`` has the same as numbers.

        Parameters
        ----------
        include_rows
            Also show what would reveal fewer than five people.

        Returns
        -------
        pandas.DataFrame
            A line for each covariate or level, with its standardised difference before and after weighting.
        """
        from tmlekit.results.tables.baseline import baseline_table

        return baseline_table(self, include_rows)

    def results_table(self, *, include_rows: bool = False) -> pd.DataFrame:
        """The estimates, as text for a paper. ``tk.write_table`` writes it to a file.

        Parameters
        ----------
        include_rows
            Also show counts of fewer than five people.

        Returns
        -------
        pandas.DataFrame
            For each estimand: the events and people in each arm, and the unadjusted and adjusted estimates.
        """
        from tmlekit.results.results_table import outcome_name, results_table

        return results_table({outcome_name(self): self}, include_rows)

    def margins(
        self, label: str | None = None, *, lower: float | None = None, upper: float | None = None
    ) -> MarginTest:
        """Test non-inferiority against one margin, or equivalence between two.

        Parameters
        ----------
        label
            The estimand; by default the first contrast.
        lower, upper
            The values that the estimand must be shown to lie above, and below. By default those of ``tk.Margins``.

        Returns
        -------
        MarginTest
            The one-sided p-values, and whether the claim ``is_shown``.
        """
        test: MarginTest = get_registry().exported("margin_test")(self, label, lower, upper)
        return test

    def plot_forest(self, labels: str | Sequence[str] | None = None, *, ax: Axes | None = None) -> Axes:
        """Draw estimates with their intervals.

        Parameters
        ----------
        labels
            The estimands; by default those on the scale of the first contrast.
        ax
            Where to draw; by default a new figure.
        """
        from tmlekit.results.diagnostics.estimates import forest

        return forest(self, ax, labels)

    def plot_curves(
        self, labels: str | Sequence[str] | None = None, *, simultaneous: bool = False, ax: Axes | None = None
    ) -> Axes:
        """Draw estimands at every horizon, or along their own axis, with their intervals.

        Parameters
        ----------
        labels
            The estimands; by default the risk under each policy, or else the first curve.
        simultaneous
            Shade a band that covers each whole curve.
        ax
            Where to draw; by default a new figure.
        """
        from tmlekit.results.diagnostics.estimates import curves

        return curves(self, ax, labels, simultaneous)

    def projection(self, label: str, along: Any = None, *, simultaneous: bool = False) -> pd.DataFrame:
        """A projection's fit, as one covariate of its formula runs over its range; for survival, at the last horizon.

        Another covariate takes each of its values if they are few, and otherwise its median or commonest level.

        Parameters
        ----------
        label
            What the ``tk.Projection`` was called.
        along
            The covariate; by default the formula's first.
        simultaneous
            Widen the intervals into a band that covers all the rows at once.

        Returns
        -------
        pandas.DataFrame
            The estimate and its interval, indexed by the formula's covariates.
        """
        table: pd.DataFrame = get_registry().exported("projection")(self, label, along, simultaneous)
        return table

    def working_model(self, label: str) -> pd.DataFrame:
        """A marginal structural model's fit, beside the means that it sums up.

        Parameters
        ----------
        label
            What the ``tk.MSM`` was called.

        Returns
        -------
        pandas.DataFrame
            For each policy and any horizon: its own ``estimate``, and the ``fitted`` mean with its interval.
        """
        table: pd.DataFrame = get_registry().exported("working_model")(self, label)
        return table

    def plot_projection(
        self, label: str | None = None, along: Any = None, *, simultaneous: bool = True, ax: Axes | None = None
    ) -> Axes:
        """Draw what ``projection`` gives, with its band.

        Parameters
        ----------
        label
            What the ``tk.Projection`` was called; by default the first.
        along
            The covariate on the horizontal axis; by default the formula's first.
        simultaneous
            Shade a band that covers all of the fit at once, and not only each point.
        ax
            Where to draw; by default a new figure.
        """
        drawn: Axes = get_registry().exported("plot_projection")(self, label, along, simultaneous, ax)
        return drawn

    def report(
        self,
        path: FilePath,
        *,
        title: str | None = None,
        include_rows: bool = False,
        simultaneous: bool = False,
        unit: str | None = None,
        names: Mapping[Any, str] | None = None,
    ) -> None:
        """Write one self-contained HTML file.

        Parameters
        ----------
        path
            The file to write.
        title
            By default it names the treatment and the outcome.
        include_rows
            Also show single rows, such as the most influential.
        simultaneous
            Give intervals that cover all estimands at once; for survival, each whole curve.
        unit
            The outcome's unit, such as "mmol/L". Risks are always in percent.
        names
            Your own words for policies, by their names, and for steps, by their numbers.
        """
        from tmlekit.results.report.results import report
        from tmlekit.results.report.wording import Wording

        with replacing(path) as file:
            file.write(
                report(Wording(self, include_rows, simultaneous, unit, names or {}), title).encode(errors="replace")
            )

    def save(self, path: FilePath) -> None:
        """Write a file for ``tk.load``. It holds each row's treatment, outcome and predictions.

        Parameters
        ----------
        path
            The file to write.
        """
        from tmlekit.results.storage.archive import save

        save(self, path)

    def _repr_html_(self) -> str:
        from tmlekit.results.report.results import notebook

        return notebook(self)

    def __repr__(self) -> str:
        return summary(self)


def announced(record: Record, found: Iterable[TmlekitWarning] = (), stacklevel: int = 1) -> Result:
    """A record as a result, after raising its warnings."""
    for caution in found:
        warnings.warn(caution, stacklevel=stacklevel)
    values = {field.name: getattr(record, field.name) for field in fields(Record)}
    if record.alternative is not None:
        values["alternative"] = announced(record.alternative)
    return Result(**values)
