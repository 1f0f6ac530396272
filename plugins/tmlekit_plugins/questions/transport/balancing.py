"""Undoes the shrinkage of a learned ratio of densities, which would leave the study too like itself."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import logsumexp

import tmlekit as tk


def balanced(log_ratios: tk.Floats, covariates: tk.Floats, ours: tk.Floats, theirs: tk.Floats) -> tk.Floats:
    """The ratios, tilted by exp(b z) until the study has the target's means of z: ``covariates`` and the log ratio.

    This is entropy balancing. A ridge of terms / rows keeps b finite where no weights could reach the target. The
    result has a mean of 1 under the study's weights ``ours``; the target's are ``theirs``.
    """
    terms = np.column_stack([covariates, log_ratios])
    terms -= np.average(terms, axis=0, weights=theirs)
    spread = np.sqrt(np.average(terms**2, axis=0, weights=ours + theirs))
    varies = np.ptp(terms, axis=0) > 1e-9 * np.abs(terms).max(axis=0) + 1e-12
    terms, rows = terms[:, varies] / spread[varies], ours > 0
    studied, offsets, ridge = terms[rows], log_ratios[rows] + np.log(ours[rows]), terms.shape[1] / rows.sum()

    def dual(slopes: tk.Floats) -> tuple[float, tk.Floats]:
        logs = offsets + studied @ slopes
        total = float(logsumexp(logs))
        return total + ridge * float(slopes @ slopes) / 2, np.exp(logs - total) @ studied + ridge * slopes

    if terms.size:
        log_ratios = log_ratios + terms @ minimize(dual, np.zeros(terms.shape[1]), jac=True, method="L-BFGS-B").x
    log_mean = logsumexp(log_ratios[rows], b=ours[rows] / ours.sum())
    return np.asarray(np.exp(np.minimum(log_ratios - log_mean, 100)))
