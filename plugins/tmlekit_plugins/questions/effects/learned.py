"""A rule for treatment that is learned in each fold, and valued on the rows that the fold holds out."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
import pydantic

import tmlekit as tk

from . import tree
from .conditional import DEFAULT_LAST_STAGE, held_out_effects
from .rule_effects import learn_rule_effects

MOST_TREE_ROWS = 10_000  # a tree copies predictions, which have no noise, so more rows would not change it
DESCRIBING_DEPTH = 2  # of the tree that describes a rule which is not itself a tree

Rows = list[dict[str, str | float]]


class Learned(tk.Options):
    """Give each row the treatment that is predicted to be best for it, by a rule learned from other rows.

    Each fold learns a rule from its training rows, and applies it to the rows that it holds out. The estimate and
    its interval are for the mean outcome under those rules, and not under the best possible one. ``result.rules``
    shows what was learned.
    """

    better: Literal["larger", "smaller"] = "larger"
    """Which outcomes the rule seeks. For a harm such as death, say "smaller"."""
    max_share: float | None = pydantic.Field(default=None, gt=0, le=1)
    """The largest share that may get anything but the reference level. Those who gain most come first."""
    depth: int | None = pydantic.Field(default=None, ge=1, le=4)
    """If given, the rule is a tree that asks at most this many questions of a row."""
    covariates: tuple[tk.CovariateName, ...] | None = pydantic.Field(default=None, min_length=1)
    """The covariates that a tree may ask about; by default all."""
    learner: Any = DEFAULT_LAST_STAGE
    """Learns the conditional effects, as in ``fit_effects``."""

    @cached_property
    def _learner(self) -> tk.Learner:
        learner: tk.Learner = tk.resolve("outcome_learner", self.learner)
        return learner

    @pydantic.model_validator(mode="after")
    def _check(self) -> Self:
        if self.covariates is not None and self.depth is None:
            raise ValueError("`covariates` are those that a tree may ask about, so give its `depth` too")
        _ = self._learner
        return self

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Learned) and dict(self) == dict(other)

    def __hash__(self) -> int:
        return hash(str(self))

    def __str__(self) -> str:
        details = [f"{self.better} is better"]
        if self.max_share is not None:
            details.append(f"at most {100 * self.max_share:g}% treated")
        if self.learner != DEFAULT_LAST_STAGE:
            details.append(tk.name_of(self._learner))
        kind = "rule" if self.depth is None else f"tree of depth {self.depth}"
        return f"learned {kind} ({'; '.join(details)})"

    def assign(self, decision: tk.Decision) -> tk.Assignment:
        if self.max_share is not None:
            _ = decision.levels  # the share is of those who get anything but the reference, so there must be one
        return decision.learn(self._learn)

    def _learn(self, fitted: tk.FittedModels) -> tuple[tk.Floats, tk.LearnerReport]:
        folded, features = fitted.folded, fitted.folded.task.features
        weights = np.ones(len(features)) if folded.task.weights is None else folded.task.weights
        variables = self._variables(features)
        models = self._models(fitted)
        gains = self._gains([held_out_effects(fitted, model) for model in models])

        chances = np.empty(gains.shape)
        for fold, rows in enumerate(folded.held_out):
            own = gains[:, rows]
            if self.depth is not None:
                own = self._gains_by_tree(fitted, models, variables, weights, fold)
            chances[:, rows] = self._decide(own, weights[rows])

        if self.depth is None:
            shown = _described(fitted, variables, weights, chances)
        else:
            shown = self._tree_of_all_rows(fitted, variables, gains, weights, chances)
        return chances, tk.LearnerReport(shown, [warning for model in models for warning in model.report.warnings])

    def _models(self, fitted: tk.FittedModels) -> list[tk.CrossFit]:
        """Of each level's effect. Rules that differ only in their cap, tree or direction share them."""
        learned: list[tuple[Any, list[tk.CrossFit]]] = fitted.shared.setdefault("effects", [])
        for learner, models in learned:
            if learner == self.learner:
                return models
        models = [learn_rule_effects(fitted, level, self._learner) for level in range(1, len(fitted.levels))]
        learned.append((self.learner, models))
        return models

    def _gains(self, effects: Sequence[tk.Floats]) -> tk.Floats:
        """What each level gains over the reference, shape (levels, rows)."""
        gains = np.vstack([np.zeros(len(effects[0])), *effects])
        return gains if self.better == "larger" else -gains

    def _variables(self, features: tk.Features) -> list[tk.Variable]:
        """The summaries of a site describe the table, and are no question to ask of a person."""
        usable = [variable for variable in features.variables if variable.summary_of is None]
        known = [variable.name for variable in usable if variable.gaps_of is None]
        for name in self.covariates or ():
            if name not in known:
                raise tk.DataError(
                    f"A tree can ask only about covariates other than sites, and {name!r} is not one. "
                    f"{tk.did_you_mean(name, known)}"
                )
        names = known if self.covariates is None else self.covariates
        return [variable for variable in usable if variable.name in names or variable.gaps_of in names]

    def _decide(self, gains: tk.Floats, weights: tk.Floats) -> tk.Floats:
        """Each row's chance of each level. Rows that tie for the last places share them."""
        top, price = gains.max(axis=0), self._price(gains, weights)
        treated = (top > price).astype(float)
        if self.max_share is not None and price > 0:
            is_tied = top == price
            treated[is_tied] = (self.max_share * weights.sum() - weights @ treated) / weights[is_tied].sum()
        treated = treated.clip(0, 1)
        chances = treated * (np.arange(len(gains))[:, None] == gains.argmax(axis=0))
        chances[0] = 1 - treated
        return np.asarray(chances)

    def _price(self, gains: tk.Floats, weights: tk.Floats) -> float:
        """The gain that a row needs to be treated. It is 0 unless too many rows would gain."""
        if self.max_share is None or self.max_share == 1 or not weights.any():
            return 0.0
        return float(np.quantile(gains.max(axis=0), 1 - self.max_share, weights=weights, method="inverted_cdf"))

    def _grow(
        self, features: tk.Features, variables: Sequence[tk.Variable], gains: tk.Floats, weights: tk.Floats
    ) -> tuple[list[tree.Leaf], tk.Floats]:
        """A tree, and the mean gains in its leaves, shape (levels, leaves)."""
        net = gains.copy()
        net[1:] -= self._price(gains, weights)
        leaves = tree.grow(features, variables, net, weights, self.depth or 0)
        return leaves, _means_by(tree.leaf_of(leaves, features), gains, weights)

    def _gains_by_tree(
        self,
        fitted: tk.FittedModels,
        models: list[tk.CrossFit],
        variables: list[tk.Variable],
        weights: tk.Floats,
        fold: int,
    ) -> tk.Floats:
        """The gains of a fold's held-out rows, by a tree that copies its models' effects on its training rows."""
        folded, features = fitted.folded, fitted.folded.task.features
        rows = _some((folded.fold != fold) & (weights > 0), folded.task.seed)
        training = features.take(rows)
        gains = self._gains([model.predict(fold, training) for model in models])
        leaves, by_leaf = self._grow(training, variables, gains, weights[rows])
        return by_leaf[:, tree.leaf_of(leaves, features.take(folded.held_out[fold]))]

    def _tree_of_all_rows(
        self,
        fitted: tk.FittedModels,
        variables: list[tk.Variable],
        gains: tk.Floats,
        weights: tk.Floats,
        by_fold: tk.Floats,
    ) -> Rows:
        """The tree to read, with how often the folds' own trees decided as it does."""
        features, rows = fitted.folded.task.features, _some(weights > 0, fitted.folded.task.seed)
        leaves, by_leaf = self._grow(features.take(rows), variables, gains[:, rows], weights[rows])
        leaf = tree.leaf_of(leaves, features)
        chances = self._decide(by_leaf[:, leaf], weights)
        leaves = tree.pruned(leaves, _means_by(leaf, chances, weights))
        leaf = tree.leaf_of(leaves, features)
        table = _table([tree.in_words(one) for one in leaves], leaf, chances, weights, fitted.levels)
        agreement = _means_by(leaf, np.minimum(chances, by_fold).sum(axis=0)[None], weights)[0]
        return [row | {"agreement of folds": share} for row, share in zip(table, agreement.tolist(), strict=True)]


