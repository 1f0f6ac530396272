"""A score test of no effect whose p-value holds far in the tail.

With m the outcome's prediction whatever the treatment, the estimator's score under no effect is

    S = sum of c (A - g),    c = w (H1 + H0) (Y - m).

Given the outcomes, S varies only through the Bernoulli draws A. So its cumulant generating function is known, however
skewed the outcome or rare the event or exposure, and a saddlepoint approximation gives its tail.
"""

import numpy as np
from scipy import special

import tmlekit as tk

from .ground import Exposure
from .roots import LARGEST_EXPONENT, chances_at, solve
from .targeting import Predicted

CENTRE = 1.5  # standard errors, within which the normal distribution serves
LEAST_CHANCE = 1e-9
REMAINDER = 2.0  # the variance is multiplied by 1 + this / sqrt(rows), for the errors of the models


def score_statistics(exposure: Exposure, predicted: Predicted, means: tk.ManyMeans) -> tk.Floats:
    """For each outcome, the standard normal deviate that has the same tail as its score."""
    treated, units = exposure.treated, means.units
    staying = predicted.staying[1] * exposure.chance
    chance = staying / (staying + predicted.staying[0] * (1 - exposure.chance))  # of treatment, once observed
    chance = chance.clip(LEAST_CHANCE, 1 - LEAST_CHANCE)
    expected = predicted.initial[0] + chance * (predicted.initial[1] - predicted.initial[0])
    loadings = means.weights * means.clever.sum(axis=0) * predicted.observed
    terms = loadings * (predicted.values - expected)
    scores = np.vecdot(terms, treated - chance)

    # A fitted g that is too extreme promises less variance than the draws have. A shortfall is never credited.
    sizes = loadings**2 * (np.abs(expected * (1 - expected)) if predicted.is_binary else 1)
    promised = np.vecdot(sizes, chance * (1 - chance)).clip(1e-300)
    inflation = np.maximum(np.vecdot(sizes, (treated - chance) ** 2) / promised, 1)
    scores /= np.sqrt(inflation * (1 + REMAINDER / np.sqrt(len(treated))))

    if units.clusters is not None:
        counts, in_arm = np.bincount(units.clusters), np.bincount(units.clusters, treated)
        if ((in_arm == 0) | (in_arm == counts)).all():  # each cluster is one draw
            terms, chance = units.totals(terms), units.totals(chance) / counts
    return saddlepoint_deviates(terms, chance, scores)


def saddlepoint_deviates(terms: tk.Floats, chances: tk.Floats, scores: tk.Floats) -> tk.Floats:
    """Barndorff-Nielsen's r* for each sum(terms x (Bernoulli(chances) - chances)) at its score.

    With K the cumulant generating function and K'(t) the score, r = sqrt(2 (t K'(t) - K(t))), v = t sqrt(K''(t)) and
    r* = r + log(v / r) / r. That fails at the end of the sum's range, where Chernoff's bound exp(-r^2 / 2) is exact.
    """
    spread = np.sqrt(np.vecdot(terms**2, chances * (1 - chances))).clip(1e-300)
    deviates: tk.Floats = scores / spread
    if not len(far := np.flatnonzero(np.abs(deviates) > CENTRE)):
        return deviates
    signs = np.sign(deviates[far])
    terms, chances = terms[far] * (signs / spread[far])[:, None], chances if len(chances) == 1 else chances[far]
    odds = chances / (1 - chances)
    totals = np.minimum(np.abs(deviates[far]) + np.vecdot(terms, chances), terms.clip(0).sum(axis=1))
    t = solve(odds, terms, terms, totals)
    shifts = t[:, None] * terms
    tilted = chances_at(odds, shifts)
    capped = np.minimum(shifts, LARGEST_EXPONENT)
    cumulants = (np.log1p(chances * np.expm1(capped)) + (shifts - capped)).sum(axis=1)
    r = np.sqrt(2 * (t * totals - cumulants).clip(1e-12))
    v = (t * np.sqrt(np.vecdot(terms**2, tilted * (1 - tilted)))).clip(1e-300)
    chernoff = -special.ndtri_exp(-(r**2) / 2)
    deviates[far] = signs * np.maximum(np.maximum(r + np.log(v / r) / r, chernoff), 0)
    return deviates
