"""The manual's page of what works with what, from a run's verdicts."""

from collections.abc import Iterator

import pandas as pd

import tmlekit as tk
from tmlekit_simulations.findings import without_numbers
from tmlekit_simulations.matrix.judging import CONFIRMING, FAIR_EXCESS, SUSPICIOUS

MARKS = {"right": "✓", "refused": "refused", "wrong": "✗ wrong", "error": "✗ error"}

OPENING = """# What works with what

Each question that tmlekit answers is tried here on each kind of table, and judged by its true value. The page is
written by `tmlekit matrix --store STORE --page docs/combinations.md`, and [Simulated worlds](worlds.md) describes the
tables. They have no curves, so that the page tests how features combine; [Intervals](intervals.md) tests the learners.

A tick means that the cell is right, and a blank that the combination does not arise. A cell is wrong if it is more
than {suspicious:g} standard errors from what it should be, and a second seed is then more than {confirming:g} in the
same direction."""


def page(table: pd.DataFrame, order: list[str]) -> str:
    return "\n\n".join(_blocks(table, order)) + "\n"


def _blocks(table: pd.DataFrame, order: list[str]) -> Iterator[str]:
    yield OPENING.format(suspicious=SUSPICIOUS, confirming=CONFIRMING)
    proofs, cells = table[table["ignored"]], table[~table["ignored"]]
    estimates, intervals = cells[cells["judged"] == "estimate"], cells[cells["judged"] == "interval"]
    is_pair = estimates["complications"].map(len) == 2

    yield "## Estimates"
    first = estimates.iloc[0]
    yield f"Each cell is one table of {first['size']:,} rows, fitted with {first['learners']}. {_counted(estimates)}"
    yield _by_question(estimates[~is_pair], order)
    for question, pairs in estimates[is_pair].groupby("question", sort=False):
        yield f"### Pairs of complications, for {_in_words(str(question))}"
        names = pd.DataFrame(pairs["complications"].tolist(), index=pairs.index)
        yield _grid(names[1], names[0], pairs["verdict"], order, "With")

    if len(intervals):
        yield "## Intervals"
        first = intervals.iloc[0]
        yield (
            f"Each cell is {first['replicates']:,} tables of {first['size']:,} rows, fitted with {first['learners']}. "
            f"Once any bias is taken out, 95% of the intervals must cover, with at most {FAIR_EXCESS:g} times the "
            f"width that this needs. Intervals that are meant to be cautious may be wider. {_counted(intervals)}"
        )
        are_pairs = intervals["complications"].map(len) == 2
        yield _by_question(intervals[~are_pairs], order)
        if are_pairs.any():
            yield f"Pairs of weights, clusters and strata were tried too. {_counted(intervals[are_pairs])}"

    if len(refused := estimates[estimates["verdict"] == "refused"]):
        yield "## What is refused"
        by_reason = refused.groupby(without_numbers(refused["evidence"]), sort=False)
        reasons = [
            {"Cells": "; ".join(map(_named, own["trial"])), "Reason": own["evidence"].iloc[0]} for _, own in by_reason
        ]
        yield _markdown(pd.DataFrame(reasons))

    if len(faults := cells[cells["verdict"].isin(["wrong", "error"])]):
        yield "## What is wrong"
        yield _markdown(pd.DataFrame({"Cell": faults["trial"].map(_in_words), "What was found": faults["evidence"]}))

    if len(proofs):
        yield "## What ignoring a complication does"
        yield "A tick would mean little if the complication were harmless, so each is also ignored once."
        shown = {
            "Cell": proofs["trial"].map(_named),
            "Verdict": proofs["verdict"],
            "What was found": proofs["evidence"],
        }
        yield _markdown(pd.DataFrame(shown))


def _counted(trials: pd.DataFrame) -> str:
    counts = trials["verdict"].replace("error", "wrong").value_counts()
    right, refused, wrong = (counts.get(verdict, 0) for verdict in ("right", "refused", "wrong"))
    return f"Cells: {right} right, {refused} refused and {wrong} wrong."


def _by_question(trials: pd.DataFrame, order: list[str]) -> str:
    complication = trials["complications"].map(lambda names: names[0] if names else "plain")
    return _grid(trials["question"], complication, trials["verdict"], ["plain", *order], "Question")


def _grid(
    rows: "pd.Series[str]", columns: "pd.Series[str]", verdicts: "pd.Series[str]", order: list[str], corner: str
) -> str:
    marks = pd.DataFrame({corner: rows, "column": columns, "mark": verdicts.map(MARKS)})
    grid = marks.pivot(index=corner, columns="column", values="mark")
    row_order = [name for name in dict.fromkeys([*order, *rows]) if name in grid.index]
    grid = grid.loc[row_order, [name for name in order if name in grid]].fillna("")
    return _markdown(grid.rename(index=_in_words, columns=_in_words).reset_index())


def _markdown(table: pd.DataFrame) -> str:
    return tk.format_table(table, "markdown").rstrip("\n")


def _in_words(name: str) -> str:
    return name.replace("_", " ")


def _named(trial: str) -> str:
    return _in_words(trial.rpartition(" (")[0])
