"""The question asked of a table."""

from collections.abc import Mapping
from functools import cached_property
from typing import Annotated, Any, Literal, Self

import pydantic

from tmlekit._base.errors import OptionError
from tmlekit.data.arguments import NameLists, Names, OneName, OneValue
from tmlekit.data.outcome import OutcomeKind
from tmlekit.data.roles import Roles, as_list, assign_roles, with_horizons, with_mediators
from tmlekit.data.time_to_event import TimeToEvent
from tmlekit.data.treatment import TreatmentKind
from tmlekit.plugin.options import Options

MEDIATION_ESTIMANDS = ("ate", "nde", "nie")


class Analysis(Options):
    """The arguments of ``TMLE.fit``. Over time, each role takes a list with an entry per step."""

    outcome: Annotated[Names, pydantic.BeforeValidator(TimeToEvent.if_meant)]
    """A column, a ``tk.TimeToEvent``, or a 0/1 column for each step. A missing outcome counts as not observed."""
    treatment: Names
    """A column or a list. A lone treatment with a list of outcomes is given once, at the start."""
    covariates: Names
    """The baseline columns to adjust for. It may be empty."""
    estimands: Any = ("ate",)
    """What to estimate: a list of names, or a dict of {label: name or estimand}. The names include ate (the average
    effect, and the default), att and atc (among the treated, or the controls), ato (the overlap effect), rr (the risk
    ratio), or (the odds ratio), mean (of each arm), rmst (the restricted mean survival time) and time_lost."""
    mediators: Names = None
    """Columns measured between the treatment and the outcome. The default estimands are then ate, nde and nie."""
    time_varying: NameLists = None
    """For each step, the list of covariates measured before its treatment."""
    observed: Names = None
    """For each step, a column that is 1 while the row is still followed."""
    attended: Names = None
    """For each step after the first, a column that is 0 if the row was lost since the last step's outcome."""
    competing: Names = None
    """For each step, a column that is 1 if an event has ruled the outcome out."""
    history: pydantic.NonNegativeInt | None = None
    """How many earlier steps the models see; all by default."""
    horizons: Any = None
    """With a list of outcomes, the ends of the steps whose risks are wanted, as 1, 2, ... or on the ``grid``."""
    grid: tuple[pydantic.FiniteFloat, ...] | None = None
    """With a list of outcomes, when the first step starts and each ends, if events can fall anywhere in a step."""
    pooled: bool | Literal["auto"] = "auto"
    """Model treatment, and loss, once over all steps. "auto" does so with the default learner, where that fits."""
    weights: OneName = None
    """A column of sampling weights."""
    cluster: OneName = None
    """A column that names independent groups of rows."""
    strata: OneName = None
    """A column that names the strata of a survey's design. Cluster ids are taken as nested in them."""
    sites: Names = None
    """The covariates to adjust for as sites, through each one's share treated. By default, those that need it."""
    fold_column: OneName = None
    """A column that gives each row's fold."""
    reference: OneValue = None
    """The level of treatment that the others are compared with."""
    event: OneValue = None
    """Which of the outcome's two values is the event."""
    outcome_kind: OutcomeKind | None = None
    """By default binary if there are two values, and otherwise continuous."""
    outcome_bounds: tuple[float, float] | None = None
    """The outcome's known limits; its observed range by default."""
    treatment_kind: TreatmentKind | None = None
    """By default, a numeric treatment with more than 10 values is a continuous dose."""
    keep_models: bool = False
    """Keep the fitted predictors in ``result.models``."""
    checks: bool = True
    """Look for faults in the table, such as a wild cell or a region without one arm. Studies do so only if asked."""

    @cached_property
    def roles(self) -> Roles:
        """Which column is which, step by step."""
        roles = assign_roles(
            outcome=self.outcome,
            treatment=self.treatment,
            covariates=self.covariates,
            time_varying=self.time_varying,
            observed=self.observed,
            competing=self.competing,
            attended=self.attended,
            weights=self.weights,
            cluster=self.cluster,
            fold=self.fold_column,
            strata=self.strata,
        )
        return with_horizons(with_mediators(roles, self.mediators), self.grid, self.horizons)

    @cached_property
    def labelled_estimands(self) -> dict[str, Any]:
        """The estimands, by the label that the result gives each."""
        given = [self.estimands] if isinstance(self.estimands, str) else self.estimands
        if isinstance(given, list | tuple) and all(isinstance(name, str) for name in given):
            given = {name: name for name in given}
        if not isinstance(given, Mapping) or not given:
            raise OptionError('`estimands` is a list of names, such as ["ate"], or a dict of {label: estimand}.')
        return {str(label): estimand for label, estimand in given.items()}

    def is_site(self, name: Any) -> bool:
        """Whether a covariate's values are labels of sites, even if they are numbers.

        Parameters
        ----------
        name
            A covariate.
        """
        return name is not None and name in (self.cluster, self.fold_column, *as_list(self.sites))

    @pydantic.model_validator(mode="before")
    @classmethod
    def _default_estimands(cls, given: Any) -> Any:
        if isinstance(given, dict) and _names_any(given.get("mediators")):
            return {"estimands": MEDIATION_ESTIMANDS} | given
        return given

    @pydantic.model_validator(mode="after")
    def _check(self) -> Self:
        _ = self.roles, self.labelled_estimands
        if self.roles.mediators and (self.history is not None or self.pooled is True):
            raise OptionError("`history` and `pooled` are for treatment over time. With `mediators`, leave them out.")
        for name in as_list(self.sites):
            if name not in self.roles.covariates:
                raise OptionError(f"`sites` lists {name!r}, which must also be among the covariates.")
        return self


def _names_any(given: Any) -> bool:
    """Judged without reading it, since it may be an iterator."""
    return given is not None and not (isinstance(given, list | tuple) and not given)
