"""What a result rests on: its data and its software. A loaded result remembers both."""

from __future__ import annotations

import hashlib
import platform
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib import metadata
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

import tmlekit
from tmlekit._base.errors import DataError
from tmlekit.engine.nuisance import Nuisance

if TYPE_CHECKING:
    from tmlekit.result import Result

LIBRARIES = ("numpy", "scipy", "pandas", "scikit-learn", "lightgbm")


@dataclass(frozen=True, eq=False, kw_only=True)
class SavedNuisance(Nuisance):
    """In place of the covariates, what had been worked out from them."""

    fingerprint: str
    versions: Mapping[str, str]
    tables: Mapping[str, Sequence[pd.DataFrame]]  # by name and repeat
    bounds: frozenset[tuple[Any, ...]]  # the propensity bounds under which the tables hold


def bounds_used(result: Result) -> frozenset[tuple[Any, ...]]:
    return frozenset(
        (*track.key, step, stage.bound)
        for track in result.inference.repeats[0].tracks
        for step, stage in enumerate(track.stages)
    )


def fingerprint(nuisance: Nuisance) -> str:
    """SHA-256 of the values that the analysis used, as encoded, in their order."""
    if isinstance(nuisance, SavedNuisance):
        return nuisance.fingerprint
    if nuisance.design is None:
        raise DataError("The result no longer holds its covariates, so its data have no fingerprint.")
    sample = nuisance.sample
    follow_up = [array for step in sample.steps for array in (step.observed, step.continues, step.outcome)]
    digest = hashlib.sha256()
    for column in (*nuisance.design.matrix.T, *follow_up, sample.weights, sample.clusters, sample.given_folds):
        digest.update(b"none" if column is None else np.ascontiguousarray(column, dtype="<f8").data)
    return digest.hexdigest()


def versions(nuisance: Nuisance) -> dict[str, str]:
    """The software that fitted the models."""
    if isinstance(nuisance, SavedNuisance):
        return dict(nuisance.versions)
    found = {"tmlekit": tmlekit.__version__, "Python": platform.python_version()}
    for library in LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            found[library] = metadata.version(library)
    return found
