"""What ``Study.run`` returns."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np
import pandas as pd

import tmlekit as tk
from tmlekit_simulations.estimators import WithModels
from tmlekit_simulations.measures import KEYS, MEASURES, performance
from tmlekit_simulations.tables import USUAL_MEASURES, check_measures, summary

if TYPE_CHECKING:
    from tmlekit_simulations.plots import Plots
    from tmlekit_simulations.study import Study


class Runs:
    """A study's rows, and the tables and figures made from them."""

    def __init__(self, study: Study, rows: pd.DataFrame) -> None:
        self.study = study
        # Times are kept apart, as the one thing that differs between two runs of a study.
        self._seconds = rows.pop("seconds")
        self.replicates = rows
        """A row per scenario, size, estimator, estimand and replicate, failures included."""

    def performance(self) -> pd.DataFrame:
        """Each measure beside its Monte Carlo error. That of the bias includes the truth's own."""
        return self._performance.copy()

    def problems(self) -> pd.DataFrame:
        """How many replicates had each kind of error or warning, with the first of them and its message."""
        rows = self.replicates[self.replicates[["error", "warning"]].notna().any(axis=1)]
        found = rows.melt([*KEYS[:3], "replicate"], ["error", "warning"], "kind", "message").dropna().drop_duplicates()
        # Messages that differ only in their numbers are of one kind.
        found["pattern"] = found["message"].str.replace(r"-?\d[\d.e-]*", "", regex=True)
        groups = found.groupby([*KEYS[:3], "kind", "pattern"], sort=False, as_index=False)
        table = groups.agg(count=("replicate", "nunique"), first=("replicate", "first"), message=("message", "first"))
        return table.drop(columns="pattern")

    def timings(self) -> pd.DataFrame:
        """Mean CPU seconds per replicate. Shared fits count in full for each estimator that uses them."""
        rows = self.replicates[KEYS[:3]].assign(seconds=self._seconds)
        return rows.groupby(KEYS[:3], sort=False, as_index=False).mean()

    def table(
        self, format: Literal["text", "csv", "markdown", "latex"] = "text", measures: Sequence[str] | None = None
    ) -> str:
        """The performance table. CSV has every digit; the others have each Monte Carlo error in brackets."""
        check_measures(measures or ())
        if format == "csv":
            unwanted = [name + end for name in MEASURES if measures and name not in measures for end in ("", "_mcse")]
            return tk.format_table(self._performance.drop(columns=unwanted), format)
        table = summary(self._performance, measures or USUAL_MEASURES)
        if format != "text":
            return tk.format_table(table, format)
        blocks = [
            f"{scenario}: {estimand}\n{rows.drop(columns=['scenario', 'estimand']).to_string(index=False)}"
            for (scenario, estimand), rows in table.groupby(["scenario", "estimand"], sort=False)
        ]
        return "\n\n".join([f"{self.study.replicates:,} replicates; Monte Carlo errors in brackets.", *blocks])

    @property
    def plot(self) -> Plots:
        from tmlekit_simulations.plots import Plots

        return Plots(self)

    def save_figures(self, folder: str | Path) -> list[Path]:
        """Write the report's figures as PNG files."""
        from tmlekit_simulations.report import save_figures

        return save_figures(self, Path(folder))

    def report(self, path: str | Path) -> None:
        """Write one self-contained HTML file."""
        from tmlekit_simulations.report import page

        with tk.replacing(path) as file:
            file.write(page(self).encode())

    def __repr__(self) -> str:
        return self.table()

    def _repr_html_(self) -> str:
        from tmlekit_simulations.report import fragment

        return fragment(self)

    @cached_property
    def _performance(self) -> pd.DataFrame:
        table = performance(self.replicates)
        by_name = {scenario.name: scenario for scenario in self.study.scenarios}
        scenarios = [by_name[name] for name in table["scenario"]]
        errors = [s.truth_mcse.get(label, 0.0) for s, label in zip(scenarios, table["estimand"], strict=True)]
        table["bias_mcse"] = np.hypot(table["bias_mcse"], errors / table["truth"].where(table["log_scale"], 1.0))
        if cells := {name: given for name, given in self.study.estimators.items() if isinstance(given, WithModels)}:
            for model in ("outcome", "propensity"):
                table[f"{model}_model"] = table["estimator"].map({name: getattr(cells[name], model) for name in cells})
        parameters = pd.DataFrame([scenario.parameters for scenario in scenarios])
        return table.join(parameters.rename(columns=lambda name: f"{name}_parameter" if name in table else name))
