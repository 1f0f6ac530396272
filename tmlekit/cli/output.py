"""A finished analysis as text, JSON or a table."""

import json
import textwrap
from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict, replace
from math import isfinite
from typing import Any, cast

import pandas as pd

from tmlekit._base.disclosure import is_few
from tmlekit._base.errors import blaming
from tmlekit._base.findings import Finding, shown, texts
from tmlekit.cli.run import Finished
from tmlekit.inference.multiplicity import Adjustment
from tmlekit.plugin.registry import get_registry
from tmlekit.result import Result
from tmlekit.results.export import TableFormat, format_table
from tmlekit.results.joint import JointRecord
from tmlekit.results.provenance import versions
from tmlekit.results.record import Record
from tmlekit.results.sections import Section, SectionTable
from tmlekit.results.summary import WIDTH, cells, summary

JSON_VERSION = 1


def render(finished: Finished, output: str, simultaneous: bool, adjust: Adjustment | None = None) -> str:
    result = finished.result
    if output == "json":
        return as_json(document(finished, simultaneous, adjust))
    if output == "text":
        more = f"\n{finished.answer.text}\n" if finished.answer.text else ""
        return _text(result, simultaneous, adjust) + more
    table = _table(result, simultaneous, adjust)
    return format_table(table if output == "csv" else for_print(table, result, simultaneous), cast(TableFormat, output))


def as_json(content: Mapping[str, Any]) -> str:
    return json.dumps(_strict(content), indent=2, allow_nan=False) + "\n"


def document(finished: Finished, simultaneous: bool = False, adjust: Adjustment | None = None) -> dict[str, Any]:
    content = _document(finished, simultaneous)
    if adjust is not None:
        content["adjustment"] = adjust
        for label, p_value in finished.result.to_frame(adjust=adjust)["p_adjusted"].items():
            content["estimates"][label]["p_adjusted"] = p_value
    return _with_plugins_keys(content, finished)


def _table(result: Result, simultaneous: bool, adjust: Adjustment | None = None) -> pd.DataFrame:
    """A row for each estimand and mean; for survival, at each horizon, of which the last has the adjusted p-value."""
    if not result.nuisance.sample.roles.survival:
        return result.to_frame(means=True, simultaneous=simultaneous, adjust=adjust)
    curves = {label: result.curve(label, simultaneous=simultaneous) for label in [*result.estimates, *result.means]}
    if adjust is not None:
        for label, p_value in result.to_frame(adjust=adjust)["p_adjusted"].to_dict().items():
            curves[str(label)].loc[curves[str(label)].index[-1], "p_adjusted"] = p_value
    return pd.concat(curves, names=["estimand"])


def for_print(table: pd.DataFrame, result: Record, simultaneous: bool) -> pd.DataFrame:
    header, *rows = [row[1:] for row in cells(result, table)]
    header = [f"simultaneous {name}" if simultaneous and "interval" in name else name for name in header]
    if table["log_scale"].any():
        header[1] += " (* of the log)"
    return pd.DataFrame(rows, table.index, header)


def adjusted_for(result: Record) -> str:
    covariates = ", ".join(map(str, result.nuisance.sample.roles.all_covariates)) or "nothing"
    return textwrap.fill(f"Adjusted for: {covariates}.", WIDTH, subsequent_indent="  ")


def _text(result: Result, simultaneous: bool, adjust: Adjustment | None) -> str:
    # The warnings have already gone to stderr.
    notes = tuple(finding for finding in result.findings if finding.severity == "note")
    parts = [summary(replace(result, findings=notes)) + "\n" + adjusted_for(result)]
    if result.nuisance.sample.roles.survival or simultaneous or adjust:
        table = for_print(_table(result, simultaneous, adjust), result, simultaneous)
        parts.append(table.reset_index().to_string(index=False))
    return "\n\n".join(parts) + "\n"


