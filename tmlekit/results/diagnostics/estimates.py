"""Figures of estimates with their intervals."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import pandas as pd

from tmlekit._base.axes import (
    INK,
    axis,
    color,
    distinct_labels,
    interval_bars,
    legend,
    line_style,
    log_scale,
    marker,
    null_line,
    reference_line,
    row_axis,
)
from tmlekit._base.disclosure import FEWEST_PEOPLE, is_few
from tmlekit._base.errors import OptionError
from tmlekit.results.comparisons import locate, policy_color
from tmlekit.results.follow_up import at_risk
from tmlekit.results.record import Record
from tmlekit.results.units import is_time, unit_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_AT_RISK_ROWS = 6
MOST_TICKS = 7
ROW_POINTS = 13

Labels = str | Sequence[str] | None


def by_scale(result: Record, labels: Iterable[str]) -> list[list[str]]:
    """Estimands grouped so that each group can share an axis: differences, ratios, means, and so on."""
    groups: dict[tuple[object, ...], list[str]] = {}
    for label in labels:
        formula = locate(result, label)[1].formula
        own_units = label if formula.operation == "function" else None
        kind = formula.operation == "quotient", type(formula.inversion)  # rates, quantiles and shares lie apart
        scale = formula.null_value, is_time(result, formula), unit_of(result, formula)
        groups.setdefault((scale, own_units, kind), []).append(label)
    return list(groups.values())


def forest(result: Record, ax: Axes | None, labels: Labels) -> Axes:
    labels = _on_one_scale(result, labels, _beside_first(result, locate(result, None)[1].label))
    rows = [(result[label].estimate, *result[label].ci) for label in labels]
    table = pd.DataFrame(rows, labels, ["estimate", "ci_lower", "ci_upper"])
    return _intervals(result, ax, labels[0], table, shades=[_arm_color(result, label) or INK for label in labels])


def _arm_color(result: Record, label: str) -> str | None:
    """That of its policy, if an estimand is about just one."""
    plan = result.inference.plan
    policies = {plan.means[mean].policy for mean in locate(result, label)[1].formula.means()}
    return policy_color(result, policies.pop()) if len(policies) == 1 else None


def stability(result: Record, table: pd.DataFrame, ax: Axes | None, label: str) -> Axes:
    table = table[table["estimand"] == label]
    names = table["option"].str.split("_").str[-1] + " " + table["value"]
    ax = _intervals(result, ax, label, table.set_axis(names.str.strip()), f"{label}: estimate")
    ax.axvline(result[label].estimate, color=INK, linewidth=0.8, alpha=0.4)
    return ax


def curves(
    result: Record,
    ax: Axes | None,
    labels: Labels,
    simultaneous: bool,
    names: Mapping[Any, str] | None = None,
    include_rows: bool = True,
    with_at_risk: bool = True,
) -> Axes:
    plan, is_survival = result.inference.plan, result.nuisance.sample.roles.survival
    risks = [q.label for q in plan.quantities if q.formula.operation == "mean"] if is_survival else [*plan.curves][:1]
    if is_survival and not risks:
        risks = list(result.means or result)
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
    times = None if name else result.nuisance.sample.times
    xlabel = name or ("step" if result.nuisance.sample.roles.grid is None else "time")
    if times is not None:
        xlabel = times.unit or "time"
    ax = axis(ax, xlabel[:1].upper() + xlabel[1:], "Cumulative risk" if is_risk else "Estimate")
    shades = [None if name else _arm_color(result, label) for label in labels]
    if None in shades or len(set(shades)) < len(shades):
        # Curves that are not one for each arm take the colours that no arm has.
        arms = len(result.nuisance.sample.treatment.levels or ())
        shades = [INK, *(color(arms + index) for index in range(len(labels) - 1))]
    for index, (label, text, shade) in enumerate(zip(labels, distinct_labels(labels, 34), shades, strict=True)):
        curve = result.curve(label, simultaneous=simultaneous)
        formula = locate(result, points[index])[1].formula
        if times is not None and (formula.operation == "mean" or formula.is_difference_of_means):
            curve = curve.drop(columns="log_scale").reindex([0.0, *curve.index], fill_value=0)
        ax.fill_between(curve.index, curve["ci_lower"], curve["ci_upper"], color=shade, alpha=0.16, linewidth=0)
        style: dict[str, Any] = {"marker": marker(index), "markersize": 4, "linestyle": line_style(index)}
        ax.plot(curve.index, curve["estimate"], color=shade, label=text, **style)
    null_line(ax, null)
    if quantity.formula.log_scale:
        log_scale(ax, "y")
    if is_risk:
        ax.set_ylim(bottom=0)
    ax.locator_params(axis="x", integer=name is None and times is None)
    if name is None:
        table = _at_risk_by_tick(result)
        ax.set_xticks(table.columns)
        if with_at_risk:
            _numbers_at_risk(result, ax, table, labels, include_rows)
        if times is None and result.nuisance.sample.roles.grid is None:
            columns = [step.outcome for step in result.nuisance.sample.roles.steps if not step.interim]
            steps = [int(tick) for tick in ax.get_xticks()]
            ax.set_xticks(steps, distinct_labels(((names or {}).get(step, columns[step - 1]) for step in steps), 11))
            ax.set_xlabel("Horizon")
    return legend(ax)


def _at_risk_by_tick(result: Record) -> pd.DataFrame:
    from matplotlib.ticker import MaxNLocator

    sample = result.nuisance.sample
    if sample.times is None:
        table = at_risk(result)
        return table.iloc[:, :: -(-table.shape[1] // MOST_TICKS)]
    last = sample.endpoints[-1].horizon
    ticks = MaxNLocator(MOST_TICKS - 1, steps=[1, 2, 5, 10]).tick_values(0, last)
    return at_risk(result, [tick for tick in ticks if tick <= last * (1 + 1e-9)])


def _numbers_at_risk(result: Record, ax: Axes, table: pd.DataFrame, labels: list[str], include_rows: bool) -> None:
    """Under each tick, how many follow each policy that the curves are made of."""
    plan = result.inference.plan
    used = [plan.mean_label(plan.means[mean]) for label in labels for mean in locate(result, label)[1].formula.means()]
    table = table.loc[list(dict.fromkeys(used))[:MOST_AT_RISK_ROWS]]

    def write(text: str, time: float | None, line: int, **style: Any) -> None:
        """At a time, or else to the left of the axis."""
        style |= {"xycoords": ("axes fraction" if time is None else "data", "axes fraction"), "annotation_clip": False}
        offset = (-10 if time is None else 0, -40 - ROW_POINTS * line)
        align = "right" if time is None else "center"
        ax.annotate(text, (time or 0, 0), offset, textcoords="offset points", ha=align, fontsize=9, **style)

    write("At risk", None, 0, fontweight="bold")
    policies = {plan.mean_label(key): key.policy for key in plan.means}
    names = distinct_labels((str(mean).removeprefix("mean[").removesuffix("]") for mean in table.index), 16)
    for line, (name, (mean, counts)) in enumerate(zip(names, table.iterrows(), strict=True), start=1):
        shade = policy_color(result, policies[str(mean)])
        write(name, None, line, color=shade)
        for time, count in zip(table.columns.to_numpy(), counts, strict=True):
            write(f"<{FEWEST_PEOPLE}" if is_few(count) and not include_rows else f"{count:,}", time, line, color=shade)


def _beside_first(result: Record, label: str) -> list[str]:
    return next(group for group in by_scale(result, result) if label in group)


def _on_one_scale(result: Record, labels: Labels, default: list[str]) -> list[str]:
    labels = [labels] if isinstance(labels, str) else list(labels or default)
    if len({result[label].log_scale for label in labels}) > 1:
        raise OptionError("Ratios are drawn on a log scale, so they cannot share an axis with other estimands.")
    return labels


def _intervals(
    result: Record, ax: Axes | None, label: str, table: pd.DataFrame, name: str = "Estimate", shades: Any = INK
) -> Axes:
    quantity = locate(result, label)[1]
    ax = row_axis(ax, f"{name} and {100 * result.confidence_level:g}% interval", table.index)
    interval_bars(ax, range(len(table)), table["ci_lower"], table["ci_upper"], colors=shades, linewidth=1.6)
    ax.scatter(table["estimate"], range(len(table)), s=30, c=shades, marker="s")
    if (null := quantity.formula.null_value) is not None:
        reference_line(ax, null)
    ax.locator_params(axis="x", nbins=5)
    if quantity.formula.log_scale and table["ci_lower"].notna().any():
        log_scale(ax, "x")
    return ax
