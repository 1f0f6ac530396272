"""How conditional effects vary, in words and as a figure."""

from __future__ import annotations

import textwrap
from math import isnan
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
import pandas as pd

from tmlekit._base.arrays import Floats
from tmlekit._base.axes import GREY, axis, color
from tmlekit._base.disclosure import withheld_lines
from tmlekit._base.errors import DataError
from tmlekit._base.formats import number
from tmlekit.results.calibration import Calibration
from tmlekit.results.record import Record
from tmlekit.results.summary import WIDTH

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class ConditionalEffects(Protocol):
    """What these views read of ``tk.Effects``."""

    @property
    def result(self) -> Record: ...
    @property
    def level(self) -> Any: ...
    @property
    def held_out(self) -> Floats: ...
    @property
    def learners(self) -> pd.DataFrame: ...
    def calibration(self) -> Calibration: ...
    def by_quantile(self) -> pd.DataFrame: ...


def shown_rules(result: Record, include_rows: bool) -> dict[str, pd.DataFrame]:
    """The learned rules, without the leaves that would reveal a few people."""
    size = result.nuisance.sample.size
    return {
        name: table if include_rows else table[~withheld_lines(np.ceil((size * table[["share of rows"]]).round(6)))]
        for name, table in result.rules.items()
    }


def effects_summary(effects: ConditionalEffects) -> str:
    try:
        verdict, table = calibration_note(effects), effects.by_quantile().reset_index()
    except DataError as error:
        return textwrap.fill(f"{spread_note(effects)} They cannot be checked. {error}", WIDTH)
    words = textwrap.fill(f"{spread_note(effects)} {verdict}", WIDTH, subsequent_indent="  ")
    return f"{words}\n\n{table.to_string(index=False, float_format=number)}"


def spread_note(effects: ConditionalEffects) -> str:
    sample = effects.result.nuisance.sample
    low, high = np.quantile(effects.held_out, [0.1, 0.9], weights=sample.weights, method="inverted_cdf")
    return (
        f"The held-out effects of {effects.level} against {(sample.treatment.levels or ())[0]} run from "
        f"{number(low, 3)} at the 10th percentile to {number(high, 3)} at the 90th."
    )


def calibration_note(effects: ConditionalEffects) -> str:
    found, level = effects.calibration(), effects.result.confidence_level
    if isnan(found.slope):
        return "The last stage found no variation, so there is none to test."
    verdict = "shows" if found.p_value < 1 - level else "gives no evidence"
    p_value = "p < 0.001" if found.p_value < 0.001 else f"p = {found.p_value:.3f}"
    return (
        f"The test of calibration {verdict} that the variation is real (one-sided {p_value}): the slope of the effect "
        f"on its prediction is {number(found.slope, 3)}, with a {100 * level:g}% interval of {number(found.ci[0], 3)} "
        f"to {number(found.ci[1], 3)}."
    )


def plot_quantiles(table: pd.DataFrame, ax: Axes | None) -> Axes:
    ax = axis(ax, "Mean held-out effect in the group", "Estimated effect")
    ends = table["predicted"].min(), table["predicted"].max()
    ax.plot(ends, ends, color=GREY, linewidth=1, linestyle="--")
    ax.vlines(table["predicted"], table["ci_lower"], table["ci_upper"], color=color(0), linewidth=1.6)
    ax.plot(table["predicted"], table["estimate"], "s", color=color(0), markersize=5.5)
    return ax
