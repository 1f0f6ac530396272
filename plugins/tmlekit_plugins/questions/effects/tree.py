"""A shallow tree of questions about covariates, which sorts rows by the treatment that is best for them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import floor, log10

import numpy as np

import tmlekit as tk

CUTS = 40  # tried in each numeric covariate
SMALLEST_LEAF = 0.02  # of the rows


@dataclass(frozen=True)
class Question:
    """Is a number at most ``value``? Or, of a covariate with levels: is it the level in that position?"""

    variable: tk.Variable
    value: float

    def ask(self, features: tk.Features) -> tk.Mask:
        return np.asarray(_answers(self.variable, np.array([self.value]), features.values_of(self.variable))[0])

    def in_words(self, answer: bool) -> str:
        name, levels = self.variable.name, self.variable.levels
        if self.variable.gaps_of is not None:
            return f"{self.variable.gaps_of} is {'known' if answer else 'missing'}"
        if levels is None:
            return f"{name} {'<=' if answer else '>'} {self.value:.12g}"
        if not answer and len(levels) == 2:
            return f"{name} = {levels[1 - int(self.value)]}"
        return f"{name} {'=' if answer else '!='} {levels[int(self.value)]}"


# A leaf is the answers that lead to it. A tree is its leaves, with "yes" before "no".
Leaf = tuple[tuple[Question, bool], ...]


def grow(
    features: tk.Features, variables: Sequence[tk.Variable], gains: tk.Floats, weights: tk.Floats, depth: int
) -> list[Leaf]:
    """Split greedily, by Gini's index, with each row counted by what a wrong choice would cost it.

    Parameters
    ----------
    features, variables
        The rows, and the covariates that may be asked about.
    gains
        Shape (levels, rows): what each row gains from each level.
    weights
        Shape (rows,).
    depth
        The most questions on the way to a leaf.

    Returns
    -------
    list of Leaf
        Every row lies in exactly one.
    """
    stakes = np.vstack([weights * (gains - gains.min(axis=0)), weights])
    values = [features.values_of(variable) for variable in variables]
    candidates = [(v, own, _candidates(v, own)) for v, own in zip(variables, values, strict=True)]
    smallest = SMALLEST_LEAF * weights.sum()

    def leaves(leaf: Leaf, rows: tk.Indices) -> Iterator[Leaf]:
        own = stakes[:, rows]
        total = own.sum(axis=1, keepdims=True)
        best, most = None, float(_purity(total[:-1])[0]) * (1 + 1e-9)
        for variable, column, tried in candidates if len(leaf) < depth else ():
            yes = own @ _answers(variable, tried, column[rows]).T
            purity = _purity(yes[:-1]) + _purity((total - yes)[:-1])
            purity[np.minimum(yes[-1], total[-1] - yes[-1]) < smallest] = 0
            if purity.max() > most:
                best, most = Question(variable, float(tried[purity.argmax()])), float(purity.max())
        if best is None:
            yield leaf
            return
        answers = best.ask(features)[rows]
        yield from leaves((*leaf, (best, True)), rows[answers])
        yield from leaves((*leaf, (best, False)), rows[~answers])

    return list(leaves((), np.arange(len(features))))


def leaf_of(tree: Sequence[Leaf], features: tk.Features) -> tk.Indices:
    """Each row's position among the leaves."""
    positions = np.zeros(len(features), dtype=np.intp)
    for position, leaf in enumerate(tree):
        positions[np.all([question.ask(features) == answer for question, answer in leaf], axis=0)] = position
    return positions


def pruned(tree: Sequence[Leaf], decisions: tk.Floats) -> list[Leaf]:
    """Without the last questions that change nothing, given each leaf's decision of shape (levels, leaves)."""
    kept: list[tuple[Leaf, tk.Floats]] = []
    for leaf, decision in zip(tree, decisions.T, strict=True):
        while kept and kept[-1][0][:-1] == leaf[:-1] and np.allclose(kept[-1][1], decision):
            leaf = kept.pop()[0][:-1]
        kept.append((leaf, decision))
    return [leaf for leaf, _ in kept]


def in_words(leaf: Leaf) -> str:
    """Who lies in a leaf. Of two limits on the same side of one number, only the later, tighter one is given."""
    conditions = {
        (question.variable.name, answer, question.variable.levels and question.value): question.in_words(answer)
        for question, answer in leaf
    }
    return " and ".join(conditions.values()) or "everybody"


def _candidates(variable: tk.Variable, values: tk.Floats) -> tk.Floats:
    """Every level; or quantiles, rounded to about a hundredth of their range."""
    if variable.levels is not None:
        return np.arange(len(variable.levels), dtype=float)
    cuts = np.unique(np.quantile(values, np.arange(CUTS) / CUTS, method="inverted_cdf"))
    if len(cuts) < CUTS / 2:
        return cuts
    return np.unique(cuts.round(1 - floor(log10(cuts[-1] - cuts[1]))))


def _answers(variable: tk.Variable, tried: tk.Floats, values: tk.Floats) -> tk.Mask:
    """Shape (questions, rows)."""
    return np.asarray(values <= tried[:, None] if variable.levels is None else values == tried[:, None])


def _purity(stakes: tk.Floats) -> tk.Floats:
    """The total stake less its Gini impurity, for totals of shape (levels, nodes)."""
    return np.asarray((stakes**2).sum(axis=0) / np.maximum(stakes.sum(axis=0), 1e-300))
