"""The design of a randomised trial."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Annotated, Any, Self

import numpy as np
import pandas as pd
import pydantic

import tmlekit as tk

from . import NAME
from .allocation import first_rows, is_shared_in_clusters
from .learner import has_large_levels

Chance = Annotated[float, pydantic.Field(gt=0, lt=1)] | Annotated[str, tk.Refers("column")]

LEARNERS = ("outcome_learner", "propensity_learner", "observation_learner")
ABOUT_GAPS = ("imputer", "imputations", "impute_treatment")
MOST_LEVELS = 200  # of a stratifying column that joins the covariates


class Trial(tk.Layout):
    """The arms were randomised. Pass it to ``fit`` as ``design``, with ``cluster`` if whole clusters were.

    It chooses the learners, the folds, the variance and the handling of gaps, except for any that the estimator sets.

    Examples
    --------
    >>> import tmlekit as tk
    >>> data = {"centre": ["north"] * 50 + ["south"] * 50, "a": [0, 1] * 50, "y": [0, 1, 0, 1, 0, 1, 1, 1, 1, 0] * 10}
    >>> result = tk.TMLE().fit(data, outcome="y", treatment="a", covariates=[], design=tk.Trial(strata=["centre"]))
    >>> round(result["ate"].estimate, 2), round(result.unadjusted["ate"].estimate, 2)
    (0.4, 0.4)
    """

    strata: Sequence[tk.GroupColumn] = ()
    """The columns within which randomisation balanced the arms, as by blocks or in pairs."""
    minimisation: bool = False
    """Whether each of the ``strata`` columns was balanced on its own, and not every combination of them."""
    chances: Chance | dict[Any, Chance] | None = None
    """The treated arm's chance, or {arm: chance}, as numbers or columns. Needed only if they differ between rows."""

    @pydantic.field_validator("strata", mode="before")
    @classmethod
    def _listed(cls, strata: Any) -> Any:
        if strata is None:
            return ()
        return tuple(strata) if isinstance(strata, Iterable) and not isinstance(strata, str) else (strata,)

    @pydantic.model_validator(mode="after")
    def _check(self) -> Self:
        if self.minimisation and not self.strata:
            raise ValueError("`minimisation` needs `strata`: the columns that it balanced")
        return self

    def estimator_defaults(self, chosen: Mapping[str, Any], roles: tk.Roles) -> Mapping[str, Any]:
        if self.chances is not None and "propensity_learner" in chosen:
            raise tk.OptionError("Give either the trial's `chances` or a `propensity_learner`, not both.")
        learner = {"name": "leave_one_out", "strata": list(self.strata)} if self.strata else "leave_one_out"
        defaults: dict[str, Any] = {"outcome_learner": learner, "variance": "randomisation"}
        if "propensity_learner" not in chosen:
            defaults |= {"propensity_learner": self._propensity(), "observation_learner": learner}
        if chosen.keys().isdisjoint(LEARNERS) and chosen.get("repeats", 1) == 1 and roles.fold is None:
            defaults["folds"] = 1
        if chosen.keys().isdisjoint(ABOUT_GAPS):
            defaults |= {"imputer": "indicator", "compare_assumptions": False}
        return defaults

    def example_analysis(self) -> tuple[Any, dict[str, Any]]:
        """A small table, and the arguments of a fit that uses this design."""
        table = tk.testing.discrete_table(w=[0, 1], a=[0, 1], y=[0, 1])
        return table, {"outcome": "y", "treatment": "a", "covariates": ["w"], "design": self}

    def _propensity(self) -> Any:
        return "mean" if self.chances is None else {"name": "known", "propensity": self.chances, "otherwise": "mean"}

    def arrange(self, roles: tk.Roles, arguments: Mapping[str, Any]) -> tk.Roles:
        if len(roles.treatments) > 1:
            raise tk.OptionError(
                "tk.Trial covers one treatment, drawn at the start. For treatments over time, leave out `design`."
            )
        if roles.strata is not None:
            raise tk.OptionError(
                f"`strata` of fit is for a survey. For randomisation, pass tk.Trial(strata=[{roles.strata!r}])."
            )
        if roles.cluster in self.strata:
            raise tk.OptionError(
                f"{roles.cluster!r} is both the `cluster` and one of the trial's `strata`. Give the unit that was "
                "randomised as `cluster`, or none if people were."
            )
        apart = tuple(name for name in dict.fromkeys(self.strata) if name not in roles.covariates)
        named = (*roles.named, ("a stratum", apart)) if apart else roles.named
        return replace(roles, named=named, labelled=(*roles.labelled, *self.strata))

    def complete(self, reading: tk.Reading) -> tk.Reading:
        sample, names = reading.sample, list(dict.fromkeys(self.strata))
        _refuse_unrandomised(sample)
        units, added, factors = len(first_rows(sample)), [], []
        for name in names:
            codes, levels = _read_strata(reading, name)
            factors.append(codes)
            is_cheap = 1 < len(levels) <= MOST_LEVELS and has_large_levels(len(levels), units)
            if is_cheap and name not in sample.roles.covariates:
                added.append(tk.Encoded(tk.Variable(name, levels), codes.astype(float), tk.BASELINE))
        if factors and not self.minimisation:
            factors = [np.unique(np.column_stack(factors), axis=0, return_inverse=True)[1].ravel()]
        details = {
            "strata": [str(name) for name in names],
            "added": [str(item.variable.name) for item in added],
            "factors": factors,
            "is_minimised": self.minimisation,
            "has_chances": self.chances is not None,
        }
        # A centre's share treated says nothing in a trial, so no covariate needs to be summarised by it.
        reading = replace(reading, variables=[*added, *reading.variables], by_level=[*sample.roles.covariates, *names])
        return reading.keeping(NAME, details)

    def fit(self, models: tk.Models, plan: tk.Plan) -> tk.Models:
        """The unadjusted estimate needs the stated chances too, since they may differ between rows."""
        if self.chances is None:
            return models
        known = tk.resolve("propensity_learner", self._propensity())
        return replace(models, learners=replace(models.learners, propensity=known))


