"""A study's figures, and the HTML that holds them."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import pandas as pd

import tmlekit as tk
from tmlekit_simulations.estimators import CELLS
from tmlekit_simulations.findings import Findings
from tmlekit_simulations.plots import Plots
from tmlekit_simulations.tables import USUAL_MEASURES, summary

if TYPE_CHECKING:
    from matplotlib.axes import Axes

OTHER_MEASURES = ("model_se", "mse", "bias_eliminated_coverage", "width", "power", "out_of_range_rate")
MOST_ZIP_PLOTS = 4
MOST_PROBLEMS = 200


class Drawing(NamedTuple):
    name: str
    draw: Callable[[Axes], object]
    caption: str
    height: float = 4.0


def fragment(runs: Findings) -> str:
    table = summary(runs.performance(), USUAL_MEASURES)
    return tk.html_fragment(*_failures(runs), tk.html_table(table, _design(runs)))


def page(runs: Findings) -> str:
    sections = [_section(runs, rows) for rows in _by_question(runs)]
    if len(problems := runs.problems()):
        caption = f"The commonest {min(len(problems), MOST_PROBLEMS)} kinds, with the first replicate that had each."
        table = tk.html_table(problems.nlargest(MOST_PROBLEMS, "count"), caption)
        sections.append(tk.html_section("Errors and warnings", table, folded=True))
    lead = tk.html_paragraph(_design(runs), "lead")
    return tk.html_page("Simulation study", lead, *_failures(runs), *sections, _methods(runs))


def save_figures(runs: Findings, folder: Path) -> list[Path]:
    from matplotlib.figure import Figure

    paths: list[Path] = []
    for rows in _by_question(runs):
        for drawing in _drawings(runs, rows):
            figure = Figure(figsize=(7, drawing.height), layout="constrained")
            drawing.draw(figure.add_subplot())
            name = re.sub(r"[^\w.-]+", "_", f"{rows['scenario'].iloc[0]:.80}-{rows['estimand'].iloc[0]:.40}")
            path = folder / f"{name}-{drawing.name}.png"
            paths.append(path.with_stem(f"{path.stem}-{len(paths)}") if path in paths else path)
            with tk.replacing(paths[-1]) as file:
                figure.savefig(file, format="png", dpi=130)
    return paths


def _by_question(runs: Findings) -> list[pd.DataFrame]:
    return [rows for _, rows in runs.performance().groupby(["scenario", "estimand"], sort=False)]


def _design(runs: Findings) -> str:
    return f"{runs.design} Monte Carlo errors are in brackets."


def _failures(runs: Findings) -> list[str]:
    failed = runs.replicates["error"].notna()
    text = f"{failed.sum():,} of {len(failed):,} estimates failed. The measures rest on the others, which may differ."
    return [tk.html_paragraph(text, "warning")] if failed.any() else []


def _section(runs: Findings, rows: pd.DataFrame) -> str:
    first = rows.iloc[0]
    usual, other = (summary(rows, m).drop(columns=["scenario", "estimand"]) for m in (USUAL_MEASURES, OTHER_MEASURES))
    truth = f"The truth is {first['truth']:.6g}." + " Measures are of the logarithm." * bool(first["log_scale"])
    figures = [tk.html_figure(drawing.draw, drawing.caption, drawing.height) for drawing in _drawings(runs, rows)]
    return tk.html_section(
        f"{first['scenario']}: {first['estimand']}",
        tk.html_paragraph(truth),
        tk.html_row(*figures[:2]),
        tk.html_table(usual),
        tk.html_section("Other measures", tk.html_table(other), folded=True),
        *([tk.html_section("More figures", tk.html_row(*figures[2:]), folded=True)] if figures[2:] else []),
    )


def _drawings(runs: Findings, rows: pd.DataFrame) -> Iterator[Drawing]:
    plot, question = Plots(runs), (rows["scenario"].iloc[0], rows["estimand"].iloc[0])
    bars = "Bars are 95% Monte Carlo intervals."

    def draw_grid(ax: Axes) -> None:
        figure = ax.figure.figure
        ax.remove()
        plot.double_robustness(*question, figure=figure)

    def on_axis(method: Callable[..., Axes], ax: Axes, **options: object) -> Axes:
        return method(*question, ax=ax, **options)

    cells = set(runs.configurations()[["outcome_model", "propensity_model"]].dropna().itertuples(index=False))
    if has_grid := cells == set(CELLS):
        yield Drawing("double-robustness", draw_grid, f"Bias under right and wrong models. {bars}", 5.0)
    if not has_grid or rows["outcome_model"].isna().any():
        yield Drawing("bias", partial(on_axis, plot.bias), f"Bias against sample size. {bars}")
    covering = rows[rows["intervals"] > 0]
    if len(covering):
        height = max(3.0, 1.6 + 0.35 * covering["estimator"].nunique())
        yield Drawing("coverage", partial(on_axis, plot.coverage), f"Coverage of the intervals. {bars}", height)
    size = covering["size"].max()
    for index, name in enumerate(covering["estimator"][covering["size"] == size][:MOST_ZIP_PLOTS]):
        caption = f"Intervals of {name}. Misses should begin at the dotted line."
        yield Drawing(f"zip-{index + 1}", partial(on_axis, plot.zip, estimator=name, size=size), caption)


def _methods(runs: Findings) -> str:
    described = runs.configurations()
    versions = "; ".join(("tmlekit " + described["tmlekit_version"] + ", " + described["software"]).unique())
    return tk.html_section(
        "Methods",
        tk.html_paragraph(
            "Every estimator saw the same tables, and no table was drawn again after a failure. Measures and their "
            "Monte Carlo errors follow Morris, White and Crowther (Statistics in Medicine, 2019)."
        ),
        tk.html_table(described[["estimator", "method", "options"]].drop_duplicates()),
        tk.html_paragraph(f"Versions: {versions}.", "note"),
    )
