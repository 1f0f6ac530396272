"""What ``Study.run`` returns: the findings, with their tables, figures and report."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import pandas as pd

import tmlekit as tk
from tmlekit_simulations.columns import MEASURES
from tmlekit_simulations.findings import Findings
from tmlekit_simulations.gathering import Gathered, gather_store
from tmlekit_simulations.tables import USUAL_MEASURES, check_measures, summary, wide_summary

if TYPE_CHECKING:
    from tmlekit_simulations.plots import Plots

Format = Literal["text", "csv", "markdown", "latex"]


class Runs(Findings):
    """A study's rows, and the tables and figures made from them. ``Study.run`` and ``load`` make it.

    Parameters
    ----------
    parts
        The rows of each scenario, size and estimator, with the number of replicates that was planned.
    study
        The study that was run, if it is known.
    """

    _title = "Simulation study"
    _measures: Sequence[str] = USUAL_MEASURES

    def __init__(self, parts: Sequence[Gathered], study: Any = None) -> None:
        super().__init__(parts)
        self._parts = parts
        self.study = study
        """The study that was run; None if the rows were read from a folder alone."""

    def to_frame(self, measures: Sequence[str] | None = None, *, wide: bool = False) -> pd.DataFrame:
        """What ``table`` lays out, as a frame of text, which ``tk.write_table`` can write for Word.

        Parameters
        ----------
        measures, wide
            As in ``table``.
        """
        check_measures(measures := measures or self._measures)
        if wide:
            return wide_summary(self._performance, measures, self.parameters)
        return summary(self._performance, measures)

    def table(self, format: Format = "text", measures: Sequence[str] | None = None, *, wide: bool = False) -> str:
        """Lay out the performance table for a reader.

        Parameters
        ----------
        format
            CSV has every digit; the others have each Monte Carlo error in brackets.
        measures
            The columns, by their names in ``performance()``. By default, the five that matter most.
        wide
            Give each of the scenarios' parameters a column, and set the estimators side by side.

        Returns
        -------
        str
            The table.
        """
        check_measures(measures or ())
        if wide:
            lines = self.to_frame(measures, wide=True)
            return lines.to_string(index=False) if format == "text" else tk.format_table(lines, format)
        if format == "csv":
            unwanted = [name + end for name in MEASURES if measures and name not in measures for end in ("", "_mcse")]
            return tk.format_table(self._performance.drop(columns=unwanted), format)
        table = self.to_frame(measures)
        if format != "text":
            return tk.format_table(table, format)
        blocks = [
            f"{scenario}: {estimand}\n{rows.drop(columns=['scenario', 'estimand']).to_string(index=False)}"
            for (scenario, estimand), rows in table.groupby(["scenario", "estimand"], sort=False)
        ]
        return "\n\n".join(
            filter(None, [f"{self.design} Monte Carlo errors are in brackets.", self.shortfall, *blocks])
        )

    @property
    def plot(self) -> Plots:
        """The figures, such as ``runs.plot.coverage()``."""
        from tmlekit_simulations.plots import Plots

        return Plots(self)

    def save_figures(self, folder: str | Path) -> list[Path]:
        """Write the report's figures as PNG files.

        Parameters
        ----------
        folder
            Where they go. It is made if need be.

        Returns
        -------
        list of Path
            The files.
        """
        from tmlekit_simulations.report import save_figures

        return save_figures(self, Path(folder))

    def report(self, path: str | Path) -> None:
        """Write one self-contained HTML file, with every table and figure.

        Parameters
        ----------
        path
            The file to write.
        """
        from tmlekit_simulations.report import page

        with tk.replacing(path) as file:
            file.write(page(self, self._title, self._paragraphs()).encode())

    def _paragraphs(self) -> list[str]:
        """What a page says before its tables."""
        return []

    def __str__(self) -> str:
        return self.table()

    def __repr__(self) -> str:
        counts = self.replicates[["scenario", "size", "estimator"]].nunique()
        shown = ", ".join(f"{name}s={count}" for name, count in counts.items())
        return f"<{type(self).__name__}: {shown}, rows={len(self.replicates):,}. Print it for the table.>"

    def _repr_html_(self) -> str:
        from tmlekit_simulations.report import fragment

        return fragment(self, self._measures, self._paragraphs())


def load(store: str | Path) -> Runs:
    """Read everything in a store, without the study that wrote it. Nothing is run.

    Where one name stands for several configurations, as after an edit, each gets the start of its id in brackets.

    Parameters
    ----------
    store
        The folder. It may hold copies of other stores, at any depth.

    Returns
    -------
    Runs
        The rows so far. Printing them says which shards are missing.
    """
    return Runs(gather_store(Path(store).expanduser()))
