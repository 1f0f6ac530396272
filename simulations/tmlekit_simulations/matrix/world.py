"""A world: what happens, what is recorded of it, and how the table is analysed. Nothing here calls tmlekit's engine."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any
from zlib import crc32

import numpy as np
import pandas as pd

import tmlekit as tk
from tmlekit_simulations.equations import Columns, Equation

Recorder = Callable[[pd.DataFrame, np.random.Generator], pd.DataFrame]

MOST_SURPLUS = 64  # rows drawn for each that is wanted, where some are never recorded


@dataclass(frozen=True)
class World:
    """Structural equations, and the analysis of the table that they give. Each method returns a changed copy."""

    equations: Mapping[str, Equation]
    """``{column: equation(past, n, rng)}`` in causal order. A name that starts with an underscore is hidden."""
    roles: Mapping[str, Any]
    """The arguments of ``TMLE.fit``. One that complications may add options to is a ``functools.partial``."""
    treatments: tuple[str, ...] = ("a",)
    """The columns of treatment, in order."""
    arms: int | None = 2
    """The number of levels of treatment, coded from 0; None for a dose."""
    recorders: tuple[Recorder, ...] = ()
    """Each ``recorder(table, rng)`` turns what happened into what was written down."""
    in_population: Mapping[str, Equation] = field(default_factory=dict)
    """The equations that differ in the population that the question is about."""
    options: Mapping[str, Any] = field(default_factory=dict)
    """Options of ``tk.TMLE`` that the analysis needs."""

    def with_equations(self, *, before: str | None = None, **equations: Equation) -> World:
        """Replace or add equations.

        Parameters
        ----------
        before
            The column that new ones precede. By default they come last.
        **equations
            By column. One that the world has already keeps its place.
        """
        order = list(self.equations)
        at = len(order) if before is None else order.index(before)
        order[at:at] = [name for name in equations if name not in order]
        merged = {**self.equations, **equations}
        return replace(self, equations={name: merged[name] for name in order})

    def with_baseline(self, **equations: Equation) -> World:
        """Add columns that are drawn before the prognosis, and so before any treatment.

        Parameters
        ----------
        **equations
            By column. Those that are not hidden join the covariates.
        """
        seen = [name for name in equations if not name.startswith("_")]
        world = self.with_equations(before="_prognosis", **equations)
        return world.with_roles(covariates=[*self.roles["covariates"], *seen])

    def adding(self, **terms: Callable[[Columns], Any]) -> World:
        """Add a term to each of some equations.

        Parameters
        ----------
        **terms
            By column, such as ``_prognosis`` or ``_effect``: a function of the earlier columns.
        """
        sums = {name: partial(_sum, self.equations[name], term) for name, term in terms.items()}
        return replace(self, equations={**self.equations, **sums})

    def with_roles(self, **roles: Any) -> World:
        """Change the arguments of ``fit``.

        Parameters
        ----------
        **roles
            Any of them. None leaves one out.
        """
        return replace(self, roles={name: role for name, role in {**self.roles, **roles}.items() if role is not None})

    def with_options(self, **options: Any) -> World:
        """Change the estimator.

        Parameters
        ----------
        **options
            Any of ``tk.TMLE``.
        """
        return replace(self, options={**self.options, **options})

    def recording(self, recorder: Recorder) -> World:
        """Add a last step to how the table is written down. It changes no truth.

        Parameters
        ----------
        recorder
            ``recorder(table, rng)`` gives a table, and sees the hidden columns too.
        """
        return replace(self, recorders=(*self.recorders, recorder))

    def sample(self, n: int, rng: np.random.Generator) -> pd.DataFrame:
        """Draw the table that an analyst would have.

        Parameters
        ----------
        n
            The number of rows.
        rng
            The only source of randomness.
        """
        drawn = n
        while drawn <= MOST_SURPLUS * n:
            table = pd.DataFrame(People(self, drawn, int(rng.integers(2**63))).natural)
            for recorder in self.recorders:
                table = recorder(table, rng)
            if len(table) >= n:
                return table[[name for name in table if not str(name).startswith("_")]].head(n).reset_index(drop=True)
            drawn *= 2
        raise tk.OptionError(f"The world records fewer than one row in {MOST_SURPLUS}.")


def _sum(equation: Equation, term: Callable[[Columns], Any], past: Columns, n: int, rng: np.random.Generator) -> Any:
    return equation(past, n, rng) + term(past)


@dataclass(frozen=True, eq=False)
class People:
    """Rows of a world, to whom anything can be done. Each column has its own random numbers, whatever is done."""

    world: World
    """Their world."""
    size: int
    """How many they are."""
    seed: int = 0
    """Another seed draws other people."""

    @cached_property
    def natural(self) -> Columns:
        """Every column, hidden or not, with no intervention and nothing missing."""
        return self._completed({}, {})

    def under(self, **interventions: Any) -> Columns:
        """Every column after an intervention.

        Parameters
        ----------
        **interventions
            By column: a value, a value for each row, or an equation whose ``past`` holds the column's natural value.
        """
        order = list(self.world.equations)
        unchanged = order[: min(map(order.index, interventions))]
        return self._completed({name: self.natural[name] for name in unchanged}, interventions)

    def given(self, level: Any) -> Columns:
        """Every column when every treatment is set alike.

        Parameters
        ----------
        level
            An intervention, as in ``under``.
        """
        return self.under(**dict.fromkeys(self.world.treatments, level))

    def _completed(self, columns: Columns, interventions: Mapping[str, Any]) -> Columns:
        for name, equation in self.world.equations.items():
            if name in columns:
                continue
            rng = np.random.default_rng([self.seed, crc32(name.encode())])
            columns[name] = np.broadcast_to(equation(columns, self.size, rng), self.size)
            if name in interventions:
                given = interventions[name]
                columns[name] = np.broadcast_to(given(columns, self.size, rng) if callable(given) else given, self.size)
        return columns
