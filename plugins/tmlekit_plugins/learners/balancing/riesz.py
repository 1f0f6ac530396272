"""Fits the odds o(x) = exp(x b) that make one group of rows resemble the others.

With y = 1 in the group, b minimises sum(y o - (1 - y) x b) plus a ridge penalty. Its gradient is the imbalance,
sum(y o x) - sum((1 - y) x), so without a penalty the group, weighted by o, has exactly the others' total of each term.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from math import log, sqrt
from typing import Any, NamedTuple

import numpy as np

import tmlekit as tk
from tmlekit_plugins.numerics.likelihood import ALL_FOLDS, training_weights
from tmlekit_plugins.numerics.linear import LinearPredictor, Standardised
from tmlekit_plugins.numerics.newton import TINY_RIDGE, descend

LARGEST_LOG_ODDS = 25.0
AVERAGE_ROW = 1e-6  # a sliver of one is put in the group, so that the odds are finite if a fold has nobody there
TOLERANCE = 1e-8


def odds_of(log_odds: tk.Floats) -> tk.Floats:
    return np.exp(np.minimum(log_odds, LARGEST_LOG_ODDS))


@dataclass(frozen=True)
class Imbalance:
    """The loss on each fold's training rows, for coefficients of shape (folds, terms)."""

    design: Standardised
    in_group: tk.Floats  # (rows,)
    weights: Any  # (folds, rows), 0 where a fold holds the row out

    def evaluate(
        self, coefficients: tk.Floats, folds: Any = ALL_FOLDS, curved: bool = False
    ) -> tuple[tk.Floats, tk.Floats, tk.Floats]:
        count, width = coefficients.shape
        score, hessians = np.zeros((count, width)), np.zeros((count, width, width))
        loss = AVERAGE_ROW * odds_of(coefficients[:, 0])
        score[:, 0], hessians[:, 0, 0] = -loss, loss
        for cut, block in self.design.blocks():
            y, weights, log_odds = self.in_group[cut], self.weights[folds, cut], coefficients @ block
            weighted = weights * y * odds_of(log_odds)
            # A row outside the group stops pulling once its odds are huge, so the loss has a floor without overlap too.
            pulling = weights * (1 - y) * (log_odds < LARGEST_LOG_ODDS)
            loss += weighted.sum(axis=1) + np.vecdot(pulling, LARGEST_LOG_ODDS - log_odds)
            score += (pulling - weighted) @ block.T
            if curved:
                own = block[:, y > 0]
                hessians += [(own * row) @ own.T for row in weighted[:, y > 0]]
        return loss, score, hessians


class _Fit(NamedTuple):
    coefficients: tk.Floats  # (folds, terms)
    penalty: tk.Floats  # (terms,)
    losses: tk.Floats  # held out and weighted, for each row or cluster

    def beats(self, other: "_Fit") -> bool:
        """Whether its held-out loss is lower by more than a standard error. The loss has heavy tails."""
        gains = other.losses - self.losses
        return bool(gains.sum() > sqrt(len(gains)) * gains.std())


def fit_odds(
    terms: tk.Floats, roughness: tk.Floats, in_group: tk.Floats, folded: tk.FoldedTask
) -> list[LinearPredictor]:
    """Each fold's log odds, under one penalty for the main terms, whose roughness is 0, and one for the curves.

    Imbalance is bias, so the main terms get the weakest penalty that is not clearly worse than the best. The curves
    get the best one, and are left out unless they are clearly better than none.
    """
    is_main, size = roughness == 0, len(terms)
    design = Standardised(terms[:, is_main])
    start = np.zeros((folded.count, design.width))
    start[:, 0] = log((size - in_group.sum() + 0.5) / (in_group.sum() + 0.5))
    penalties = [np.full(design.width - 1, strength) for strength in _strengths(size, design.width - 1)]
    lines = _path(design, in_group, folded, start, penalties)[-1]
    if is_main.all():
        return design.predictors(lines.coefficients, "continuous")

    design = Standardised(terms)
    start = np.zeros((folded.count, design.width))
    start[:, np.r_[True, is_main]] = lines.coefficients
    of_lines = lines.penalty.max(initial=0)
    penalties = [np.where(is_main, of_lines, strength * roughness) for strength in _strengths(size, 2)]
    curves = min(_path(design, in_group, folded, start, penalties), key=lambda fit: fit.losses.sum())
    return design.predictors(curves.coefficients if curves.beats(lines) else start, "continuous")


def _strengths(size: int, terms: int) -> tk.Floats:
    """Penalties that fall by steps of four. The last is a prior variance of 2 for the sum of the terms."""
    weakest = max(terms, 1) / 2
    steps = max(0, round(log(size / weakest, 4)))
    strengths: tk.Floats = weakest * 4.0 ** np.arange(steps, -1, -1)
    return strengths


def _path(
    design: Standardised,
    in_group: tk.Floats,
    folded: tk.FoldedTask,
    coefficients: tk.Floats,
    penalties: Iterable[tk.Floats],
) -> list[_Fit]:
    """The fits under falling penalties, each started from the one before, until one is clearly worse than another."""
    task, imbalance = folded.task, Imbalance(design, in_group, training_weights(folded))
    fits: list[_Fit] = []
    for penalty in penalties:
        coefficients, _ = descend(imbalance, coefficients, np.r_[TINY_RIDGE, penalty], tolerance=TOLERANCE)
        held_out = [np.vecdot(coefficients[folded.fold[cut]], block.T) for cut, block in design.blocks()]
        losses = riesz_losses(np.concatenate(held_out), in_group) * (1 if task.weights is None else task.weights)
        fit = _Fit(
            coefficients, penalty, losses if task.groups is None else np.bincount(task.groups, losses).astype(float)
        )
        if any(earlier.beats(fit) for earlier in fits):
            break
        fits.append(fit)
    return fits


def riesz_losses(log_odds: tk.Floats, in_group: tk.Floats) -> tk.Floats:
    """Each row's y o^2 - 2 (1 - y) o. Up to a constant, their mean is the squared error of the odds o in the group.

    Odds are capped about where targeting caps them. Otherwise a wild one outside the group would earn any reward.
    """
    size, share = len(in_group), float(in_group.mean())
    odds = np.minimum(odds_of(log_odds), max(20, sqrt(size) * log(size) / 5) / min(1, 2 * share + 1 / size))
    return odds * (in_group * odds - 2 * (1 - in_group))
