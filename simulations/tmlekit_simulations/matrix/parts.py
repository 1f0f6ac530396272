"""The two kinds of part that cells are composed from, and where they are found."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

import tmlekit as tk
from tmlekit_simulations.matrix.world import People, World


def _fit(estimator: tk.TMLE, table: pd.DataFrame, arguments: Mapping[str, Any]) -> Any:
    return estimator.fit(table, **arguments)


def _itself(fitted: Any) -> Any:
    return fitted


@dataclass(frozen=True)
class Question:
    """Something to estimate, the world in which it is asked, and how to find its true value there."""

    world: World
    """Its roles hold the ``estimands``, and its options any ``method``."""
    truth: Callable[[People], Mapping[str, float]]
    """The true value under each label of the result, from interventions on many people."""
    needs: Sequence[str] = ()
    """The registered estimands and methods that it names. If one is not installed, the question is left out."""
    without: Sequence[str] = ()
    """The complications that make no sense for it."""
    in_pairs: bool = False
    """Whether each pair of complications is tried on it. One question of each layout is enough."""
    has_intervals: bool = True
    """Whether the intervals that ``read`` gives are its own, and so can be judged."""
    is_cautious: bool = False
    """Whether its intervals are meant to be wider than they need be."""
    fit: Callable[[tk.TMLE, pd.DataFrame, Mapping[str, Any]], Any] = _fit
    """``fit(estimator, table, arguments)``, if that is not ``TMLE.fit``."""
    read: Callable[[Any], Any] = _itself
    """From what ``fit`` gave to something that gives an ``estimate`` and a ``ci`` for each label."""
    truth_of: Callable[[pd.DataFrame, Any], Mapping[str, float]] | None = None
    """``truth_of(table, fitted)`` gives the truths that depend on what was learned from the table."""


@dataclass(frozen=True)
class Complication:
    """Something about a table that an analysis must allow for."""

    apply: Callable[[World], World | None]
    """The world with the complication, and the analysis that allows for it; None if it does not apply."""
    ignore: Callable[[World], World]
    """That world, analysed by somebody who ignores it."""
    shown_by: str = "ate"
    """The question on which ignoring it must go wrong."""
    harms_intervals: bool = False
    """Whether ignoring it spoils the interval, and not the estimate."""
    is_design: bool = False
    """Whether it is part of how rows were sampled, so that the interval of every question is tried under it."""


def installed() -> tuple[dict[str, Question], dict[str, Complication]]:
    """Every registered part that can run here, by name."""
    registry = tk.get_registry()
    components = {entry.name for entry in [*registry.entries("estimand"), *registry.entries("method")]}
    questions: dict[str, Question] = {}
    complications: dict[str, Complication] = {}
    for entry in registry.entries("matrix_part"):
        name = entry.qualified_name if entry.name in questions | complications else entry.name
        try:
            part = entry.factory()
        except ModuleNotFoundError:
            continue
        except AttributeError as error:
            if error.obj is tk:  # the plugin that brings this name is absent
                continue
            raise
        if isinstance(part, Complication):
            complications[name] = part
        elif not isinstance(part, Question):
            raise tk.PluginError(f"The matrix part {entry.qualified_name} must be a Question or a Complication.")
        elif components.issuperset(part.needs):
            questions[name] = part
    return questions, complications
