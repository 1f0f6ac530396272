"""Finds regions of the covariates that hold no row of some kind, where the rows next to them hold many.

A chance that fades smoothly also leaves an empty tail, but its neighbours are then nearly empty too. So a region is
judged against its neighbours and not against the whole table, and it must be too empty even for half their rate.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import lgamma, log

import numpy as np

import tmlekit as tk

from . import tree

FEWEST_NEIGHBOURS = 50
MERELY_RARER = 0.5  # a region may have this share of its neighbours' rate, and be sound
RAREST_LEVELS = 0.25  # a level's neighbours are this share of the other rows: those whose levels have the fewest
QUANTILES = np.array([0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9])
PAIRED_COLUMNS, PAIRED_LEVELS, PAIRED_ROWS, PAIRS_TRIED = 12, 8, 2_000, 3
GLANCED_ROWS = 30_000  # in a larger table, a covariate is searched only if this many of its rows look suspect
SIDE_PENALTY = log(30)  # each further side makes every edge's test stricter, since so many more regions are searched
FORKS = 2  # the tree has four branches


@dataclass(frozen=True, eq=False)
class Side:
    """A range of one covariate, some of its levels, or its gaps."""

    column: tk.Column
    inside: tk.Mask  # (rows,)
    log_chance: float = 0.0  # that it would be empty by accident
    of_gaps: bool = False  # it is where the column is missing, or where it is recorded


@dataclass(frozen=True, eq=False)
class Region:
    """The rows inside all of its sides."""

    sides: tuple[Side, ...]

    @property
    def inside(self) -> tk.Mask:
        inside: tk.Mask = np.logical_and.reduce([side.inside for side in self.sides])
        return inside


class Search:
    """Looks among the eligible rows for regions without any that is present. Masks have the columns' shape, (rows,)."""

    def __init__(self, eligible: tk.Mask, present: tk.Mask, clusters: tk.Indices | None, log_threshold: float) -> None:
        self.eligible, self.present = eligible, present & eligible
        self.clusters, self.log_threshold = clusters, log_threshold
        self.correlation = 0.0 if clusters is None else _correlation_within(clusters[eligible], present[eligible])

    def regions(self, columns: Sequence[tk.Column]) -> list[Region]:
        """The largest first, without those that mostly repeat a larger one."""
        suspects, glance = columns, self._glance(columns, self.eligible)
        if glance is not None:
            brief, samples = glance
            suspects = [
                column
                for column, sample in zip(columns, samples, strict=True)
                if column.labels is not None or any(brief._sides(sample, brief.eligible))
            ]
        singles = [Region((side,)) for column in suspects for side in self._sides(column, self.eligible)]
        regions, unexplained = [], self.eligible.copy()
        for region in sorted(singles, key=lambda region: -np.count_nonzero(region.inside & self.eligible)):
            if unexplained[region.inside & self.eligible].mean() > 0.5:
                regions.append(region)
                unexplained &= ~region.inside
        if glance is not None and not regions and not brief._corner(samples, brief.eligible):
            return []
        return [*regions, *self._corner(columns, unexplained)]

    def _glance(self, columns: Sequence[tk.Column], among: tk.Mask) -> tuple[Search, list[tk.Column]] | None:
        """Sorting is what costs, so a sample of a large table is searched first, by a test that is half as strict."""
        rows = np.flatnonzero(among)
        if len(rows) <= 2 * GLANCED_ROWS:
            return None
        rows = np.sort(np.random.default_rng(0).choice(rows, GLANCED_ROWS, replace=False))
        search = Search(among[rows], self.present[rows], None, self.log_threshold / 2)
        return search, [replace(column, values=column.values[rows]) for column in columns]

    def _sides(self, column: tk.Column, among: tk.Mask) -> Iterator[Side]:
        gaps = np.isnan(column.values)
        if gaps.any():
            for log_chance, inside in _empty_levels(gaps.astype(float), among, self.present):
                if self._is_no_accident(log_chance, inside & among):
                    yield Side(column, inside, log_chance, of_gaps=True)
            among = among & ~gaps
        find = _empty_ranges if column.labels is None else _empty_levels
        found = [
            Side(column, inside, log_chance)
            for log_chance, inside in find(column.values, among, self.present)
            if self._is_no_accident(log_chance, inside & among)
        ]
        if found and column.labels is not None:
            together = np.logical_or.reduce([side.inside for side in found])
            found = [Side(column, together, max(side.log_chance for side in found))]
        yield from found

    def _is_no_accident(self, log_chance: float, rows: tk.Mask) -> bool:
        if self.clusters is not None and log_chance < self.log_threshold:
            # Where whole clusters are treated alike, each is one toss of the coin: divide by the design effect.
            sizes = np.bincount(self.clusters[rows])
            log_chance /= 1 + (sizes @ sizes / sizes.sum() - 1) * self.correlation
        return log_chance < self.log_threshold

    def _corner(self, columns: Sequence[tk.Column], among: tk.Mask) -> list[Region]:
        """At most one region of several covariates."""
        if len(columns) < 2 or np.count_nonzero(among) < 2 * tree.SMALLEST_LEAF:
            return []
        found = [*self._pair(columns, among), *self._leaf(columns, among)]
        return sorted(found, key=lambda region: -np.count_nonzero(region.inside & among))[:1]

    def _leaf(self, columns: Sequence[tk.Column], among: tk.Mask) -> Iterator[Region]:
        """A region of any number of covariates: an empty leaf of a tree, each of whose sides is a real edge."""
        values = tree.promising(columns, among, self.present)
        for leaf in tree.empty_leaves(values, among, self.present, FORKS):
            sides = self._widened(leaf, among)
            edges = {side.column: values[side.column] for side in sides if side.log_chance < self.log_threshold}
            if 1 < len(edges) < len(sides):  # some splits only cut off stray rows, so grow it again without them
                sides = self._widened(next(tree.empty_leaves(edges, among, self.present, 0), {}), among)
            threshold = self.log_threshold - SIDE_PENALTY * (len(sides) - 1)
            if len(sides) > 1 and all(side.log_chance < threshold for side in sides):
                yield Region(tuple(sides))
                return

    def _widened(self, leaf: dict[tk.Column, tk.Mask], among: tk.Mask) -> list[Side]:
        """Each side moved out to its edge among the rows inside the others, or dropped if they are empty alone."""
        sides = {column: Side(column, inside) for column, inside in leaf.items()}
        for column in [*reversed(leaf), *reversed(leaf)]:
            if column not in sides:
                continue
            others = np.logical_and.reduce([among, *(side.inside for own, side in sides.items() if own is not column)])
            if not self.present[others].any():
                del sides[column]
                continue
            inside = sides[column].inside
            edges = (side for side in self._sides(column, others) if side.inside[inside & others].any())
            sides[column] = next(edges, Side(column, inside))
        return list(sides.values())

    def _pair(self, columns: Sequence[tk.Column], among: tk.Mask) -> Iterator[Region]:
        """A region of two covariates: each must have an edge among the rows inside the other's side."""
        for first, second, rough in _empty_corners(columns, among, self.present):
            for draft in self._sides(first, among & rough):
                for other in self._sides(second, among & draft.inside):
                    for side in self._sides(first, among & other.inside):
                        if max(side.log_chance, other.log_chance) < self.log_threshold - SIDE_PENALTY:
                            yield Region((side, other))
                            return