def _with_plugins_keys(document: dict[str, Any], finished: Finished) -> dict[str, Any]:
    with blaming("A plugin", "give its keys for JSON"):
        added = get_registry().manager.hook.tmlekit_json(finished=finished)
    for keys in (*added, finished.answer.json):
        for key, value in keys.items():
            is_joined = isinstance(value, Mapping) and isinstance(document.get(key), Mapping)
            document[key] = {**document[key], **value} if is_joined else value
    return document


def _document(finished: Finished, simultaneous: bool) -> dict[str, Any]:
    result, include_rows = finished.result, finished.include_rows
    sample = result.nuisance.sample
    levels = sample.treatment.levels
    plan = result.inference.plan
    families = [*plan.families, *plan.coefficients]
    by_label = {label: asdict(result[label]) for label in [*result.estimates, *result.means]}
    other = {} if result.alternative is None else result.alternative.estimates
    curves: dict[str, list[Any]] = {}
    if sample.roles.survival:
        for row in _table(result, False).reset_index().to_dict("records"):
            row["ci"] = row.pop("ci_lower"), row.pop("ci_upper")
            curves.setdefault(row.pop("estimand"), []).append(row)
    if simultaneous:
        entries = [row for curve in curves.values() for row in curve] or by_label.values()
        for entry, ends in zip(entries, _table(result, True)[["ci_lower", "ci_upper"]].to_numpy(), strict=True):
            entry["simultaneous_ci"] = ends.tolist()
    return {
        "format_version": JSON_VERSION,
        "estimates": {label: by_label[label] for label in result.estimates},
        "means": {label: by_label[label] for label in result.means},
        "other_assumption": {label: asdict(found) for label, found in other.items()},
        "curves": curves,
        "heterogeneity": {family: asdict(result.heterogeneity(family)) for family in families},
        **findings_as_data(result, include_rows),
        "data": {
            "file": finished.file.name,
            "fingerprint": result.fingerprint,
            "rows": sample.study_size,
            "unobserved": _count(sample.lost, include_rows),
            "covariate_gaps": {
                name: _count(count, include_rows)
                for name, count in (Counter(dict(sample.imputed)) + Counter(dict(sample.gaps))).items()
            },
            "imputed": [name for name, _ in sample.imputed],
            "imputations": result.nuisance.imputations,
            "reference": levels[0] if levels and sample.treatment.has_reference else None,
        },
        "analysis": finished.analysis,
        "settings": result.settings,
        "versions": {**versions(result.nuisance), **result.plugins},
    }


def findings_as_data(result: Record | JointRecord, include_rows: bool) -> dict[str, Any]:
    return {
        "warnings": texts(result.findings, "warning", include_rows),
        "findings": [
            {"topic": each.topic, "severity": each.severity, "text": each.shown(include_rows)}
            for each in result.findings
        ],
        "sections": [_section(section, include_rows) for section in result.sections],
    }


def _count(count: int, include_rows: bool) -> int | None:
    return None if is_few(count) and not include_rows else count


def _section(section: Section, include_rows: bool) -> dict[str, Any]:
    """Its words and tables, without its figures."""
    paragraphs = [block for block in section.blocks if isinstance(block, str | Finding)]
    tables = [block for block in section.blocks if isinstance(block, SectionTable)]
    return {
        "title": section.title,
        "headline": [shown(text, include_rows) for text in section.headline],
        "paragraphs": [shown(text, include_rows) for text in paragraphs],
        "tables": [
            {"caption": table.caption, "rows": table.to_frame(include_rows).to_dict("records")}
            for table in tables
            if include_rows or not table.is_private
        ],
    }


def _strict(value: Any) -> Any:
    """JSON has no NaN or infinity."""
    if isinstance(value, Mapping):
        return {str(key): _strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_strict(item) for item in value]
    if isinstance(value, float):
        return value if isfinite(value) else None
    return value if isinstance(value, str | int | None) else str(value)
