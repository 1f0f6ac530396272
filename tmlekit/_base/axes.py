"""What all figures share. matplotlib is imported only when one is drawn."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Distinct under the common forms of colour blindness.
COLORS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#332288", "#555555")
# Arms and series differ by these as well, for print in grey.
MARKERS = "so^Dv"
LINES: tuple[Literal["-", "--", "-.", ":"], ...] = ("-", "--", "-.", ":")
HATCHES = ("", "////", "....", "xxxx")
GREY = "#8a929b"
INK = "#1f2328"  # for what belongs to no arm
SIZE = (5.0, 3.3)
OWN_FIGURE: dict[str, Any] = {"figsize": SIZE, "layout": "constrained", "gid": "tmlekit"}


def plot_label(value: object, most: int = 34) -> str:
    """Text that matplotlib draws as it is, and not as mathematics, shortened in the middle to ``most`` characters.

    Parameters
    ----------
    value
        A name or a level.
    most
        The greatest length.

    Returns
    -------
    str
        The label.
    """
    text = "".join(character if character.isprintable() else " " for character in str(value))
    if len(text) > most:
        text = f"{text[: most // 2]}…{text[most // 2 + 1 - most :]}"
    # A legend skips labels that start with an underscore.
    if text.startswith("_"):
        text = f" {text}"
    return text.replace("$", r"\$")


def distinct_labels(values: Iterable[object], most: int) -> list[str]:
    """Short labels, no two alike unless their values are. If need be, the words that all long ones share go first."""
    texts = [str(value) for value in values]
    labels = {text: plot_label(text, most) for text in texts}
    if len(set(labels.values())) < len(labels):
        long = {text: re.findall(r"\w+", text) for text in labels if len(text) > most}
        for text, words in long.items():
            own = [word for word in words if not all(word in others for others in long.values())]
            labels[text] = plot_label(f"…{', '.join(own)}", most)
    if len(set(labels.values())) < len(labels):
        labels = {text: f"{at}: {plot_label(text, most - 5)}" for at, text in enumerate(labels, start=1)}
    return [labels[text] for text in texts]


def color(index: int) -> str:
    return COLORS[index % len(COLORS)]


def marker(index: int) -> str:
    return MARKERS[index % len(MARKERS)]


def line_style(index: int) -> Literal["-", "--", "-.", ":"]:
    return LINES[index % len(LINES)]


def bar_style(index: int) -> dict[str, Any]:
    return {"hatch": HATCHES[index % len(HATCHES)], "edgecolor": "white", "linewidth": 0}


def axis(ax: Axes | None, xlabel: str, ylabel: str = "") -> Axes:
    """The given axis or a new one, labelled."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.figure(**OWN_FIGURE).add_subplot()
    ax.spines[["top", "right"]].set_visible(False)
    ax.set(xlabel=plot_label(xlabel, 56), ylabel=plot_label(ylabel, 42))
    return ax


def row_axis(ax: Axes | None, xlabel: str, labels: Iterable[object]) -> Axes:
    """An axis with a labelled row at y = 0, 1, ... from the top. A figure of our own grows to fit the rows."""
    ax, shown = axis(ax, xlabel), distinct_labels(labels, 30)
    ax.set_yticks(range(len(shown)), shown)
    ax.set_ylim(len(shown) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    ax.grid(axis="y", color="#e6e9ec", linewidth=0.6)
    ax.set_axisbelow(True)
    if ax.figure.get_gid() == OWN_FIGURE["gid"]:
        ax.figure.figure.set_figheight(1.05 + 0.22 * max(len(shown), 2))
    return ax


def legend(ax: Axes) -> Axes:
    """A legend above the axis, where it hides nothing. A figure of our own grows to fit its rows."""
    labels: Sequence[str] = ax.get_legend_handles_labels()[1]
    columns = max(1, 44 // (max(map(len, labels), default=0) + 6))
    ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=columns, frameon=False, borderaxespad=0.2, fontsize=9)
    if ax.figure.get_gid() == OWN_FIGURE["gid"]:
        figure = ax.figure.figure
        figure.set_figheight(figure.get_figheight() + 0.2 * max(0, (len(labels) - 1) // columns))
    return ax


def log_scale(ax: Axes, which: str) -> None:
    """A logarithmic axis whose ticks are plain numbers."""
    from matplotlib import ticker

    ax.set(**{f"{which}scale": "log"})
    scaled = ax.xaxis if which == "x" else ax.yaxis
    low, high = scaled.get_view_interval()
    multiples = (1.0, 2.0, 5.0) if high / low < 300 else (1.0,)
    scaled.set_major_locator(ticker.MaxNLocator(5) if high / low < 6 else ticker.LogLocator(subs=multiples))
    scaled.set_major_formatter(ticker.StrMethodFormatter("{x:g}"))
    scaled.set_minor_locator(ticker.NullLocator())


def interval_bars(ax: Axes, rows: Any, lower: Any, upper: Any, **style: Any) -> Any:
    """A line along each interval. An unbounded end runs on to the edge of the axis, wherever that comes to lie."""
    lower, upper = np.asarray(lower, dtype=float), np.asarray(upper, dtype=float)
    bars = ax.hlines(rows, lower, upper, **style)
    colors = np.resize(bars.get_color(), (len(lower), 4))
    for row, low, high, shade in zip(rows, lower, upper, colors, strict=True):
        if np.isinf(low) or np.isinf(high):
            from matplotlib.transforms import blended_transform_factory

            ends = [
                blended_transform_factory(ax.transAxes if np.isinf(end) else ax.transData, ax.transData)
                for end in (low, high)
            ]
            arrow = {"arrowstyle": f"{'<' if np.isinf(low) else ''}-{'>' if np.isinf(high) else ''}", "color": shade}
            ax.annotate(
                "",
                xy=(1 if np.isinf(high) else high, row),
                xytext=(0 if np.isinf(low) else low, row),
                xycoords=ends[1],
                textcoords=ends[0],
                arrowprops=arrow | {"linewidth": style.get("linewidth"), "shrinkA": 0, "shrinkB": 0},
                annotation_clip=False,
            )
    return bars


def reference_line(ax: Axes, x: float, label: str | None = None) -> None:
    ax.axvline(x, color=GREY, linewidth=1, linestyle="--", zorder=1, label=label)


def null_line(ax: Axes, y: float | None) -> None:
    if y is not None:
        ax.axhline(y, color=GREY, linewidth=1, linestyle="--", zorder=1)
