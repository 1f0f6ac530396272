"""A random forest."""

from dataclasses import dataclass
from math import isqrt
from typing import Any, ClassVar

import numpy as np
import pydantic

import tmlekit as tk
from tmlekit_plugins.learners.base import EVERYTHING, class_by_class
from tmlekit_plugins.learners.mean import Mean


@dataclass(frozen=True)
class Forest:
    booster: Any
    centre: float
    low: float
    high: float

    def predict(self, features: tk.Features) -> tk.Floats:
        departures: tk.Floats = self.booster.predict(features.matrix, num_threads=1)
        return (self.centre + (self.high - self.low) * departures).clip(self.low, self.high)


class RandomForest(tk.Options):
    """A regression forest, grown by LightGBM. On a 0/1 target, or on each class's indicator, it gives probabilities."""

    trees: pydantic.PositiveInt = 100
    """How many are averaged."""
    min_leaf: pydantic.PositiveInt | None = None
    """Rows in a leaf; by default 5, and more in a large table."""
    feature_share: float = pydantic.Field(default=1 / 3, gt=0, le=1)
    """The share of the columns tried at each split; at least two are."""
    row_share: float = pydantic.Field(default=0.632, gt=0, lt=1)
    """The share of the rows that each tree is grown on."""
    max_leaves: int = pydantic.Field(default=1024, ge=2, le=131_072)
    """The most leaves in a tree."""
    min_gain: pydantic.NonNegativeFloat = 0.0
    """What a split must take off the sum of squares, in variances of the target: about a chi-squared statistic."""

    supports: ClassVar[tk.Supports] = EVERYTHING

    def fit(self, task: tk.Task) -> tk.Predictor:
        import lightgbm

        matrix, size = task.features.matrix, len(task.target)
        min_leaf = self.min_leaf or max(5, isqrt(size) // 5)
        if task.kind == "categorical":
            return class_by_class(self, task.as_one_fold())[0]
        if (matrix == matrix[0]).all() or self.row_share * size < 2 * min_leaf:
            return Mean().fit(task)
        parameters = {
            "boosting": "rf",
            "objective": "regression",
            "num_leaves": int(np.clip(size // min_leaf, 2, self.max_leaves)),
            "min_data_in_leaf": min_leaf,
            "bagging_fraction": self.row_share,
            "bagging_freq": 1,
            "feature_fraction_bynode": min(1, max(self.feature_share, 2 / matrix.shape[1])),
            "max_bin": 63,
            "seed": task.seed % 2**31,
            "force_col_wise": True,
            "num_threads": 1,
            "verbosity": -1,
            "feature_pre_filter": False,
        }
        # LightGBM holds the target in single precision, and scores a tree with no split as 0, so 0 must be the mean.
        centre = float(np.average(task.target, weights=task.weights))
        low, high = float(task.target.min()), float(task.target.max())
        weights = None if task.weights is None else task.weights / task.weights.mean()
        departures = (task.target - centre) / (high - low or 1)
        parameters["min_gain_to_split"] = self.min_gain * float(np.average(departures**2, weights=weights))
        rows = lightgbm.Dataset(matrix, departures, weight=weights)
        # Otherwise LightGBM would copy the trees through text.
        booster = lightgbm.train(parameters, rows, self.trees, keep_training_booster=True)
        return Forest(booster.free_dataset(), centre, low, high)
