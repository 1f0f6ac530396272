"""The report of a result, and its display in a notebook."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np
import pandas as pd

from tmlekit._base.errors import TmlekitError
from tmlekit._base.findings import shown, texts
from tmlekit.results.comparisons import locate
from tmlekit.results.diagnostics import Diagnostics, estimates, plots, robustness
from tmlekit.results.html.page import (
    html_contents,
    html_fragment,
    html_page,
    html_paragraph,
    html_section,
    html_table,
)
from tmlekit.results.provenance import versions
from tmlekit.results.record import Record
from tmlekit.results.report import headline, prose
from tmlekit.results.report.balance import Balance
from tmlekit.results.report.balance import section as balance_section
from tmlekit.results.report.layout import (
    MOST_FIGURES,
    MOST_ROWS,
    figure_row,
    percent,
    summaries,
    worded,
    worded_table,
)
from tmlekit.results.report.sections import laid_out
from tmlekit.results.report.small_cells import withheld
from tmlekit.results.report.wording import Wording
from tmlekit.results.sections import omitted
from tmlekit.results.sensitivity import Sensitivity
from tmlekit.results.summary import cells, component_name, heading, notes, size_note
from tmlekit.results.tables.baseline import baseline_table

MOST_OPEN_LINES = 40  # of the baseline table; a longer one is folded
PARTS_BY_CONCERN = {
    "overlap": "Overlap and weights",
    "balance": "Covariate balance",
    "confounding": "Unmeasured confounding",
}
IN_UNITS = ["estimate", "std_error", "ci_lower", "ci_upper", "split_sd"]


def report(wording: Wording, title: str | None) -> str:
    """The whole page."""
    opening, sections = parts(wording)
    return html_page(
        title or prose.title(wording.record),
        *opening,
        html_contents(sections),
        *(html_section(name, *blocks) for name, blocks in sections.items()),
    )


def parts(wording: Wording) -> tuple[list[str], dict[str, Iterable[str]]]:
    """The blocks that open the report, and those of each section, by its title."""
    record, result, balance = wording.record, wording.shown, Balance(wording)
    added = [section for section in record.sections if section.blocks]
    sections: dict[str, Iterable[str]] = {
        "Estimates": _estimates(wording),
        **{section.title: () for section in added if section.title != "Estimates"},
        "Baseline characteristics": _baseline(wording),
        "Overlap and weights": _overlap(wording),
        "Covariate balance": balance_section(balance),
        "Models": _models(wording),
        "Targeting": _targeting(wording),
        "Stability": _stability(wording),
        "Influence of single rows": _influence(result, wording.include_rows),
        "Unmeasured confounding": _confounding(wording),
        "Methods": [html_paragraph(prose.methods(record, wording.include_rows))],
        "Record": _record(record, wording.include_rows),
    }
    for concern in omitted(record.sections):
        del sections[PARTS_BY_CONCERN[concern]]
    for section in added:  # one with the title of another part joins it
        sections[section.title] = chain(sections[section.title], laid_out(wording, section))
    opening: list[str] = [
        html_paragraph(heading(record), "note"),
        *headline.findings(wording),
        headline.verdicts(wording, balance),
        *_warnings(result),
        *(html_paragraph(text, "note") for text in texts(result.findings, "note", wording.include_rows)),
        html_paragraph(prose.assumptions(record), "note"),
    ]
    return opening, {name: _until_refused(blocks) for name, blocks in sections.items()}


def notebook(result: Record) -> str:
    remarks = (html_paragraph(note, "note") for note in notes(result))
    wording, added = Wording(result, include_rows=True), []
    for section in result.sections:
        added += [html_paragraph(shown(text, include_rows=True)) for text in section.headline]
        if section.blocks:
            added.append(html_section(section.title, *laid_out(wording, section), folded=True))
    return html_fragment(html_paragraph(heading(result)), _estimate_table(result), *added, *_warnings(result), *remarks)


def _warnings(result: Record) -> list[str]:
    return [html_paragraph(f"Warning: {text}", "warning") for text in result.warnings]


def _until_refused(blocks: Iterable[str]) -> Iterator[str]:
    """A part that does not apply to this result gives way to the reason."""
    try:
        yield from blocks
    except TmlekitError as error:
        yield html_paragraph(f"Not shown: {error}", "note")


def _estimate_table(result: Record, frame: pd.DataFrame | None = None, interval: str | None = None) -> str:
    header, *rows = cells(result, frame)
    headings = [interval if interval and "interval" in name else worded(name) for name in header[1:]]
    table = pd.DataFrame(rows, columns=["Estimand", *headings])
    if frame is not None and "unit" in frame:
        table.insert(1, "Unit", frame["unit"].to_numpy())
    if any(found.log_scale for found in result.estimates.values()):
        return html_table(table) + html_paragraph("* The standard error of the logarithm.", "note")
    return html_table(table)


def _estimates(wording: Wording) -> Iterator[str]:
    result = wording.shown
    frame, is_survival = result.to_frame(means=True), result.nuisance.sample.roles.survival
    yield _estimate_table(result, wording.in_units(frame, frame.index, IN_UNITS), wording.interval)
    if wording.simultaneous:
        covered = "each estimand at all horizons" if is_survival else "all the rows"
        yield html_paragraph(f"The intervals cover {covered} at once. The p-values are not adjusted.", "note")
    yield html_paragraph(size_note(result).shown(wording.include_rows), "note")
    plan = result.inference.plan
    for label, along in plan.curves.items():
        curve = partial(estimates.curves, result, labels=label, simultaneous=True)
        point = next(quantity.label for quantity in plan.quantities if quantity.family == label)
        yield figure_row(
            [(wording.drawn(curve, point, "y"), f"{label} by {along}. The band covers the whole curve at once.")]
        )
    groups = estimates.by_scale(result, [*result, *result.means])[:MOST_FIGURES]
    if not is_survival:
        forests = [(partial(estimates.forest, result, labels=group[:50]), group[0]) for group in groups]
        yield figure_row(
            (wording.drawn(*forest, "x"), "Forest plot. Any dashed line marks no effect.") for forest in forests
        )
        return
    shading = "a band that covers each whole curve" if wording.simultaneous else "pointwise intervals"
    draw = partial(estimates.curves, result, simultaneous=False, names=wording.names, include_rows=wording.include_rows)
    yield figure_row(
        (
            wording.drawn(partial(draw, labels=group[: plots.MOST_MEANS]), group[0], "y"),
            f"Estimates at each horizon. The shading gives {shading}.",
        )
        for group in groups
    )
    curves = pd.concat({label: result.curve(label) for label in [*result, *result.means]}, names=["estimand"])
    table = curves[["estimate", "ci_lower", "ci_upper"]].reset_index()
    table = wording.in_units(table, table["estimand"], IN_UNITS)
    yield html_section("The same as a table", wording.table(table), folded=True)


def _baseline(wording: Wording) -> Iterator[str]:
    table = baseline_table(wording.record, wording.include_rows)
    if table.empty:
        yield html_paragraph("There are no baseline covariates.")
        return
    block = html_table(table, table.attrs["note"])
    yield block if len(table) <= MOST_OPEN_LINES else html_section(f"All {len(table):,} lines", block, folded=True)


def _overlap(wording: Wording) -> Iterator[str]:
    result, include_rows = wording.shown, wording.include_rows
    diagnostics, sample = Diagnostics(result), result.nuisance.sample
    several = len(sample.steps) > 1
    caption = f"The chance of treatment in each arm{', at the first step' * several}. The arms should share a range."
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


def _models(wording: Wording) -> Iterator[str]:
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


def _targeting(wording: Wording) -> Iterator[str]:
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
    yield figure_row([(partial(plots.predictions, result, 0, with_bounds=with_bounds), caption)])


def _main_labels(result: Record) -> list[str]:
    return list(dict.fromkeys([locate(result, None)[1].label, *result]))[:2]


def _stability(wording: Wording) -> Iterator[str]:
    result = replace(
        wording.shown, inference=replace(wording.shown.inference, intervals=wording.record.inference.intervals)
    )
    table = Diagnostics(result).stability()
    caption = "{} with one setting changed at a time, from the same models."
    caption += " Changed settings have influence-curve intervals." * (not robustness.has_quick_variance(result))
    yield figure_row(
        (wording.drawn(partial(estimates.stability, result, table, label=label), label, "x"), caption.format(label))
        for label in _main_labels(result)
    )
    yield html_section(
        "The same as a table",
        worded_table(wording.in_units(table, table["estimand"], IN_UNITS)),
        folded=True,
    )


def _influence(result: Record, include_rows: bool) -> Iterator[str]:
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


def _confounding(wording: Wording) -> Iterator[str]:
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


def _record(result: Record, include_rows: bool) -> Iterator[str]:
    facts = {
        "Data fingerprint (SHA-256)": " ".join(result.fingerprint[start : start + 16] for start in range(0, 64, 16)),
        "Seed": str(result.settings["seed"]),
        "Software": ", ".join(f"{name} {version}" for name, version in versions(result.nuisance).items()),
        "Plugins": ", ".join(f"{name} {version}" for name, version in result.plugins.items()),
        "Row-level data": "Included" if include_rows else "None in this report",
    }
    if (repeats := len(result.nuisance.fits)) > 1:
        facts["Diagnostics"] = (
            f"From the first of {repeats} {'imputations' if result.nuisance.imputations > 1 else 'splits'}"
        )
    yield html_table(pd.DataFrame(facts.items(), columns=["Item", "Value"]))
    settings = {
        name: json.dumps(_without_contents(value), ensure_ascii=False) for name, value in result.settings.items()
    }
    yield html_section(
        "All settings", html_table(pd.DataFrame(settings.items(), columns=["Option", "Value"])), folded=True
    )
    names = ", ".join(map(str, result.nuisance.sample.roles.all_covariates))
    yield html_section("All covariates", html_paragraph(names or "None"), folded=True)


def _without_contents(setting: object) -> object:
    """An object's repr may spell out data that it holds, such as known propensities."""
    if isinstance(setting, dict):
        return {name: _without_contents(value) for name, value in setting.items()}
    if isinstance(setting, list):
        return [_without_contents(value) for value in setting] if len(setting) <= 30 else f"{len(setting):,} values"
    is_long_repr = isinstance(setting, str) and "(" in setting and ("[" in setting or "\n" in setting)
    return component_name(setting) if is_long_repr else setting
