"""Figures of the diagnostics. Only that of the influential rows shows single rows."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from tmlekit._base.arrays import Floats
from tmlekit._base.axes import (
    GREY,
    INK,
    axis,
    bar_style,
    color,
    distinct_labels,
    legend,
    line_style,
    log_scale,
    null_line,
    plot_label,
    reference_line,
    row_axis,
)
from tmlekit._base.errors import DataError, OptionError, did_you_mean
from tmlekit.results.comparisons import policy_color
from tmlekit.results.diagnostics.weights import visits
from tmlekit.results.record import Record

if TYPE_CHECKING:
    from matplotlib.axes import Axes

BINS = 40
MOST_MEANS = 8
MOST_NAMED = 3
MOST_STEP_TICKS = 6
NOTABLE_SMD = 0.1
NO_BALANCE = "There is no balance to show: the analysis has no covariates, or reweights nobody."


def chosen(table: pd.DataFrame, column: str, value: Any) -> pd.DataFrame:
    """The rows with this value, or by default with the first."""
    known = table[column].unique().tolist()
    if value is not None and value not in known:
        raise OptionError(f"There is no {column} {value!r}. {did_you_mean(value, known)}")
    return table[table[column].isin([known[0] if value is None else value])]


def propensities(result: Record, repeat: int, ax: Axes | None, step: int, level: Any) -> Axes:
    sample, by_step = result.nuisance.fits[repeat].sample, result.nuisance.fits[repeat].predictions.propensities
    levels = sample.treatment.levels
    if levels is None or not by_step:
        raise DataError("No chance of treatment was modelled: it is a dose, or is left as it is. See the weights.")
    known = {sample.roles.number(position): position for position in sorted(by_step)}
    if step not in known:
        raise OptionError(f"No treatment is given at step {step!r}. The steps are {list(known)}.")
    at = known[step]
    code = 1 if level is None else int(sample.treatment.code(level))
    chances, name = by_step[at][code], sample.roles.steps[at].treatment
    weights = np.ones(len(chances)) if sample.weights is None else sample.weights[sample.steps[at].rows]
    ax = axis(ax, f"Estimated chance of {name} = {levels[code]}", "Density")
    # A rare arm's chances would otherwise all fall in the first bin.
    edges = np.linspace(0, min(1.0, 1.5 * chances.max()), BINS + 1)
    for index, arm in enumerate(levels):
        if (rows := (sample.received[at] == index) & (weights > 0)).any():
            _histogram(
                ax,
                np.histogram(chances[rows], edges, weights=weights[rows], density=True),
                color(index),
                plot_label(f"{name} = {arm}"),
                index,
            )
    ax.set_xlim(0, edges[-1])
    return legend(ax)


def weights(result: Record, repeat: int, ax: Axes | None, step: int | None) -> Axes:
    every = list(visits(result, repeat))
    roles = result.nuisance.sample.roles
    last = roles.number(len(roles.steps) - 1)
    if step is not None and step not in range(1, last + 1):
        raise OptionError(f"There is no step {step!r}. The steps run from 1 to {last}.")
    shown = [v for v in every if roles.number(v.step) == (step or last) and not roles.steps[v.step].interim]
    shown = shown[:MOST_MEANS]
    shades = {visit.mean: policy_color(result, visit.track.key.policy) for visit in shown}
    used = {visit.mean: np.log(ratios[ratios > 0]) for visit in shown if (ratios := visit.ratios).any()}
    ends = np.concatenate([[0.0], *used.values()])
    edges = np.linspace(ends.min() - 0.1, ends.max() + 0.1, BINS + 1)
    ax = axis(ax, "Weight" + (f" through step {step or last}" if last > 1 else ""), "Rows that follow the policy")
    for index, (label, (mean, logs)) in enumerate(zip(distinct_labels(used, 34), used.items(), strict=True)):
        _histogram(ax, (np.histogram(logs, edges)[0], np.exp(edges)), shades[mean], label, index)
    log_scale(ax, "x")
    return legend(ax)


def _histogram(ax: Axes, histogram: tuple[Any, Any], shade: str, label: str, index: int) -> None:
    ax.stairs(*histogram, fill=True, color=shade, alpha=0.18)
    ax.stairs(*histogram, color=shade, linewidth=1.4, linestyle=line_style(index), label=label)


def balance(table: pd.DataFrame, ax: Axes | None, comparison: str | None, step: int | None, most: int) -> Axes:
    if table.empty:
        raise DataError(NO_BALANCE)
    table = table[~table["interim"]] if "interim" in table else table
    table = chosen(chosen(table, "comparison", comparison), "step", step)
    sizes = table[["smd_before", "smd_after"]].abs().set_axis(table["covariate"])
    # The worst before weighting and the worst after it take turns, so that neither hides the other.
    ranks = sizes.fillna(0).rank(ascending=False, method="first") - [0, 0.5]
    worst = np.argsort(ranks.min(axis=1).to_numpy(), kind="stable")[:most]
    sizes = sizes.iloc[worst].sort_values("smd_after", ascending=False)
    ax, rows = row_axis(ax, "Absolute standardised difference", sizes.index), np.arange(len(sizes))
    # A covariate that separates the groups has an infinite difference: it is drawn at the edge.
    finite = sizes.to_numpy()[np.isfinite(sizes.to_numpy())]
    edge = 1.08 * finite.max(initial=1.0 if finite.size < sizes.size else NOTABLE_SMD)
    before, after = sizes.clip(upper=edge).to_numpy().T
    ax.plot(before, rows, "o", color=GREY, fillstyle="none", markersize=5, label="Before", clip_on=False)
    ax.plot(after, rows, "o", color=INK, markersize=5, label="After weighting", clip_on=False)
    reference_line(ax, NOTABLE_SMD)
    ax.set_xlim(0, edge)
    return legend(ax)


def balance_by_step(table: pd.DataFrame, name_of_step: Callable[[int], str], ax: Axes | None) -> Axes:
    sizes = table.assign(size=table["smd_after"].abs()).dropna(subset="size")
    sizes = sizes.assign(size=sizes["size"].clip(upper=sizes["size"][np.isfinite(sizes["size"])].max()))
    ax, steps = axis(ax, "", "Absolute difference after weighting"), sorted(set(sizes["step"]))
    ax.plot(sizes["step"], sizes["size"], "o", color=INK, alpha=0.45, markersize=4, markeredgewidth=0, clip_on=False)
    worst = sizes.sort_values("size", ascending=False).drop_duplicates("step").head(MOST_NAMED)
    for label, step, size in zip(distinct_labels(worst["covariate"], 18), worst["step"], worst["size"], strict=True):
        ax.annotate(label, (step, size), (0, 5), textcoords="offset points", ha="center", fontsize=8)
    ticks = steps[:: -(-len(steps) // MOST_STEP_TICKS)]
    ax.set_xticks(ticks, distinct_labels(map(name_of_step, ticks), 11))
    ax.set_ylim(0, 1.15 * max(sizes["size"].max(), NOTABLE_SMD))
    ax.margins(x=0.12)
    null_line(ax, NOTABLE_SMD)
    return ax


def calibration(table: pd.DataFrame, ax: Axes | None, model: str) -> Axes:
    table = chosen(table, "model", model)
    ax = axis(ax, f"Predicted by the model: {model}", "Observed")
    ends = [table[["predicted", "observed"]].min().min(), table[["predicted", "observed"]].max().max()]
    ax.plot(ends, ends, color=GREY, linewidth=1, linestyle="--")
    ax.errorbar(table["predicted"], table["observed"], 2 * table["std_error"], fmt="o", color=INK, markersize=5)
    return ax


def learners(table: pd.DataFrame, ax: Axes | None, most: int = 24) -> Axes:
    if "weight" not in table or (table := table.dropna(subset="weight")).empty:
        raise DataError("No model is a stack, so there are no weights of candidates to show.")
    shares = table.pivot_table("weight", "model", "learner", sort=False, fill_value=0).head(most)
    ax, left = row_axis(ax, "Weight in the stack", shares.index), np.zeros(len(shares))
    for index, (learner, share) in enumerate(shares.items()):
        ax.barh(
            range(len(shares)), share, 0.62, left, color=color(index), label=plot_label(learner, 36), **bar_style(index)
        )
        left = left + share.to_numpy()
    ax.set_xlim(0, 1)
    return legend(ax)


def predictions(result: Record, repeat: int, ax: Axes | None, with_bounds: bool = True) -> Axes:
    targeted, sample = result.inference.repeats[repeat], result.nuisance.sample
    pairs = sorted(zip(targeted.tracks, targeted.means, strict=True), key=lambda pair: pair[0].key.endpoint)
    latest = {result.inference.plan.mean_label(track.key): (track, mean) for track, mean in pairs}
    shown = list(latest.items())[:MOST_MEANS]
    predicted = "risk" if sample.roles.survival else sample.roles.steps[-1].outcome
    ax = row_axis(ax, f"Predicted {predicted}", [label for label, _ in shown])
    for row, (_, (track, mean)) in enumerate(shown):
        given = np.broadcast_to(track.stages[0].assignment.probabilities > 0, track.initial[0].shape)
        given = given & (track.population > 0)
        _spread(ax, track.initial[0][given], row - 0.17, GREY, None if row else "Initial (above), and targeted")
        if mean.roots:
            _spread(ax, mean.predictions[0][given], row + 0.17, policy_color(result, track.key.policy), None)
    if with_bounds:
        reference_line(ax, sample.outcome.bounds[0], "Bounds")
        reference_line(ax, sample.outcome.bounds[1])
    return legend(ax)


def _spread(ax: Axes, values: Floats, row: float, shade: str, label: str | None) -> None:
    low, lower, upper, high = np.quantile(values, [0, 0.25, 0.75, 1])
    ax.plot([low, high], [row, row], color=shade, linewidth=1, marker="|", markersize=5)
    ax.plot([lower, upper], [row, row], color=shade, linewidth=5, solid_capstyle="butt", label=label)


def influential(table: pd.DataFrame, ax: Axes | None) -> Axes:
    ax = row_axis(ax, "Change if dropped, in standard errors", [f"row {row}" for row in table.index])
    ax.barh(range(len(table)), table["in_std_errors"], 0.6, color=INK)
    reference_line(ax, 0)
    return ax