def _log_chance_of_none(inside: int, neighbours: int, present: int) -> float:
    """Fisher's chance C(k, f) / C(k + m, f) that all f present rows fall among k neighbours, with m discounted."""
    both = MERELY_RARER * inside + neighbours
    return lgamma(neighbours + 1) - lgamma(neighbours - present + 1) - lgamma(both + 1) + lgamma(both - present + 1)


def _empty_ranges(values: tk.Floats, among: tk.Mask, present: tk.Mask) -> Iterator[tuple[float, tk.Mask]]:
    """The two tails that hold no present row, and the longest such run between them, each with its log chance."""
    ordered, marks = np.sort(values[among]), np.sort(values[among & present])
    if len(marks) == 0:
        return
    size = len(ordered)
    # Run i is ordered[starts[i]:ends[i]]: the values strictly between marks i - 1 and i.
    starts = np.append(0, ordered.searchsorted(marks, "right"))
    ends = np.append(ordered.searchsorted(marks, "left"), size)
    inner = 1 + int((ends - starts)[1:-1].argmax()) if len(marks) > 1 else 0
    for run in dict.fromkeys((0, len(marks), inner)):
        start, end = int(starts[run]), int(ends[run])
        if end <= start:
            continue
        is_tail = start == 0 or end == size
        reach = max(end - start, FEWEST_NEIGHBOURS)
        low, high = ordered[max(start - reach, 0)], ordered[min(end + reach, size) - 1]
        around = int(ordered.searchsorted(high, "right") - ordered.searchsorted(low))
        found = int(marks.searchsorted(high, "right") - marks.searchsorted(low))
        log_chance = _log_chance_of_none(end - start, around - (end - start), found)
        searched = 1 if is_tail else np.count_nonzero(ends > starts)
        lowest, highest = (ordered[start] if start > 0 else -np.inf), (ordered[end - 1] if end < size else np.inf)
        if (log_chance := log_chance + log(searched)) < 0:
            yield log_chance, (values >= lowest) & (values <= highest)


