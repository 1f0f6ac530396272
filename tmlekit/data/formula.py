"""Model formulas, evaluated by formulaic."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from tmlekit._base.arrays import Floats
from tmlekit._base.errors import DataError, OptionError, did_you_mean
from tmlekit.data.features import Features, Variable
from tmlekit.data.formula_code import check_code

TOKEN = re.compile(
    r"""
      `(?P<quoted>[^`]*)`
    | '[^']*' | "[^"]*"                                               # text inside a call
    | (?<![\w.]) (?! (?:np|contr)\. | (?:True|False|None)\b )
      (?P<bare>[^\W\d][\w.]*) (?! [\w.] | \s*\( | \s*=(?!=) )         # not a function, nor an argument's name
    | (?<![\w.)]) (?P<dot>\.) (?![\w.])
    """,
    re.VERBOSE,
)
RESPONSE = re.compile(r"\s*(`[^`]*`|[\w.]*)\s*~")


@dataclass(frozen=True)
class FormulaTerms:
    """The terms of a formula, and the indicators of gaps in the covariates that it uses."""

    formula: str
    """As it was written."""
    spec: Any
    """formulaic's record of levels, knots and centres."""
    used: dict[str, Variable]
    """The variables that it uses, by their aliases."""

    @staticmethod
    def columns_in(formula: str, everything: Sequence[str] = ()) -> list[str]:
        """The columns that a formula names.

        Parameters
        ----------
        formula
            Such as ``"age + bs(bmi, df=4)"``.
        everything
            What a dot stands for.
        """
        found: list[str] = []
        for token in TOKEN.finditer(_right_side(formula)):
            found += everything if token["dot"] else [token["quoted"] or token["bare"]]
        return list(dict.fromkeys(filter(None, found)))

    @staticmethod
    def check(formula: str) -> None:
        """Raise unless a formula is one sum of terms, with its intercept, of listed functions. It needs no table.

        Parameters
        ----------
        formula
            The text.
        """
        parsed = _parsed(formula, _with_aliases(formula, [*FormulaTerms.columns_in(formula), "."]))
        if "1" not in map(str, parsed):
            raise OptionError(f"The formula {formula!r} removes the intercept, which is always fitted. Leave it in.")

    @staticmethod
    def of(formula: str, features: Features) -> "FormulaTerms":
        """Fix a formula's levels, knots and centres. Called on any rows' features, the result gives their terms.

        Parameters
        ----------
        formula
            The text.
        features
            The rows that decide them.
        """
        from formulaic import ModelSpec

        names = [str(variable.name) for variable in features.variables]
        for name in FormulaTerms.columns_in(formula):
            if name not in names:
                raise DataError(
                    f"The formula {formula!r} uses {name!r}, which this model does not see. A model sees only what "
                    f"comes before its target; over time, give a formula for each step with `by_step`. "
                    f"{did_you_mean(name, names)}"
                )
        aliased = _with_aliases(formula, names)
        mentioned = set(re.findall(r"\b_v\d+\b", aliased))
        used = {f"_v{i}": variable for i, variable in enumerate(features.variables) if f"_v{i}" in mentioned}
        between = [variable for variable in features.variables if variable.is_post_treatment]
        if between and not any(variable.is_post_treatment for variable in used.values()):
            raise OptionError(
                f"The formula {formula!r} leaves out {between[0].name!r}, so no effect could pass through it. Give two "
                "learners to `by_step`: the first without the columns that follow the treatment, the second with them."
            )
        draft = FormulaTerms(
            formula, ModelSpec.from_spec(_parsed(formula, aliased), output="numpy", na_action="ignore"), used
        )
        whole = draft._evaluate(features)
        terms = replace(draft, spec=whole.model_spec)
        ends = np.array([0, len(features) - 1])
        alone = np.vstack([terms._evaluate(features.take(row)) for row in ends[:, None]])
        if not np.allclose(alone, np.asarray(whole)[ends], rtol=1e-9):
            raise OptionError(
                f"A term of the formula {formula!r} depends on the other rows, so it would change its meaning in "
                "predictions. Use center(), scale() or a fixed number in place of a mean or quantile."
            )
        return terms

    def __call__(self, features: Features) -> Features:
        used = [variable.name for variable in self.used.values()]
        gaps = [features.matrix[:, features.columns_of(v.name)] for v in features.variables if v.gaps_of in used]
        matrix = np.column_stack([self.matrix(features), *gaps])
        return Features(matrix, tuple(map(Variable, range(matrix.shape[1]))), features.rows)

    @property
    def names(self) -> list[str]:
        """Of the terms, with the intercept first."""
        return [self._unaliased(name) for name in self.spec.column_names]

    def matrix(self, features: Features) -> Floats:
        """The terms alone, shape (rows, terms).

        Parameters
        ----------
        features
            The rows.
        """
        return np.asarray(self._evaluate(features), dtype=float)

    def _evaluate(self, features: Features) -> Any:
        from formulaic.errors import FormulaicError
        from formulaic.transforms import stateful_transform

        columns = {alias: _column(variable, features) for alias, variable in self.used.items()}
        frame = pd.DataFrame(columns, index=range(len(features)))
        try:
            with np.errstate(all="ignore"):
                matrix = self.spec.get_model_matrix(frame, context={"bs": stateful_transform(_level_spline)})
        except FormulaicError as error:
            raise OptionError(f"The formula {self.formula!r} failed: {self._unaliased(str(error))}") from error
        if not (finite := np.isfinite(np.asarray(matrix, dtype=float)).all(axis=0)).all():
            term = self._unaliased(matrix.model_spec.column_names[finite.argmin()])
            raise DataError(f"The term {term} is infinite or undefined in some rows. Shift or replace it.")
        return matrix

    def _unaliased(self, text: str) -> str:
        return re.sub(r"\b_v\d+\b", lambda alias: str(self.used[alias[0]].name), text)


