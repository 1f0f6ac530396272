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
from matplotlib.transforms import ScaledTranslation

import tmlekit as tk
from tmlekit_simulations.estimators import CELLS
from tmlekit_simulations.findings import Findings
from tmlekit_simulations.measures import on_working_scale
from tmlekit_simulations.tables import TITLES, check_measures, without_cells

MARKERS = "osD^v"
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
        rows, ax = _select(self.runs.performance(), scenario=scenario, estimand=estimand), ax or new_axes()
        _legend(ax, _bias_lines(ax, rows, rows["estimator"]))
        ax.set(title=_title(rows), xlabel="Sample size", ylabel=_bias_label(rows))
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
        rows = _select(self.runs.performance(), scenario=scenario, estimand=estimand).dropna(subset="coverage")
        names, sizes = list(rows["estimator"].unique()), sorted(rows["size"].unique())
        ax, handles = ax or new_axes(height=1.5 + 0.35 * len(names)), {}
        for index, size in enumerate(sizes):
            own = rows[rows["size"] == size]
            heights = own["estimator"].map(names.index) + _dodge(index, len(sizes), 0.6)
            reach = 1.96 * own["coverage_mcse"]
            handles[f"n = {size}"] = ax.errorbar(own["coverage"], heights, xerr=reach, linestyle="", **_style(index))
        for level in {self._level(name) for name in names}:
            ax.axvline(level, color="0.4", linewidth=0.8)
        ax.set_yticks(range(len(names)), [_text(name).replace(" (outcome", "\n(outcome") for name in names], fontsize=8)
        ax.set(xlabel="Coverage", ylim=(max(len(names), 1) - 0.5, -0.5))
        ax.set_title(_title(rows) if names else "No estimator gives intervals")
        _legend(ax, handles)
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
        rows = _select(
            given[given["error"].isna()], scenario=scenario, estimand=estimand, estimator=estimator, size=size
        )
        rows, ax = on_working_scale(rows), ax or new_axes()
        error = rows["estimate"] - rows["truth"]
        reach = (rows["estimate"] - rows["ci_lower"]).where(error > 0, rows["ci_upper"] - rows["estimate"])
        rows = rows.assign(miss=error.abs() / reach).sort_values("miss")
        rows["centile"] = 100 * np.arange(1, len(rows) + 1) / len(rows)
        rows = rows[:: -(-len(rows) // MOST_ZIP_LINES)]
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
        ax.set_title(f"{_title(rows)}, n = {first['size']}\n{_text(first['estimator'])}")
        _legend(ax, handles)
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
        rows = _select(table.dropna(subset="outcome_model"), scenario=scenario, estimand=estimand)
        labels = without_cells(rows)
        names = pd.Series(pd.Categorical(labels, list(dict.fromkeys(labels))), rows.index)
        figure = figure or pyplot.figure(figsize=(7, 5), layout="constrained")
        handles: dict[str, Any] = {}
        for index, (outcome, propensity) in enumerate(CELLS):
            ax = figure.add_subplot(2, 2, index + 1, sharey=figure.axes[0] if index else None)
            inside = (rows["outcome_model"] == outcome) & (rows["propensity_model"] == propensity)
            handles |= _bias_lines(ax, rows[inside], names[inside])
            ax.set_title(f"Outcome {outcome}, propensity {propensity}", fontsize="small")
            ax.set_xlabel("Sample size" if index > 1 else "")
        figure.legend(**_entries(handles) | {"loc": "outside lower center"})
        figure.suptitle(_title(rows))
        figure.supylabel(_bias_label(rows), fontsize="medium")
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
        rows = _select(rows.dropna(subset=parameter), estimand=estimand, **where)
        held = [name for name in known if name != parameter and rows[name].notna().any()]
        # The first row that is left settles the other parameters, and the family of scenarios.
        keys = rows[held].astype(str).fillna("").assign(family=_families(rows))
        rows = rows[(keys == keys.iloc[0]).all(axis=1)]
        ax, handles, is_numeric = ax or new_axes(), {}, rows[parameter].dtype.kind in "if"
        for index, (label, own) in enumerate(rows.groupby("estimator", sort=False)):
            own = own.sort_values(parameter) if is_numeric else own
            places = own[parameter] if is_numeric else own[parameter].astype(str).map(_text)
            handles[str(label)] = ax.errorbar(places, own[measure], 1.96 * own[f"{measure}_mcse"], **_style(index))
        self._ideal(ax, measure, rows)
        first = rows.iloc[0]
        fixed = ", ".join(f"{name} = {_value(first[name])}" for name in held if pd.notna(first[name]))
        ax.set(xlabel=_text(parameter), ylabel=_measure_label(measure, rows))
        ax.set_title(_text(f"{_families(rows).iloc[0]}: {first['estimand']}") + (f"\n{_text(fixed)}" if fixed else ""))
        _legend(ax, handles)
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
        rows = _select(self.runs.performance(), estimand=estimand)
        cells = rows.drop_duplicates(["scenario", "size"]).set_index(["scenario", "size"], drop=False)
        factors = cells[[*self.runs.parameters, "size"]].copy()
        factors.insert(0, "scenario", _families(cells))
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
            label = tk.plot_label(f"{factor}: {', '.join(map(_value, levels))}", 90)
            ax.text(0.01 * len(cells), floor + 0.5 * band, label, fontsize=8, color="0.3")
        ax.set_yticks(ticks[(low <= ticks) & (ticks <= high)])
        ax.set(xticks=[], xlim=(0, len(cells)), ylim=(low - (len(coded) + 0.15) * band, high))
        ax.set(title=_text(rows["estimand"].iloc[0]), ylabel=_measure_label(measure, rows))
        ax.set_xlabel(f"{len(cells):,} combinations of scenario and size")
        _legend(ax, handles)
        return ax

    def _ideal(self, ax: Axes, measure: str, rows: pd.DataFrame) -> None:
        levels = {self._level(name) for name in rows["estimator"].unique()}
        for value in {"bias": {0.0}, "se_ratio": {1.0}}.get(measure, levels if "coverage" in measure else set()):
            ax.axhline(value, color="0.4", linewidth=0.8, linestyle=":")

    def _level(self, estimator: str) -> float:
        """The level that an estimator's intervals claim."""
        return float(self.runs.configurations().set_index("estimator")["confidence_level"][[estimator]].iloc[0])


def _select(table: pd.DataFrame, **choices: Any) -> pd.DataFrame:
    for column, choice in choices.items():
        known = table[column].unique().tolist()
        if choice is not None and choice not in known:
            raise tk.OptionError(f"There is nothing to plot for {column}={choice!r}. {tk.did_you_mean(choice, known)}")
        table = table[table[column] == (known[0] if choice is None else choice)]
    return table


def _bias_lines(ax: Axes, rows: pd.DataFrame, names: pd.Series[Any]) -> dict[str, Any]:
    order = list(names.cat.categories if names.dtype == "category" else names.unique())
    sizes, handles = sorted(rows["size"].unique()), {}
    ax.axhline(0, color="0.4", linewidth=0.8)
    for index, name in enumerate(order):
        if len(own := rows[names == name].sort_values("size")):
            places = own["size"].map(sizes.index) + _dodge(index, len(order), 0.3)
            handles[name] = ax.errorbar(places, own["bias"], 1.96 * own["bias_mcse"], **_style(index))
    ax.set_xticks(range(len(sizes)), [f"{size:,}" for size in sizes])
    ax.set_xlim(-0.5, max(len(sizes), 1) - 0.5)
    ax.spines[["top", "right"]].set_visible(False)
    return handles


def new_axes(height: float = 4.0) -> Axes:
    return pyplot.figure(figsize=(7, height), layout="constrained").add_subplot()


def _legend(ax: Axes, handles: dict[str, Any]) -> None:
    """Below the axis, where it hides nothing."""
    below = ax.transAxes + ScaledTranslation(0, -0.5, ax.figure.dpi_scale_trans)
    ax.legend(**_entries(handles), loc="upper center", bbox_to_anchor=(0.5, 0), bbox_transform=below)
    ax.spines[["top", "right"]].set_visible(False)


def _entries(handles: dict[str, Any]) -> dict[str, Any]:
    columns = max(1, 70 // (max(map(len, handles), default=0) + 4))
    look = {"ncols": columns, "frameon": False, "fontsize": 9, "columnspacing": 1, "handlelength": 1.2}
    return {"handles": list(handles.values()), "labels": list(map(_text, handles)), **look}


def _style(index: int) -> dict[str, Any]:
    return {"color": f"C{index}", "marker": MARKERS[index % len(MARKERS)], "markersize": 4}


def _dodge(index: int, count: int, width: float) -> float:
    return width * ((index + 0.5) / count - 0.5)


def _title(rows: pd.DataFrame) -> str:
    return _text(f"{rows['scenario'].iloc[0]}: {rows['estimand'].iloc[0]}")


def _bias_label(rows: pd.DataFrame) -> str:
    return "Bias of the logarithm" if rows["log_scale"].iloc[0] else "Bias"


def _measure_label(measure: str, rows: pd.DataFrame) -> str:
    has_units = measure in ("bias", "empirical_se", "model_se", "mse", "rmse", "width")
    return f"{TITLES[measure]} (log scale)" if has_units and rows["log_scale"].iloc[0] else TITLES[measure]


def _families(rows: pd.DataFrame) -> pd.Series[str]:
    """The scenarios' names, without the parameters that a grid added."""
    return rows["scenario"].str.replace(r"\(\w+=.*\)", "", regex=True)


def _value(value: Any) -> str:
    return "none" if pd.isna(value) else str(value).removesuffix(".0")


def _text(label: str) -> str:
    return tk.plot_label(label, 60)
