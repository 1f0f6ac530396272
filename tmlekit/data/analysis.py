"""The question asked of a table."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Annotated, Any, Literal, Self

import pydantic

from tmlekit._base.errors import OptionError, blaming
from tmlekit.data.arguments import NameLists, Names, OneName, OneValue
from tmlekit.data.layout import TableLayout
from tmlekit.data.outcome import OutcomeKind
from tmlekit.data.roles import Roles, assign_roles, refuse_double_roles, with_horizons
from tmlekit.data.table import Table
from tmlekit.data.treatment import TreatmentKind
from tmlekit.plugin.options import Options
from tmlekit.plugin.registry import get_registry
from tmlekit.plugin.resolving import resolve


def _layout_if_meant(given: Any) -> Any:
    return resolve("layout", given) if isinstance(given, Mapping) and "name" in given else given


def _as_layouts(given: Any) -> tuple[Any, ...]:
    listed = given if isinstance(given, list | tuple) else [] if given is None else [given]
    return tuple(resolve("layout", spec) for spec in listed)


NamesOrLayout = Annotated[Names, pydantic.BeforeValidator(_layout_if_meant)]


class BaseAnalysis(Options):
    """Those arguments of ``TMLE.fit`` that belong to no one question."""

    outcome: NamesOrLayout
    """A column; a kind of outcome, such as a time and a status; or a 0/1 column for each step. A missing outcome
    counts as not observed."""
    treatment: NamesOrLayout
    """A column, a kind of treatment, or a list. A lone treatment with a list of outcomes is given once, at first."""
    covariates: Names
    """The baseline columns to adjust for. It may be empty."""
    estimands: Any = None
    """What to estimate: a list of names, or a dict of {label: name or estimand}. The names include ate (the average
    effect, and the default), att and atc (among the treated, or the controls), ato (the overlap effect), rr (the risk
    ratio), or (the odds ratio), mean (of each arm), rmst (the restricted mean survival time) and time_lost."""
    design: Annotated[Any, pydantic.BeforeValidator(_as_layouts)] = ()
    """How the rows came to be: a layout, its name or option dict, or a list of them."""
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
    def layouts(self) -> Sequence[Any]:
        """The kinds of outcome and treatment, and then the design, in the order in which they act."""
        return self._layouts()

    def _layouts(self) -> list[Any]:
        return [*(given for given in (self.outcome, self.treatment) if isinstance(given, TableLayout)), *self.design]

    def for_table(self, data: Any) -> Self:
        """The same, with the kind of outcome that the type of its column stands for, unless the arguments give one.

        Parameters
        ----------
        data
            A pandas or polars frame, or a dict of arrays.
        """
        name, table = self.roles.steps[-1].outcome, Table(data)
        is_described = any(given is not None for given in (self.event, self.outcome_kind, self.outcome_bounds))
        if is_described or isinstance(self.outcome, TableLayout) or self.roles.survival or table.names.count(name) != 1:
            return self
        kinds = get_registry().gather("tmlekit_kind_of_outcome", name, table.raw(name).dtype)
        return self.replace(outcome=kinds[0]) if kinds else self

    @cached_property
    def roles(self) -> Roles:
        """Which column is which, step by step."""
        roles = assign_roles(
            outcome=self.outcome.column if isinstance(self.outcome, TableLayout) else self.outcome,
            treatment=self.treatment.column if isinstance(self.treatment, TableLayout) else self.treatment,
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
        arguments = dict(self)
        for layout in self.layouts:
            with blaming(layout, "arrange the columns"):
                roles = layout.arrange(roles, arguments)
        refuse_double_roles(roles)
        return with_horizons(roles, self.grid, self.horizons)

    @cached_property
    def labelled_estimands(self) -> dict[str, Any]:
        """The estimands, by the label that the result gives each."""
        given = [self.estimands] if isinstance(self.estimands, str) else self.estimands
        if given is None:
            given = next(filter(None, (layout.default_estimands for layout in self.layouts)), ["ate"])
        if isinstance(given, list | tuple) and all(isinstance(name, str) for name in given):
            given = {name: name for name in given}
        if not isinstance(given, Mapping) or not given:
            raise OptionError('`estimands` is a list of names, such as ["ate"], or a dict of {label: estimand}.')
        return {str(label): estimand for label, estimand in given.items()}

    @pydantic.model_validator(mode="after")
    def _check(self) -> Self:
        _ = self.roles, self.labelled_estimands
        return self