def _parsed(formula: str, aliased: str) -> Any:
    """formulaic's terms. Nothing is evaluated that has not passed through here."""
    from formulaic import Formula, SimpleFormula
    from formulaic.errors import FormulaicError

    try:
        parsed = Formula(aliased)
        if not isinstance(parsed, SimpleFormula):
            raise OptionError(f"The formula {formula!r} must be one sum of terms, with at most a name before the ~.")
        for factor in (factor for term in parsed for factor in term.factors):
            if factor.eval_method is factor.EvalMethod.PYTHON:
                check_code(factor.expr, formula)
    except (FormulaicError, SyntaxError) as error:
        raise OptionError(
            f"The formula {formula!r} cannot be read: {str(error).splitlines()[0]} "
            "Put `backticks` around a name with spaces or symbols."
        ) from error
    return parsed


def _right_side(formula: str) -> str:
    return formula[response.end() :] if (response := RESPONSE.match(formula)) else formula


def _with_aliases(formula: str, names: list[str]) -> str:
    """Columns under plain names, so that none is read as code, a number or one of formulaic's functions."""

    def alias(token: re.Match[str]) -> str:
        if token["dot"]:
            return "(" + (" + ".join(f"_v{index}" for index in range(len(names))) or "1") + ")"
        name = token["quoted"] or token["bare"]
        return f"_v{names.index(name)}" if name else token[0]

    return TOKEN.sub(alias, _right_side(formula))


def _column(variable: Variable, features: Features) -> Any:
    """Numbers, and two numbered arms, as floats. Anything else has every level, also those that these rows lack."""
    values = features.values_of(variable)
    if variable.levels is None:
        return values
    codes = values.astype(np.intp)
    if variable.is_treatment and variable.width == 1 and all(isinstance(v, int | float) for v in variable.levels):
        return np.array(variable.levels, dtype=float)[codes]
    return pd.Categorical.from_codes(codes, pd.Index(variable.levels))


def _level_spline(x: Any, *arguments: Any, _state: Any = None, **options: Any) -> Any:
    """``bs``, but level beyond its outer knots, where formulaic would raise: new rows may lie there."""
    from formulaic.transforms import basis_spline

    return basis_spline(x, *arguments, _state=_state, **{"extrapolation": "clip"} | options)
