"""What a result rests on: its data and its software. A loaded result remembers both."""

import hashlib
import platform
from contextlib import suppress
from importlib import metadata
from typing import Any

import numpy as np

import tmlekit
from tmlekit._base.errors import DataError
from tmlekit.engine.nuisance import Fit, Nuisance
from tmlekit.inference.estimates import Targeted

LIBRARIES = ("numpy", "scipy", "pandas", "scikit-learn", "lightgbm")


def bounds_used(targeted: Targeted) -> tuple[float, ...]:
    """The propensity bounds in force, which tell whether a saved table of balance still holds."""
    return tuple(sorted({stage.bound for track in targeted.tracks for stage in track.stages}))


def fingerprint(fit: Fit) -> str:
    """SHA-256 of the values that the analysis used, as encoded, in their order."""
    if fit.saved is not None:
        return fit.saved.fingerprint
    if fit.design is None:
        raise DataError("The result no longer holds its covariates, so its data have no fingerprint.")
    sample = fit.sample
    follow_up: list[Any] = [array for step in sample.steps for array in (step.observed, step.continues, step.outcome)]
    if sample.times is not None:
        follow_up = [sample.times.exit, sample.times.ending, sample.times.entry]
    digest = hashlib.sha256()
    design = [sample.weights, sample.clusters, sample.given_folds, *([] if sample.strata is None else [sample.strata])]
    for column in (*fit.design.matrix.T, *follow_up, *design):
        digest.update(b"none" if column is None else np.ascontiguousarray(column, dtype="<f8").data)
    return digest.hexdigest()


def versions(nuisance: Nuisance) -> dict[str, str]:
    """The software that fitted the models."""
    if nuisance.versions is not None:
        return dict(nuisance.versions)
    found = {"tmlekit": tmlekit.__version__, "Python": platform.python_version()}
    for library in LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            found[library] = metadata.version(library)
    return found
