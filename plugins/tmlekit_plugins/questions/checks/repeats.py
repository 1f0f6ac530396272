"""Copies of rows, as a join on the wrong key leaves them; and several rows of one person, as in a table of visits."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np
import pandas as pd

import tmlekit as tk

from .columns import located

NOTABLE_SHARE = 0.02  # fewer copies than this shorten the interval by about as little
FEWEST_PATTERNS = 20  # so many counts share a factor by chance once in a million tables
BY_CHANCE = 1e-7
STRAY_PAIRS = 0.1  # the share of the disagreements expected that may remain among copies
MOST_PER_PERSON = 50  # rows, on average
GLANCE = 100  # rows
MIXER = np.uint64(1_000_003)


@dataclass(frozen=True, eq=False)
class Repeated:
    finding: tk.Finding
    sets: tk.Indices  # (rows,) a number that each row shares with its copies


class Repeats:
    """Warns of rows that repeat other rows, or that seem to be of the same person, but count as independent."""

    def check(self, task: tk.CheckTask) -> Iterator[tk.Finding]:
        if repeated := repeats_in(task):
            yield repeated.finding


def repeats_in(task: tk.CheckTask) -> Repeated | None:
    """Worked out once for a table, since the search for regions needs it too."""
    if __name__ not in task.shared:
        task.shared[__name__] = None
        if not _tells_rows_apart(task, [column.values for column in task.baseline]):
            covariates = _patterns(task.sample.size, ((column.rows, column.values) for column in task.covariates))
            task.shared[__name__] = _repeated_rows(task, covariates) or _repeated_people(task, covariates)
    repeated: Repeated | None = task.shared[__name__]
    return repeated


def _repeated_rows(task: tk.CheckTask, covariates: tk.Indices) -> Repeated | None:
    if _tells_rows_apart(task, [values for _, values in _outcomes(task) if len(values) == task.sample.size]):
        return None
    responses = _patterns(task.sample.size, chain(_outcomes(task), _treatments(task)))
    sets = _joined(covariates, responses)
    rows = _independent_rows(task, sets)
    counts = np.bincount(sets[rows])
    if _copies(counts) < NOTABLE_SHARE * len(rows):
        return None
    covariates, responses = covariates[rows], responses[rows]
    are_alike = _too_alike(counts, covariates, responses) or _too_alike(counts, responses, covariates)
    if not (are_alike or _all_multiplied(task, counts)):
        return None
    finding = tk.Finding.of(
        "repeated rows",
        tk.Private.count(_copies(counts)),
        f" of {len(rows):,} rows repeat an earlier row in the outcome, the treatment and every covariate, more than "
        "chance explains",
        _first_set(sets, rows),
        ". Repeated rows count as independent people, so the interval is too narrow. Remove them, or name the "
        "person's id with `cluster=`.",
    )
    return Repeated(finding, sets)


def _repeated_people(task: tk.CheckTask, covariates: tk.Indices) -> Repeated | None:
    """Rows that share their covariates and their treatment, but have outcomes of their own."""
    treatments = _patterns(task.sample.size, _treatments(task))
    sets = _joined(covariates, treatments)
    rows = _independent_rows(task, sets)
    counts = np.bincount(sets[rows])
    if _copies(counts) < NOTABLE_SHARE * len(rows) or len(rows) > MOST_PER_PERSON * np.count_nonzero(counts):
        return None
    covariates, treatments = covariates[rows], treatments[rows]
    # A balanced experiment also has multiples, but it gives every treatment at every value of the covariates.
    is_crossed = np.count_nonzero(counts) == _distinct(covariates) * _distinct(treatments)
    if not (_too_alike(counts, covariates, treatments) or (_all_multiplied(task, counts) and not is_crossed)):
        return None
    finding = tk.Finding.of(
        "repeated people",
        tk.Private.count(_copies(counts)),
        f" of {len(rows):,} rows have the same treatment and covariates as an earlier row, more than chance explains",
        _first_set(sets, rows),
        ". If these are repeated people, or groups treated together, they are not independent and the interval is too "
        "narrow. Name their id with `cluster=`, or keep one row for each.",
    )
    return Repeated(finding, sets)


def _independent_rows(task: tk.CheckTask, sets: tk.Indices) -> tk.Indices:
    """Copies within a cluster do no harm, since the variance counts each cluster once."""
    rows, clusters = np.flatnonzero(task.weights), task.sample.clusters
    return rows if clusters is None else rows[~pd.Series(_joined(sets, clusters)[rows]).duplicated().to_numpy()]


def _distinct(patterns: tk.Indices) -> int:
    return int(np.count_nonzero(np.bincount(patterns)))


def _copies(counts: tk.Indices) -> int:
    return int(counts.sum() - np.count_nonzero(counts))


def _all_multiplied(task: tk.CheckTask, counts: tk.Indices) -> bool:
    """Whether every set's size is a multiple of one number."""
    return task.sample.clusters is None and bool(
        np.count_nonzero(counts) >= FEWEST_PATTERNS and np.gcd.reduce(counts) > 1
    )


