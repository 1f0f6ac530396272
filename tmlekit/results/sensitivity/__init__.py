"""Sensitivity to unmeasured confounding, as ``result.sensitivity``."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from math import isnan
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from tmlekit._base.axes import INK, axis, legend, log_scale, null_line
from tmlekit._base.errors import OptionError
from tmlekit.plugin.registry import get_registry
from tmlekit.results.comparisons import locate
from tmlekit.results.html.page import html_fragment, html_table
from tmlekit.results.record import Record
from tmlekit.results.sensitivity.evalues import EValue, e_value_of
from tmlekit.results.sensitivity.omitted import BiasBounds, RobustnessValue, omitted_variable, strength

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from tmlekit.questions import TippingPoint

POINTS = 41


@dataclass(frozen=True, repr=False)
class Sensitivity:
    """How much confounding would change a conclusion. ``label`` names an estimand: by default the first contrast."""

    result: Record
    """What is put to the test."""

    def e_value(self, label: str | None = None) -> EValue:
        """The risk ratio that a confounder needs, with both treatment and outcome, to explain the estimate away.

        Parameters
        ----------
        label
            The estimand, by default the first contrast.
        """
        return e_value_of(self.result, label)

    def bounds(self, label: str | None = None, *, cf_y: float, cf_d: float, rho: float = 1.0) -> BiasBounds:
        """The effect's range if omitted variables explain these shares of the residual outcome and of the weights.

        Parameters
        ----------
        label
            The estimand, by default the first contrast.
        cf_y
            The share of the outcome's residual variance that they explain.
        cf_d
            The share of the weights' variation that they explain.
        rho
            The correlation between their two effects, where 1 is the worst case.
        """
        return omitted_variable(self.result, label).bounds(strength(cf_y, cf_d, rho))

    def robustness_value(self, label: str | None = None, *, rho: float = 1.0, null: float = 0.0) -> RobustnessValue:
        """The least cf_y = cf_d at which the bounds, and their interval, reach ``null``.

        Parameters
        ----------
        label
            The estimand, by default the first contrast.
        rho
            The correlation between their two effects, where 1 is the worst case.
        null
            The value that means no effect.
        """
        return omitted_variable(self.result, label).robustness_value(rho, null)

    def causal_gap(self, label: str | None = None, gaps: Sequence[float] | None = None) -> pd.DataFrame:
        """The causal effect if the quantity estimated exceeds it by each gap; for a ratio, by each factor.

        Parameters
        ----------
        label
            The estimand, by default the first contrast.
        gaps
            The biases to try; by default a range that reaches no effect.
        """
        quantity = locate(self.result, label)[1]
        found = self.result[quantity.label]
        if isnan(found.std_error):
            raise OptionError(
                f"The causal gap needs an estimate that has an interval, and {quantity.label!r} has none."
            )
        ends = np.array([found.estimate, *found.ci])
        if gaps is None:
            if np.isinf(ends).any():
                raise OptionError(f"The interval of {quantity.label!r} is unbounded, whatever the causal gap.")
            working = np.log(ends) if found.log_scale else ends
            reach = 1.25 * (np.ptp(working) if quantity.formula.null_value is None else np.abs(working).max())
            sizes = (np.exp if found.log_scale else np.asarray)(np.linspace(-reach, reach, POINTS))
        else:
            sizes = np.array(gaps, dtype=float, ndmin=1)
        if found.log_scale and not (sizes > 0).all():
            raise OptionError("The gap of a ratio is a factor, so it must be above 0; 1 means no gap.")
        shifted = ends / sizes[:, None] if found.log_scale else ends - sizes[:, None]
        return pd.DataFrame(shifted, pd.Index(sizes, name="gap"), ["estimate", "ci_lower", "ci_upper"])

    def tipping_point(
        self, label: str | None = None, *, shifts: Sequence[float] | None = None, null: float | None = None
    ) -> TippingPoint:
        """How far the missing outcomes of each arm would have to be from their predictions to change the conclusion.

        Parameters
        ----------
        label
            The estimand, by default the first contrast.
        shifts
            Those to put in the table: in the outcome's units, or for an event as factors on the odds.
        null
            The value that the interval is to exclude, such as a margin; by default no effect.

        Returns
        -------
        TippingPoint
            With its ``points``, ``table``, ``sentence`` and ``plot``.
        """
        found: TippingPoint = get_registry().exported("tipping_point")(self.result, label, shifts, null)
        return found

    def to_frame(self) -> pd.DataFrame:
        """For each contrast, what brings the estimate and its interval to no effect. ``note`` explains any blank."""
        rows = []
        for label, found in self.result.estimates.items():
            if (null := locate(self.result, label)[1].formula.null_value) is None:
                continue
            row: dict[str, Any] = {"estimand": label, "gap": found.estimate, "gap_ci": np.clip(null, *found.ci)}
            notes = []
            try:
                e_values = self.e_value(label)
                row |= {"e_value": e_values.e_value, "e_value_ci": e_values.e_value_ci}
                notes += ["The E-value is approximate, from a standardised difference."] * e_values.approximate
            except OptionError as error:
                notes.append(str(error))
            try:
                row["robustness"], row["robustness_ci"] = self.robustness_value(label)
            except OptionError as error:
                notes.append(str(error))
            rows.append(row | {"note": " ".join(notes)})
        columns = ["estimand", "e_value", "e_value_ci", "robustness", "robustness_ci", "gap", "gap_ci", "note"]
        return pd.DataFrame(rows, columns=columns).set_index("estimand")

    def plot_causal_gap(self, label: str | None = None, *, ax: Axes | None = None) -> Axes:
        """The estimate and its interval against the causal gap.

        Parameters
        ----------
        label
            The estimand, by default the first contrast.
        ax
            Where to draw, by default a new figure.
        """
        quantity = locate(self.result, label)[1]
        curve, is_ratio = self.causal_gap(quantity.label), quantity.formula.log_scale
        ax = axis(ax, "Causal gap, as a factor" if is_ratio else "Causal gap", quantity.label)
        ax.plot(curve.index, curve["estimate"], color=INK, label="Estimate")
        if is_ratio:
            log_scale(ax, "x")
        return self._finish(ax, curve, quantity.label)

    def plot_bounds(self, label: str | None = None, *, rho: float = 1.0, ax: Axes | None = None) -> Axes:
        """The omitted-variable bounds and their interval, as cf_y = cf_d grows past the robustness value.

        Parameters
        ----------
        label
            The estimand, by default the first contrast.
        rho
            The correlation between their two effects, where 1 is the worst case.
        ax
            Where to draw, by default a new figure.
        """
        label = locate(self.result, label)[1].label
        model = omitted_variable(self.result, label)
        shares = np.linspace(0, np.clip(1.5 * model.robustness_value(rho, 0).estimate, 0.05, 0.9), POINTS)
        curve = pd.DataFrame([model.bounds(strength(share, share, rho)) for share in shares], 100 * shares)
        ax = axis(ax, "Strength of omitted variables (%)", label)
        ax.plot(curve.index, curve["lower"], color=INK, label="Bounds")
        ax.plot(curve.index, curve["upper"], color=INK)
        return self._finish(ax, curve, label)

    def _finish(self, ax: Axes, curve: pd.DataFrame, label: str) -> Axes:
        name, quantity = f"{100 * self.result.confidence_level:g}% interval", locate(self.result, label)[1]
        ax.fill_between(curve.index, curve["ci_lower"], curve["ci_upper"], color=INK, alpha=0.16, lw=0, label=name)
        null_line(ax, quantity.formula.null_value)
        if quantity.formula.log_scale:
            log_scale(ax, "y")
        ax.margins(x=0)
        return legend(ax)

    def __repr__(self) -> str:
        frame = self.to_frame()
        if frame.empty:
            return "No estimand is a contrast. For a mean, use causal_gap() or bounds()."
        notes = [f"{label}: {note}" for label, note in frame.pop("note").items() if note]
        return "\n".join([frame.to_string(float_format="{:.4g}".format, na_rep=""), *notes])

    def _repr_html_(self) -> str:
        return html_fragment(html_table(self.to_frame()))
