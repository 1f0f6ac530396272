"""What a rehearsal found, in plain words."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator
from math import exp, isnan
from typing import Any

import pandas as pd

from tmlekit_simulations.runs import Runs
from tmlekit_simulations.verdicts import IN_WORDS, judged

LIMITS = (
    "A rehearsal cannot show confounding by anything that is not in the table, errors of measurement, or gaps that "
    "depend on the missing value. Its worlds hold only the patterns that their fits could find in your rows, so a real "
    "analysis may do worse. A failure here is a reason to change the plan; a success is no proof."
)


class Rehearsal(Runs):
    """The runs of a rehearsal, with a scenario for each world. ``rehearse`` makes it.

    Parameters
    ----------
    runs
        The study of those worlds.
    worlds
        How they were made, in words.
    analysis
        What was rehearsed, such as "the effect of a on y".
    """

    _title = "Rehearsal"
    _measures = ("bias", "coverage", "width", "power", "rmse")

    def __init__(self, runs: Runs, worlds: str, analysis: str = "") -> None:
        super().__init__(runs._parts, runs.study)
        self._worlds = worlds
        if analysis:
            self._title = f"Rehearsal of {analysis}"

    def verdicts(self) -> pd.DataFrame:
        """Judge each estimator by its worst world.

        Returns
        -------
        pandas.DataFrame
            For each estimator and estimand, the row of ``performance()`` with the lowest coverage. Its ``verdict`` is
            "misses" if coverage is clearly more than two points short of its level, "covers" if it is not clearly
            short at all, and otherwise "unclear".
        """
        table = judged(self)
        worst = table.sort_values("coverage", kind="stable").drop_duplicates(["estimator", "estimand"])
        order = table[["estimator", "estimand"]].drop_duplicates()
        return order.merge(worst)

    def summary(self) -> str:
        """Say how each estimator did, and what a rehearsal cannot show.

        Returns
        -------
        str
            A few paragraphs.
        """
        return "\n\n".join(textwrap.fill(paragraph, 100) for paragraph in self._paragraphs())

    def __str__(self) -> str:
        return f"{self.summary()}\n\n{self.table()}"

    def _paragraphs(self) -> list[str]:
        table = self.performance()
        findings = []
        for row in self.verdicts().itertuples():
            worlds = table[(table["estimator"] == row.estimator) & (table["estimand"] == row.estimand)]
            findings.append(f"{row.estimator!s}, for {row.estimand!s}: " + " ".join(_sentences(row, worlds)))
        return [*findings, self._worlds, LIMITS]


def _sentences(worst: Any, worlds: pd.DataFrame) -> Iterator[str]:
    failures, replicates = worlds["failures"].sum(), worlds["replicates"].sum()
    if failures == replicates:
        yield "it failed on every table. `problems()` gives the errors."
        return
    if worst.intervals:
        yield IN_WORDS[worst.verdict]
        covered = _span(worlds["coverage"], "{:.0%}")
        yield f"They held the truth in {covered} of the tables, where they claim {100 * worst.confidence_level:g}%."
    else:
        yield "it gives no intervals."
    truth, spread = (
        _span(worlds["truth"].round(12), "{:z.3g}"),
        _span(worlds["bias"] / worlds["empirical_se"], "{:z.1f}"),
    )
    if worst.log_scale:
        bias = _span(worlds["bias"].map(exp), "{:.3g}")
        yield f"On average the estimate was {bias} times the true {truth}, a bias of {spread} standard errors."
    else:
        bias = _span(worlds["bias"], "{:+.2g}")
        yield f"On average the estimate was off the true {truth} by {bias}, or {spread} standard errors."
    if not isnan(worst.width):
        if worst.log_scale:
            yield f"An interval's upper end was about {_span(worlds['width'].map(exp), '{:.3g}')} times its lower."
        else:
            yield f"An interval was about {_span(worlds['width'], '{:.2g}')} wide."
        is_null = ((worlds["truth"] - worlds["log_scale"]).abs() < 1e-6 * worlds["empirical_se"]).all()
        meaning = "each a false alarm, as there is none" if is_null else "the power"
        yield f"It found an effect in {_span(worlds['power'], '{:.0%}')} of the tables ({meaning})."
    if failures:
        yield f"It failed on {failures:,} of the {replicates:,} tables, which these figures leave out."
    if (warned := worlds["warning_rate"].mean()) >= 0.05:
        yield f"It gave a warning on {warned:.0%} of the tables."


def _span(values: pd.Series[float], template: str) -> str:
    """The lowest and highest value over the worlds."""
    return " to ".join(dict.fromkeys(template.format(end) for end in (values.min(), values.max())))
