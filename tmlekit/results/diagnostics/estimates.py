"""Figures of estimates with their intervals."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import pandas as pd

from tmlekit._base.axes import axis, color, legend, log_scale, null_line, plot_label, reference_line, row_axis
from tmlekit._base.errors import OptionError
from tmlekit.results.comparisons import locate
from tmlekit.results.record import Record

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Labels = str | Sequence[str] | None


def by_scale(result: Record, labels: Iterable[str]) -> list[list[str]]:
    """Estimands grouped so that each group can share an axis: differences, ratios, means, and so on."""
    groups: dict[tuple[object, ...], list[str]] = {}
    for label in labels:
        quantity = locate(result, label)[1]
        formula = quantity.formula
        is_time = any(part.constant for part in (formula, *formula.parts)) and not formula.log_scale
        own_units = label if formula.operation == "function" else None
        groups.setdefault((quantity.formula.null_value, is_time, own_units), []).append(label)
    return list(groups.values())


def forest(result: Record, ax: Axes | None, labels: Labels) -> Axes:
    labels = _on_one_scale(result, labels, _beside_first(result, locate(result, None)[1].label))
    rows = [(result[label].estimate, *result[label].ci) for label in labels]
    return _intervals(result, ax, labels[0], pd.DataFrame(rows, labels, ["estimate", "ci_lower", "ci_upper"]))


def stability(result: Record, table: pd.DataFrame, ax: Axes | None, label: str) -> Axes:
    table = table[table["estimand"] == label]
    names = table["option"].str.split("_").str[-1] + " " + table["value"]
    ax = _intervals(result, ax, label, table.set_axis(names.str.strip()), f"{label}: estimate")
    ax.axvline(result[label].estimate, color=color(0), linewidth=0.8, alpha=0.4)
    return ax


def curves(result: Record, ax: Axes | None, labels: Labels, simultaneous: bool) -> Axes:
    plan, is_survival = result.inference.plan, result.nuisance.sample.roles.survival
    risks = [q.label for q in plan.quantities if q.formula.operation == "mean"] if is_survival else [*plan.curves][:1]
    labels = [labels] if isinstance(labels, str) else list(labels or dict.fromkeys(risks))
    along = {plan.curves.get(label) for label in labels}
    if not labels or (None in along and not is_survival):
        raise OptionError("Only a survival analysis has curves, and an estimand over a list of values.")
    if len(along) > 1:
        raise OptionError("These curves run along different axes, so draw them apart.")
    points = [
        next((q.label for q in plan.quantities if q.family == name), name) if name in plan.curves else name
        for name in labels
    ]
    quantity, name = locate(result, _on_one_scale(result, points, [])[0])[1], along.pop()
    is_risk, null = name is None and quantity.formula.operation == "mean", quantity.formula.null_value
    ax = axis(ax, (name or "step").capitalize(), "Cumulative risk" if is_risk else "Estimate")
    for index, label in enumerate(labels):
        curve = result.curve(label, simultaneous=simultaneous)
        ax.fill_between(curve.index, curve["ci_lower"], curve["ci_upper"], color=color(index), alpha=0.16, linewidth=0)
        ax.plot(curve.index, curve["estimate"], marker="o", markersize=4, color=color(index), label=plot_label(label))
    null_line(ax, null)
    if quantity.formula.log_scale:
        log_scale(ax, "y")
    if is_risk:
        ax.set_ylim(bottom=0)
    ax.locator_params(axis="x", integer=name is None)
    return legend(ax)


def _beside_first(result: Record, label: str) -> list[str]:
    return next(group for group in by_scale(result, result) if label in group)


def _on_one_scale(result: Record, labels: Labels, default: list[str]) -> list[str]:
    labels = [labels] if isinstance(labels, str) else list(labels or default)
    if len({result[label].log_scale for label in labels}) > 1:
        raise OptionError("Ratios are drawn on a log scale, so they cannot share an axis with other estimands.")
    return labels


def _intervals(result: Record, ax: Axes | None, label: str, table: pd.DataFrame, name: str = "Estimate") -> Axes:
    quantity = locate(result, label)[1]
    ax = row_axis(ax, f"{name} and {100 * result.confidence_level:g}% interval", table.index)
    ax.hlines(range(len(table)), table["ci_lower"], table["ci_upper"], color=color(0), linewidth=1.6)
    ax.plot(table["estimate"], range(len(table)), "s", color=color(0), markersize=5.5)
    if (null := quantity.formula.null_value) is not None:
        reference_line(ax, null)
    ax.locator_params(axis="x", nbins=5)
    if quantity.formula.log_scale and table["ci_lower"].notna().any():
        log_scale(ax, "x")
    return ax
