"""Draws one column's gaps: predictive mean matching on the predicted mean and the predicted spread."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

import tmlekit as tk
from tmlekit_plugins.imputers.chained.arms import Arms
from tmlekit_plugins.imputers.chained.equation import Equation, main_terms, regress, residuals_of, with_products
from tmlekit_plugins.imputers.chained.terms import MOST_LEVELS, Encoded, Terms, group_means, standardised

MOST_SCORES = 3
SPREAD_WEIGHT = 2.0  # a change in the mean distance moves the tails about twice as far
ENOUGH_DONORS = 2_000
HEAP = 0.05  # a value that this share of rows have, such as a count of 0, is passed on as it is


@dataclass(frozen=True, eq=False)
class Model:
    """What is chosen once for a column, and shared by all imputations. Coefficients are refitted at every draw."""

    column: Encoded
    targets: tk.Floats  # (targets, rows), 0 in gaps: the number on its most predictable scale, or what describes levels
    mean: Equation
    spread: Equation | None  # of the absolute residual, if that can be predicted
    neighbours: tk.Floats  # (terms, rows) the targets' means among the others of each row's cluster or site
    leaders: tk.Indices | None  # (gaps,) if the column describes whole clusters, the row whose value each gap shares
    arms: Arms | None  # if the column is the treatment

    @classmethod
    def choose(
        cls,
        columns: list[Encoded],
        index: int,
        terms: Terms,
        weights: tk.Floats,
        groupings: list[tk.Indices],
        search: bool,
        hidden: Sequence[int] = (),
    ) -> Self:
        """A model of main terms or, with ``search``, one with the curves and products that the data call for.

        The columns that are ``hidden`` are no predictors.
        """
        column, roles = columns[index], [str(other.column.role) for other in columns]
        known, is_number = ~column.column.gaps, column.curves.size > 0
        weights = weights * known
        own = (terms.owner == index).nonzero()[0]
        targets = terms.matrix[own[: 2 if is_number else None]] * known
        if len(column.column.levels or ()) > MOST_LEVELS:
            targets = _level_means(column, columns, terms)
        mean = main_terms(terms, [index, *hidden], targets, weights, roles)
        if is_number:
            # A skewed number is often better predicted by way of its normal score.
            errors = residuals_of(mean.design(terms.matrix), targets, weights) ** 2 @ weights
            targets = targets[[(errors / (targets**2 @ weights + 1)).argmin()]]
        spread = None
        if search:
            mean = with_products(mean, terms, targets, weights)
        if search and is_number:
            distance = np.abs(residuals_of(mean.design(terms.matrix), targets, weights))
            spread = with_products(Equation(mean.main, mean.unexplained), terms, distance, weights)
            if not _is_predictable(spread.design(terms.matrix), distance, weights):
                spread = None
        leaders = _leaders(column, groupings[0]) if groupings else None
        groupings = groupings if leaders is None else []
        neighbours = [group_means(target, groups, known) for groups in groupings for target in targets]
        arms = Arms.of(column.column, mean, terms, roles)
        return cls(column, targets, mean, spread, np.reshape(neighbours, (-1, len(weights))), leaders, arms)

    def draw(self, terms: Terms, weights: tk.Floats, donors: int, rng: np.random.Generator) -> tk.Indices:
        """A donor for each gap, as a position among the known rows. ``weights`` are those of a bootstrap sample."""
        column = self.column
        weights = np.where(column.column.gaps, 0, weights)
        design = np.vstack([self.mean.design(terms.matrix), self.neighbours])
        if self.arms is not None:
            design = np.vstack([design, self.arms.chances(terms, weights)])
        predicted = regress(design, self.targets, weights) @ design
        scores = predicted if len(predicted) <= MOST_SCORES else _leading_components(predicted)
        if self.spread is not None:
            design = self.spread.design(terms.matrix)
            spread = regress(design, np.abs(self.targets - predicted), weights) @ design
            scores = np.vstack([scores, SPREAD_WEIGHT * spread])
        chosen = _match(scores[:, column.known].T, scores[:, column.gaps].T, weights[column.known], donors, rng)
        if column.curves.size:
            chosen = self._shifted(chosen, predicted[0, column.gaps] - predicted[0, column.known[chosen]], weights)
        if self.leaders is None:
            return chosen
        by_row = np.empty(len(weights), dtype=np.intp)
        by_row[column.known], by_row[column.gaps] = np.arange(len(column.known)), chosen
        return by_row[self.leaders]

    def _shifted(self, chosen: tk.Indices, shortfall: tk.Floats, weights: tk.Floats) -> tk.Indices:
        """The known values nearest to each donor's, once that is moved by the difference in predicted means.

        Without this, gaps in a tail, where donors are scarce, would be drawn towards the middle.
        """
        values = self.targets[0, self.column.known]
        order = values.argsort()
        order = order[weights[self.column.known[order]] > 0]
        ranked, given = values[order], values[chosen]
        ties = ranked.searchsorted(given, "right") - ranked.searchsorted(given, "left")
        nearest = order[((ranked[1:] + ranked[:-1]) / 2).searchsorted(given + shortfall)]
        return np.where(ties > max(HEAP * len(ranked), 1), chosen, nearest)


def _level_means(column: Encoded, columns: list[Encoded], terms: Terms) -> tk.Floats:
    """Targets for a column with many levels, such as a site: each level's mean treatment and outcome.

    A level confounds through these, and no regression could tell so many levels apart.
    """
    owners = [index for index, other in enumerate(columns) if other.column.role in ("treatment", "outcome")]
    described = terms.matrix[terms.is_main & np.isin(terms.owner, owners)][:, column.known]
    levels = column.column.values[column.known].astype(np.intp)
    means = np.array([np.bincount(levels, values)[levels] for values in described]) / np.bincount(levels)[levels]
    targets = np.zeros((len(described), terms.matrix.shape[1]))
    targets[:, column.known] = standardised(means.T).T
    return targets


def _leaders(column: Encoded, groups: tk.Indices) -> tk.Indices | None:
    """For each gap, a row of its group, a known one if there is any. None if the column varies within groups."""
    rows = np.concatenate([column.known, column.gaps])
    _, first, group = np.unique(groups[rows], return_index=True, return_inverse=True)
    of_known, of_gaps = np.split(rows[first][group], [len(column.known)])
    values = column.column.values
    is_shared = (values[of_known] == values[column.known]).all() and (of_known != column.known).mean() >= 1 / 3
    return of_gaps if is_shared else None


def _is_predictable(design: tk.Floats, target: tk.Floats, weights: tk.Floats) -> bool:
    """By Akaike's criterion, against the intercept alone."""
    [without], [within] = (residuals_of(terms, target, weights) ** 2 @ weights for terms in (design[:1], design))
    return bool(np.count_nonzero(weights) * (without - within) > 2 * len(design) * within)


