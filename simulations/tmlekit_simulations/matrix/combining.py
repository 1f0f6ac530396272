"""A cell: one question, in its world with none, one or two complications."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

import tmlekit as tk
from tmlekit_simulations.matrix.parts import Complication, Question, installed
from tmlekit_simulations.matrix.world import People, World

POPULATION, FEW = 500_000, 1_000


@dataclass(frozen=True, eq=False, repr=False)
class Cell:
    """One question on one kind of table. ``cell`` and ``cells`` make it."""

    question: str
    """The question's name."""
    complications: tuple[str, ...]
    """The complications' names."""
    asked: Question
    """The question itself."""
    world: World
    """Its world, with the complications."""

    @property
    def name(self) -> str:
        """Such as "ate + weights + clusters"."""
        return " + ".join([self.question, *self.complications])

    def __repr__(self) -> str:
        return f"<Cell: {self.name}>"

    @property
    def arguments(self) -> dict[str, Any]:
        """The arguments of ``fit`` after the table."""
        roles = {name: role() if isinstance(role, partial) else role for name, role in self.world.roles.items()}
        return {"checks": False, **roles}

    @cached_property
    def labels(self) -> list[str]:
        """The labels of the result that are judged."""
        return list(self.truth(FEW))

    def truth(self, people: int = POPULATION) -> dict[str, float]:
        """Find the true value under each label, by intervening on many people.

        Parameters
        ----------
        people
            How many.
        """
        population = replace(self.world, equations={**self.world.equations, **self.world.in_population})
        with np.errstate(all="ignore"):  # a few people may have no event
            return {label: float(value) for label, value in self.asked.truth(People(population, people)).items()}

    def table(self, size: int, seed: int = 0) -> pd.DataFrame:
        """Draw a table.

        Parameters
        ----------
        size
            The number of rows.
        seed
            Another seed draws another table.
        """
        return self.world.sample(size, np.random.default_rng(seed))

    def fit(self, table: pd.DataFrame, **options: Any) -> Any:
        """Analyse a table, and give the ``tk.Result``, or whatever the question's own ``fit`` gives.

        Parameters
        ----------
        table
            From ``table``.
        **options
            Options of ``tk.TMLE``, such as its learners.
        """
        quiet: dict[str, Any] = {"n_jobs": 1, "progress": False, "compare_assumptions": False}
        return self.asked.fit(tk.TMLE(**{**quiet, **self.world.options, **options}), table, self.arguments)

    def estimates(self, fitted: Any) -> dict[str, tuple[float, float, float]]:
        """Under each label that is judged, the estimate and the two ends of its interval.

        Parameters
        ----------
        fitted
            From ``fit``.
        """
        found = self.asked.read(fitted)
        return {label: (found[label].estimate, found[label].ci[0], found[label].ci[1]) for label in self.labels}


def cell(question: str, *complications: str) -> Cell:
    """One cell, which may have any number of complications.

    Parameters
    ----------
    question
        A registered question.
    *complications
        Registered complications.
    """
    questions, known = installed()
    _require([question], questions, "question")
    _require(complications, known, "complication")
    found = combined(question, questions[question], {name: known[name] for name in known if name in complications})
    if found is None:
        raise tk.OptionError(f"The question {question!r} cannot have {' and '.join(complications)}.")
    return found


def cells(
    questions: Collection[str] | None = None, complications: Collection[str] | None = None, *, pairs: bool = True
) -> list[Cell]:
    """The cells of the matrix: each question alone and with each complication, and a few with each pair.

    Parameters
    ----------
    questions
        Only these questions; by default all.
    complications
        Only the cells that have one of these; by default all.
    pairs
        Whether to include the pairs of complications.
    """
    asked, known = installed()
    _require(questions or (), asked, "question")
    _require(complications or (), known, "complication")
    found = []
    for name, question in asked.items():
        if questions and name not in questions:
            continue
        for count in range(3 if pairs and question.in_pairs else 2):
            for chosen in combinations(known, count):
                if not complications or set(chosen) & set(complications):
                    found.append(combined(name, question, {each: known[each] for each in chosen}))
    return [each for each in found if each is not None]


def combined(name: str, question: Question, complications: Mapping[str, Complication]) -> Cell | None:
    """None if a complication does not apply."""
    world = question.world
    for complication_name, complication in complications.items():
        if complication_name in question.without or (complicated := complication.apply(world)) is None:
            return None
        world = complicated
    return Cell(name, tuple(complications), question, world)


def _require(names: Sequence[str] | Collection[str], known: Mapping[str, Any], kind: str) -> None:
    for name in names:
        if name not in known:
            raise tk.OptionError(f"The matrix has no {kind} named {name!r}. {tk.did_you_mean(name, list(known))}")
