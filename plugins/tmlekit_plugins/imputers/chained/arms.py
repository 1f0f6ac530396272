"""Predicts a blank treatment from how well each arm explains the row's outcome.

Where the effect varies with the covariates, so does what an outcome says of the treatment. A regression of the
treatment on a few products follows that only in part, and would flatten the variation.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import softmax

import tmlekit as tk
from tmlekit_plugins.imputers.chained.equation import MOST_FACTORS, RIDGE, TINY, Equation, regress
from tmlekit_plugins.imputers.chained.terms import MOST_LEVELS, Terms

LEAST_CHANCE = 0.02


@dataclass(frozen=True, eq=False)
class Arms:
    """Bayes' rule, P(arm | outcome, others) ~ P(arm | others) p(outcome | arm, others), with linear models of both."""

    received: tk.Floats  # (arms, rows) indicators, 0 in gaps
    outcome: int  # its term
    others: tk.Indices  # their terms

    @classmethod
    def of(cls, column: tk.ImputationColumn, mean: Equation, terms: Terms, roles: list[str]) -> Self | None:
        """None unless the column is a treatment with a few arms, and its equation has an outcome."""
        is_outcome = np.array([*roles, "intercept"])[terms.owner[mean.main]] == "outcome"
        if column.role != "treatment" or not 0 < len(column.levels or ()) <= MOST_LEVELS or not is_outcome.any():
            return None
        received = (column.values == np.unique(column.values[~column.gaps])[:, None]).astype(float)
        return cls(received, int(mean.main[is_outcome][0]), mean.main[~is_outcome][:MOST_FACTORS])

    def chances(self, terms: Terms, weights: tk.Floats) -> tk.Floats:
        """Of each arm but the first, shape (arms - 1, rows). They are further predictors, so they need not be right."""
        design, outcome = terms.matrix[self.others], terms.matrix[self.outcome]
        log_chances = np.log((regress(design, self.received, weights) @ design).clip(LEAST_CHANCE, 1))
        for arm, own in enumerate(self.received * weights):
            solved = np.linalg.solve((design * own) @ design.T + RIDGE * np.eye(len(design)), design)
            # Each row is left out of its own arm's fit, as a row with a gap is.
            leverage = own * (solved * design).sum(axis=0)
            residuals = (outcome - (solved @ (own * outcome)) @ design) / np.maximum(1 - leverage, TINY)
            variance = (own @ residuals**2 + 1) / (own.sum() + 1)
            log_chances[arm] -= (residuals**2 / variance + np.log(variance)) / 2
        chances: tk.Floats = softmax(log_chances, axis=0)[1:]
        return chances
