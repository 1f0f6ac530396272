"""Rows that are copies of other rows, as a join on the wrong key leaves them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from tmlekit._base.arrays import Floats, Indices
from tmlekit.inference.checks.columns import Columns, located

NOTABLE_SHARE = 0.02  # fewer copies than this shorten the interval by about as little
FEWEST_PATTERNS = 20  # so many counts share a factor by chance once in a million tables
BY_CHANCE = 1e-7
STRAY_PAIRS = 0.1  # the share of the disagreements expected that may remain among copies
GLANCE = 100  # rows
MIXER = np.uint64(1_000_003)


@dataclass(frozen=True, eq=False)
class Repeats:
    message: str
    sets: Indices  # (rows,) a number that each row shares with its copies


def repeated_rows(columns: Columns) -> Repeats | None:
    sample = columns.sample
    if _one_covariate_tells_rows_apart(columns):
        return None
    covariates = _patterns(sample.size, ((column.rows, column.values) for column in columns.covariates))
    responses = _patterns(sample.size, _responses(columns))
    sets, rows = _joined(covariates, responses), np.flatnonzero(columns.weights)
    if sample.clusters is not None:
        # Copies within a cluster do no harm, since the variance counts each cluster once.
        rows = rows[~pd.Series(_joined(sets, sample.clusters)[rows]).duplicated().to_numpy()]
    counts = np.bincount(sets[rows])
    copies = len(rows) - np.count_nonzero(counts)
    if copies < NOTABLE_SHARE * len(rows):
        return None
    covariates, responses = covariates[rows], responses[rows]
    all_multiplied = sample.clusters is None and len(rows) - copies >= FEWEST_PATTERNS and np.gcd.reduce(counts) > 1
    if not (all_multiplied or _too_alike(counts, covariates, responses) or _too_alike(counts, responses, covariates)):
        return None
    first = rows[sets[rows] == np.argmax(counts > 1)]
    message = (
        f"{copies:,} of {len(rows):,} rows repeat an earlier row in the outcome, the treatment and every covariate, "
        f"more than chance explains: the first such set is {located(first)}. Repeated rows count as independent "
        "people, so the interval is too narrow. Remove them, or name the person's id with `cluster=`."
    )
    return Repeats(message, sets)


def _one_covariate_tells_rows_apart(columns: Columns) -> bool:
    """Copies agree in every column, so a finely measured one can rule them out."""
    fine = (column.values for column in columns.baseline if len(np.unique(column.values[:GLANCE])) == GLANCE)
    if (values := next(fine, None)) is None:
        return False
    return bool(len(values) - len(np.unique(values)) < NOTABLE_SHARE / 2 * np.count_nonzero(columns.weights))


def _responses(columns: Columns) -> Iterator[tuple[Indices, Floats]]:
    for follow_up, received in zip(columns.sample.steps, columns.sample.received, strict=True):
        yield follow_up.rows, np.where(follow_up.observed, follow_up.outcome, np.nan)
        if received is not None:
            yield follow_up.rows, received
    if columns.sample.times is not None:
        yield columns.table.rows, columns.sample.times.exit


def _patterns(size: int, columns: Iterable[tuple[Indices, Floats]]) -> Indices:
    """A number for each row, from 0, shared by the rows that agree in all these columns."""
    hashes = np.zeros(size, dtype=np.uint64)
    for rows, values in columns:
        place = slice(None) if len(rows) == size else rows
        hashes[place] = hashes[place] * MIXER + pd.util.hash_array(values)
    return np.asarray(pd.factorize(hashes)[0])


def _joined(first: Indices, second: Indices) -> Indices:
    return np.asarray(pd.factorize(first * (second.max() + 1) + second)[0])


def _too_alike(whole_counts: Indices, known: Indices, rest: Indices) -> bool:
    """Whether rows that agree in some columns nearly always agree in the rest, where any two rows often would not.

    With few columns of few values many rows are equal by chance, but then many more differ in one column alone.
    """
    agreement = _pairs(np.bincount(rest)) / _pairs(np.array([len(rest)]))
    disagreeing = 1 - _pairs(whole_counts) / _pairs(np.bincount(known))
    sets = int(np.count_nonzero(whole_counts > 1))
    return sets >= FEWEST_PATTERNS / 2 and disagreeing <= STRAY_PAIRS * (1 - agreement) and agreement**sets < BY_CHANCE


def _pairs(counts: Indices) -> float:
    return float(counts @ (counts - 1.0)) / 2
