"""Degrees of freedom for combinations of some coefficients."""

from math import inf

import numpy as np

from tmlekit._base.arrays import Floats
from tmlekit.engine.nuisance import Nuisance
from tmlekit.inference.estimates import Inference
from tmlekit.inference.units import Units


def combined_freedom(nuisance: Nuisance, inference: Inference, positions: list[int], contrasts: Floats) -> Floats:
    """Those of the Wishart distribution that varies as much as the estimated covariance of some combinations does.

    A spline's coefficients each rest on a few rows at its ends, though most of its curve does not, so theirs would
    be far too few. With the units' influence values z, on q combinations, scaled so that sum(z z') is the identity,
    the count is q (q + 1) / (sum |z|^4 - q / units).

    Parameters
    ----------
    nuisance, inference, positions
        The fits, their estimates, and where the coefficients lie among those.
    contrasts
        Shape (sets, q, coefficients): for each set, the combinations that are judged together.

    Returns
    -------
    numpy.ndarray
        Shape (sets,). They are infinite if the variance estimator uses the normal distribution.
    """
    own = inference.degrees_of_freedom[positions]
    if not np.isfinite(own).all() or contrasts.size == 0 or np.isnan(inference.values[positions]).any():
        return np.full(len(contrasts), own.min(initial=inf))
    sample = nuisance.sample
    units = Units(sample.size, sample.clusters, sample.strata)
    totals = inference.repeats[0].influence[:, positions]
    if units.clusters is not None:
        totals = np.column_stack([np.bincount(units.clusters, column) for column in totals.T])
    count, fourth_powers = contrasts.shape[1], []
    for combinations in contrasts:
        scaled = np.linalg.qr(totals @ combinations.T)[0]
        fourth_powers.append(np.sum(np.vecdot(scaled, scaled) ** 2))
    spread = np.maximum(np.array(fourth_powers) - count / units.count, 1e-300)
    freedom: Floats = np.minimum(count * (count + 1) / spread, units.degrees_of_freedom)
    if inference.missing_information is not None:
        # The spread between imputations is uncertain too.
        share = inference.missing_information[positions].max()
        freedom = 1 / (1 / freedom + share**2 / (nuisance.imputations - 1))
    return freedom
