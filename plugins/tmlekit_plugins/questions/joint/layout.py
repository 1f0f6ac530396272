"""Makes one treatment of several exposures."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product
from math import prod
from typing import Any, Self

import numpy as np
import pandas as pd
import pydantic

import tmlekit as tk

from . import NAME
from .estimands import Interaction, Levels, OwnEffect, label_of

MOST_COMBINATIONS = 100


class Joint(tk.Layout):
    """Several exposures that are set at once. Pass it to ``fit`` as ``treatment``.

    Their combinations, such as "smoking=1, asbestos=0", are the treatment's levels. The default estimands are "ate"
    (each combination against that of the references), "own_effect" and "interaction".

    Examples
    --------
    >>> import tmlekit as tk
    >>> data = {"a": [0, 0, 1, 1] * 25, "b": [0, 1] * 50}
    >>> data["y"] = [a + b + 2 * a * b + row % 5 for row, (a, b) in enumerate(zip(data["a"], data["b"]))]
    >>> result = tk.TMLE().fit(data, outcome="y", treatment=tk.Joint(["a", "b"]), covariates=[])
    >>> round(result["interaction[additive]"].estimate, 2)
    2.0
    """

    columns: tuple[tk.ColumnName, ...] = pydantic.Field(min_length=2)
    """The exposures. Each has a few levels."""
    references: dict[Any, Any] = pydantic.Field(default_factory=dict)
    """By exposure, the level that its others are compared with. By default 0, "no" or the first of ordered levels."""

    def __init__(self, columns: Sequence[tk.Name], **options: Any) -> None:
        super().__init__(**options | {"columns": columns})

    def __hash__(self) -> int:
        return hash(self.columns)

    @pydantic.model_validator(mode="after")
    def _check(self) -> Self:
        for name in self.references.keys() - set(self.columns):
            raise ValueError(f"`references` names {name!r}, which is no exposure")
        return self

    @property
    def column(self) -> tk.Name:
        return " & ".join(map(str, self.columns))

    @property
    def default_estimands(self) -> Mapping[str, Any]:
        return {"ate": "ate", "own_effect": OwnEffect(required=False), "interaction": Interaction(required=False)}

    def arrange(self, roles: tk.Roles, arguments: Mapping[str, Any]) -> tk.Roles:
        if arguments["reference"] is not None:
            raise tk.OptionError("Each exposure has its own reference. Give them to tk.Joint, as `references`.")
        if arguments["treatment_kind"] == "continuous":
            raise tk.OptionError("The exposures of tk.Joint have levels, so leave out `treatment_kind`.")
        return replace(roles, named=(*roles.named, ("an exposure of the treatment", self.columns)))

    def prepare(self, table: tk.Table, roles: tk.Roles) -> tk.Table:
        table.require([name for name in (*self.columns, roles.weights) if name is not None])
        rows = table.rows if roles.weights is None else np.flatnonzero(table.column(roles.weights).values != 0)
        levels, codes = self._read(table, rows)
        labels = [label_of(levels, given) for given in product(*levels.values())]
        counts = np.bincount(codes, minlength=len(labels))
        if not counts[0]:
            raise tk.DataError(
                f"Nobody has the combination {labels[0]!r}, with which the others are compared. Choose other "
                "`references` in tk.Joint."
            )
        if (counts == 1).any():
            raise tk.DataError(
                f"Only one row has the combination {labels[np.argmax(counts == 1)]!r}, too few to estimate its mean. "
                "Merge some levels, or leave that row out."
            )
        combined = np.zeros(len(table.rows), dtype=np.intp)  # a row without weight may have any
        combined[rows] = codes
        return table.with_columns({self.column: pd.Categorical.from_codes(combined, pd.Index(labels), ordered=True)})

    def complete(self, reading: tk.Reading) -> tk.Reading:
        sample = reading.sample
        rows = reading.table.rows if sample.weights is None else np.flatnonzero(sample.weights)
        levels, _ = self._read(reading.table, rows)
        labels = [label_of(levels, given) for given in product(*levels.values())]
        absent = [label for label in labels if label not in (sample.treatment.levels or ())]
        return reading.keeping(NAME, {"levels": levels, "absent": absent})

    def _read(self, table: tk.Table, rows: tk.Indices) -> tuple[Levels, tk.Indices]:
        """Each exposure's levels, and these rows' positions among all combinations."""
        levels, codes = {}, []
        for name in self.columns:
            column = table.column(name, rows)
            column.refuse(
                np.isnan(column.values),
                "a gap",
                "Exposures are not imputed, since a draw of the combination would ignore those that are known. Impute "
                "them elsewhere and combine the fits with tk.pool, or remove the rows.",
            )
            exposure, (positions,) = tk.read_treatment([column], self.references.get(name), None)
            if exposure.levels is None:
                raise tk.DataError(f"The exposure {name!r} has so many values that it is a dose. Group it into levels.")
            if not exposure.has_reference:
                raise tk.DataError(
                    f"The exposure {name!r} has the levels {tk.listing(exposure.levels, most=20)}. Say which one the "
                    f"others are compared with, as in tk.Joint(..., references={{{name!r}: {exposure.levels[0]!r}}})."
                )
            levels[str(name)] = [str(level) for level in exposure.levels]
            codes.append(positions.astype(np.intp))
        shape = [len(own) for own in levels.values()]
        if prod(shape) > MOST_COMBINATIONS:
            raise tk.DataError(
                f"The exposures have {prod(shape):,} combinations, past the limit of {MOST_COMBINATIONS}. Merge some "
                "levels, or make an exposure a covariate."
            )
        return levels, np.ravel_multi_index(codes, shape)

    @staticmethod
    def example_options() -> dict[str, Any]:
        return {"columns": ["a", "b"]}

    def example_analysis(self) -> tuple[Any, dict[str, Any]]:
        table = tk.testing.discrete_table(w=[0, 1], a=[0, 1], b=[0, 1], y=[0, 1])
        return table, {"outcome": "y", "treatment": self, "covariates": ["w"]}
