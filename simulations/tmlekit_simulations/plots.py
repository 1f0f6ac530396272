"""Figures of a study. Each shows one scenario and estimand, by default the first, with 95% Monte Carlo intervals."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.figure import Figure

import tmlekit as tk
from tmlekit_simulations.drawing import (
    add_legend,
    bar_lengths,
    bias_label,
    bias_lines,
    dodge,
    estimator_label,
    family_names,
    legend_entries,
    line_style,
    measure_label,
    new_axes,
    question_title,
    select,
    short_label,
    value_label,
)
from tmlekit_simulations.estimators import CELLS
from tmlekit_simulations.findings import Findings
from tmlekit_simulations.measures import on_working_scale
from tmlekit_simulations.tables import check_measures, without_cells

MOST_ZIP_LINES = 400


@dataclass(frozen=True, repr=False)
class Plots:
    """The figures of a study, as ``runs.plot``. Bars are 95% Monte Carlo intervals."""

    runs: Findings

    def bias(self, scenario: str | None = None, estimand: str | None = None, *, ax: Axes | None = None) -> Axes:
        """Bias against sample size, for each estimator.

        Parameters
        ----------
        scenario, estimand
            Which to show; by default the first.
        ax
            Where to draw; by default a new figure.

        Returns
        -------
        matplotlib.axes.Axes
            The axes.
        """
        rows, ax = select(self.runs.performance(), scenario=scenario, estimand=estimand), ax or new_axes()
        add_legend(ax, bias_lines(ax, rows, rows["estimator"]))
        ax.set(title=question_title(rows), xlabel="Sample size", ylabel=bias_label(rows))
        return ax

    def coverage(self, scenario: str | None = None, estimand: str | None = None, *, ax: Axes | None = None) -> Axes:
        """Each estimator's coverage at each size, against its nominal level.

        Parameters
        ----------
        scenario, estimand
            Which to show; by default the first.
        ax
            Where to draw; by default a new figure.

        Returns
        -------
        matplotlib.axes.Axes
            The axes.
        """
        rows = select(self.runs.performance(), scenario=scenario, estimand=estimand).dropna(subset="coverage")
        names, sizes = list(rows["estimator"].unique()), sorted(rows["size"].unique())
        ax, handles = ax or new_axes(height=1.5 + 0.35 * len(names)), {}
        for index, size in enumerate(sizes):
            own = rows[rows["size"] == size]
            heights = own["estimator"].map(names.index) + dodge(index, len(sizes), 0.6)
            reach = bar_lengths(own, "coverage")
            handles[f"n = {size}"] = ax.errorbar(
                own["coverage"], heights, xerr=reach, linestyle="", **line_style(index)
            )
        for level in {self._level(name) for name in names}:
            ax.axvline(level, color="0.4", linewidth=0.8)
        ax.set_yticks(range(len(names)), [estimator_label(name, "\n") for name in names], fontsize=8)
        ax.set(xlabel="Coverage", ylim=(max(len(names), 1) - 0.5, -0.5))
        ax.set_title(question_title(rows) if names else "No estimator gives intervals", loc="right")
        add_legend(ax, handles)
        return ax

    def zip(
        self,
        scenario: str | None = None,
        estimand: str | None = None,
        *,
        estimator: str | None = None,
        size: int | None = None,
        ax: Axes | None = None,
    ) -> Axes:
        """The intervals of one estimator and size, ranked by how nearly they miss. Many are thinned evenly.

        Parameters
        ----------
        scenario, estimand
            Which to show; by default the first.
        estimator, size
            Likewise.
        ax
            Where to draw; by default a new figure.

        Returns
        -------
        matplotlib.axes.Axes
            The axes.
        """
        given = self.runs.replicates.dropna(subset=["ci_lower", "ci_upper"])
        if given.empty:
            raise tk.OptionError("No estimator of the study gave an interval, so there is no zip plot.")
        rows = select(
            given[given["error"].isna()], scenario=scenario, estimand=estimand, estimator=estimator, size=size
        )
        rows, ax = on_working_scale(rows), ax or new_axes()
        error = rows["estimate"] - rows["truth"]
        reach = (rows["estimate"] - rows["ci_lower"]).where(error > 0, rows["ci_upper"] - rows["estimate"])
        rows = rows.assign(miss=error.abs() / reach).sort_values("miss")
        rows["centile"] = 100 * np.arange(1, len(rows) + 1) / len(rows)
        rows = rows[:: -(-len(rows) // MOST_ZIP_LINES)]
        ends = rows[["truth", "ci_lower", "ci_upper"]].to_numpy()
        edges = ends[np.isfinite(ends)].min(), ends[np.isfinite(ends)].max()  # where unbounded intervals are cut
        rows[["ci_lower", "ci_upper"]] = rows[["ci_lower", "ci_upper"]].clip(*edges)
        covers, first = rows["truth"].between(rows["ci_lower"], rows["ci_upper"]), rows.iloc[0]
        handles: dict[str, Any] = {
            label: ax.hlines(part["centile"], part["ci_lower"], part["ci_upper"], color=colour, linewidth=0.6)
            for label, part, colour in (("Covers", rows[covers], "C0"), ("Misses", rows[~covers], "C1"))
        }
        handles["Truth"] = ax.axvline(first["truth"], color="black", linewidth=0.8)
        ax.axhline(100 * self._level(first["estimator"]), color="0.4", linewidth=0.8, linestyle=":")
        ax.set(
            xlabel="Interval (log scale)" if first["log_scale"] else "Interval",
            ylabel="Centile of |error| / half-width",
        )
        label = estimator_label(first["estimator"], "\n")
        ax.set_title(f"{question_title(rows)}, n = {first['size']}\n{label}", fontsize="medium")
        add_legend(ax, handles)
        return ax

    def double_robustness(
        self, scenario: str | None = None, estimand: str | None = None, *, figure: Figure | None = None
    ) -> Figure:
        """Bias against size in each cell of the grid of right and wrong models.

        Parameters
        ----------
        scenario, estimand
            Which to show; by default the first.
        figure
            Where to draw; by default a new figure.

        Returns
        -------
        matplotlib.figure.Figure
            The figure.
        """
        table = self.runs.performance()
        if "outcome_model" not in table:
            raise tk.OptionError("No estimator was given right and wrong models. Make them with model_grid().")
        rows = select(table.dropna(subset="outcome_model"), scenario=scenario, estimand=estimand)
        labels = without_cells(rows)
        names = pd.Series(pd.Categorical(labels, list(dict.fromkeys(labels))), rows.index)
        figure = figure or pyplot.figure(figsize=(7, 5), layout="constrained")
        handles: dict[str, Any] = {}
        for index, (outcome, propensity) in enumerate(CELLS):
            ax = figure.add_subplot(2, 2, index + 1, sharey=figure.axes[0] if index else None)
            inside = (rows["outcome_model"] == outcome) & (rows["propensity_model"] == propensity)
            handles |= bias_lines(ax, rows[inside], names[inside])
            ax.set_title(f"Outcome {outcome}, propensity {propensity}", fontsize="small")
            ax.set_xlabel("Sample size" if index > 1 else "")
        figure.legend(**legend_entries(handles) | {"loc": "outside lower center"})
        figure.suptitle(question_title(rows))
        figure.supylabel(bias_label(rows), fontsize="medium")
        return figure

    def against(
        self,
        parameter: str,
        measure: str = "bias",
        *,
        estimand: str | None = None,
        where: Mapping[str, Any] | None = None,
        ax: Axes | None = None,
    ) -> Axes:
        """A measure against one of the scenarios' parameters, with a line for each estimator.

        Parameters
        ----------
        parameter
            A parameter of the grid, or "size".
        measure
            Its name in ``performance()``.
        estimand
            Which to show; by default the first.
        where
            The values at which to hold "size" and the other parameters; by default the first of each. The title says.
        ax
            Where to draw; by default a new figure.

        Returns
        -------
        matplotlib.axes.Axes
            The axes.
        """
        check_measures([measure])
        rows, where = self.runs.performance(), dict(where or {})
        known = ["size", *self.runs.parameters]
        for name in (parameter, *where):
            if name not in [*known, "scenario"]:
                raise tk.OptionError(f"The scenarios have no parameter {name!r}. {tk.did_you_mean(name, known)}")
        rows = select(rows.dropna(subset=parameter), estimand=estimand, **where)
        held = [name for name in known if name != parameter and rows[name].notna().any()]
        # The first row that is left settles the other parameters, and the family of scenarios.
        keys = rows[held].astype(str).fillna("").assign(family=family_names(rows))
        rows = rows[(keys == keys.iloc[0]).all(axis=1)]
        ax, handles, is_numeric = ax or new_axes(), {}, rows[parameter].dtype.kind in "if"
        for index, (label, own) in enumerate(rows.groupby("estimator", sort=False)):
            own = own.sort_values(parameter) if is_numeric else own
            places = own[parameter] if is_numeric else own[parameter].astype(str).map(short_label)
            handles[str(label)] = ax.errorbar(places, own[measure], bar_lengths(own, measure), **line_style(index))
        self._ideal(ax, measure, rows)
        first = rows.iloc[0]
        fixed = ", ".join(f"{name} = {value_label(first[name])}" for name in held if pd.notna(first[name]))
        ax.set(xlabel=short_label(parameter), ylabel=measure_label(measure, rows))
        ax.set_title(
            short_label(f"{family_names(rows).iloc[0]}: {first['estimand']}")
            + (f"\n{short_label(fixed)}" if fixed else "")
        )
        add_legend(ax, handles)
        return ax

    def nested_loop(self, measure: str = "bias", *, estimand: str | None = None, ax: Axes | None = None) -> Axes:
        """A measure in every cell of the study at once (Rücker and Schwarzer's nested-loop plot).

        The cells run from left to right as nested loops would visit them. Grey steps below give each factor's value.

        Parameters
        ----------
        measure
            Its name in ``performance()``.
        estimand
            Which to show; by default the first.
        ax
            Where to draw; by default a new figure.

        Returns
        -------
        matplotlib.axes.Axes
            The axes.
        """
        check_measures([measure])
        rows = select(self.runs.performance(), estimand=estimand)
        cells = rows.drop_duplicates(["scenario", "size"]).set_index(["scenario", "size"], drop=False)
        factors = cells[[*self.runs.parameters, "size"]].copy()
        factors.insert(0, "scenario", family_names(cells))
        factors = factors.loc[:, factors.nunique(dropna=False) > 1]
        # Numbers run upwards, and anything else in the order given.
        coded = {name: pd.factorize(column, column.dtype.kind in "if", False) for name, column in factors.items()}
        order = np.lexsort([np.arange(len(cells)), *(codes for codes, _ in reversed(coded.values()))])
        edges, ax, handles = np.arange(len(cells) + 1), ax or new_axes(4 + 0.4 * len(coded)), {}
        for index, (label, own) in enumerate(rows.groupby("estimator", sort=False)):
            values = own.set_index(["scenario", "size"])[measure].reindex(cells.index[order])
            handles[str(label)] = ax.stairs(values, edges, baseline=None, color=f"C{index}", linewidth=1.4)
        self._ideal(ax, measure, rows)
        (low, high), ticks = ax.get_ylim(), ax.get_yticks()
        band = (high - low) / 5
        for depth, (factor, (codes, levels)) in enumerate(coded.items(), start=1):
            floor = low - depth * band
            ax.stairs(floor + 0.4 * band * codes[order] / codes.max(), edges, baseline=None, color="0.5", linewidth=0.9)
            label = tk.plot_label(f"{factor}: {', '.join(map(value_label, levels))}", 90)
            ax.text(0.01 * len(cells), floor + 0.5 * band, label, fontsize=8, color="0.3")
        ax.set_yticks(ticks[(low <= ticks) & (ticks <= high)])
        ax.set(xticks=[], xlim=(0, len(cells)), ylim=(low - (len(coded) + 0.15) * band, high))
        ax.set(title=short_label(rows["estimand"].iloc[0]), ylabel=measure_label(measure, rows))
        ax.set_xlabel(f"{len(cells):,} combinations of scenario and size")
        add_legend(ax, handles)
        return ax

    def _ideal(self, ax: Axes, measure: str, rows: pd.DataFrame) -> None:
        levels = {self._level(name) for name in rows["estimator"].unique()}
        for value in {"bias": {0.0}, "se_ratio": {1.0}}.get(measure, levels if "coverage" in measure else set()):
            ax.axhline(value, color="0.4", linewidth=0.8, linestyle=":")

    def _level(self, estimator: str) -> float:
        """The level that an estimator's intervals claim."""
        return float(self.runs.configurations().set_index("estimator")["confidence_level"][[estimator]].iloc[0])