def _described(fitted: tk.FittedModels, variables: list[tk.Variable], weights: tk.Floats, chances: tk.Floats) -> Rows:
    """Whom the folds' rules treat, in the few groups that best tell their decisions apart."""
    features, rows = fitted.folded.task.features, _some(weights > 0, fitted.folded.task.seed)
    leaves = tree.grow(features.take(rows), variables, chances[:, rows], weights[rows], DESCRIBING_DEPTH)
    commonest = _means_by(tree.leaf_of(leaves, features), chances, weights).argmax(axis=0)
    # If most rows of every group get one level, the groups stay, since they still say who gets the other.
    if len(merged := tree.pruned(leaves, commonest[None].astype(float))) > 1:
        leaves = merged
    return _table(
        [tree.in_words(one) for one in leaves], tree.leaf_of(leaves, features), chances, weights, fitted.levels
    )


def _some(usable: Any, seed: int) -> tk.Indices:
    rows: tk.Indices = np.flatnonzero(usable)
    if len(rows) <= MOST_TREE_ROWS:
        return rows
    return np.sort(np.random.default_rng(seed).choice(rows, MOST_TREE_ROWS, replace=False))


def _means_by(group: tk.Indices, values: tk.Floats, weights: tk.Floats) -> tk.Floats:
    """From values of shape (kinds, rows), weighted means of shape (kinds, groups)."""
    return np.asarray(np.array([np.bincount(group, weights * row) for row in values]) / np.bincount(group, weights))


def _table(names: list[str], group: tk.Indices, chances: tk.Floats, weights: tk.Floats, levels: Sequence[Any]) -> Rows:
    shares, given = np.bincount(group, weights) / weights.sum(), _means_by(group, chances, weights).T
    columns = [f"given {level}" for level in levels]
    return [
        {"who": name, "share of rows": share, **dict(zip(columns, own, strict=True))}
        for name, share, own in zip(names, shares.tolist(), given.tolist(), strict=True)
    ]
