"""Results that come from elsewhere than one fit: from a file, or from the fits of several imputed tables."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import fields, replace
from typing import Any, overload

from tmlekit._base.atomic import FilePath
from tmlekit._base.errors import OptionError
from tmlekit.joint_result import JointResult
from tmlekit.result import Result, announced
from tmlekit.results import concluding
from tmlekit.results.joint import JointRecord, joint_covariance
from tmlekit.results.record import Record


def load(path: FilePath) -> Result | Any:
    """Open a file that ``Result.save`` wrote, in this release or any earlier one.

    Parameters
    ----------
    path
        The file.

    Returns
    -------
    Result
        With the numbers that were saved. It can be retargeted and reported, but holds no covariates. A
        ``JointResult`` opens as one.

    Examples
    --------
    >>> import tempfile
    >>> import tmlekit as tk
    >>> data = {"a": [0, 1] * 50, "y": [0, 1, 0, 1, 0, 1, 1, 1, 1, 0] * 10}  # risks of 0.4 and 0.8
    >>> estimator = tk.TMLE(outcome_learner="glm", propensity_learner="glm", folds=1)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     estimator.fit(data, outcome="y", treatment="a", covariates=[]).save(f"{folder}/trial.tmle")
    ...     result = tk.load(f"{folder}/trial.tmle")
    >>> round(result["ate"].estimate, 2)
    0.4
    """
    from tmlekit.results.storage import archive

    record = archive.load(path)
    if isinstance(record, Record):
        return announced(record)
    values = {field.name: getattr(record, field.name) for field in fields(JointRecord)}
    return replace(JointResult(**values), results={name: announced(own) for name, own in record.results.items()})


@overload
def pool(results: Iterable[Result]) -> Result: ...


@overload
def pool(results: Iterable[JointResult]) -> JointResult: ...


def pool(results: Iterable[Any]) -> Result | JointResult:
    """Combine, by Rubin's rules, the same analysis of several tables that were imputed elsewhere.

    Parameters
    ----------
    results
        One for each completed table; at least two.

    Returns
    -------
    Result
        The mean estimates, with variances that include the spread between tables. Ratios are pooled on the log scale.
    """
    each = list(results) if isinstance(results, Iterable) else []
    if each and all(isinstance(result, JointResult) for result in each):
        if len({(tuple(result.results), result.apart) for result in each}) > 1:
            raise OptionError("Results can be pooled only if they have the same outcomes and negative controls.")
        pooled = {name: pool([result.results[name] for result in each]) for name in each[0].results}
        return JointResult(pooled, joint_covariance(list(pooled.values())), each[0].apart)
    if len(each) < 2 or not all(isinstance(result, Record) for result in each):
        raise OptionError("tk.pool takes a list of at least two results, one for each imputed table.")
    return announced(concluding.pool(each))
