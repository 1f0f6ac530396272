"""How conditional effects vary, in words and as a figure."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator
from math import isnan
from typing import Any, Protocol

import numpy as np
import pandas as pd

import tmlekit as tk

from .calibration import Calibration

WIDTH = 100


class ConditionalEffects(Protocol):
    """What these views read of ``tk.Effects``."""

    @property
    def result(self) -> tk.Record: ...
    @property
    def level(self) -> Any: ...
    @property
    def held_out(self) -> tk.Floats: ...
    @property
    def learners(self) -> pd.DataFrame: ...
    def calibration(self) -> Calibration: ...
    def by_quantile(self) -> pd.DataFrame: ...


def shown_rules(result: tk.Record, include_rows: bool) -> dict[str, pd.DataFrame]:
    """The learned rules, without the leaves that would reveal a few people."""
    size = result.nuisance.sample.size
    return {
        name: table if include_rows else table[~tk.withheld_lines(np.ceil((size * table[["share of rows"]]).round(6)))]
        for name, table in result.rules.items()
    }


def effects_summary(effects: ConditionalEffects) -> str:
    try:
        verdict, table = calibration_note(effects), effects.by_quantile().reset_index()
    except tk.DataError as error:
        return textwrap.fill(f"{spread_note(effects)} They cannot be checked. {error}", WIDTH)
    words = textwrap.fill(f"{spread_note(effects)} {verdict}", WIDTH, subsequent_indent="  ")
    return f"{words}\n\n{table.to_string(index=False, float_format=tk.number)}"


def spread_note(effects: ConditionalEffects) -> str:
    sample = effects.result.nuisance.sample
    low, high = np.quantile(effects.held_out, [0.1, 0.9], weights=sample.weights, method="inverted_cdf")
    return (
        f"The held-out effects of {effects.level} against {(sample.treatment.levels or ())[0]} run from "
        f"{tk.number(low, 3)} at the 10th percentile to {tk.number(high, 3)} at the 90th."
    )


def calibration_note(effects: ConditionalEffects) -> str:
    found, level = effects.calibration(), effects.result.confidence_level
    if isnan(found.slope):
        return "The last stage found no variation, so there is none to test."
    verdict = "shows" if found.p_value < 1 - level else "gives no evidence"
    p_value = "p < 0.001" if found.p_value < 0.001 else f"p = {found.p_value:.3f}"
    return (
        f"The test of calibration {verdict} that the variation is real (one-sided {p_value}): the slope of the effect "
        f"on its prediction is {tk.number(found.slope, 3)}, with a {100 * level:g}% interval of "
        f"{tk.number(found.ci[0], 3)} to {tk.number(found.ci[1], 3)}."
    )


def quantile_figure(table: pd.DataFrame) -> tk.SectionFigure:
    """Each group's estimated effect against its predicted one."""
    return tk.SectionFigure(
        "intervals",
        [tk.Series.of(table.set_index("predicted"))],
        "Calibration. Fifths of the rows, by their held-out effects; right predictions lie on the dashed line.",
        at_label="Mean held-out effect in the group",
        value_label="Estimated effect",
        reference="diagonal",
    )


def effects_section(effects: ConditionalEffects) -> tk.Section:
    """How far the effects spread, and whether that is borne out."""
    blocks: list[str | tk.SectionFigure | tk.SectionTable] = [spread_note(effects)]
    try:
        table = effects.by_quantile()
        blocks += [calibration_note(effects), quantile_figure(table)]
        blocks.append(
            tk.SectionTable.of(table, "The effect in each fifth, from the lowest predictions to the highest.")
        )
    except tk.DataError as error:
        blocks.append(f"Not shown: {error}")
    if len(effects.learners):
        blocks.append(tk.SectionTable.of(effects.learners, "Candidates of the last stage", is_folded=True))
    return tk.Section("Conditional effects", blocks)


def rules_section(result: tk.Record) -> tk.Section:
    """Who is given what by each rule that was learned."""
    return tk.Section("Learned rules", list(_rule_blocks(result)))


def _rule_blocks(result: tk.Record) -> Iterator[str | tk.SectionTable]:
    for name, table in result.rules.items():
        yield (
            f"The {name} was learned in each fold and applied to the rows held out. Its interval is for the rules that "
            "were learned from this table, and not for the best possible rule."
        )
        shares = [str(column) for column in table.select_dtypes("float")]
        if "share of rows" in table:
            table.insert(
                1, "rows", np.ceil((result.nuisance.sample.size * table["share of rows"]).round(6)).astype(int)
            )
        counts = ["rows"] if "rows" in table else []
        yield tk.SectionTable.of(table, f"Who is given what by the {name}.", shares=shares, counts=counts)
