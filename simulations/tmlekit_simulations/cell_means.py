"""The saturated GLM, for scenarios in which no main-terms model is right."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

import tmlekit as tk

MOST_COLUMNS = 16


class CellMeans(tk.Options):
    """The target's mean for each combination of 0/1 columns; the overall mean for one that was not seen."""

    supports: ClassVar[tk.Supports] = tk.Supports(weights=True)

    def fit(self, task: tk.Task) -> tk.Predictor:
        weights = np.ones(len(task.target)) if task.weights is None else task.weights
        cells, count = _cells(task.features), 2 ** task.features.matrix.shape[1]
        totals, sizes = np.bincount(cells, weights * task.target, count), np.bincount(cells, weights, count)
        return _Table(np.divide(totals, sizes, out=np.full(count, totals.sum() / sizes.sum()), where=sizes > 0))


@dataclass(frozen=True, eq=False)
class _Table:
    means: tk.Floats

    def predict(self, features: tk.Features) -> tk.Floats:
        return self.means[_cells(features)]


def _cells(features: tk.Features) -> tk.Indices:
    matrix = features.matrix
    if matrix.shape[1] > MOST_COLUMNS or ((matrix != 0) & (matrix != 1)).any():
        raise tk.DataError(f"A saturated model needs 0/1 or text columns, {MOST_COLUMNS} at most once encoded.")
    return np.asarray(matrix @ 2.0 ** np.arange(matrix.shape[1]), dtype=np.intp)
