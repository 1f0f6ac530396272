"""The table of baseline characteristics, worded for a paper."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from tmlekit._base.disclosure import FEWEST_PEOPLE, Private, is_few, withheld_lines
from tmlekit._base.formats import number
from tmlekit.results.diagnostics.measured import measured
from tmlekit.results.record import Record

SUMMARIES = {"share": "n (%)", "mean": "mean (SD)", "median": "median [quartiles]", "date": "median [quartiles]"}
WITHHELD = "withheld"
FEWEST_FOR_QUARTILES = 2 * FEWEST_PEOPLE  # with fewer, three quartiles come close to listing the cells

Line = list[str]


def baseline_table(result: Record, include_rows: bool) -> pd.DataFrame:
    """A column of text for everybody and for each arm, and then the standardised differences."""
    numbers, name = measured(result), result.nuisance.sample.roles.treatments[0]
    if numbers.empty:
        return pd.DataFrame(columns=["Characteristic", "Level", "Summary"])
    sizes = numbers.groupby("arm", sort=False)["rows"].first()
    arms = [
        f"{f'{name} = {arm}' if arm else 'All'} (n = {Private.count(size).shown(include_rows)})"
        for arm, size in sizes.items()
    ]
    lines = [
        [str(covariate), *line]
        for covariate, own in numbers.groupby("covariate", sort=False)
        for line in _lines(own, include_rows)
    ]
    table = pd.DataFrame(lines, columns=["Characteristic", "Level", "Summary", *arms, "SMD", "SMD after weighting"])
    table.attrs["note"] = _note(result, len(arms) > 3, include_rows)
    return table.loc[:, (table != "").any()]


def _note(result: Record, has_many_arms: bool, include_rows: bool) -> str:
    sentences = ["Only measured values are described, and each percentage is of those."]
    if (weights := result.nuisance.sample.roles.weights) is not None:
        sentences.append(f"Counts are of rows, and all else is weighted by {weights}.")
    if result.nuisance.sample.treatment.levels is not None:
        which = "the largest standardised mean difference between two arms" if has_many_arms else None
        sentences.append(f"SMD is {which or 'the standardised mean difference from the first arm'}.")
    if not include_rows:
        sentences.append(f"Whatever would reveal fewer than {FEWEST_PEOPLE} people is withheld.")
    return " ".join(sentences)


def _lines(own: pd.DataFrame, include_rows: bool) -> Iterator[Line]:
    """One covariate: a line for each level, and one for its gaps."""
    levels = [arms for _, arms in own.groupby("level", sort=False)]
    gaps = (levels[0]["rows"] - levels[0]["measured"]).to_numpy()
    hides_gaps = not include_rows and bool(is_few(gaps).any())
    is_withheld = np.zeros(len(levels), dtype=bool) if include_rows else _withheld(levels)
    for arms in (arms for arms, hidden in zip(levels, is_withheld, strict=True) if not hidden):
        first = arms.iloc[0]
        # Counts beside shares would give away the number of gaps.
        summary = "%" if hides_gaps and first["kind"] == "share" else SUMMARIES[first["kind"]]
        differences = ["" if np.isnan(first[smd]) else f"{first[smd]:z.3f}" for smd in ("smd_before", "smd_after")]
        yield [first["level"], summary, *(_cell(arm, summary) for arm in arms.to_dict("records")), *differences]
    if is_withheld.any():
        # A rare level's name may itself be a cell of the table.
        yield ["" if is_withheld.all() else "(other levels)", "", *[WITHHELD] * len(gaps), "", ""]
    if gaps.any():
        sizes = levels[0]["rows"]
        cells = [f"{count:,} ({count / size:.1%})" for count, size in zip(gaps, sizes, strict=True)]
        if hides_gaps:
            cells = [f"<{FEWEST_PEOPLE}" if is_few(count) else cell for count, cell in zip(gaps, cells, strict=True)]
            cells[0] = cells[0] if is_few(gaps[0]) else WITHHELD
        yield ["(missing)", "n (%)", *cells, "", ""]


def _withheld(levels: list[pd.DataFrame]) -> Any:
    """For each level, whether it would show a few people, directly or by subtraction."""
    counts, people = np.array([arms["count"] for arms in levels]), levels[0]["measured"].to_numpy()
    kind = levels[0]["kind"].iloc[0]
    if kind == "share":
        return withheld_lines(counts, is_few(people - counts).any(axis=1))
    fewest = FEWEST_PEOPLE if kind == "mean" else FEWEST_FOR_QUARTILES
    # A mean gives away the few who differ from a value that all the others share.
    is_nearly_constant = kind == "mean" and is_few(counts).any()
    return np.array([is_nearly_constant or ((people > 0) & (people < fewest)).any()])


def _cell(arm: dict[Any, Any], summary: str) -> str:
    if arm["measured"] == 0:
        return ""
    if arm["kind"] == "share":
        return f"{arm['mean']:.0%}" if summary == "%" else f"{arm['count']:,} ({arm['mean']:.1%})"
    if arm["kind"] == "mean":
        return number(arm["mean"]) + ("" if np.isnan(arm["sd"]) else f" ({number(arm['sd'], 3)})")
    shown = _month if arm["kind"] == "date" else _quartile
    return f"{shown(arm['median'])} [{shown(arm['lower_quartile'])}, {shown(arm['upper_quartile'])}]"


def _quartile(value: float) -> str:
    return f"{value:,.0f}" if value == round(value) else number(value, 3)


def _month(days: float) -> str:
    """The day would be somebody's own."""
    return str(np.datetime64(int(np.floor(days)), "D").astype("datetime64[M]"))
