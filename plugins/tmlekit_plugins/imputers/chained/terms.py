"""Each column as regression terms, which are rewritten whenever its gaps are drawn again."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import ndtri

import tmlekit as tk

MOST_LEVELS = 30  # of one column that get an indicator; a column with more also acts as a grouping
FEW_VALUES = 3  # numbers with no more values than this need no curve
FARTHEST = 5.0  # standard deviations, so that one wild cell cannot steer a regression


def standardised(values: tk.Floats) -> tk.Floats:
    """Each column with mean 0 and variance 1, or all 0 if it is constant."""
    centred = values - values.mean(axis=0)
    spread = centred.std(axis=0)
    scaled: tk.Floats = centred / np.where(spread > 1e-12 * np.abs(values).max(axis=0), spread, np.inf)
    return scaled


def group_means(values: tk.Floats, groups: tk.Indices, known: tk.Mask) -> tk.Floats:
    """The mean of each row's group over its other known rows, shrunk by one row towards 0."""
    counted = np.where(known, values, 0.0)
    totals, counts = np.bincount(groups, counted)[groups], np.bincount(groups, known)[groups]
    means: tk.Floats = (totals - counted) / (counts - known + 1)
    return means


@dataclass(frozen=True, eq=False)
class Encoded:
    """One column. Every row that has a value is a possible donor, and a gap takes all of its donor's terms."""

    column: tk.ImputationColumn
    known: tk.Indices  # the rows that have a value
    gaps: tk.Indices  # the rows that want one. Any other row stays at the column's mean
    main: tk.Floats  # (known rows, terms): the standardised number, or an indicator for each level
    curves: tk.Floats  # (known rows, terms): the number's normal score, rank and distance from its median

    @classmethod
    def of(cls, column: tk.ImputationColumn) -> Self:
        """Encode the known rows of a column."""
        known = (~column.gaps).nonzero()[0]
        values, curves = column.values[known], np.empty((len(known), 0))
        if column.levels is not None:
            counts = np.bincount(values.astype(np.intp))
            commonest = np.argsort(-counts, kind="stable")[: min(MOST_LEVELS, max(len(counts) - 1, 1))]
            main = standardised((values[:, None] == commonest).astype(float))
        else:
            main = standardised(values)[:, None]
            _, position, counts = np.unique(values, return_inverse=True, return_counts=True)
            if len(counts) > FEW_VALUES:
                main = standardised(main.clip(-FARTHEST, FARTHEST))
                ranks = (counts.cumsum() - counts / 2)[position] / len(values)
                curves = standardised(np.column_stack([ndtri(ranks), ranks, np.abs(main - np.median(main))]))
        return cls(column, known, column.wanted.nonzero()[0], main, curves)


@dataclass(frozen=True, eq=False)
class Terms:
    """The terms of all columns, under the current draws. The first is the intercept."""

    matrix: tk.Floats  # (terms, rows)
    owner: tk.Indices  # (terms,) the column that each stands for, or -1
    is_main: tk.Mask  # (terms,)

    @classmethod
    def of(cls, columns: list[Encoded], size: int) -> Self:
        """The terms, with every gap at its column's mean."""
        owner, is_main = [-1], [True]
        for index, column in enumerate(columns):
            kinds = [True] * column.main.shape[1] + [False] * column.curves.shape[1]
            owner += [index] * len(kinds)
            is_main += kinds
        terms = cls(np.zeros((len(owner), size)), np.array(owner), np.array(is_main))
        terms.matrix[0] = 1
        for index, column in enumerate(columns):
            terms.write(index, column, column.known, np.arange(len(column.known)))
        return terms

    def write(self, index: int, column: Encoded, rows: tk.Indices, donors: tk.Indices) -> None:
        """Give these rows the terms of these donors, which are positions among the column's known rows."""
        self.matrix[np.ix_(self.owner == index, rows)] = np.hstack([column.main[donors], column.curves[donors]]).T

    def copy(self) -> Self:
        """A copy that can be written to."""
        return replace(self, matrix=self.matrix.copy())
