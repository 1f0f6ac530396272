"""Flexible regressions that make a rehearsal's worlds. None is of a family that the default learners use."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import RidgeCV
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline

import tmlekit as tk

FOLDS = 4
MOST_TRAINING_ROWS = 5_000
CHUNK_ROWS = 20_000
PROBE_ROWS = 200


class Family(NamedTuple):
    words: str
    make: Callable[[int, int], Any]  # (rows, seed) to a regressor, for features whose variances sum to one
    rounds: int  # of fitting, with the features weighted anew after each
    relatives: str  # matches the names of learners of the same family


def _kernel(rows: int, seed: int) -> Any:
    """A Laplace kernel has corners, so it follows thresholds that the network smooths over."""
    centres = Nystroem("laplacian", gamma=0.3, n_components=min(rows, 250), random_state=seed)
    return make_pipeline(centres, RidgeCV(np.logspace(-3, 3, 13)))


def _network(rows: int, seed: int) -> Any:
    return MLPRegressor(
        hidden_layer_sizes=[24], solver="lbfgs", alpha=np.sqrt(rows) / 25, max_iter=80, random_state=seed
    )


def _forest(rows: int, seed: int) -> Any:
    return ExtraTreesRegressor(40, min_samples_leaf=10, max_features=0.5, random_state=seed)


FAMILIES = {
    "kernel": Family("kernel regression", _kernel, 3, r"SV[CR]\b|Kernel|GaussianProcess|Nystroem|RBFSampler"),
    "network": Family("a neural network", _network, 3, r"MLP|neural_network|NeuralNet|Keras"),
    "forest": Family("extremely randomised trees", _forest, 1, r"random_forest|RandomForest|ExtraTrees"),
}


def unrelated_families(descriptions: Iterable[str]) -> list[str]:
    """Two families, preferring those that the estimators' options do not name."""
    text = " ".join(descriptions)
    return sorted(FAMILIES, key=lambda name: bool(re.search(FAMILIES[name].relatives, text)))[:2]


@dataclass(frozen=True, eq=False)
class Curve:
    """A flexible function of the features: the mean of one fit per fold."""

    fits: list[tuple[tk.Floats, Any]]  # the features' weights, and the regressor
    scale: float
    held_out: tk.Floats  # (rows,) each row's prediction by the fit that did not see it

    def __call__(self, features: tk.Floats) -> tk.Floats:
        return np.asarray(self.scale * np.mean([_predict(*fit, features) for fit in self.fits], axis=0))


def fit_curve(family: Family, features: tk.Floats, target: tk.Floats, rng: np.random.Generator) -> Curve:
    """Regress a target with mean zero on standardised features, shape (rows, columns)."""
    folds, scale = rng.permutation(len(target)) % FOLDS, float(target.std()) or 1.0
    fits, held_out = [], np.zeros(len(target))
    for fold in range(FOLDS):
        rows = rng.permutation(np.flatnonzero(folds != fold))[:MOST_TRAINING_ROWS]
        fits.append(_fit_focused(family, features[rows], target[rows] / scale, rng))
        held_out[folds == fold] = scale * _predict(*fits[-1], features[folds == fold])
    return Curve(fits, scale, held_out)


def _fit_focused(
    family: Family, features: tk.Floats, target: tk.Floats, rng: np.random.Generator
) -> tuple[tk.Floats, Any]:
    """Smooth fits drown in columns that do not matter, so each round weights them by their use in the last."""
    weights, seed = np.ones(features.shape[1]), int(rng.integers(2**31))
    for remaining in reversed(range(family.rounds)):
        weights = weights / np.linalg.norm(weights)
        regressor = family.make(len(target), seed).fit(features * weights, target)
        if remaining and (use := _use(regressor, features[:PROBE_ROWS] * weights)).any():
            weights = use
    return weights, regressor


def _use(regressor: Any, features: tk.Floats) -> tk.Floats:
    """How far predictions move when each column takes another row's value, as a root mean square."""
    before, use = regressor.predict(features), []
    for column in range(features.shape[1]):
        swapped = features.copy()
        swapped[:, column] = np.roll(features[:, column], 1)
        use.append(np.sqrt(np.mean((regressor.predict(swapped) - before) ** 2)))
    return np.array(use)


def _predict(weights: tk.Floats, regressor: Any, features: tk.Floats) -> tk.Floats:
    chunks = np.array_split(features * weights, -(-len(features) // CHUNK_ROWS))
    return np.concatenate([regressor.predict(chunk) for chunk in chunks])
