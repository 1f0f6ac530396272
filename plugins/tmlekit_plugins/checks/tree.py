"""One branch of a classification tree: at each split it takes the side where fewer rows are present."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

import tmlekit as tk

MOST_SPLITS = 12  # a covariate may be cut more than once, as its edge is closed in on
SMALLEST_LEAF = 30
SPLIT_ROWS = 2_000  # a split is chosen on about this many of a node's rows
MOST_COLUMNS = 12


@dataclass(frozen=True)
class Split:
    """The rows whose values lie from ``low`` to ``high``."""

    gain: float
    low: float = -np.inf
    high: float = np.inf


def promising(columns: Sequence[tk.Column], among: tk.Mask, present: tk.Mask) -> dict[tk.Column, tk.Floats]:
    """The covariates with the best first splits, best first, each with the values by which it is split."""
    rows = _some(np.flatnonzero(among))
    values = {column: _ordered_values(column, rows, present) for column in columns}
    splits = _best_splits(np.array([own[rows] for own in values.values()]), present[rows])
    order = np.argsort([-split.gain for split in splits], kind="stable")[:MOST_COLUMNS]
    return {columns[index]: values[columns[index]] for index in order}


def empty_leaf(values: dict[tk.Column, tk.Floats], among: tk.Mask, present: tk.Mask) -> dict[tk.Column, tk.Mask]:
    """The rows on the chosen side of each covariate that was split on. Nothing, unless the branch ends empty."""
    rows, columns = np.flatnonzero(among), list(values)
    path: list[tuple[tk.Column, Split]] = []
    while present[rows].any():
        tried = _some(rows)
        # Once few are left, a sample would miss them, so they all join it.
        if np.count_nonzero(present[tried]) < SMALLEST_LEAF:
            tried = np.union1d(tried, rows[present[rows]])
        splits = _best_splits(np.array([own[tried] for own in values.values()]), present[tried])
        column, split = max(zip(columns, splits, strict=True), key=lambda pair: pair[1].gain)
        if split.gain == 0 or len(path) == MOST_SPLITS:
            return {}
        path.append((column, split))
        rows = rows[_inside(values[column][rows], split)]
    sides: dict[tk.Column, tk.Mask] = {}
    for column, split in path:
        sides[column] = sides.get(column, among) & _inside(values[column], split)
    return sides


def _some(rows: tk.Indices) -> tk.Indices:
    return rows[:: 1 + len(rows) // SPLIT_ROWS]


def _inside(values: tk.Floats, split: Split) -> tk.Mask:
    return (values >= split.low) & (values <= split.high)


def _ordered_values(column: tk.Column, rows: tk.Indices, present: tk.Mask) -> tk.Floats:
    """Numbers as they are. Levels are put in order by their share present."""
    if column.labels is None:
        return column.values
    rows = rows[~np.isnan(column.values[rows])]
    codes, count = column.values[rows].astype(np.intp), len(column.labels)
    shares = (np.bincount(codes, present[rows], count) + 0.5) / (np.bincount(codes, minlength=count) + 1)
    return column.relabel(shares)


def _best_splits(values: tk.Floats, present: tk.Mask) -> list[Split]:
    """For each covariate in ``values``, shape (covariates, rows), the cut that lowers Gini's impurity most."""
    order = np.argsort(values, axis=1)  # gaps come last, and belong to neither side
    ordered = np.take_along_axis(values, order, axis=1)
    recorded = np.count_nonzero(~np.isnan(values), axis=1)[:, None]
    running = np.cumsum(present[order], axis=1)
    rate = np.take_along_axis(running, recorded - 1, axis=1) / np.maximum(recorded, 1)
    below = np.arange(1, values.shape[1])
    excess = running[:, :-1] - rate * below  # of the rows present below each cut
    kept = np.where(excess < 0, below, recorded - below)
    is_cut = (ordered[:, :-1] < ordered[:, 1:]) & (kept >= SMALLEST_LEAF)
    gains = is_cut * excess**2 * recorded / np.maximum(below * (recorded - below), 1)
    return [
        Split(gains[index, cut], high=ordered[index, cut])
        if excess[index, cut] < 0
        else Split(gains[index, cut], low=ordered[index, cut + 1])
        for index, cut in enumerate(gains.argmax(axis=1))
    ]
