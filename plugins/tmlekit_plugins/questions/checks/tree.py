"""A classification tree that is grown only towards leaves in which no row is present."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

import tmlekit as tk

MOST_SPLITS = 12  # a covariate may be cut more than once, as its edge is closed in on
SMALLEST_LEAF = 30
SPLIT_ROWS = 2_000  # a split is chosen on this many of a node's rows
MOST_COLUMNS = 12


@dataclass(frozen=True)
class Split:
    """The rows whose values lie from ``low`` to ``high``."""

    gain: float
    low: float = -np.inf
    high: float = np.inf

    @property
    def opposite(self) -> "Split":
        if self.low == -np.inf:
            return Split(self.gain, low=np.nextafter(self.high, np.inf))
        return Split(self.gain, high=np.nextafter(self.low, -np.inf))


Values = dict[tk.Column, tk.Floats]  # by which each covariate is split
Path = list[tuple[tk.Column, Split]]


def promising(columns: Sequence[tk.Column], among: tk.Mask, present: tk.Mask) -> Values:
    """The covariates with the best first splits."""
    rows = _some(np.flatnonzero(among))
    values = {column: _ordered_values(column, rows, present) for column in columns}
    splits = _best_splits(np.array([own[rows] for own in values.values()]), present[rows])
    order = np.argsort([-split.gain for split in splits], kind="stable")[:MOST_COLUMNS]
    return {columns[index]: values[columns[index]] for index in order}


def empty_leaves(values: Values, among: tk.Mask, present: tk.Mask, forks: int) -> Iterator[dict[tk.Column, tk.Mask]]:
    """For each branch that ends empty, the rows on its side of each covariate that was split on.

    The first ``forks`` splits are followed both ways, since a strong confounder draws a branch into its own thin tail.
    """

    def grown(rows: tk.Indices, path: Path) -> Iterator[Path]:
        if not present[rows].any():
            yield path
            return
        if len(rows) <= SMALLEST_LEAF:
            return
        tried = _some(rows)
        # Once few are left, a sample would miss them, so they all join it.
        if np.count_nonzero(present[tried]) < SMALLEST_LEAF:
            tried = np.union1d(tried, rows[present[rows]])
        splits = _best_splits(np.array([own[tried] for own in values.values()]), present[tried])
        column, best = max(zip(values, splits, strict=True), key=lambda pair: pair[1].gain)
        if best.gain > 0 and len(path) < MOST_SPLITS:
            for split in (best, best.opposite) if len(path) < forks else (best,):
                yield from grown(rows[_inside(values[column][rows], split)], [*path, (column, split)])

    for path in grown(np.flatnonzero(among), []):
        sides: dict[tk.Column, tk.Mask] = {}
        for column, split in path:
            sides[column] = sides.get(column, among) & _inside(values[column], split)
        yield sides


def _some(rows: tk.Indices) -> tk.Indices:
    """At random, since every so-many-th row of a table that is sorted in blocks could all be alike."""
    return rows if len(rows) <= SPLIT_ROWS else np.random.default_rng(0).choice(rows, SPLIT_ROWS, replace=False)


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
