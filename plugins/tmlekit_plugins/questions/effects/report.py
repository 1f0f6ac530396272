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
TITLE = "Conditional effects"
NOTABLE_SHARE = 0.1  # of the effects' variance, for a covariate to be named at the top
MOST_NAMED = 3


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
    @property
    def modifiers(self) -> pd.DataFrame: ...
    def by_sign(self) -> pd.DataFrame | None: ...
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
        verdict, table = calibration_note(effects), effects.by_quantile()
        found = list(_headline(effects, table))
    except tk.DataError as error:
        return textwrap.fill(f"{spread_note(effects)} They cannot be checked. {error}", WIDTH)
    words = textwrap.fill(f"{spread_note(effects)} {verdict} {' '.join(found)}", WIDTH, subsequent_indent="  ")
    return f"{words}\n\n{table.reset_index().to_string(index=False, float_format=tk.number)}"


def spread_note(effects: ConditionalEffects) -> str:
    sample, unit = effects.result.nuisance.sample, _unit(effects.result)
    low, high = np.quantile(effects.held_out, [0.1, 0.9], weights=sample.weights, method="inverted_cdf")
    return (
        f"The held-out effects of {effects.level} against {(sample.treatment.levels or ())[0]}{_horizon(sample)} "
        f"run from {unit.amount(low)} at the 10th percentile to {unit.amount(high)} at the 90th."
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


def quantile_figure(table: pd.DataFrame, unit_of: tk.Unit | None = None) -> tk.SectionFigure:
    """Each group's estimated effect against its predicted one."""
    return tk.SectionFigure(
        "intervals",
        [tk.Series.of(table.set_index("predicted"))],
        "Calibration. Fifths of the rows, by their held-out effects; right predictions lie on the dashed line.",
        at_label="Mean held-out effect in the group",
        value_label="Estimated effect",
        unit_of=unit_of,
        reference="diagonal",
    )


def effects_section(effects: ConditionalEffects) -> tk.Section:
    """Whether the effect varies, with what, who is in each fifth, and what targeting would gain."""
    blocks: list[str | tk.SectionFigure | tk.SectionTable] = [spread_note(effects)]
    headline, unit_of = [], _unit(effects.result)
    try:
        table = effects.by_quantile()
        headline = list(_headline(effects, table))
        caption = "The effect in each fifth, from the lowest predictions to the highest."
        in_unit = list(table.columns)
        blocks += [calibration_note(effects), quantile_figure(table, unit_of)]
        blocks.append(tk.SectionTable.of(table, caption, unit_of=unit_of, in_unit=in_unit))
        if (gains := effects.by_sign()) is not None:
            caption = "The change in the mean outcome from treating only these rows, against treating nobody."
            blocks.append(tk.SectionTable.of(gains, caption, shares=["share of rows"], unit_of=unit_of))
    except tk.DataError as error:
        blocks.append(f"Not shown: {error}")
    if len(ranking := effects.modifiers):
        caption = (
            "Who is in each fifth. Covariates are ranked by the share of the predictions' variance that each accounts "
            "for alone, so one may rank high for going with another, and the ranking is noise if the variation is."
        )
        blocks.append(tk.SectionTable.of(ranking, caption, shares=["share of variance"]))
    if len(effects.learners):
        blocks.append(tk.SectionTable.of(effects.learners, "Candidates of the last stage", is_folded=True))
    return tk.Section(TITLE, blocks, headline=headline)


def _headline(effects: ConditionalEffects, fifths: pd.DataFrame) -> Iterator[str]:
    result, found = effects.result, effects.calibration()
    sample, level = result.nuisance.sample, result.confidence_level
    if found.p_value >= 1 - level:
        yield "There is no clear evidence that the effect varies with the covariates. The table may be too small."
        return

    def with_interval(row: Any, sign: int = 1) -> str:
        low, high = sorted([sign * row.ci_lower, sign * row.ci_upper])
        ends = " to ".join(_unit(result).number(end) for end in (low, high))
        return f"{_unit(result).amount(sign * row.estimate)} ({100 * level:g}% interval {ends})"

    ranking = effects.modifiers
    named = ranking[ranking["share of variance"] >= NOTABLE_SHARE].head(MOST_NAMED)
    lowest, *_, highest = fifths.itertuples()
    chiefly = f", chiefly with {tk.in_words(list(named['covariate']))}" if len(named) else ""
    yield (
        f"The effect{_horizon(sample)} varies{chiefly}. It is {with_interval(lowest)} in the fifth with the lowest "
        f"predictions, and {with_interval(highest)} in that with the highest."
    )
    for _, line in named.iterrows():
        yield (
            f"The {line['shown as']} is {line['lowest fifth']} in the lowest fifth, and {line['highest fifth']} in the "
            "highest."
        )
    if (gains := effects.by_sign()) is None:
        yield "Nearly all predicted effects have one sign, so targeting would gain little over treating all or none."
        return
    negative, positive = gains.rename(columns={"share of rows": "share"}).itertuples()
    for own, other, way in ((positive, negative, "raise"), (negative, positive, "lower")):
        yield (
            f"To {way} the outcome, give {effects.level} only to the {own.share:.0%} in whom it is predicted to: "
            f"the mean changes by {with_interval(own)} against giving it to nobody, and by {with_interval(other, -1)} "
            "against giving it to everybody."
        )


def _horizon(sample: tk.Sample) -> str:
    return "" if sample.times is None else f" on the risk by {sample.times.named(sample.endpoints[-1].horizon)}"


def _unit(result: tk.Record) -> tk.Unit:
    """That of a difference in the outcome, whichever estimands the result has."""
    return tk.unit_of(result, tk.Formula("sum", is_contrast=True).in_unit("outcome"))


def rules_section(result: tk.Record) -> tk.Section:
    """Who is given what by each rule that was learned."""
    return tk.Section("Learned rules", list(_rule_blocks(result)), headline=list(_whom_rules_treat(result)))


def _whom_rules_treat(result: tk.Record) -> Iterator[str]:
    for name, table in result.rules.items():
        if "who" not in table or "share of rows" not in table:
            continue  # another plugin's rule, shown in its own way
        shown = shown_rules(result, include_rows=False)[name]
        for column in [str(column) for column in table if str(column).startswith("given ")][1:]:
            groups = [
                f"{share:.0%} of those with {who}"
                for who, share in zip(shown["who"], shown[column], strict=True)
                if who != "everybody"
            ]
            total = table["share of rows"] @ table[column]
            whom = f": {'; '.join(groups)}" if groups else ""
            yield f"The {name} gives {column.removeprefix('given ')} to {total:.0%} of the rows{whom}."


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
