"""The report's sections on overlap, the models, targeting, stability and confounding."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from tmlekit._base.units import PERCENT, Unit
from tmlekit.results.comparisons import locate
from tmlekit.results.diagnostics import Diagnostics, estimates, plots, robustness
from tmlekit.results.html.page import (
    html_paragraph,
    html_section,
)
from tmlekit.results.record import Record
from tmlekit.results.report.layout import (
    MOST_FIGURES,
    MOST_ROWS,
    figure_row,
    percent,
    summaries,
    worded_table,
)
from tmlekit.results.report.small_cells import withheld
from tmlekit.results.report.wording import IN_UNITS, Wording
from tmlekit.results.sensitivity import Sensitivity
from tmlekit.results.units import is_risk


def overlap(wording: Wording) -> Iterator[str]:
    result, include_rows = wording.shown, wording.include_rows
    diagnostics, sample = Diagnostics(result), result.nuisance.sample
    when = ", at the first step" if len(sample.steps) > 1 else ""
    caption = f"The chance of treatment in each arm{when}. The arms should share a range."
    levels = (sample.treatment.levels or ())[1:MOST_FIGURES] if result.nuisance.fits[0].predictions.propensities else ()
    yield figure_row(
        [
            *((partial(diagnostics.plot_propensities, level=level), caption) for level in levels),
            (
                diagnostics.plot_weights,
                "The weights, after any bound. A long right tail lets a few rows count for many.",
            ),
        ]
    )
    table = diagnostics.weights
    table = table.assign(
        effective_size=table["effective_size"].round().astype(int), share_lacking=percent(table["share_lacking"])
    )
    table = wording.counted(table, "following", ["effective_size", "median", "percentile_99", "max"])
    yield wording.table(
        wording.counted(wording.counted(table, "at_risk", []), "lacking_overlap", ["share_lacking"]),
        "The weights of the rows that follow each policy. A row lacks overlap if its chance of following the policy "
        "and being observed is below the threshold.",
    )
    profile = diagnostics.overlap_profile
    if len(profile) and not include_rows:
        profile = profile[~withheld(profile, "mean", sample.roles.all_covariates)]
    if len(profile):
        profile = profile.sort_values("smd", key=abs, ascending=False).groupby("mean").head(5)
        profile = profile.sort_values("mean", kind="stable")
        columns = {name: summaries(profile[name], None, profile["binary"]) for name in ("lacking", "others")}
        table = profile[["mean", "covariate"]].assign(**columns, smd=profile["smd"])
        yield worded_table(table, "Who lacks overlap: the baseline covariates that most set those rows apart.")
    if include_rows and len(lacking := diagnostics.lacking_overlap):
        yield html_section("Rows that lack overlap", wording.table(lacking, "Rows count from 0."), folded=True)


def models(wording: Wording) -> Iterator[str]:
    diagnostics = Diagnostics(wording.shown)
    risks, calibration, learners = diagnostics.risks, diagnostics.calibration, diagnostics.learners
    kind = "Cross-validated risks." if risks.pop("cross_validated").all() else "In-sample risks, which flatter a model."
    yield wording.table(
        wording.counted(risks.assign(explained=percent(risks["explained"])), "rows", ["risk", "risk_of_mean"]),
        f"{kind} “Explained” is the share by which a model lowers the risk of predicting the mean.",
    )
    caption = "Calibration of the {} model. Groups of rows with similar predictions, with two standard errors."
    models = calibration["model"].unique()
    models = [*models[:-1][:MOST_FIGURES], models[-1]]
    figures = [(partial(plots.calibration, calibration, model=name), caption.format(name)) for name in models]
    if "weight" in learners and learners["weight"].notna().any():
        figures.append((partial(diagnostics.plot_learners), "The weight of each candidate in each stack."))
    yield figure_row(figures)
    if len(learners):
        yield html_section("Candidates of each model", worded_table(learners), folded=True)


def targeting(wording: Wording) -> Iterator[str]:
    result = wording.shown
    table = Diagnostics(result).targeting
    columns = ["mean", "horizon", "step", "interim", "status", "epsilon", "score", "bound", "share_bounded", "clipped"]
    if len(table):
        bounded = np.ceil((table["share_bounded"] * table["at_risk"]).round(6)).astype(int)
        table = table.assign(share_bounded=percent(table["share_bounded"]), score=table["score"].map("{:.1e}".format))
        table = wording.counted(wording.counted(table.assign(rows=bounded), "rows", ["share_bounded"]), "clipped", [])
        block = wording.table(
            table.filter(columns), "Epsilon is the size of the update, which brings the score to zero."
        )
        statuses = ", ".join(f"{status}: {count}" for status, count in table["status"].value_counts().items())
        yield block if len(table) <= 12 else html_section(f"All {len(table)} updates ({statuses})", block, folded=True)
    # Bounds that were not given are the outcome's lowest and highest cells.
    with_bounds = wording.include_rows or result.nuisance.sample.outcome.bounds_are_known
    against = ", against the outcome's bounds" if with_bounds else ""
    caption = f"Predictions before and after targeting{against}. Bars span the middle half."
    plot = partial(plots.predictions, result, 0, with_bounds=with_bounds)
    yield figure_row([(wording.drawn(plot, PERCENT if is_risk(result) else Unit(), "x"), caption)])


def _main_labels(result: Record) -> list[str]:
    return list(dict.fromkeys([locate(result, None)[1].label, *result]))[:2]


def stability(wording: Wording) -> Iterator[str]:
    result = replace(
        wording.shown, inference=replace(wording.shown.inference, intervals=wording.record.inference.intervals)
    )
    table = Diagnostics(result).stability()
    caption = "{} with one setting changed at a time, from the same models."
    if not robustness.has_quick_variance(result):
        caption += " Changed settings have influence-curve intervals."
    yield figure_row(
        (wording.drawn(partial(estimates.stability, result, table, label=label), label, "x"), caption.format(label))
        for label in _main_labels(result)
    )
    yield html_section(
        "The same as a table",
        worded_table(wording.in_units(table, table["estimand"], IN_UNITS)),
        folded=True,
    )


def influence(result: Record, include_rows: bool) -> Iterator[str]:
    rows, size = [], result.nuisance.sample.size
    for label in [label for label, found in result.estimates.items() if found.std_error > 0][:MOST_ROWS]:
        top = robustness.influential(result, 0, label, max(size // 100, 1))
        rows.append((label, abs(top["in_std_errors"].iloc[0]), f"{top['share_of_variance'].sum():.1%}"))
    columns = ["estimand", "largest change, in standard errors", "variance from the top 1%"]
    yield worded_table(
        pd.DataFrame(rows, columns=columns), "The most that dropping one row would change each estimate."
    )
    if include_rows:
        caption = "The most influential rows, by their position in the table, from 0."
        yield figure_row([(Diagnostics(result).plot_influential, caption)])
        yield worded_table(Diagnostics(result).influential().reset_index())


def confounding(wording: Wording) -> Iterator[str]:
    sensitivity = Sensitivity(wording.record)
    table = sensitivity.to_frame().reset_index()
    reasons = table.pop("note").groupby(table["estimand"], sort=False).first()
    if len(table):
        table = table.assign(**{name: percent(table[name]) for name in ("robustness", "robustness_ci")})
        table = wording.in_units(table, table["estimand"], ["gap", "gap_ci"]).rename(columns={"unit": "unit_of_gap"})
        yield worded_table(
            table, "What it would take to bring each estimate, or the nearer end of its interval, to no effect."
        )
        yield html_paragraph(
            "The E-value is the risk ratio that an unmeasured confounder would need with both the treatment and the "
            "outcome. The robustness value is the share that it would need to explain of both the outcome's residual "
            "variance and the variation of the weights. The causal gap is the bias itself, from any source.",
            "note",
        )
    for reason in filter(None, reasons.unique()):
        yield html_paragraph(f"{', '.join(reasons.index[reasons == reason])}: {reason}", "note")
    bounded = table.dropna(subset="robustness")["estimand"].head(1)
    gap = "The causal effect if the estimate is biased by a given gap. The dashed line marks no effect."
    bounds = (
        "Omitted-variable bounds. The strength is the share explained of both the residual outcome and the weights."
    )
    figures = [(wording.drawn(sensitivity.plot_causal_gap, locate(wording.shown, None)[1].label, "xy"), gap)]
    figures += [(wording.drawn(partial(sensitivity.plot_bounds, label), label, "y"), bounds) for label in bounded]
    yield figure_row(figures)
