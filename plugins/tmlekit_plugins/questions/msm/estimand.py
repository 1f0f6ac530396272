"""A marginal structural model: a few coefficients that sum up the means of many policies."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from math import isclose
from numbers import Real
from typing import Annotated, Any, Literal

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

import tmlekit as tk

from . import NAME

MOST_TERMS = 50
MOST_CELLS = 1000
GIVEN = ("policy", "horizon")


@dataclass(frozen=True)
class MSM:
    """A marginal structural model, link(E[Y(policy)] by a horizon) = b' terms(policy, horizon).

    It is a working model: it need not be right, since b is defined as its best fit to the policies' true means. The
    coefficients are on the link's scale. ``result.working_model`` sets the fit beside the means.
    """

    formula: str
    """Terms of the ``summaries``, of ``policy`` and of ``horizon``, such as ``"months + C(horizon)"``."""
    policies: Annotated[Sequence[Any] | Mapping[Any, Any], tk.Refers("policies")]
    """A list of policies, or a dict of them by label. Any estimand with one value may stand for one."""
    summaries: Mapping[str, Sequence[Any]] | None = None
    """``{name: a value for each policy}``. A value that changes over time is a list, with an entry per horizon."""
    _: KW_ONLY
    link: Literal["identity", "log", "logit"] = "identity"
    """The scale on which the model is linear: "identity", "log" or "logit"."""
    horizons: Sequence[float] | None = None
    """Those that one model spans. By default all, if the terms change over time; otherwise each has its own model."""
    weights: Sequence[Any] | None = None
    """How much each policy counts in the fit, written like a summary; equally by default."""

    def __post_init__(self) -> None:
        if not isinstance(self.formula, str):
            raise tk.OptionError(f"tk.MSM takes a formula such as 'months' first, not {self.formula!r}.")
        tk.FormulaTerms.check(self.formula)
        if not isinstance(self.policies, list | tuple | Mapping) or not self.policies:
            raise tk.OptionError("tk.MSM takes a list of `policies`, or a dict of them by label.")
        if self.link not in ("identity", "log", "logit"):
            raise tk.OptionError(f"The `link` of tk.MSM is 'identity', 'log' or 'logit', not {self.link!r}.")
        if not isinstance(self.summaries, Mapping | None) or set(self.summaries or ()) & set(GIVEN):
            raise tk.OptionError(
                "`summaries` is a dict of {name: a value for each policy}, but for 'policy' and 'horizon'."
            )
        known = [*(self.summaries or ()), *GIVEN]
        for name in self._used:
            if name not in known:
                raise tk.OptionError(
                    f"The formula {self.formula!r} uses {name!r}, which is not among the `summaries` of the policies. "
                    f"For a covariate, use tk.Subgroups or tk.Projection. {tk.did_you_mean(name, known)}"
                )
        for name, values in self._by_policy.items():
            if not (is_list_like(values) and hasattr(values, "__len__")) or isinstance(values, Mapping | set):
                raise tk.OptionError(f"{name!r} must be a list with a value for each policy, in their order.")
            if len(values) != len(self.policies):
                raise tk.OptionError(f"There are {len(self.policies)} policies, but {len(values)} values of {name!r}.")

    def plan(self, planner: tk.Planner) -> tk.Planned:
        endpoints = self._endpoints(planner)
        if planner.endpoint != endpoints[-1]:
            return {}  # a model that spans horizons is reported once, at its last
        self._check_outcome(planner)
        labels, policies = self._labelled()
        horizons = [planner.sample.endpoints[endpoint].horizon for endpoint in endpoints]
        if (count := len(policies) * len(horizons)) > MOST_CELLS:
            raise tk.OptionError(
                f"The model spans {count:,} pairs of a policy and a horizon; the limit is {MOST_CELLS:,}."
            )

        # Cells run through the horizons of the first policy, then those of the second, and so on.
        cells = {name: _by_cell(name, values, len(horizons)) for name, values in self._by_policy.items()}
        cells |= {"policy": [label for label in labels for _ in horizons], "horizon": horizons * len(labels)}
        names, terms = self._terms({name: cells[name] for name in self._used}, count)
        weights = cells.get("`weights`", [1.0] * count)
        if not all(isinstance(weight, Real) and 0 < float(weight) < np.inf for weight in weights):
            raise tk.OptionError("The `weights` of tk.MSM must be numbers above 0.")
        equation = tk.ScoreEquation(self.link, tuple(map(tuple, terms.tolist())), tuple(map(float, weights)))
        means = tuple(planner.at(endpoint).formula(policy) for policy in policies for endpoint in endpoints)
        if self.link != "identity" and any(mean.is_contrast for mean in means):
            raise tk.OptionError(
                f"A model on the {self.link} scale is for means, not for differences or ratios of them."
            )
        if self.link == "logit" and any(mean.operation != "mean" for mean in means):
            raise tk.OptionError(
                "A model on the logit scale is for risks. For a mean time, use link='log' or 'identity'."
            )
        # A term of the horizon alone says nothing of the treatment, so it is not tested.
        compares = np.ptp(terms.reshape(len(policies), len(horizons), -1), axis=0).any(axis=0)
        coefficients = {
            name: tk.Formula.solving(equation, means, term, is_contrast=bool(compares[term]))
            for term, name in enumerate(names)
        }
        return tk.Family(
            coefficients,
            tested=[name for name, coefficient in coefficients.items() if coefficient.is_contrast],
            details={NAME: {"formula": self.formula, "policies": cells["policy"], "horizons": cells["horizon"]}},
        )

    @property
    def _used(self) -> list[str]:
        return tk.FormulaTerms.columns_in(self.formula, everything=list(self.summaries or ()))

    @property
    def _by_policy(self) -> dict[str, Sequence[Any]]:
        used = {name: values for name, values in (self.summaries or {}).items() if name in self._used}
        return used if self.weights is None else used | {"`weights`": self.weights}

    def _labelled(self) -> tuple[list[str], list[Any]]:
        """Each policy's label, with a number where several share it, and the policies."""
        policies = list(self.policies.values() if isinstance(self.policies, Mapping) else self.policies)
        names = [str(key) for key in self.policies]
        if not isinstance(self.policies, Mapping):  # an estimand has no name of its own
            names = [
                name if hasattr(policy, "assign") else "estimand" for name, policy in zip(names, policies, strict=True)
            ]
        counts = Counter(names)
        return [name if counts[name] == 1 else f"{name} {at}" for at, name in enumerate(names, start=1)], policies

    def _endpoints(self, planner: tk.Planner) -> list[int]:
        ends = {at: end.horizon for at, end in enumerate(planner.sample.endpoints) if not end.measure}
        if self.horizons is None:
            changes = any(is_list_like(value) for values in self._by_policy.values() for value in values)
            return list(ends) if changes or "horizon" in self._used else [planner.endpoint]
        wanted = list(self.horizons) if is_list_like(self.horizons) else []
        are_numbers = all(isinstance(horizon, Real) for horizon in wanted)
        found = [at for horizon in wanted for at, end in ends.items() if are_numbers and isclose(end, horizon)]
        if not found or len(found) != len(wanted) or found != sorted(set(found)):
            choices = tk.listing(ends.values(), most=12)
            raise tk.OptionError(f"The `horizons` of tk.MSM must be an increasing list of the analysis's: {choices}.")
        return found

    def _check_outcome(self, planner: tk.Planner) -> None:
        outcome = planner.sample.outcome
        low, high = outcome.bounds
        if self.link != "identity" and outcome.kind == "binary" and low != 0:
            raise tk.DataError(
                f"The outcome is coded {low:g} and {high:g}. Say which value is the event with `event=`."
            )
        if (self.link != "identity" and low < 0) or (self.link == "logit" and high > 1):
            needed = "in [0, 1]" if self.link == "logit" else "of at least 0"
            raise tk.DataError(
                f"A model on the {self.link} scale needs an outcome {needed}, but this one runs from {low:g} to "
                f"{high:g}. Use link='identity'."
            )

    def _terms(self, columns: Mapping[str, list[Any]], count: int) -> tuple[list[str], tk.Floats]:
        """The terms' names, and their values, shape (cells, terms)."""
        encoded = [_encoded(name, values) for name, values in columns.items()]
        features = tk.features_of([item.variable for item in encoded], [item.values for item in encoded], count)
        terms = tk.FormulaTerms.of(self.formula, features)
        if len(names := terms.names) > MOST_TERMS:
            raise tk.OptionError(f"The formula {self.formula!r} has {len(names)} terms; the limit is {MOST_TERMS}.")
        matrix = terms.matrix(features)
        if (redundant := tk.first_redundant(matrix)) is not None:
            raise tk.OptionError(
                f"In the model {self.formula!r}, the term {names[redundant]} is constant over these policies and "
                "horizons, or follows from the terms before it. Leave it out, or add policies."
            )
        return names, matrix


def _by_cell(name: str, values: Sequence[Any], horizons: int) -> list[Any]:
    by_policy = [list(value) if is_list_like(value) else [value] * horizons for value in values]
    if any(len(own) != horizons for own in by_policy):
        raise tk.OptionError(f"The model spans {horizons} horizons, so each list in {name!r} needs as many entries.")
    return [value for own in by_policy for value in own]


def _encoded(name: str, values: list[Any]) -> tk.Encoded:
    """Numbers as they are, and text as levels in the order of their first use."""
    if all(isinstance(value, str) for value in values):
        codes, levels = pd.factorize(np.array(values, dtype=object))
        return tk.Encoded(tk.Variable(name, tuple(levels)), codes.astype(float), tk.BASELINE)
    if not all(isinstance(value, Real | np.bool_) and np.isfinite(float(value)) for value in values):
        raise tk.OptionError(f"The values of {name!r} must be all finite numbers, or all text.")
    return tk.Encoded(tk.Variable(name), np.array(values, dtype=float), tk.BASELINE)
