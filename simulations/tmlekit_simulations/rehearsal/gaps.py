"""Fills the real table's gaps once, to make a complete world, and makes as many again in each replicate."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from sklearn.linear_model import RidgeCV
from sklearn.neighbors import NearestNeighbors

import tmlekit as tk
from tmlekit_simulations.rehearsal.real import Covariate
from tmlekit_simulations.rehearsal.regressions import PENALTIES, Scale, standardised

DONORS = 5
RANK_JITTER = 0.05  # as a share of the rows


def choose_donors(covariates: list[Covariate], aids: tk.Floats, rng: np.random.Generator) -> dict[tk.Name, tk.Indices]:
    """For each covariate with gaps, the row whose value each row takes, by predictive mean matching.

    ``aids`` holds the treatment and outcome, shape (rows, 2), so that filled values confound as the others do.
    """
    donors = {}
    for covariate in covariates:
        gaps, known = covariate.gaps, np.flatnonzero(~covariate.gaps)
        if gaps.any() and len(known) > 1 and covariate.matrix.shape[1]:
            others = standardised(np.hstack([aids, *(other.matrix for other in covariates if other is not covariate)]))
            model = RidgeCV(PENALTIES).fit(others[known], covariate.matrix[known])
            predicted = model.predict(others).reshape(len(gaps), -1)
            # Rows that tie would otherwise all share the same few donors.
            predicted = predicted + 1e-6 * predicted.std() * rng.standard_normal(predicted.shape)
            search = NearestNeighbors(n_neighbors=min(DONORS, len(known))).fit(predicted[known])
            nearest = search.kneighbors(predicted[gaps], return_distance=False)
            donors[covariate.name] = np.arange(len(gaps))
            donors[covariate.name][gaps] = known[rng.permuted(nearest, axis=1)[:, 0]]
    return donors


@dataclass(frozen=True, eq=False)
class GapMaker:
    """Deals the real rows' patterns of gaps out again, to rows that are about as likely to have gaps.

    That likelihood is linear in the treatment, the outcome and the covariates that have no gaps.
    """

    patterns: dict[tk.Name, tk.Mask]  # (rows,) from the least likely real row to the likeliest
    score: tk.Floats  # (rows,) the covariates' part of the likelihood
    slopes: tk.Floats  # (2,) of the standardised treatment and outcome

    @classmethod
    def fit(cls, covariates: list[Covariate], filled: list[tk.Name], aids: tk.Floats) -> GapMaker:
        gaps = {covariate.name: covariate.gaps for covariate in covariates if covariate.name in filled}
        complete = [covariate.matrix for covariate in covariates if not covariate.gaps.any()]
        features = np.hstack([_centred(aids), standardised(np.hstack([aids[:, :0], *complete]))])
        slopes = Scale(is_binary=False).ridge(features, np.sum(list(gaps.values()), axis=0, dtype=float))[1]
        order = np.argsort(features @ slopes, kind="stable")
        return cls({name: mask[order] for name, mask in gaps.items()}, features[:, 2:] @ slopes[2:], slopes[:2])

    def draw(self, aids: tk.Floats, rng: np.random.Generator) -> dict[tk.Name, tk.Mask]:
        count = len(self.score)
        shuffled = rng.permutation(count)  # breaks ties
        ranks = np.empty(count)
        ranks[shuffled[np.argsort((self.score + _centred(aids) @ self.slopes)[shuffled])]] = np.arange(count)
        places = np.argsort(np.argsort(ranks + RANK_JITTER * count * rng.standard_normal(count)))
        return {name: pattern[places] for name, pattern in self.patterns.items()}


def _centred(aids: tk.Floats) -> tk.Floats:
    """Standardised, with 0 for a missing outcome."""
    spread = np.nanstd(aids, axis=0)
    return np.asarray(np.nan_to_num((aids - np.nanmean(aids, axis=0)) / np.where(spread > 0, spread, 1)))
