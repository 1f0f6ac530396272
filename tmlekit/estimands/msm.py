"""A marginal structural model: a few coefficients that sum up the means of many policies."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from math import isclose
from numbers import Real
from typing import Any, get_args

import numpy as np
import pandas as pd

from tmlekit._base.arrays import Floats
from tmlekit._base.errors import DataError, OptionError, did_you_mean, listing
from tmlekit.data.arguments import is_list
from tmlekit.data.design import BASELINE, Encoded, encode_matrix
from tmlekit.data.features import Features, Variable
from tmlekit.data.formula import FormulaTerms
from tmlekit.estimands.followers import first_redundant
from tmlekit.estimands.formulas import Formula
from tmlekit.estimands.planner import Family, Planned, Planner
from tmlekit.estimands.working_model import Scale, WorkingModel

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
    policies: Sequence[Any] | Mapping[Any, Any]
    """A list of policies, or a dict of them by label. Any estimand with one value may stand for one."""
    summaries: Mapping[str, Sequence[Any]] | None = None
    """``{name: a value for each policy}``. A value that changes over time is a list, with an entry per horizon."""
    _: KW_ONLY
    link: Scale = "identity"
    """The scale on which the model is linear: "identity", "log" or "logit"."""
    horizons: Sequence[float] | None = None
    """Those that one model spans. By default all, if the terms change over time; otherwise each has its own model."""
    weights: Sequence[Any] | None = None
    """How much each policy counts in the fit, written like a summary; equally by default."""

    def __post_init__(self) -> None:
        if not isinstance(self.formula, str):
            raise OptionError(f"tk.MSM takes a formula such as 'months' first, not {self.formula!r}.")
        FormulaTerms.check(self.formula)
        if not isinstance(self.policies, list | tuple | Mapping) or not self.policies:
            raise OptionError("tk.MSM takes a list of `policies`, or a dict of them by label.")
        if self.link not in get_args(Scale):
            raise OptionError(f"The `link` of tk.MSM is 'identity', 'log' or 'logit', not {self.link!r}.")
        if not isinstance(self.summaries, Mapping | None) or set(self.summaries or ()) & set(GIVEN):
            raise OptionError(
                "`summaries` is a dict of {name: a value for each policy}, but for 'policy' and 'horizon'."
            )
        known = [*(self.summaries or ()), *GIVEN]
        for name in self._used:
            if name not in known:
                raise OptionError(
                    f"The formula {self.formula!r} uses {name!r}, which is not among the `summaries` of the policies. "
                    f"For a covariate, use tk.Subgroups or tk.Projection. {did_you_mean(name, known)}"
                )
        for name, values in self._by_policy.items():
            if not (is_list(values) and hasattr(values, "__len__")) or isinstance(values, Mapping | set):
                raise OptionError(f"{name!r} must be a list with a value for each policy, in their order.")
            if len(values) != len(self.policies):
                raise OptionError(f"There are {len(self.policies)} policies, but {len(values)} values of {name!r}.")

    def plan(self, planner: Planner) -> Planned:
        endpoints = self._endpoints(planner)
        if planner.endpoint != endpoints[-1]:
            return {}  # a model that spans horizons is reported once, at its last
        self._check_outcome(planner)
        labels, policies = self._labelled()
        horizons = [planner.sample.endpoints[endpoint].horizon for endpoint in endpoints]
        if (count := len(policies) * len(horizons)) > MOST_CELLS:
            raise OptionError(
                f"The model spans {count:,} pairs of a policy and a horizon; the limit is {MOST_CELLS:,}."
            )

        # Cells run through the horizons of the first policy, then those of the second, and so on.
        cells = {name: _by_cell(name, values, len(horizons)) for name, values in self._by_policy.items()}
        cells |= {"policy": [label for label in labels for _ in horizons], "horizon": horizons * len(labels)}
        names, terms = self._terms({name: cells[name] for name in self._used}, count)
        weights = cells.get("`weights`", [1.0] * count)
        if not all(isinstance(weight, Real) and 0 < float(weight) < np.inf for weight in weights):
            raise OptionError("The `weights` of tk.MSM must be numbers above 0.")
        model = WorkingModel(
            self.formula,
            self.link,
            tuple(map(tuple, terms.tolist())),
            tuple(map(float, weights)),
            tuple(cells["policy"]),
            tuple(cells["horizon"]),
        )
        means = tuple(planner.at(endpoint).formula(policy) for policy in policies for endpoint in endpoints)
        if self.link != "identity" and any(mean.is_contrast for mean in means):
            raise OptionError(f"A model on the {self.link} scale is for means, not for differences or ratios of them.")
        if self.link == "logit" and any(mean.operation != "mean" for mean in means):
            raise OptionError("A model on the logit scale is for risks. For a mean time, use link='log' or 'identity'.")
        # A term of the horizon alone says nothing of the treatment, so it is not tested.
        compares = np.ptp(terms.reshape(len(policies), len(horizons), -1), axis=0).any(axis=0)
        return Family(
            {
                name: Formula("coefficient", means, model=model, term=term, is_contrast=bool(compares[term]))
                for term, name in enumerate(names)
            }
        )

    @property
    def _used(self) -> list[str]:
        return FormulaTerms.columns_in(self.formula, everything=list(self.summaries or ()))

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

    def _endpoints(self, planner: Planner) -> list[int]:
        ends = {at: end.horizon for at, end in enumerate(planner.sample.endpoints) if not end.is_time_lost}
        if self.horizons is None:
            changes = any(is_list(value) for values in self._by_policy.values() for value in values)
            return list(ends) if changes or "horizon" in self._used else [planner.endpoint]
        wanted = list(self.horizons) if is_list(self.horizons) else []
        are_numbers = all(isinstance(horizon, Real) for horizon in wanted)
        found = [at for horizon in wanted for at, end in ends.items() if are_numbers and isclose(end, horizon)]
        if not found or len(found) != len(wanted) or found != sorted(set(found)):
            choices = listing(ends.values(), most=12)
            raise OptionError(f"The `horizons` of tk.MSM must be an increasing list of the analysis's: {choices}.")
        return found

    def _check_outcome(self, planner: Planner) -> None:
        outcome = planner.sample.outcome
        low, high = outcome.bounds
        if self.link != "identity" and outcome.kind == "binary" and low != 0:
            raise DataError(f"The outcome is coded {low:g} and {high:g}. Say which value is the event with `event=`.")
        if (self.link != "identity" and low < 0) or (self.link == "logit" and high > 1):
            needed = "in [0, 1]" if self.link == "logit" else "of at least 0"
            raise DataError(
                f"A model on the {self.link} scale needs an outcome {needed}, but this one runs from {low:g} to "
                f"{high:g}. Use link='identity'."
            )

    def _terms(self, columns: Mapping[str, list[Any]], count: int) -> tuple[list[str], Floats]:
        """The terms' names, and their values, shape (cells, terms)."""
        encoded, rows = [_encoded(name, values) for name, values in columns.items()], np.arange(count)
        features = Features(encode_matrix(encoded, [rows]), tuple(item.variable for item in encoded), rows)
        terms = FormulaTerms.of(self.formula, features)
        if len(names := terms.names) > MOST_TERMS:
            raise OptionError(f"The formula {self.formula!r} has {len(names)} terms; the limit is {MOST_TERMS}.")
        matrix = terms.matrix(features)
        if (redundant := first_redundant(matrix)) is not None:
            raise OptionError(
                f"In the model {self.formula!r}, the term {names[redundant]} is constant over these policies and "
                "horizons, or follows from the terms before it. Leave it out, or add policies."
            )
        return names, matrix


def _by_cell(name: str, values: Sequence[Any], horizons: int) -> list[Any]:
    by_policy = [list(value) if is_list(value) else [value] * horizons for value in values]
    if any(len(own) != horizons for own in by_policy):
        raise OptionError(f"The model spans {horizons} horizons, so each list in {name!r} needs as many entries.")
    return [value for own in by_policy for value in own]


def _encoded(name: str, values: list[Any]) -> Encoded:
    """Numbers as they are, and text as levels in the order of their first use."""
    if all(isinstance(value, str) for value in values):
        codes, levels = pd.factorize(np.array(values, dtype=object))
        return Encoded(Variable(name, tuple(levels)), codes.astype(float), BASELINE)
    if not all(isinstance(value, Real | np.bool_) and np.isfinite(float(value)) for value in values):
        raise OptionError(f"The values of {name!r} must be all finite numbers, or all text.")
    return Encoded(Variable(name), np.array(values, dtype=float), BASELINE)