def _empty_levels(codes: tk.Floats, among: tk.Mask, present: tk.Mask) -> Iterator[tuple[float, tk.Mask]]:
    """Each level that holds no present row, with its log chance."""
    levels = codes[among].astype(np.intp)
    sizes = np.bincount(levels)
    counts = np.bincount(levels[present[among]], minlength=len(sizes))
    empty, others = np.flatnonzero((counts == 0) & (sizes > 0)), np.flatnonzero(counts)
    if len(empty) == 0 or len(others) == 0:
        return
    others = others[np.argsort(counts[others] / sizes[others])]
    reached = np.cumsum(sizes[others])
    neighbours = others[: 1 + reached.searchsorted(max(RAREST_LEVELS * reached[-1], FEWEST_NEIGHBOURS))]
    searched = log(max((len(empty) + len(others)) / 2, 1))
    for level in empty:
        log_chance = _log_chance_of_none(sizes[level], sizes[neighbours].sum(), counts[neighbours].sum()) + searched
        if log_chance < 0:
            yield log_chance, codes == level


def _empty_corners(
    columns: Sequence[tk.Column], among: tk.Mask, present: tk.Mask
) -> Iterator[tuple[tk.Column, tk.Column, tk.Mask]]:
    """The likeliest pairs of covariates, from a coarse grid, each with the rows on the second one's empty side."""
    rows = np.flatnonzero(among)
    rows = rows[:: 1 + len(rows) // PAIRED_ROWS]
    is_present = present[rows]
    if len(columns) < 2 or is_present.all() or not is_present.any():
        return
    cuts = [_cuts(column, rows) for column in columns]
    sides = [_between(column.values[rows], *bounds) for column, bounds in zip(columns, cuts, strict=True)]
    # An empty corner lowers the share present along both of its sides, so only such covariates are paired.
    deviations = is_present - is_present.mean()
    shortfalls = [(side @ deviations / np.sqrt(1 + side.sum(axis=1))).min(initial=0) for side in sides]
    chosen = np.argsort(shortfalls)[:PAIRED_COLUMNS]
    places = [(index, cut) for index in chosen for cut in range(len(sides[index]))]
    owners = np.array([index for index, _ in places])
    grid = np.concatenate([sides[index] for index in chosen]).astype(np.float32)  # (sides, rows)
    marked = grid[:, is_present]
    sizes = (grid @ grid.T) * (marked @ marked.T == 0) * (owners[:, None] < owners)
    for _ in range(PAIRS_TRIED):
        if not sizes.any():
            return
        one, other = np.unravel_index(sizes.argmax(), sizes.shape)
        (first, _), (second, cut) = places[one], places[other]
        lows, highs = cuts[second]
        yield columns[first], columns[second], _between(columns[second].values, lows[[cut]], highs[[cut]])[0]
        sizes[np.ix_(owners == first, owners == second)] = 0


def _cuts(column: tk.Column, rows: tk.Indices) -> tuple[tk.Floats, tk.Floats]:
    """The lower and upper ends of a covariate's sides on the grid: its commonest levels, or its tails."""
    values = column.values[rows]
    values = np.sort(values[~np.isnan(values)])
    if column.labels is not None or len(values) == 0:
        commonest = np.argsort(-np.bincount(values.astype(np.intp)))[:PAIRED_LEVELS].astype(float)
        return commonest, commonest
    points = np.unique([values[0], *values[(QUANTILES * len(values)).astype(np.intp)], values[-1]])
    endless = np.full(len(points) - 1, np.inf)
    return np.concatenate([-endless, points[1:]]), np.concatenate([points[:-1], endless])


def _between(values: tk.Floats, lows: tk.Floats, highs: tk.Floats) -> tk.Mask:
    """Shape (sides, rows)."""
    return (values >= lows[:, None]) & (values <= highs[:, None])


def _correlation_within(clusters: tk.Indices, present: tk.Mask) -> float:
    """The correlation of being present between two rows of one cluster, or 0 if it is negative."""
    deviations = present - present.mean()
    sums, sizes, squares = np.bincount(clusters, deviations), np.bincount(clusters), deviations @ deviations
    expected = (sizes @ (sizes - 1.0)) * squares / len(present)
    return float(np.clip((sums @ sums - squares) / expected, 0, 1)) if expected else 0.0
