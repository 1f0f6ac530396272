"""Conformance checks: does a plugin keep the promises of its contract?

@pytest.mark.parametrize("case", tmlekit.testing.cases("outcome_learner", "mine"), ids=str)
def test_conformance(case):
    case()
"""

from collections.abc import Sequence
from typing import Any

from tmlekit._base.errors import OptionError
from tmlekit.plugin.registry import Kind, get_registry
from tmlekit.testing import (
    commands,
    estimands,
    imputers,
    layouts,
    learners,
    links,
    methods,
    scenarios,
    table_checks,
    variances,
    weights,
)
from tmlekit.testing.case import Case, Check, ConformanceError, Subject, can_be_sent_to_a_worker
from tmlekit.testing.estimands import check_influence, discrete_table

__all__ = ["Case", "ConformanceError", "cases", "cases_of", "check", "check_influence", "discrete_table"]

CHECKS: dict[Kind, Sequence[Check]] = {
    "outcome_learner": learners.CHECKS,
    "propensity_learner": (*learners.CHECKS, *weights.CHECKS),
    "imputer": imputers.CHECKS,
    "method": methods.CHECKS,
    "estimand": estimands.CHECKS,
    "layout": layouts.CHECKS,
    "link": links.CHECKS,
    "variance": variances.CHECKS,
    "check": table_checks.CHECKS,
    "scenario": scenarios.CHECKS,
    "matrix_part": (can_be_sent_to_a_worker,),
    "command": commands.CHECKS,
}


def cases(kind: Kind, component: Any) -> list[Case]:
    """A case for each promise of one component: a name, an option dict or an object.

    Parameters
    ----------
    kind
        Such as outcome_learner, method or estimand.
    component
        The name, dict or object.

    Returns
    -------
    list of Case
        Call each to run it.
    """
    if kind not in CHECKS:
        raise OptionError(f"No kind of plugin is called {kind!r}. The kinds are {', '.join(CHECKS)}.")
    subject = Subject(kind, component)
    return [Case(subject, each) for each in CHECKS[kind]]


def cases_of(name: str | None = None) -> list[Case]:
    """The cases of every registered component that has this name or comes from this distribution; by default, all.

    Parameters
    ----------
    name
        A component's or a distribution's.

    Returns
    -------
    list of Case
        Call each to run it.
    """
    entries, failures = get_registry().search(name)
    if failures:
        raise ConformanceError(". ".join(map(str, failures)))
    return [case for entry in entries for case in cases(entry.kind, entry.qualified_name)]


def check(kind: Kind, component: Any) -> None:
    """Run all of one component's cases, and raise one error that lists every broken promise.

    Parameters
    ----------
    kind
        Such as outcome_learner, method or estimand.
    component
        A name, an option dict or an object.
    """
    if problems := [problem for case in cases(kind, component) if (problem := case.problem())]:
        raise ConformanceError("\n".join(problems))
