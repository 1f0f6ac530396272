"""A random forest."""

from dataclasses import dataclass
from math import isqrt
from typing import Any, ClassVar

import pydantic

import tmlekit as tk
from tmlekit_plugins.learners.base import EVERYTHING
from tmlekit_plugins.learners.mean import Mean, target_columns


@dataclass(frozen=True)
class Forest:
    scaler: Any
    model: Any

    def predict(self, features: tk.Features) -> tk.Floats:
        predictions: tk.Floats = self.model.predict(self.scaler.transform(features.matrix))
        return predictions


class RandomForest(tk.Options):
    """scikit-learn's regression forest. On 0/1 targets or class indicators, it gives probabilities."""

    trees: pydantic.PositiveInt = 100
    min_leaf: pydantic.PositiveInt | None = None
    """Rows in a leaf; by default 5, and more in a large table."""
    feature_share: float = pydantic.Field(default=1 / 3, gt=0, le=1)
    """The share of the columns tried at each split; at least two are."""
    row_share: float = pydantic.Field(default=0.7, gt=0, le=1)
    """The size of each tree's bootstrap sample."""

    supports: ClassVar[tk.Supports] = EVERYTHING

    def fit(self, task: tk.Task) -> tk.Predictor:
        from sklearn.ensemble import RandomForestRegressor
        from sklearn.preprocessing import StandardScaler

        size, width = task.features.matrix.shape
        if width == 0:
            return Mean().fit(task)
        model = RandomForestRegressor(
            self.trees,
            min_samples_leaf=self.min_leaf or max(5, isqrt(size) // 5),
            max_features=min(width, max(2, round(self.feature_share * width))),
            max_samples=max(1, round(self.row_share * size)),
            random_state=task.seed % 2**31,
        )
        # The trees work in single precision, and would take a column in tiny units for a constant.
        scaler = StandardScaler().fit(task.features.matrix)
        return Forest(scaler, model.fit(scaler.transform(task.features.matrix), target_columns(task), task.weights))
