"""The best fit of a conditional effect on a formula of baseline covariates."""

from dataclasses import dataclass, replace
from itertools import product
from math import prod
from typing import Any

import numpy as np

import tmlekit as tk

from . import NAME

MOST_TERMS = 30
POINTS = 41  # along a curve
FEW_VALUES = 10  # a number with no more is shown at each of them
MOST_CURVES = 6  # in one profile

# Where to show the fit: the covariate that it runs "along", each covariate's value at the "points", and their "terms".
Profile = dict[str, Any]


@dataclass(frozen=True)
class Projection:
    """How an effect varies with baseline covariates V: the b that minimises E[(Y(1) - Y(0) - b' terms(V))^2].

    The formula need not be right, since b is defined as its best fit. ``result.heterogeneity`` tests that every
    coefficient but the intercept is 0, and ``result.plot_projection`` draws the fit.

    Examples
    --------
    >>> import tmlekit as tk
    >>> data = {"age": [40, 40, 70, 70] * 25, "a": [0, 1] * 50, "y": [0, 1, 0, 3] * 15 + [1, 2, 1, 4] * 10}
    >>> estimator = tk.TMLE(outcome_learner="glm", propensity_learner="glm", folds=1)
    >>> wanted = {"slope": tk.Projection("age")}
    >>> result = estimator.fit(data, outcome="y", treatment="a", covariates=["age"], estimands=wanted)
    >>> round(30 * result["slope[age]"].estimate, 2)  # the effect is 1 at 40 years, and 3 at 70
    2.0
    """

    formula: str
    """Terms of covariates, such as ``"age + sex"`` or ``"bs(age, df=4) * sex"``. It always has an intercept."""
    estimand: tk.AnyEstimand = "ate"
    """What is fitted: a mean under a policy, or a sum or difference of means, such as "att" or "rmst"."""

    def __post_init__(self) -> None:
        if not isinstance(self.formula, str):
            raise tk.OptionError(f"tk.Projection takes a formula such as 'age + sex', not {self.formula!r}.")
        tk.FormulaTerms.check(self.formula)

    def plan(self, planner: tk.Planner) -> tk.Planned:
        encoded, is_recorded = _covariates(self.formula, planner)
        is_known = np.ones(planner.sample.size, dtype=bool)
        for variable, values, _ in encoded:
            if (gaps := np.isnan(values)).any():
                planner, is_known = planner.within(f"{variable.name}=known", ~gaps), is_known & ~gaps
        if not is_recorded.any():
            raise tk.DataError(f"No row has a value for every column of the formula {self.formula!r}.")
        variables, values = [item.variable for item in encoded], np.array([item.values for item in encoded])
        values = values.reshape(len(variables), planner.sample.size)

        # Knots and centres come from values that were not imputed, so a term means the same in every imputation.
        terms = tk.FormulaTerms.of(self.formula, _features(variables, values[:, is_recorded]))
        if len(names := terms.names) > MOST_TERMS:
            raise tk.OptionError(f"The formula {self.formula!r} has {len(names)} terms; the limit is {MOST_TERMS}.")
        basis = np.zeros((planner.sample.size, len(names)), order="F")
        basis[is_known] = terms.matrix(_features(variables, values[:, is_known]))
        if (redundant := tk.first_redundant(basis[planner.members])) is not None:
            remedy = "Leave one of them out."
            if "cr(" in names[redundant]:
                remedy = "A natural spline holds the intercept, unless it is cr(..., constraints='center')."
            raise tk.DataError(
                f"In the projection on {self.formula!r}, the term {names[redundant]} is constant, or follows from "
                f"the terms before it{' within a subgroup' if planner.conditions else ''}. {remedy}"
            )

        by_term = {}
        for term, name in enumerate(names):
            label = f"projection on {self.formula}" + (f": {name}" if term else "")
            by_term[name] = self._linear(planner.projected(basis, term, label).plan(self.estimand), term)
        profiles = tuple(_profile(terms, variables, values[:, is_recorded], at) for at in range(len(variables)))
        return _with_profiles(tk.side_by_side(by_term), profiles)

    def _linear(self, planned: tk.Planned, term: int) -> Any:
        """Least squares passes through sums and multiples only, and leaves a constant to the intercept."""
        if not isinstance(planned, tk.Formula):
            each = planned.formulas if isinstance(planned, tk.Family) else planned
            return {label: self._linear(inner, term) for label, inner in each.items()}
        if planned.operation not in ("mean", "sum"):
            raise tk.OptionError(
                f"A projection fits means and their differences, and {self.estimand!r} is neither. For a ratio within "
                "groups of rows, use tk.Subgroups."
            )
        parts = tuple(self._linear(part, term) for part in planned.parts)
        if term == 0:
            return replace(planned, parts=parts)
        return replace(planned, parts=parts, constant=0.0, is_contrast=True)


def _covariates(formula: str, planner: tk.Planner) -> tuple[list[tk.Encoded], tk.Mask]:
    """The formula's columns, with NaN in gaps; and the rows in which none is blank or imputed."""
    table, by_text = planner.table, {str(name): name for name in planner.sample.roles.covariates}
    encoded, is_recorded = [], np.ones(planner.sample.size, dtype=bool)
    for text in tk.FormulaTerms.columns_in(formula, everything=list(by_text)):
        name = by_text.get(text, text)
        column = planner.covariate(name)
        encoded.append(tk.Encoded(tk.Variable(name, column.labels), column.values, tk.BASELINE))
        is_recorded &= ~np.isnan(table.recorded.column(name).values)
    return encoded, is_recorded


def _features(variables: list[tk.Variable], values: tk.Floats) -> tk.Features:
    """From numbers, or positions in the levels, of shape (variables, rows)."""
    return tk.features_of(variables, values, values.shape[1])


def _profile(terms: tk.FormulaTerms, variables: list[tk.Variable], values: tk.Floats, along: int) -> Profile:
    """The terms along one covariate. Those others that have few values take each, and the rest their typical one."""
    tried: list[tk.Floats] = []
    for index, (variable, own) in enumerate(zip(variables, values, strict=True)):
        distinct, counts = np.unique(own, return_counts=True)
        is_few = variable.levels is not None or len(distinct) <= FEW_VALUES
        curves = len(distinct) * prod(len(earlier) for at, earlier in enumerate(tried) if at != along)
        if is_few and (index == along or curves <= MOST_CURVES):
            tried.append(distinct)
        elif index == along:
            low, high = np.quantile(own, [0.01, 0.99], method="inverted_cdf")
            # Values that some row has, since a formula may treat numbers as levels.
            tried.append(np.unique(distinct[np.searchsorted(distinct, np.linspace(low, high, POINTS))]))
        else:
            tried.append(distinct[[counts.argmax()]] if is_few else np.quantile(own, [0.5], method="inverted_cdf"))
    grid = np.array(list(product(*tried))).T
    points = {
        str(variable.name): [str(variable.levels[int(v)]) for v in own] if variable.levels else own.tolist()
        for variable, own in zip(variables, grid, strict=True)
    }
    return {"along": str(variables[along].name), "points": points, "terms": terms.matrix(_features(variables, grid))}


def _with_profiles(planned: Any, profiles: tuple[Profile, ...]) -> tk.Planned:
    if isinstance(planned, tk.Family):
        _intercept, *slopes = planned.formulas
        return replace(planned, tested=slopes, details={NAME: list(profiles)})
    return {label: _with_profiles(inner, profiles) for label, inner in planned.items()}