def _refuse_unrandomised(sample: tk.Sample) -> None:
    name = sample.roles.treatments[0]
    if sample.roles.post_treatment:
        raise tk.OptionError(
            "Mediators are not randomised, so tk.Trial does not cover them. Leave out `design`, and give the chance "
            'of treatment as propensity_learner={"name": "known", "propensity": 0.5}.'
        )
    if sample.treatment.levels is None:
        raise tk.OptionError(
            f'tk.Trial needs arms, but {name!r} is read as a dose. Pass treatment_kind="discrete", or no `design`.'
        )
    arms = np.asarray(sample.received[0], dtype=np.intp)
    if is_shared_in_clusters(arms, sample) and np.bincount(arms[first_rows(sample)]).min() < 2:
        unit = "row" if sample.clusters is None else "cluster"
        raise tk.DataError(
            f"An arm of {name!r} has only one {unit}, which shows no variance. Merge or remove that arm."
        )


def _read_strata(reading: tk.Reading, name: tk.Name) -> tuple[tk.Indices, tuple[Any, ...]]:
    """Each row's level of a stratifying column, and the levels."""
    sample = reading.sample
    reading.table.column(name, verbatim=True).refuse_gaps("stratum")
    codes, levels = pd.factorize(reading.table.raw(name), sort=True)
    arms = np.asarray(sample.received[0], dtype=np.intp)
    if is_shared_in_clusters(arms, sample) and not is_shared_in_clusters(codes, sample):
        raise tk.DataError(
            f"Whole clusters were randomised, but {name!r} differs within a cluster, so it cannot have been a stratum. "
            "List it among the covariates alone."
        )
    if len(np.unique(codes * (arms.max() + 1) + arms)) == len(levels):
        raise tk.DataError(
            f"No level of {name!r} has more than one arm, so the arms were not balanced within it. If it names what "
            "was randomised, pass it as `cluster`. If it is a measurement, give the groups that the randomisation used."
        )
    return codes, tuple(levels.tolist())
