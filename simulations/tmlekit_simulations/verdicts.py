"""Whether each estimator's intervals hold up, judged by its worst scenario."""

from __future__ import annotations

from typing import Any

import pandas as pd
from scipy.stats import binomtest

from tmlekit_simulations.findings import Findings

TOLERATED_SHORTFALL = 0.02  # of coverage, below the level that the intervals claim
FEWEST_REPLICATES = 50
IN_WORDS = {
    "misses": "its intervals miss too often.",
    "covers": "its intervals hold up.",
    "unclear": "it is unclear whether its intervals hold up; more replicates may tell.",
}


def judged(runs: Findings) -> pd.DataFrame:
    """The rows of ``performance()``, each with the level that its intervals claim and its ``verdict``."""
    levels = runs.configurations()[["estimator", "confidence_level"]].drop_duplicates("estimator")
    table = runs.performance().merge(levels)
    return table.assign(verdict=[_verdict(row) for row in table.itertuples()])


def _verdict(row: Any) -> str:
    if not row.intervals or pd.isna(row.coverage) or pd.isna(row.confidence_level):
        return "unclear"
    highest = binomtest(round(row.coverage * row.intervals), row.intervals).proportion_ci(method="wilson").high
    if highest < row.confidence_level - TOLERATED_SHORTFALL:
        return "misses"
    is_complete = row.intervals >= max(FEWEST_REPLICATES, 0.95 * row.replicates)
    return "covers" if highest >= row.confidence_level - 0.005 and is_complete else "unclear"


def verdict_lines(runs: Findings) -> dict[str, tuple[str, bool]]:
    """For each estimator, a sentence on its intervals and failures, and whether either is poor."""
    lines = {}
    for estimator, rows in judged(runs).groupby("estimator", sort=False):
        missed = rows[rows["verdict"] == "misses"]
        failures, tables = rows.groupby(["scenario", "size"])[["failures", "replicates"]].max().sum()
        sentences = [_coverage(rows, missed)]
        if failures:
            sentences.append(f"It failed on {failures:,} of the {tables:,} tables.")
        lines[str(estimator)] = " ".join(sentences), bool(len(missed) or failures)
    return lines


def _coverage(rows: pd.DataFrame, missed: pd.DataFrame) -> str:
    if rows["coverage"].isna().all():
        return "It has no coverage to judge."
    verdict = "covers" if (rows["verdict"] == "covers").all() else "unclear"
    if len(missed):
        verdict, rows = "misses", missed
    worst = rows.sort_values("coverage").iloc[0]
    return (
        f"{IN_WORDS[verdict].capitalize()} At worst they held the truth in {worst['coverage']:.0%} of "
        f"{worst['intervals']:,} tables ({worst['estimand']} in {worst['scenario']}, n = {worst['size']:,})."
    )
