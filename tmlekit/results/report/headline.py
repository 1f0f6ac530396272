"""The top of a report: each finding in words, and a line on each reason for doubt."""

from collections.abc import Iterator
from math import isnan

import numpy as np
from markupsafe import Markup

from tmlekit._base.disclosure import Private
from tmlekit._base.errors import TmlekitError
from tmlekit._base.findings import HEAVY_ROWS, POSITIVITY, shown
from tmlekit._base.formats import in_words, number, plural
from tmlekit.inference.positivity import NOTABLE_SHARE
from tmlekit.results.comparisons import locate
from tmlekit.results.diagnostics import Diagnostics
from tmlekit.results.diagnostics.plots import NOTABLE_SMD
from tmlekit.results.gaps import ColumnGaps, disagreements, unexplained_gaps
from tmlekit.results.html.page import html_paragraph, html_section, html_verdicts
from tmlekit.results.report import prose
from tmlekit.results.report.balance import Balance
from tmlekit.results.report.wording import Wording
from tmlekit.results.sections import omitted
from tmlekit.results.sensitivity import Sensitivity
from tmlekit.results.summary import effective_rows, subgroup_notes
from tmlekit.results.units import unit_of

MOST_FINDINGS = 8  # the others are one click away
MOST_COLUMNS = 3  # that the line on missing data names
MUCH_MISSING = 0.3  # of the information, of the outcomes, or of a column
WEAK_E_VALUE = 1.25

Verdict = tuple[str, bool]  # a sentence, and whether it is poor


def findings(wording: Wording) -> Iterator[str]:
    """What the sections say, and then every other estimand: contrasts first, since they are what a study is about."""
    result = wording.shown
    for section in result.sections:
        yield from (html_paragraph(shown(text, wording.include_rows), "lead") for text in section.headline)
    spoken_for = {label for section in result.sections for label in section.speaks_for}
    labels = [label for label in result if spoken_for.isdisjoint({label, locate(result, label)[1].family})]
    labels.sort(key=lambda label: not locate(result, label)[1].formula.is_contrast)
    blocks = [html_paragraph(prose.finding(wording, label), "lead") for label in labels]
    yield from blocks[:MOST_FINDINGS]
    if others := labels[MOST_FINDINGS:]:
        clear = [label for label in others if _excludes_no_effect(wording, label)]
        which = f"The interval excludes no effect for {in_words(clear)}" if clear else "None shows a clear effect"
        title = f"{plural(len(others), 'more finding')}. {which}."
        yield html_section(title, *blocks[MOST_FINDINGS:], folded=True)
    yield from map(html_paragraph, subgroup_notes(result))
    if wording.unit and any(unit_of(result, label).is_of_outcome for label in result if label not in labels):
        yield html_paragraph(f"Amounts of the outcome are in {wording.unit}.", "note")


def _excludes_no_effect(wording: Wording, label: str) -> bool:
    null, (low, high) = locate(wording.shown, label)[1].formula.null_value, wording.shown[label].ci
    return null is not None and (low > null or high < null)


def verdicts(wording: Wording, balance: Balance) -> Markup:
    """One line each on overlap, balance, missing data and unmeasured confounding."""
    beyond_doubt, lines = omitted(wording.record.sections), {}
    if "overlap" not in beyond_doubt:
        lines["Overlap"] = _overlap(wording)
    if "balance" not in beyond_doubt:
        lines["Balance"] = _balance(wording, balance)
    if wording.record.nuisance.sample.roles.survival:
        lines["Censoring"] = _censoring(wording)
    lines["Missing data"] = _missing(wording)
    if "confounding" not in beyond_doubt:
        lines["Unmeasured confounding"] = _confounding(wording)
    return html_verdicts(lines)


def _overlap(wording: Wording) -> Verdict:
    table = Diagnostics(wording.shown).weights
    worst, smallest = (
        table.iloc[int(table["share_lacking"].argmax())],
        table.iloc[int(table["effective_size"].argmin())],
    )
    is_warned = any(
        finding.topic in (POSITIVITY, HEAVY_ROWS) and finding.severity == "warning"
        for finding in wording.shown.findings
    )
    lacking = "See the warnings below." if is_warned else "No row lacks overlap."
    if worst["lacking_overlap"]:
        share = Private.share(worst["share_lacking"], worst["lacking_overlap"]).shown(wording.include_rows)
        who = "one row lacks" if worst["lacking_overlap"] == 1 and wording.include_rows else f"{share} lack"
        lacking = f"At worst, for {worst['mean']}, {who} overlap."
    rows = effective_rows(smallest["effective_size"], smallest["following"])
    size = f"The smallest effective size is {rows.shown(wording.include_rows)}."
    return f"{lacking} {size}", is_warned or worst["share_lacking"] >= NOTABLE_SHARE


