"""The fitted curves of a projection."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from tmlekit._base.axes import axis, color, legend, null_line, plot_label
from tmlekit._base.errors import OptionError, UnknownLabelError, did_you_mean
from tmlekit._base.formats import number
from tmlekit.estimands.plan import Profile
from tmlekit.inference.freedom import combined_freedom
from tmlekit.inference.intervals import quantile, simultaneous_level
from tmlekit.results.record import Record

if TYPE_CHECKING:
    from matplotlib.axes import Axes

FEW_POINTS = 10  # these are drawn apart, and more as a curve


def fitted(result: Record, label: str | None, along: Any, simultaneous: bool) -> pd.DataFrame:
    """A projection's fit at the points of one profile, which index the frame."""
    label, profile = _find(result, label, along)
    inference, positions = result.inference, result.family(label)
    values = profile.terms @ inference.values[positions]
    covariance = profile.terms @ inference.covariance[np.ix_(positions, positions)] @ profile.terms.T
    level = result.confidence_level
    if simultaneous:
        level = simultaneous_level(covariance, level, result.options["seed"])
    errors = np.sqrt(covariance.diagonal().clip(0))
    freedom = combined_freedom(result.nuisance, inference, positions, profile.terms[:, None])
    margins = np.array([quantile(level, own) for own in freedom.tolist()]) * errors
    columns = {"estimate": values, "std_error": errors, "ci_lower": values - margins, "ci_upper": values + margins}
    points = pd.DataFrame(profile.points)
    others = [name for name in points if name != profile.along]
    return pd.DataFrame(columns, points.set_index([*others, profile.along]).index)


def plot(result: Record, ax: Axes | None, label: str | None, along: Any, simultaneous: bool) -> Axes:
    label, profile = _find(result, label, along)
    table = fitted(result, label, along, simultaneous)
    others = list(table.index.names[:-1])
    curves = list(table.groupby(others, sort=False)) if others else [((), table)]
    varying = [name for name in others if len(set(profile.points[str(name)])) > 1]
    fixed = [f"{name} = {_shown(profile.points[str(name)][0])}" for name in others if name not in varying]
    ax = axis(ax, profile.along + (f" (at {', '.join(fixed)})" if fixed else ""), label)
    for index, (key, curve) in enumerate(curves):
        name = ", ".join(f"{o} = {_shown(value)}" for o, value in zip(others, key, strict=True) if o in varying)
        x, low, high = curve.index.get_level_values(-1), curve["ci_lower"], curve["ci_upper"]
        if len(curve) > FEW_POINTS and x.dtype.kind == "f":
            ax.fill_between(x, low, high, color=color(index), alpha=0.16, linewidth=0)
            ax.plot(x, curve["estimate"], color=color(index), label=plot_label(name))
        else:
            places = np.arange(len(curve)) + 0.08 * (index - (len(curves) - 1) / 2)
            ax.vlines(places, low, high, color=color(index))
            ax.plot(places, curve["estimate"], "s", color=color(index), label=plot_label(name))
            ax.set_xticks(range(len(curve)), [plot_label(_shown(value), 16) for value in x])
            ax.set_xlim(-0.5, len(curve) - 0.5)
    null_line(ax, result.inference.plan.quantities[result.family(label)[0]].formula.null_value)
    return legend(ax) if varying else ax


def _shown(value: Any) -> str:
    return value if isinstance(value, str) else f"{value:g}" if value == round(value) else number(value, 3)


def _find(result: Record, label: str | None, along: Any) -> tuple[str, Profile]:
    projections = result.inference.plan.projections
    label = next(iter(projections), "") if label is None else label
    if label not in projections:
        hint = did_you_mean(label, projections) if projections else "Ask for one with tk.Projection."
        raise UnknownLabelError(f"The result has no projection{f' {label!r}' if label else ''}. {hint}")
    by_name = {profile.along: profile for profile in projections[label]}
    name = next(iter(by_name), "") if along is None else str(along)
    if name not in by_name:
        hint = did_you_mean(name, by_name) if by_name else ""
        raise OptionError(f"The formula of {label!r} has no covariate{f' {name!r}' if name else ''}. {hint}")
    return label, by_name[name]
