"""The variance of the influence values."""

from math import inf

import numpy as np

import tmlekit as tk


class Influence(tk.Options):
    """The sample covariance of the influence values, summed within G clusters, with G - 1 degrees of freedom."""

    def estimate(self, task: tk.VarianceTask) -> tk.Uncertainty:
        totals = unit_totals(task.influence.copy(order="F"), task.clusters)
        freedom = inf if task.clusters is None else len(totals) - 1
        return tk.Uncertainty(covariance_of_sum(totals) / len(task.influence) ** 2, freedom)


def unit_totals(values: tk.Floats, clusters: tk.Indices | None) -> tk.Floats:
    """Column sums for each independent unit: a cluster, or else a row."""
    return values if clusters is None else np.column_stack([np.bincount(clusters, column) for column in values.T])


def covariance_of_sum(totals: tk.Floats) -> tk.Floats:
    """It centres ``totals`` in place."""
    count = len(totals)
    totals -= totals.sum(axis=0) / count
    covariance: tk.Floats = totals.T @ totals * (count / (count - 1))
    return covariance