def _first_set(sets: tk.Indices, rows: tk.Indices) -> tk.Private:
    first = rows[sets[rows] == np.argmax(np.bincount(sets[rows]) > 1)]
    return tk.Private(f": the first such set is {located(first)}")


def _tells_rows_apart(task: tk.CheckTask, columns: list[tk.Floats]) -> bool:
    """Copies agree in every column, so a finely measured one can rule them out."""
    fine = (values for values in columns if len(np.unique(values[:GLANCE])) == GLANCE)
    if (values := next(fine, None)) is None:
        return False
    return bool(len(values) - len(np.unique(values)) < NOTABLE_SHARE / 2 * np.count_nonzero(task.weights))


def _outcomes(task: tk.CheckTask) -> Iterator[tuple[tk.Indices, tk.Floats]]:
    for follow_up in task.sample.steps:
        yield follow_up.rows, np.where(follow_up.observed, follow_up.outcome, np.nan)
    if task.sample.times is not None:
        yield task.sample.steps[0].rows, task.sample.times.exit


def _treatments(task: tk.CheckTask) -> Iterator[tuple[tk.Indices, tk.Floats]]:
    for follow_up, received in zip(task.sample.steps, task.sample.received, strict=True):
        if received is not None:
            yield follow_up.rows, received


def _patterns(size: int, columns: Iterable[tuple[tk.Indices, tk.Floats]]) -> tk.Indices:
    """A number for each row, from 0, shared by the rows that agree in all these columns."""
    hashes = np.zeros(size, dtype=np.uint64)
    for rows, values in columns:
        place = slice(None) if len(rows) == size else rows
        hashes[place] = hashes[place] * MIXER + pd.util.hash_array(values)
    return np.asarray(pd.factorize(hashes)[0])


def _joined(first: tk.Indices, second: tk.Indices) -> tk.Indices:
    """A number for each pair. They are numbered afresh only if counting them would take much room."""
    pairs: tk.Indices = first * (second.max() + 1) + second
    return pairs if pairs.max() < 4 * len(pairs) else np.asarray(pd.factorize(pairs)[0])


def _too_alike(whole_counts: tk.Indices, known: tk.Indices, rest: tk.Indices) -> bool:
    """Whether rows that agree in some columns nearly always agree in the rest, where any two rows often would not.

    With few columns of few values many rows are equal by chance, but then many more differ in one column alone.
    """
    agreement = _pairs(np.bincount(rest)) / _pairs(np.array([len(rest)]))
    disagreeing = 1 - _pairs(whole_counts) / _pairs(np.bincount(known))
    sets = int(np.count_nonzero(whole_counts > 1))
    return sets >= FEWEST_PATTERNS / 2 and disagreeing <= STRAY_PAIRS * (1 - agreement) and agreement**sets < BY_CHANCE


def _pairs(counts: tk.Indices) -> float:
    return float(counts @ (counts - 1.0)) / 2
