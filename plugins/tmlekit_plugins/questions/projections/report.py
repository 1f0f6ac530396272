"""The fitted curves of a projection, as a table, a figure and a section."""

from __future__ import annotations

from math import isnan
from typing import TYPE_CHECKING, Any

import pandas as pd

import tmlekit as tk

from . import NAME
from .estimand import Profile

if TYPE_CHECKING:
    from matplotlib.axes import Axes

FEW_POINTS = 10  # these are drawn apart, and more as a curve
MOST_FIGURES = 4  # for one projection


def fitted(result: tk.Record, label: str | None, along: Any, simultaneous: bool) -> pd.DataFrame:
    """A projection's fit at the points of one profile, which index the frame."""
    label, profile = _find(result, label, along)
    points = pd.DataFrame(profile["points"])
    others = [name for name in points if name != profile["along"]]
    table = result.combinations(label, profile["terms"], simultaneous=simultaneous)
    return table.set_axis(points.set_index([*others, profile["along"]]).index)


def plot(result: tk.Record, label: str | None, along: Any, simultaneous: bool, ax: Axes | None) -> Axes:
    """The same, drawn."""
    return tk.draw(_figure(result, *_find(result, label, along), simultaneous), ax)


def section(result: tk.Record) -> tk.Section:
    """A projection's coefficients mean little one by one, so its test and its curves stand for them."""
    projections = result.inference.plan.details_of(NAME)
    figures = [
        _figure(result, label, profile, simultaneous=True)
        for label, profiles in projections.items()
        for profile in profiles[:MOST_FIGURES]
    ]
    headline = [_test_in_words(result, label) for label in projections]
    return tk.Section("Effect modification", figures, headline, speaks_for=list(projections))


def _test_in_words(result: tk.Record, label: str) -> str:
    test = result.heterogeneity(label)
    if test.degrees_of_freedom == 0:
        return f"The projection {label} has only an intercept."
    along = tk.in_words([profile["along"] for profile in result.inference.plan.details_of(NAME)[label]])
    evidence = f"Test that every coefficient of {label} but the intercept is 0: p = {test.p_value:.3g}."
    if isnan(test.p_value):
        return f"It cannot be tested whether {label} varies with {along}."
    if test.p_value < 1 - result.confidence_level:
        return f"The data show that {label} varies with {along}. {evidence} {_ends(result, label)}"
    return f"There is no clear evidence that {label} varies with {along}. {evidence}"


def _ends(result: tk.Record, label: str) -> str:
    """The lowest and highest fit along the first covariate."""
    fit = fitted(result, label, None, simultaneous=False)["estimate"].reset_index()
    unit = tk.unit_of(result, result.inference.plan.quantities[result.family(label)[0]].label)
    ends = []
    for _, point in fit.sort_values("estimate").iloc[[0, -1]].iterrows():
        where = ", ".join(f"{name} = {_shown(value)}" for name, value in point.drop("estimate").items())
        ends.append(f"{unit.amount(point['estimate'])} at {where}")
    return f"The fit runs from {ends[0]} to {ends[1]}."


def _figure(result: tk.Record, label: str, profile: Profile, simultaneous: bool) -> tk.SectionFigure:
    along, points = profile["along"], profile["points"]
    table = fitted(result, label, along, simultaneous)
    others = [name for name in points if name != along]
    varying = [name for name in others if len(set(points[name])) > 1]
    fixed = [f"{name} = {_shown(points[name][0])}" for name in others if name not in varying]
    is_curve = len(set(points[along])) > FEW_POINTS and not isinstance(points[along][0], str)
    series = []
    for key, curve in table.groupby(others, sort=False) if others else [((), table)]:
        name = ", ".join(f"{own} = {_shown(value)}" for own, value in zip(others, key, strict=True) if own in varying)
        at = curve.index.get_level_values(-1)
        series.append(tk.Series.of(curve.set_axis(at if is_curve else at.map(_shown)), name))
    intercept = result.inference.plan.quantities[result.family(label)[0]]
    when = ", at the last horizon" if result.nuisance.sample.roles.survival else ""
    return tk.SectionFigure(
        "curves" if is_curve else "intervals",
        series,
        f"The fit of {label} along {along}{when}. The band covers all of the fit at once.",
        at_label=f"{along} (at {', '.join(fixed)})" if fixed else along,
        value_label=label,
        unit_of=intercept.label,
        reference=intercept.formula.null_value,
    )


def _shown(value: Any) -> str:
    if isinstance(value, str):
        return value
    return f"{value:g}" if value == round(value) else tk.number(value, 3)


def _find(result: tk.Record, label: str | None, along: Any) -> tuple[str, Profile]:
    projections = result.inference.plan.details_of(NAME)
    label = next(iter(projections), "") if label is None else label
    if label not in projections:
        hint = tk.did_you_mean(label, projections) if projections else "Ask for one with tk.Projection."
        raise tk.UnknownLabelError(f"The result has no projection{f' {label!r}' if label else ''}. {hint}")
    by_name = {profile["along"]: profile for profile in projections[label]}
    name = next(iter(by_name), "") if along is None else str(along)
    if name not in by_name:
        hint = tk.did_you_mean(name, by_name) if by_name else ""
        raise tk.OptionError(f"The formula of {label!r} has no covariate{f' {name!r}' if name else ''}. {hint}")
    return label, by_name[name]