def _balance(wording: Wording, balance: Balance) -> Verdict:
    try:
        worst = balance.worst
    except TmlekitError:
        return "It cannot be shown under this bound, since a saved result holds no covariates.", False
    if worst is None and balance.has_lines and balance.judged.empty:
        return "The groups are too small for it to be shown.", False
    if worst is None:
        return "There are no covariates to balance, or nobody is reweighted.", False
    size, when = abs(worst["smd_after"]), ""
    if len(wording.record.nuisance.sample.steps) > 1:
        when = f" at {wording.step(worst['step'])}"
    elif balance.judged["comparison"].nunique() > 1:
        when = f" in {worst['comparison']}"
    above = np.count_nonzero(balance.judged["smd_after"].abs() > NOTABLE_SMD)
    return (
        f"After weighting, the largest standardised difference is {size:.2f}, for {worst['covariate']}{when}; "
        f"{above:,} of {len(balance.judged):,} are above {NOTABLE_SMD}.",
        size > NOTABLE_SMD,
    )


def _censoring(wording: Wording) -> Verdict:
    """Its amount is no fault. If too few are left at a horizon, that is a lack of overlap."""
    sample = wording.record.nuisance.sample
    if not sample.lost:
        return "Nobody was censored before the last horizon.", False
    share = Private.share(sample.lost / sample.study_size, sample.lost).shown(wording.include_rows)
    return (
        f"{share.capitalize()} were censored before {wording.horizon(sample.endpoints[-1].horizon)}. They count until "
        "then, on the assumption that censoring depends only on the treatment and covariates.",
        False,
    )


def _missing(wording: Wording) -> Verdict:
    record = wording.record
    sample, information = record.nuisance.sample, record.inference.missing_information
    lost = 0 if sample.roles.survival else sample.lost
    parts, is_poor = [], lost > MUCH_MISSING * sample.study_size
    if lost:
        share = Private.share(lost / sample.study_size, lost).shown(wording.include_rows)
        parts.append(f"{share.capitalize()} have no outcome or were lost to follow-up.")
    if columns := unexplained_gaps(record):
        parts.append(_blank_columns(wording, columns))
        is_poor |= any(count > MUCH_MISSING * sample.size for _, count in sample.imputed)
    if information is not None and np.isfinite(information).any():
        parts.append(f"Gaps were imputed, and cost up to {np.nanmax(information):.0%} of the information.")
        is_poor |= float(np.nanmax(information)) > MUCH_MISSING
    if sample.unexplained_gaps:
        most = max(count for _, count in sample.unexplained_gaps)
        parts.append("Gaps were filled and marked.")
        if "confounding" not in omitted(record.sections):
            parts.append("That is biased if they are random.")
            is_poor |= most > MUCH_MISSING * sample.size
    if any(disagreements(record)):
        parts.append("The answer depends on why they are missing.")
        is_poor = True
    if sample.by_design:
        parts.append(f"The gaps in {in_words([gaps.name for gaps in sample.by_design])} are there by design.")
    return " ".join(parts) or "No value is missing.", bool(is_poor)


def _blank_columns(wording: Wording, columns: list[ColumnGaps]) -> str:
    named = []
    for name, count, size, _ in columns[:MOST_COLUMNS]:
        share = Private.share(count / size, count, of=size).shown(wording.include_rows)
        named.append(f"{name} ({'one row' if count == 1 and wording.include_rows else share})")
    if len(columns) > MOST_COLUMNS:
        named.append(plural(len(columns) - MOST_COLUMNS, "more column"))
    return f"There are gaps in {in_words(named)}."


def _confounding(wording: Wording) -> Verdict:
    label = locate(wording.record, None)[1].label
    try:
        found = Sensitivity(wording.record).e_value(label)
    except TmlekitError:
        return "No E-value applies to these estimands. The section below shows what a given bias would do.", False
    text = (
        f"A confounder would need a risk ratio of {'about ' if found.approximate else ''}{number(found.e_value, 3)} "
        f"with both treatment and outcome to explain {label} away (its E-value)"
    )
    if isnan(found.e_value_ci) or found.e_value_ci == 1:
        return f"{text}; the interval already includes no effect.", False
    return (
        f"{text}, and {number(found.e_value_ci, 3)} to bring its interval to no effect.",
        found.e_value_ci < WEAK_E_VALUE,
    )
