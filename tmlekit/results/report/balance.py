"""The report's section on covariate balance."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from tmlekit._base.disclosure import FEWEST_PEOPLE
from tmlekit.results.diagnostics import Diagnostics, plots
from tmlekit.results.diagnostics.balance import comparisons
from tmlekit.results.diagnostics.steps import when
from tmlekit.results.html.page import html_paragraph, html_section
from tmlekit.results.report.layout import MOST_FIGURES, characteristics, figure_row
from tmlekit.results.report.small_cells import column_of, withheld
from tmlekit.results.report.wording import Wording

MOST_TERMS = 25  # in a Love plot
MOST_TABLES = 50


@dataclass(frozen=True, eq=False)
class Balance:
    """The table of balance in a report's words, which the headline and the section share."""

    wording: Wording

    @cached_property
    def table(self) -> pd.DataFrame:
        """The lines that this report may show."""
        lines = self._every_line
        return lines[~lines["withheld"]]

    @cached_property
    def judged(self) -> pd.DataFrame:
        """The lines of the verdict. A level that is common in one arm alone counts, under its column's name."""
        lines, columns = self._every_line, self.wording.record.nuisance.sample.roles.all_covariates
        lines = lines[~lines["withheld"] | (lines["rows"] >= FEWEST_PEOPLE)]
        names = lines["covariate"][lines["withheld"]].map(lambda term: column_of(term, columns))
        return lines.assign(covariate=lines["covariate"].mask(lines["withheld"], names))

    @cached_property
    def _every_line(self) -> pd.DataFrame:
        """With each group's size. A saved result holds the table under the policies' own names."""
        record, shown = self.wording.record, self.wording.shown
        table, keys = Diagnostics(record).balance, ["comparison", *when(record, 0)]
        groups = [
            (
                own.label,
                *when(record, own.step).values(),
                new.label,
                *new.groups,
                *np.count_nonzero(own.weights[:2], axis=1),
            )
            for own, new in zip(comparisons(record, 0), comparisons(shown, 0), strict=True)
        ]
        if table.empty:
            return table.assign(withheld=False)
        named = pd.DataFrame(
            groups, columns=[*keys, "label", "first_group", "second_group", "first_rows", "second_rows"]
        )
        table = table.drop(columns=["first_group", "second_group"]).merge(named, on=keys)
        table = table.assign(comparison=table.pop("label"))
        if self.wording.include_rows:
            return table.assign(withheld=False)
        return table.assign(withheld=withheld(table, "comparison", record.nuisance.sample.roles.all_covariates))

    @property
    def has_lines(self) -> bool:
        """Whether there is any, shown or not."""
        return not self._every_line.empty

    @property
    def worst(self) -> pd.Series[Any] | None:
        """The line with the largest difference after weighting."""
        sizes = self.judged["smd_after"].abs()
        return None if sizes.isna().all() else self.judged.iloc[int(sizes.argmax())]


def section(balance: Balance) -> Iterator[str]:
    """An overview by comparison and step, Love plots, and the tables behind them."""
    wording, table = balance.wording, balance.table
    if table.empty:
        too_few = f"Every line of the table of balance would reveal fewer than {FEWEST_PEOPLE} people."
        yield html_paragraph(too_few if balance.has_lines else plots.NO_BALANCE)
        return
    keys = [name for name in ("comparison", "step", "interim") if name in table]
    parts = [part for _, part in table.groupby(keys, sort=False)]
    overview = pd.DataFrame([_overview(part, keys) for part in parts])
    yield wording.table(overview, "Absolute standardised mean differences (SMD), before and after weighting.")

    is_over_time = table["step"].max() > 1
    worst_first = [parts[index] for index in np.argsort(-overview["largest_after"].fillna(0), kind="stable")]
    figures: list[tuple[Any, str]] = []
    if is_over_time:
        caption = "Balance at every step. Each dot is a covariate after weighting, and the worst are named."
        figures.append((partial(plots.balance_by_step, table, wording.step), caption))
    for part in [parts[0], *(part for part in worst_first if part is not parts[0])][
        : 2 if is_over_time else MOST_FIGURES
    ]:
        cut = f", for the {MOST_TERMS} least balanced terms before or after weighting" if len(part) > MOST_TERMS else ""
        plot = partial(
            plots.balance, part.drop(columns="interim", errors="ignore"), comparison=None, step=None, most=MOST_TERMS
        )
        figures.append((plot, f"Love plot of {_title(wording, part)}{cut}. The dashed line marks 0.1."))
    yield figure_row(figures)

    kept = worst_first[:MOST_TABLES]
    tables = [
        html_section(
            f"Covariates before and after weighting: {_title(wording, part)}",
            characteristics(part, wording.include_rows),
            folded=True,
        )
        for part in parts
        if any(part is one for one in kept)
    ]
    if len(tables) <= MOST_FIGURES:
        yield from tables
        return
    which = "" if len(parts) <= MOST_TABLES else f": the {MOST_TABLES} least balanced of {len(parts)}"
    yield tables[0]
    yield html_section(f"The other tables{which}", *tables[1:], folded=True)


def _overview(part: pd.DataFrame, keys: list[str]) -> dict[str, Any]:
    after = part["smd_after"].abs()
    return {key: part[key].iloc[0] for key in keys} | {
        "terms": len(part),
        "largest_before": part["smd_before"].abs().max(),
        "largest_after": after.max(),
        "least_balanced": part["covariate"].iloc[after.fillna(0).argmax()],
        "above 0.1 after": int((after > plots.NOTABLE_SMD).sum()),
    }


def _title(wording: Wording, part: pd.DataFrame) -> str:
    first = part.iloc[0]
    if len(wording.record.nuisance.sample.steps) == 1:
        return str(first["comparison"])
    return f"{first['comparison']}, {'after' if first.get('interim', False) else 'at'} {wording.step(first['step'])}"
