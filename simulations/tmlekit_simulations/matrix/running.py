"""Runs the cells as studies, which share one store and one pool of workers."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import pandas as pd

import tmlekit as tk
from tmlekit_simulations.matrix import judging
from tmlekit_simulations.matrix.combining import Cell, cells
from tmlekit_simulations.matrix.page import page
from tmlekit_simulations.matrix.parts import installed
from tmlekit_simulations.scenario import Scenario
from tmlekit_simulations.study import Study, run_together

SIZE, SMALL_SIZE, REPLICATES = 24_000, 1_000, 200
PEOPLE_PER_ROW = 25  # so a truth's own error adds 2% or less to the standard error
FEWEST_REPLICATES = 20
MORE_FOR_A_PROOF = 3  # times the replicates, so that a coverage of 90% is not missed
# The worlds' effects vary, and an interval is promised only if the outcome model can say so.
QUICK: dict[str, Any] = {
    "outcome_learner": {"name": "glm", "interactions": "treatment"},
    "propensity_learner": "glm",
    "folds": 5,
}
FAILURES = ("wrong", "error", "harmless")


class Refusal(Exception):
    """tmlekit declined to answer, and said why."""


class Answers(dict[str, tuple[float, ...]]):
    """What a study records of one fit, with the fit itself for a truth that depends on it."""

    fitted: Any


class OnOwnScale(Scenario):
    """A ratio is judged like any estimate, by the ends of its interval."""

    def is_ratio(self, label: str) -> bool:
        return False


@dataclass(frozen=True)
class Analyst:
    """A cell's analysis, as an estimator of a study."""

    cell: Cell
    options: Mapping[str, Any]

    def fit(self, table: pd.DataFrame) -> Answers:
        try:
            fitted = self.cell.fit(table, **self.options)
        except tk.PluginError:
            raise  # a crash inside a plugin, and no reason
        except tk.TmlekitError as error:
            raise Refusal(str(error)) from None
        answers = Answers()
        answers.fitted = fitted
        for label, (estimate, lower, upper) in self.cell.estimates(fitted).items():
            answers[label] = estimate, (upper - lower) / (2 * judging.QUANTILE), lower, upper
        return answers

    def truth_of(self, table: pd.DataFrame, answers: Answers) -> Mapping[str, float]:
        own = self.cell.asked.truth_of
        return {} if own is None else own(table, answers.fitted)


