"""The promises of a simulation scenario."""

import warnings
from typing import Any
from unittest import SkipTest

import numpy as np
import pandas as pd

from tmlekit._base.errors import TmlekitWarning
from tmlekit.data.reading import prepared_table
from tmlekit.data.table import Table
from tmlekit.estimator import TMLE
from tmlekit.testing.case import Subject, can_be_sent_to_a_worker, require

LARGE_SAMPLE = 10_000
MOST_STD_ERRORS = 4.5


def _draw(subject: Subject, size: int, seed: int = 0) -> pd.DataFrame:
    table = Table(subject.component.sample(size, np.random.default_rng(seed)))
    return table.frame(table.names, table.rows)


def draws_what_it_names(subject: Subject) -> None:
    """sample(n, rng) gives a table of n rows with every column that `roles` names.

    Return a data frame or a dict of arrays from sample(), and a tmlekit_simulations.Scenario from the factory.
    """
    for size in (100, 300):
        table = Table(drawn := _draw(subject, size))
        require(len(table.rows) == size, f"{len(table.rows)} rows when {size} were asked for")
        analysis = subject.component.analysis
        prepared_table(drawn, analysis).require(analysis.roles.columns)


def draws_from_the_generator(subject: Subject) -> None:
    """The same generator gives the same table, and another gives another.

    Take every random number from the `rng` that sample() is given.
    """
    first = _draw(subject, 100)
    require(first.equals(_draw(subject, 100)), "two draws with one seed differ")
    require(not first.equals(_draw(subject, 100, seed=1)), "two seeds give the same table")


def states_the_truth(subject: Subject) -> None:
    """If it has `models`, TMLE with the right ones on 10,000 rows lands within 4.5 standard errors of `truth`.

    Work the truth out again, or let tmlekit_simulations.from_equations find it; and check the "right" columns.
    """
    scenario = subject.component
    if scenario.models is None:
        raise SkipTest("it names no right models")
    right = {model: versions["right"] for model, versions in scenario.models.items()}
    learners: dict[str, Any] = {
        f"{model}_learner": {"name": "subset", "learner": "glm", "covariates": right[model]} for model in right
    }
    estimator = TMLE(**learners, folds=1, variance="influence", progress=False)
    roles = scenario.analysis.roles
    given = {*roles.all_covariates, *roles.treatments}
    further = [name for names in right.values() for name in names if name not in given]
    analysis = scenario.analysis.replace(covariates=[*roles.covariates, *further])
    with warnings.catch_warnings(action="ignore", category=TmlekitWarning):
        result = estimator.target(estimator.fit_nuisance(_draw(subject, LARGE_SAMPLE), analysis))
    for label in scenario.labels:
        found, truth = result[label], scenario.truth[label]
        error = np.log(found.estimate / truth) if found.log_scale else found.estimate - truth
        margin = MOST_STD_ERRORS * np.hypot(found.std_error, scenario.truth_mcse.get(label, 0))
        seen = f"{label} is estimated as {found.estimate:.4g} (standard error {found.std_error:.2g}), not {truth:.4g}"
        require(abs(error) <= margin, seen)


CHECKS = (draws_what_it_names, draws_from_the_generator, states_the_truth, can_be_sent_to_a_worker)
