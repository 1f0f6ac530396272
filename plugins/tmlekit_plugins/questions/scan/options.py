"""What a scan is asked, and what it cannot honour."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, Literal

import pydantic

import tmlekit as tk

FEW = 5  # outcomes or exposures, which can each have the default learner


class ScanOptions(tk.Options):
    """The arguments of ``TMLE.scan`` that say what is asked of each pair."""

    covariates: Any
    """The baseline columns to adjust for."""
    estimands: Literal["ate", "rr", "or"] = "ate"
    """One contrast: the difference, the ratio or the odds ratio."""
    weights: Any = None
    """A column of sampling weights."""
    cluster: Any = None
    """A column that names independent groups of rows."""
    strata: Any = None
    """A column that names the strata of a survey's design."""
    fold_column: Any = None
    """A column that gives each row's fold."""
    reference: Any = None
    """The level of a lone treatment that the other is compared with."""
    sites: Any = None
    """The covariates to adjust for as sites; by default those that need it."""
    checks: bool = True
    """Look for faults in the covariates and in a lone treatment."""
    refit: pydantic.NonNegativeInt = 3
    """At most how many of the leading discoveries are fitted again in full."""

    @pydantic.model_validator(mode="before")
    @classmethod
    def _refuse_those_of_a_lone_fit(cls, options: Any) -> Any:
        for name in options.keys() & (tk.Analysis.model_fields.keys() - cls.model_fields.keys()):
            raise tk.OptionError(f"A scan cannot honour `{name}`. Leave that out, or `fit` each pair.")
        return options

    @pydantic.field_validator("estimands", mode="before")
    @classmethod
    def _the_only_one(cls, given: Any) -> Any:
        if isinstance(given, dict) and list(given) == list(given.values()):
            given = list(given)
        if isinstance(given, list | tuple) and len(given) == 1:
            return given[0]
        return "ate" if given is None else given

    def analysis(self, outcome: tk.Name, treatment: tk.Name, **changes: Any) -> tk.Analysis:
        """The same question for one pair."""
        shared = {name: value for name, value in self if name != "refit"}
        return tk.Analysis(outcome=outcome, treatment=treatment, **shared | changes)


def check_estimator(estimator: tk.TMLE) -> None:
    """Refuse the options that only a lone fit can honour."""
    components = estimator.components
    refused = {
        "a `method` other than tmle": type(components.method) is not type(tk.resolve("method", "tmle")),
        "a `link` other than logistic or identity": tk.name_of(components.link) not in ("logistic", "identity"),
        "a `fluctuation` other than weighted": estimator.fluctuation != "weighted",
        "a `variance` other than finite_sample or influence": "estimate_many" not in vars(type(components.variance)),
        "`repeats`": estimator.repeats > 1,
        "`impute_treatment`": estimator.impute_treatment,
        "`compare_assumptions`": estimator.compare_assumptions and "compare_assumptions" in estimator.model_fields_set,
    }
    if found := [option for option, is_refused in refused.items() if is_refused]:
        raise tk.OptionError(f"A scan cannot honour {tk.in_words(found)}. Leave that out, or `fit` each pair.")


def check_roles(outcomes: Sequence[tk.Name], treatments: Sequence[tk.Name], others: Sequence[tk.Name]) -> None:
    """Refuse a column that is listed twice, or that has two roles."""
    if not outcomes or not treatments:
        raise tk.OptionError("A scan needs at least one outcome and one treatment.")
    counts = Counter([*outcomes, *treatments, *set(others)])
    if twice := [name for name, count in counts.items() if count > 1]:
        raise tk.OptionError(
            f"A scan names {tk.listing(twice)} more than once among its outcomes, treatments and other columns. "
            "Give each column one role."
        )


def is_default(learner: Any) -> bool:
    """Whether the choice of learner was left to tmlekit. One that the user chose is fitted to every target."""
    return isinstance(learner, str) and learner == tk.TMLE.model_fields["outcome_learner"].default