@dataclass(frozen=True, eq=False)
class Trial:
    """One way to judge a cell."""

    cell: Cell
    judged: Literal["estimate", "interval"]
    size: int
    replicates: int  # for each of the two seeds
    options: Mapping[str, Any] = field(default_factory=dict)
    ignoring: Cell | None = None  # the same tables, analysed by somebody who ignores the complication

    @property
    def name(self) -> str:
        return f"{self.cell.name} ({self.judged}{', ignored' if self.ignoring else ''})"

    def study(self, seed: int, seeds: int) -> Study:
        analyst = Analyst(self.ignoring or self.cell, self.options)
        values = self.cell.truth(PEOPLE_PER_ROW * self.size)
        truth = {label: values[label] for label in analyst.cell.labels}
        # The analyst has the real roles. These only tell the study which labels to record.
        roles = {"outcome": "y", "treatment": "a", "covariates": [], "estimands": dict.fromkeys(truth, "ate")}
        scenario = OnOwnScale(
            name=self.name, sample=analyst.cell.world.sample, truth=truth, truth_of=analyst.truth_of, roles=roles
        )
        replicates = seeds * self.replicates
        return Study(
            scenarios=[scenario], estimators={"tmlekit": analyst}, sizes=[self.size], replicates=replicates, seed=seed
        )

    def departures(self, rows: pd.DataFrame, seed: int) -> judging.Departures:
        own = rows[(rows["replicate"] // self.replicates == seed) & rows["error"].isna()]
        if self.judged == "estimate":
            return judging.of_estimates(own)
        return judging.of_intervals(own, self.cell.asked.is_cautious)

    def is_suspect(self, rows: pd.DataFrame) -> bool:
        return not judging.obstacle(rows) and judging.worst(self.departures(rows, 0)).size > judging.SUSPICIOUS

    def verdict(self, rows: pd.DataFrame) -> tuple[str, str]:
        """The verdict, and the evidence for it."""
        if found := judging.obstacle(rows):
            return ("error", found[1]) if self.ignoring else found
        first, second = self.departures(rows, 0), self.departures(rows, 1)
        if faults := judging.confirmed(first, second):
            fault = max(faults, key=first.__getitem__)
            return "harmful" if self.ignoring else "wrong", f"{first[fault].evidence}; then {second[fault].evidence}"
        return "harmless" if self.ignoring else "right", judging.worst(first).evidence


@dataclass(frozen=True, eq=False, repr=False)
class Matrix:
    """The verdicts of a run. It is true if nothing failed, and prints its counts and failures."""

    table: pd.DataFrame
    """A row for each trial: the ``question``, its ``complications``, what was ``judged``, whether the complication was
    ``ignored``, the ``size``, ``replicates`` and CPU ``seconds``, and the ``verdict`` with its ``evidence``."""

    @property
    def failures(self) -> pd.DataFrame:
        """The trials that were wrong twice, that crashed, or in which ignoring a complication did no harm."""
        return self.table[self.table["verdict"].isin(FAILURES)]

    def page(self) -> str:
        """A Markdown page of what works with what, and of what is refused."""
        return page(self.table, order=list(installed()[1]))

    def __bool__(self) -> bool:
        return self.failures.empty

    def __repr__(self) -> str:
        counts = ", ".join(f"{count} {verdict}" for verdict, count in self.table["verdict"].value_counts().items())
        lines = [f"{row.verdict.upper()} {row.trial}: {row.evidence}" for _, row in self.failures.iterrows()]
        return "\n".join([*lines, f"{len(self.table)} trials: {counts}."])


def run(
    questions: Collection[str] | None = None,
    complications: Collection[str] | None = None,
    *,
    pairs: bool = True,
    size: int = SIZE,
    replicates: int = REPLICATES,
    quick: bool = False,
    seed: int = 0,
    store: str | Path | None = None,
    n_jobs: int = -1,
    progress: bool = True,
) -> Matrix:
    """Judge each cell's estimate on one large table, and intervals on many small ones.

    Parameters
    ----------
    questions, complications, pairs
        Which cells, as in ``cells``.
    size
        The rows of the large table.
    replicates
        The small tables, of 1,000 rows each; 0 judges no intervals.
    quick
        Fit GLMs to the large table too, in place of the default learners.
    seed
        Another seed draws other tables.
    store, n_jobs, progress
        As in ``Study.run``.

    Returns
    -------
    Matrix
        The verdicts.
    """
    if replicates and replicates < FEWEST_REPLICATES:
        raise tk.OptionError(
            f"replicates={replicates} cannot judge an interval. Use {FEWEST_REPLICATES} or more, or 0."
        )
    if not (chosen := cells(questions, complications, pairs=pairs)):
        raise tk.OptionError("None of these questions can have any of these complications.")
    trials = list(_trials(chosen, size, replicates, QUICK if quick else {}))
    return judged(trials, seed=seed, n_jobs=n_jobs, store=store, progress=progress)


def judged(trials: Sequence[Trial], *, seed: int, n_jobs: int, store: str | Path | None, progress: bool) -> Matrix:
    """Run each trial, and with a second seed those that look wrong."""

    def rows_of(trials: Sequence[Trial], seeds: int) -> dict[Any, pd.DataFrame]:
        studies = [trial.study(seed, seeds) for trial in trials]
        runs = run_together(studies, n_jobs=n_jobs, store=store, progress=progress)
        rows = runs.replicates.merge(runs.timings()[["scenario", "seconds"]], on="scenario")
        return dict(iter(rows.groupby("scenario")))

    rows = rows_of(trials, seeds=1)
    if suspects := [trial for trial in trials if trial.is_suspect(rows[trial.name])]:
        rows |= rows_of(suspects, seeds=2)
    return Matrix(pd.DataFrame([_described(trial, rows[trial.name]) for trial in trials]))


def _trials(chosen: Sequence[Cell], size: int, replicates: int, options: Mapping[str, Any]) -> Iterator[Trial]:
    known = installed()[1]
    for cell in chosen:
        estimate = Trial(cell, "estimate", size, 1, options)
        interval = Trial(cell, "interval", SMALL_SIZE, replicates, QUICK)
        own = [known[name] for name in cell.complications]
        yield estimate
        is_wanted = all(each.is_design for each in own) or (cell.asked.in_pairs and len(own) == 1)
        if replicates and cell.asked.has_intervals and is_wanted:
            yield interval
        if len(own) == 1 and own[0].shown_by == cell.question:
            proof = replace(interval, replicates=MORE_FOR_A_PROOF * replicates) if own[0].harms_intervals else estimate
            if proof.replicates:
                yield replace(proof, ignoring=replace(cell, world=own[0].ignore(cell.world)))


def _described(trial: Trial, rows: pd.DataFrame) -> dict[str, Any]:
    verdict, evidence = trial.verdict(rows)
    return {
        "trial": trial.name,
        "question": trial.cell.question,
        "complications": trial.cell.complications,
        "judged": trial.judged,
        "ignored": trial.ignoring is not None,
        "learners": "GLMs" if trial.options == QUICK else "the default learners",
        "size": trial.size,
        "replicates": trial.replicates,
        "seconds": rows["seconds"].iloc[0] * rows["replicate"].nunique(),
        "verdict": verdict,
        "evidence": evidence,
    }
