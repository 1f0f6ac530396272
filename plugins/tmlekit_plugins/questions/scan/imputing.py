"""What an imputer is told of thousands of outcomes.

A value that is drawn without regard to an outcome has no bearing on it, so its row would stay confounded. For each
covariate with gaps, the outcomes that predict it are therefore summed into one score.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy.linalg import orth

import tmlekit as tk

from .columns import Columns

COMPONENTS = 5
MOST_LEVELS = 10  # of a categorical covariate, that each get a score


class Informed(tk.Layout):
    """Gives the imputer other columns in place of the stand-in outcome."""

    columns: Any
    """Shape (columns, rows)."""

    def tell_imputer(self, sample: tk.Sample) -> Sequence[tuple[tk.Floats, bool]]:
        return [(column, True) for column in self.columns]


def informants(recorded: tk.Fit, table: tk.Table, scanned: Sequence[Columns]) -> tk.Floats:
    """The scores; and the leading principal components, which let the imputer take out noise that columns share."""
    assert recorded.design is not None
    features = recorded.design.features(0, with_treatment=True)
    gappy = [table.column(name) for name, _ in recorded.sample.gaps]
    told = []
    for columns in scanned:
        pilot = np.nan_to_num(columns.pilot())
        told += list(np.linalg.eigh(pilot @ pilot.T)[1][:, -COMPONENTS:].T @ pilot)
        if len(columns) > COMPONENTS:
            told += [score for column in gappy for score in _scores(column, features, columns)]
    return np.array([column for column in told if np.ptp(column) > 1e-9])


def _scores(covariate: tk.Column, features: tk.Features, columns: Columns) -> Iterator[tk.Floats]:
    """Sums of the columns, each weighted by its partial t statistic if that is more than chance gives among so many."""
    known = ~np.isnan(covariate.values)
    values = covariate.values[known]
    if covariate.labels is None:
        targets = values[None]
    else:
        targets = 1.0 * (values == np.argsort(-np.bincount(values.astype(np.intp)))[:MOST_LEVELS, None])
    others = features.select({variable.name for variable in features.variables} - {covariate.name}).matrix[known]
    basis = orth(np.column_stack([np.ones(len(others)), others - others.mean(axis=0)]))
    targets = targets - targets @ basis @ basis.T
    targets /= targets.std(axis=1, keepdims=True).clip(1e-150)

    scores = np.zeros((len(targets), len(known)))
    for cut in columns.cuts():
        block = np.nan_to_num(columns.read(cut).standardised())
        recorded = block[:, known]
        spread = np.sqrt((np.vecdot(recorded, recorded) - np.square(recorded @ basis).sum(axis=1)).clip(1e-6))
        statistics = targets @ recorded.T / spread
        scores += (statistics * (statistics**2 > 2 * np.log(len(columns))) / spread) @ block
    yield from scores
