"""The estimates that the same rows give without their covariates."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tmlekit._base.errors import DataError, TmlekitError
from tmlekit._base.workers import Workers
from tmlekit.engine.nuisance import Nuisance
from tmlekit.inference.estimates import Inference, infer
from tmlekit.inference.options import TargetingOptions, submodel_of
from tmlekit.inference.pooling import pool_imputations


def without_covariates(nuisance: Nuisance, given: Mapping[str, Any]) -> tuple[Nuisance, Inference]:
    """The fits of models that see the treatment alone, and their estimates under the variance that suits the design."""
    refits = [fit.without_covariates for fit in nuisance.fits[:: nuisance.splits] if fit.without_covariates]
    if not refits:
        raise DataError("This result holds no unadjusted estimates. Fit again.")
    options = TargetingOptions(
        variance=nuisance.defaults.get("variance"), propensity_bound=0, confidence_level=given["confidence_level"]
    )
    try:
        fits = [refit() for refit in refits]
        each = [infer(fit, options, submodel_of(options, fit.sample), Workers()) for fit in fits]
    except TmlekitError as error:
        raise DataError("There is no unadjusted estimate, since this question needs the covariates.") from error
    # Imputed covariates leave these estimates as they are, and so should cost them no degrees of freedom.
    are_alike = all(np.allclose(own.values, each[0].values, rtol=1e-9, atol=0, equal_nan=True) for own in each)
    return Nuisance((fits[0],), {}, {}), each[0] if are_alike else pool_imputations(each)
