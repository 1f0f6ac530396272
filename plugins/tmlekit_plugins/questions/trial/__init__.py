"""Randomised trials.

Randomisation leaves nothing for the outcome model to get wrong: any prediction that does not use a row's own outcome
gives an unbiased estimate, and a better one gives a narrower interval. So the model may shrink freely, and the variance
needs no allowance for its errors. What the design balances is then taken out of the variance.
"""

from __future__ import annotations

from collections.abc import Iterable

import tmlekit as tk

NAME = __name__.rpartition(".")[2]  # under which a sample keeps its design


def _learners() -> tk.Factories:
    from .learner import LeaveOneOut

    return {"leave_one_out": LeaveOneOut}


@tk.hookimpl
def tmlekit_outcome_learners() -> tk.Factories:
    return _learners()


@tk.hookimpl
def tmlekit_propensity_learners() -> tk.Factories:
    return _learners()


@tk.hookimpl
def tmlekit_variance_estimators() -> tk.Factories:
    from .variance import Randomisation

    return {"randomisation": Randomisation}


@tk.hookimpl
def tmlekit_layouts() -> tk.Factories:
    from .layout import Trial

    return {"trial": Trial}


@tk.hookimpl
def tmlekit_forms() -> Iterable[tk.Flag]:
    return [tk.Flag("randomised_within", "COLUMNS", f"{__name__}.layout:Trial", option="strata")]


@tk.hookimpl
def tmlekit_exports() -> tk.Factories:
    from .layout import Trial

    return {"Trial": Trial}


@tk.hookimpl
def tmlekit_findings(result: tk.Record) -> Iterable[tk.Finding] | None:
    if NAME not in result.nuisance.sample.details:
        return None
    from .allocation import unlikely_allocation

    return unlikely_allocation(result.nuisance.fits[0])


@tk.hookimpl
def tmlekit_sections(result: tk.Record) -> Iterable[tk.Section] | None:
    if NAME not in result.nuisance.sample.details:
        return None
    from .report import section

    return [section(result)]