def _leading_components(predicted: tk.Floats) -> tk.Floats:
    directions = np.linalg.eigh(np.cov(predicted))[1][:, -MOST_SCORES:]
    components: tk.Floats = directions.T @ predicted
    return components


def _match(known: tk.Floats, gaps: tk.Floats, weights: tk.Floats, count: int, rng: np.random.Generator) -> tk.Indices:
    """One of each gap's nearest known rows, drawn in proportion to its weight. Scores have shape (rows, scores)."""
    from scipy.spatial import KDTree  # a table without gaps need not wait for it

    pool = rng.permutation(weights.nonzero()[0])[: max(ENOUGH_DONORS, 2 * len(gaps))]
    # Jitter breaks ties, or all gaps with one pattern of discrete predictors would share the same few donors.
    offered, wanted = (scores + 1e-6 * rng.random(scores.shape) for scores in (known[pool], gaps))
    tree = KDTree(offered, balanced_tree=False, compact_nodes=False)
    nearest = pool[tree.query(wanted, k=min(count, len(pool)))[1].reshape(len(gaps), -1)]
    cumulative = weights[nearest].cumsum(axis=1)
    picked = (cumulative < rng.random((len(gaps), 1)) * cumulative[:, -1:]).sum(axis=1)
    donors: tk.Indices = nearest[np.arange(len(gaps)), picked]
    return donors
