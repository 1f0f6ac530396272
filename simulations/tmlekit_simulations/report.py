"""A study's figures, and the HTML that holds them."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

import tmlekit as tk
from tmlekit_simulations.columns import KEYS
from tmlekit_simulations.comparisons import COMPARISONS
from tmlekit_simulations.estimators import CELLS
from tmlekit_simulations.findings import Findings, without_numbers
from tmlekit_simulations.plots import Plots
from tmlekit_simulations.tables import DEFINITIONS, TITLES, summary, with_error
from tmlekit_simulations.verdicts import judged, verdict_lines

# Few enough to each table that it fits across a printed page.
TABLES = {
    "The estimates.": ("bias", "empirical_se", "rmse", "mse"),
    "The intervals.": ("coverage", "bias_eliminated_coverage", "width", "power"),
    "The standard errors, and what went wrong.": ("model_se", "se_ratio", "out_of_range_rate"),
}
PAIRED = {
    "bias_difference": "Bias, difference",
    "rmse_ratio": "RMSE, ratio",
    "coverage_difference": "Coverage, difference",
    "width_difference": "Width, difference",
}
COUNTS = ["failures", "warnings", "no_interval"]
MARKS = {"misses": "✗ MISSES", "covers": "covers", "unclear": "unclear"}
NO_VALUE = "none"
WHY_NO_VALUE = (
    f'"{NO_VALUE}": the estimator gives no such figure (it has no intervals or no predictions, or the estimand is a '
    "mean and so has no power), or too few of its replicates succeeded."
)
BARS = "Bars are 95% Monte Carlo intervals."
MOST_PROBLEMS = 20


class Drawing(NamedTuple):
    name: str
    draw: Callable[[Axes], object]
    caption: str
    height: float = 4.0


def fragment(runs: Findings, measures: Sequence[str], paragraphs: Sequence[str]) -> str:
    table = _table(summary(runs.performance(), measures), _design(runs))
    return tk.html_fragment(*map(tk.html_paragraph, paragraphs), *_cautions(runs), table)


def page(runs: Findings, title: str, paragraphs: Sequence[str]) -> str:
    overview = [_figure(drawing) for _, drawing in _overview(runs)]
    sections: list[str] = [tk.html_section("All scenarios", tk.html_row(*overview))] if overview else []
    paired = _paired(runs)
    sections += [_section(runs, rows, paired) for rows in _by_question(runs)]
    if len(problems := runs.problems()):
        sections.append(tk.html_section("Errors and warnings", _problems(problems)))
    opening = [
        tk.html_paragraph(f"{_subject(runs)} {_design(runs)}", "lead"),
        tk.html_verdicts(verdict_lines(runs)),
        *_cautions(runs),
        *map(tk.html_paragraph, paragraphs),
    ]
    return tk.html_page(title, *opening, *sections, _definitions(), _methods(runs))


def save_figures(runs: Findings, folder: Path) -> list[Path]:
    named = list(_overview(runs))
    for rows in _by_question(runs):
        question = f"{rows['scenario'].iloc[0]:.80}-{rows['estimand'].iloc[0]:.40}"
        named += [(question, drawing) for drawing in (*_drawings(runs, rows), *_zip_plots(runs, rows))]
    paths: list[Path] = []
    for subject, drawing in named:
        path = folder / (re.sub(r"[^\w.-]+", "_", subject) + f"-{drawing.name}.png")
        paths.append(path.with_stem(f"{path.stem}-{len(paths)}") if path in paths else path)
        save_figure(drawing.draw, paths[-1], drawing.height)
    return paths


def save_figure(draw: Callable[[Axes], object], path: Path, height: float = 4.0) -> None:
    figure = Figure(figsize=(7, height), layout="constrained")
    draw(figure.add_subplot())
    with tk.replacing(path) as file:
        figure.savefig(file, format="png", dpi=130)


def _by_question(runs: Findings) -> list[pd.DataFrame]:
    return [rows for _, rows in judged(runs).groupby(["scenario", "estimand"], sort=False)]


def _subject(runs: Findings) -> str:
    estimators, estimands, scenarios = (
        tk.in_words(runs.performance()[name].unique().tolist()) for name in ("estimator", "estimand", "scenario")
    )
    return f"Estimates of {estimands} by {estimators}, on tables from {scenarios}."


def _design(runs: Findings) -> str:
    return f"{runs.design} Monte Carlo errors are in brackets."


def _cautions(runs: Findings) -> list[str]:
    cautions = [runs.shortfall] if runs.shortfall else []
    if (failed := runs.replicates["error"].notna()).any():
        cautions.append(
            f"{failed.sum():,} of {len(failed):,} estimates failed. The measures rest on the others, which may differ."
        )
    return [tk.html_paragraph(text, "warning") for text in cautions]


def _table(table: pd.DataFrame, caption: str) -> str:
    """With words for headings, and with no cell left blank."""
    figures = [name for name in table if name in TITLES or name in COMPARISONS]
    if (table[figures] == "").any(axis=None):
        table, caption = table.replace({name: {"": NO_VALUE} for name in figures}), f"{caption} {WHY_NO_VALUE}"
    if "outcome" in table:
        table = table.replace({model: {"": "as given"} for model in ("outcome", "propensity")})
    if "estimator" in table and "scenario" not in table:  # the first column stays in view on a phone
        table = table[["estimator", *table.columns.drop("estimator")]]
    titles = TITLES | PAIRED | {"outcome": "Outcome model", "propensity": "Propensity model"}
    return tk.html_table(
        table.rename(columns=lambda name: titles.get(name, name.replace("_", " ").capitalize())), caption
    )


def _figure(drawing: Drawing) -> str:
    return tk.html_figure(drawing.draw, drawing.caption, drawing.height)


def _paired(runs: Findings) -> pd.DataFrame | None:
    try:
        return runs.compare()
    except tk.OptionError:  # there is no pair
        return None


def _section(runs: Findings, rows: pd.DataFrame, paired: pd.DataFrame | None) -> str:
    first = rows.iloc[0]
    truth = f"The truth is {first['truth']:.6g}." if pd.notna(first["truth"]) else "The truth was not stored."
    blocks: list[str] = [tk.html_paragraph(f"{truth} Measures are of the logarithm." if first["log_scale"] else truth)]
    blocks.append(tk.html_row(*map(_figure, _drawings(runs, rows))))
    for caption, measures in TABLES.items():
        unwanted = ["scenario", "estimand", *([] if "model_se" in measures else COUNTS)]
        table = summary(rows, measures).drop(columns=unwanted, errors="ignore")
        if "coverage" in measures:
            table["verdict"] = [MARKS[verdict] for verdict in rows["verdict"]]
        blocks.append(_table(table, caption))
    if paired is not None and len(own := paired.merge(rows[KEYS])):
        table = own[["size", "estimator"]].assign(**{name: with_error(own, name) for name in PAIRED})
        blocks.append(_table(table, f"Each estimator against {own['reference'].iloc[0]}, on the same tables."))
    if zips := [_figure(drawing) for drawing in _zip_plots(runs, rows)]:
        blocks.append(tk.html_section("Each estimator's intervals (zip plots)", tk.html_row(*zips), folded=True))
    return tk.html_section(f"{first['scenario']}: {first['estimand']}", *blocks)


def _overview(runs: Findings) -> Iterator[tuple[str, Drawing]]:
    """Nested-loop plots of each estimand that a grid of scenarios has."""
    for estimand, rows in runs.performance().groupby("estimand", sort=False):
        if rows["scenario"].nunique() > 1 and rows[runs.parameters].nunique().gt(1).any():
            for measure in ("bias", "coverage") if rows["intervals"].any() else ("bias",):
                draw = partial(_on_axes, Plots(runs).nested_loop, measure, estimand=estimand)
                caption = f"{TITLES[measure]} for {estimand!s} in every scenario. Grey steps give each factor's value."
                yield f"{estimand!s:.40}", Drawing(f"nested-loop-{measure}", draw, caption, 5.0)


def _drawings(runs: Findings, rows: pd.DataFrame) -> Iterator[Drawing]:
    plot, question = Plots(runs), (rows["scenario"].iloc[0], rows["estimand"].iloc[0])

    def draw_grid(ax: Axes) -> None:
        figure = ax.figure.figure
        ax.remove()
        plot.double_robustness(*question, figure=figure)

    models = rows.reindex(columns=["outcome_model", "propensity_model"])
    if has_grid := set(models.dropna().itertuples(index=False)) == set(CELLS):
        yield Drawing("double-robustness", draw_grid, f"Bias under right and wrong models. {BARS}", 5.0)
    if not has_grid or models["outcome_model"].isna().any():
        yield Drawing("bias", partial(_on_axes, plot.bias, *question), f"Bias against sample size. {BARS}")
    if count := rows["estimator"][rows["intervals"] > 0].nunique():
        draw = partial(_on_axes, plot.coverage, *question)
        yield Drawing("coverage", draw, f"Coverage of the intervals. {BARS}", max(3.0, 1.6 + 0.35 * count))


def _zip_plots(runs: Findings, rows: pd.DataFrame) -> Iterator[Drawing]:
    """One for each estimator that has intervals, at its largest size."""
    question = rows["scenario"].iloc[0], rows["estimand"].iloc[0]
    sizes = rows[rows["coverage"].notna()].groupby("estimator", sort=False)["size"].max()
    for index, (name, size) in enumerate(sizes.items(), start=1):
        draw = partial(_on_axes, Plots(runs).zip, *question, estimator=name, size=size)
        yield Drawing(f"zip-{index}", draw, f"Intervals of {name!s}. Misses should begin at the dotted line.")


def _on_axes(method: Callable[..., Axes], *arguments: Any, **options: Any) -> Axes:
    """Call a plot with its last argument as the axes."""
    return method(*arguments[:-1], ax=arguments[-1], **options)


def _problems(problems: pd.DataFrame) -> str:
    """Each kind once, over all estimators and scenarios."""
    where = problems["estimator"] + " on " + problems["scenario"] + ", n = " + problems["size"].astype(str)
    problems = problems.assign(first_seen=where + ", replicate " + problems["first"].astype(str))
    kinds = problems.groupby(without_numbers(problems["message"]), sort=False)
    table = kinds.agg(
        kind=("kind", "first"), fits=("count", "sum"), first_seen=("first_seen", "first"), message=("message", "first")
    )
    caption = f"The commonest {MOST_PROBLEMS} of {len(table)} kinds. " if len(table) > MOST_PROBLEMS else ""
    caption += "Messages that differ only in their numbers are of one kind."
    return _table(table.nlargest(MOST_PROBLEMS, "fits").reset_index(drop=True), caption)


def _definitions() -> str:
    counts = [
        ("Failures, warnings", "How many replicates had one. The measures leave failures out."),
        ("Verdict", "Intervals miss if their coverage is clearly more than two points short of what they claim."),
        ("No interval", "How many replicates gave an estimate but no interval."),
        ("Monte Carlo error", "The standard error of a measure, which comes from drawing only so many tables."),
    ]
    shown = [DEFINITIONS[name] for measures in TABLES.values() for name in measures]
    return tk.html_section("Measures", tk.html_table(pd.DataFrame([*shown, *counts], columns=["Measure", "Meaning"])))


def _methods(runs: Findings) -> str:
    described = runs.configurations()
    versions = ("tmlekit " + described["tmlekit_version"] + ", " + described["software"]).str.rstrip(", ").unique()
    return tk.html_section(
        "Methods",
        tk.html_paragraph(
            "Every estimator saw the same tables, and no table was replaced after a failure. Measures and their "
            "Monte Carlo errors follow Morris, White and Crowther (Statistics in Medicine, 2019)."
        ),
        _table(
            described[["estimator", "method", "options"]].replace({"options": {"": "none recorded"}}).drop_duplicates(),
            "",
        ),
        tk.html_paragraph(f"Versions: {'; '.join(versions)}.", "note"),
    )
