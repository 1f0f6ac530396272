"""The pieces that a study's figures share."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.transforms import ScaledTranslation

import tmlekit as tk
from tmlekit_simulations.estimators import CELLS, cell_suffix
from tmlekit_simulations.precision import SHARES
from tmlekit_simulations.tables import TITLES

MARKERS = "osD^v"


def select(table: pd.DataFrame, **choices: Any) -> pd.DataFrame:
    for column, choice in choices.items():
        known = table[column].unique().tolist()
        if choice is not None and choice not in known:
            raise tk.OptionError(f"There is nothing to plot for {column}={choice!r}. {tk.did_you_mean(choice, known)}")
        table = table[table[column] == (known[0] if choice is None else choice)]
    return table


def bias_lines(ax: Axes, rows: pd.DataFrame, names: pd.Series[Any]) -> dict[str, Any]:
    order = list(names.cat.categories if names.dtype == "category" else names.unique())
    sizes, handles = sorted(rows["size"].unique()), {}
    ax.axhline(0, color="0.4", linewidth=0.8)
    for index, name in enumerate(order):
        if len(own := rows[names == name].sort_values("size")):
            places = own["size"].map(sizes.index) + dodge(index, len(order), 0.3)
            handles[name] = ax.errorbar(places, own["bias"], 1.96 * own["bias_mcse"], **line_style(index))
    ax.set_xticks(range(len(sizes)), [f"{size:,}" for size in sizes])
    ax.set_xlim(-0.5, max(len(sizes), 1) - 0.5)
    ax.spines[["top", "right"]].set_visible(False)
    return handles


def bar_lengths(rows: pd.DataFrame, measure: str) -> tk.Floats:
    """How far a 95% Monte Carlo interval reaches below and above, shape (2, rows). A share's stays within 0 and 1."""
    reach, values = 1.96 * rows[f"{measure}_mcse"].to_numpy(), rows[measure].to_numpy()
    return np.minimum(reach, [values, 1 - values]) if measure in SHARES else np.array([reach, reach])


def new_axes(height: float = 4.0) -> Axes:
    return pyplot.figure(figsize=(7, height), layout="constrained").add_subplot()


def add_legend(ax: Axes, handles: dict[str, Any]) -> None:
    """Below the axis, where it hides nothing."""
    below = ax.transAxes + ScaledTranslation(0, -0.5, ax.figure.dpi_scale_trans)
    ax.legend(**legend_entries(handles), loc="upper center", bbox_to_anchor=(0.5, 0), bbox_transform=below)
    ax.spines[["top", "right"]].set_visible(False)


def legend_entries(handles: dict[str, Any]) -> dict[str, Any]:
    columns = max(1, 70 // (max(map(len, handles), default=0) + 4))
    look = {"ncols": columns, "frameon": False, "fontsize": 9, "columnspacing": 1, "handlelength": 1.2}
    return {"handles": list(handles.values()), "labels": list(map(estimator_label, handles)), **look}


def line_style(index: int) -> dict[str, Any]:
    return {"color": f"C{index}", "marker": MARKERS[index % len(MARKERS)], "markersize": 4}


def dodge(index: int, count: int, width: float) -> float:
    return width * ((index + 0.5) / count - 0.5)


def question_title(rows: pd.DataFrame) -> str:
    return short_label(f"{rows['scenario'].iloc[0]}: {rows['estimand'].iloc[0]}")


def bias_label(rows: pd.DataFrame) -> str:
    return "Bias of the logarithm" if rows["log_scale"].iloc[0] else "Bias"


def measure_label(measure: str, rows: pd.DataFrame) -> str:
    has_units = measure in ("bias", "empirical_se", "model_se", "mse", "rmse", "width")
    return f"{TITLES[measure]} (log scale)" if has_units and rows["log_scale"].iloc[0] else TITLES[measure]


def family_names(rows: pd.DataFrame) -> pd.Series[str]:
    """The scenarios' names, without the parameters that a grid added."""
    return rows["scenario"].str.replace(r"\(\w+=.*\)", "", regex=True)


def value_label(value: Any) -> str:
    return "none" if pd.isna(value) else str(value).removesuffix(".0")


def estimator_label(label: str, gap: str = " ") -> str:
    """Shortened, but never in the words that tell the cells of a grid of models apart."""
    for cell in CELLS:
        if label.endswith(suffix := cell_suffix(*cell)):
            return tk.plot_label(label.removesuffix(suffix), 28) + gap + suffix.lstrip()
    return tk.plot_label(label, 40 if gap == "\n" else 60)


def short_label(label: str) -> str:
    return tk.plot_label(label, 60)
