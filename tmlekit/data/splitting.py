"""How many folds a sample can bear, and which rows go in which."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from tmlekit._base.arrays import Indices
from tmlekit._base.errors import DataError, OptionError
from tmlekit.data.folds import deal_folds
from tmlekit.data.sample import Sample

LARGE_SAMPLE = 10_000  # rows, each counted once for every treatment
MANY_IMPUTATIONS = 5


def split(
    sample: Sample,
    folds: int | Literal["auto"],
    seed: int,
    repeat: int,
    imputation: int = 0,
    imputations: int = 1,
    beside: Sequence[Sample] = (),
) -> Indices:
    """Each row's fold. There are never more folds than clusters, events, or rows in the rarest arm.

    Many imputations average over splits of their own, and so need fewer folds. A few share one split, whose noise
    would otherwise pass for missing information. The samples ``beside`` are the same rows with other outcomes, which
    are spread over the folds too.
    """
    if sample.given_folds is not None:
        return _checked_given(sample, sample.given_folds, folds, repeat)
    if folds == 1:
        return np.zeros(sample.size, dtype=np.intp)
    is_averaged = imputations >= MANY_IMPUTATIONS
    usual = 5 if is_averaged or sample.study_size * len(sample.roles.treatments) >= LARGE_SAMPLE else 10
    count = usual if folds == "auto" else folds
    arms, endings = _strata(sample)[0], [_strata(own)[1] for own in (sample, *beside)]
    groups = sample.fold_groups
    rarest_arm = _rarest(arms, groups)
    if rarest_arm < 2:
        unit = "row" if groups is None else "cluster"
        raise DataError(
            f"One arm of {sample.roles.treatments[0]!r} has only 1 {unit}, too few for {count} folds: cross-fitting "
            "needs 2 in every arm. Merge or remove that arm, or pass folds=1."
        )
    # Rows that were lost (ending 2) are spread over the folds, but a few of them need not reduce the count.
    rarest_ending = min(_rarest(own[own < 2], None if groups is None else groups[own < 2]) for own in endings)
    count = max(2, min(count, rarest_arm, rarest_ending))
    entropy = [seed, repeat, imputation] if is_averaged else [seed, repeat]
    return deal_folds(count, [arms, *endings], groups, np.random.default_rng(entropy))


def has_nothing_to_learn(sample: Sample) -> bool:
    """Whether every model is a mean by arm. Held-out means would only add the noise of a split."""
    roles = sample.roles
    has_one_choice = len(roles.treatments) == 1 and sample.treatment.levels is not None
    return has_one_choice and not roles.all_covariates


def _strata(sample: Sample) -> tuple[Indices, Indices]:
    """The first treatment, and how each row ends: 0 without an event, 1 with one, 2 lost."""
    first = sample.received[0]
    has_arms = first is not None and sample.treatment.levels is not None
    arms = np.asarray(first, dtype=np.intp) if has_arms else np.zeros(sample.size, dtype=np.intp)
    endings = np.zeros(sample.size, dtype=np.intp)
    for step in sample.steps:
        if sample.outcome.kind == "binary" and (sample.roles.survival or step is sample.steps[-1]):
            endings[step.rows] = step.outcome == sample.outcome.bounds[1]
        endings[step.rows[~step.observed]] = 2
    # Rows that were not studied have neither, and are spread as an arm of their own.
    return np.where(sample.is_studied, arms, arms.max() + 1), np.where(sample.is_studied, endings, 2)


def _rarest(stratum: Indices, clusters: Indices | None) -> int:
    """In how few rows, or clusters, the rarest value occurs."""
    values: NDArray[Any] = stratum
    if clusters is not None:
        span = stratum.max() + 1
        values = np.unique(clusters * span + stratum) % span
    counts = np.bincount(values)
    return int(counts[counts > 0].min())


def _checked_given(sample: Sample, given: Indices, folds: int | str, repeat: int) -> Indices:
    name, count = sample.roles.fold, int(given.max()) + 1
    if folds not in ("auto", count) or repeat > 0:
        raise OptionError(f"Column {name!r} fixes one split into {count} folds. Leave out `folds` and `repeats`.")
    if sample.clusters is not None and len(np.unique(sample.clusters * count + given)) > sample.clusters.max() + 1:
        raise DataError(f"Column {name!r} puts rows of one cluster in different folds. Keep each cluster whole.")
    if _rarest(_strata(sample)[0], given) < 2:
        raise DataError(f"Column {name!r} puts a whole arm in one fold, whose models would never see that arm.")
    return given
