"""A scenario: a way to draw tables, the question to ask of them, and its true answer."""

from __future__ import annotations

import hashlib
import inspect
import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, partial
from itertools import product
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, cast

import numpy as np
import pandas as pd
import pydantic

import tmlekit as tk
from tmlekit_simulations.configuration import Plain

Model = Literal["outcome", "propensity"]
Specification = Literal["right", "wrong"]
Sizes = Annotated[tuple[pydantic.PositiveInt, ...], pydantic.Field(min_length=1)]

PLANNING_ROWS = 1000


class Scenario(tk.Options):
    """A data-generating process with a known truth."""

    name: str = pydantic.Field(min_length=1)
    """What tables and figures call it."""
    sample: Callable[[int, np.random.Generator], Any]
    """``sample(n, rng)`` gives a data frame or a dict of arrays, and takes all its randomness from ``rng``."""
    truth: dict[str, float] = pydantic.Field(min_length=1)
    """The true value under each label that a result would have."""
    truth_of: Callable[[pd.DataFrame, Any], Mapping[str, float]] | None = None
    """For a truth that differs by replicate, as a learned rule's value does: ``truth_of(table, answer)`` gives it by
    label, from the drawn table and what the estimator returned. It takes the place of ``truth`` in that replicate."""
    roles: dict[str, Any]
    """The arguments of ``TMLE.fit``. Without ``estimands``, the labels of ``truth`` name them."""
    models: dict[Model, dict[Specification, tuple[Any, ...]]] | None = None
    """The columns on which a GLM is right or wrong. The propensity's also serve for staying observed."""
    saturated: bool = False
    """The right outcome GLM has every interaction of its columns and the treatment, which are all discrete."""
    sizes: Sizes | None = None
    """Sample sizes that replace the study's for this scenario."""
    truth_mcse: dict[str, pydantic.NonNegativeFloat] = pydantic.Field(default_factory=dict)
    """The Monte Carlo error of each truth that was found by simulation."""
    parameters: dict[str, Any] = pydantic.Field(default_factory=dict)
    """Values that tell the scenarios of a grid apart. Each becomes a column of the performance table."""
    stream: str | None = None
    """Scenarios with the same stream are handed the same random numbers. By default it is the scenario's name."""

    if TYPE_CHECKING:  # what it accepts, which is wider than what it keeps

        def __init__(
            self,
            *,
            name: str,
            sample: Callable[[int, np.random.Generator], Any],
            truth: Mapping[str, float],
            truth_of: Callable[[pd.DataFrame, Any], Mapping[str, float]] | None = None,
            roles: Mapping[str, Any],
            models: Mapping[str, Mapping[str, Sequence[Any]]] | None = None,
            saturated: bool = False,
            sizes: Sequence[int] | None = None,
            truth_mcse: Mapping[str, float] = ...,
            parameters: Mapping[str, Any] = ...,
            stream: str | None = None,
        ) -> None: ...

    def __repr__(self) -> str:
        return f"Scenario({self.name!r}, estimands={list(self.labels)})"

    __str__ = __repr__

    @cached_property
    def analysis(self) -> tk.Analysis:
        """The roles and estimands, as the arguments of a fit. Of several ``outcomes``, the first one's."""
        if self._by_outcome:
            return next(iter(self._by_outcome.values())).analysis
        return tk.Analysis(**{"estimands": list(dict.fromkeys(map(family, self.truth))), **self.roles})

    @cached_property
    def labels(self) -> tuple[str, ...]:
        """The labels of ``truth`` that the analysis estimates."""
        if self._by_outcome:
            return tuple(f"{name}: {label}" for name, own in self._by_outcome.items() for label in own.labels)
        return tuple(label for label in self.truth if self._key(label) in self.analysis.labelled_estimands)

    @cached_property
    def _by_outcome(self) -> dict[str, Scenario]:
        """If there are several outcomes, the scenario of each alone."""
        scenarios = {}
        for name, analysis in outcome_analyses(self.roles).items():
            start = f"{name}: "
            truth = {label.removeprefix(start): value for label, value in self.truth.items() if label.startswith(start)}
            roles = {role: getattr(analysis, role) for role in analysis.model_fields_set}
            with tk.concerning(name):
                scenarios[name] = self.replace(truth=truth, roles=roles)
        return scenarios

    @pydantic.model_validator(mode="after")
    def _check(self) -> Self:
        if self._by_outcome:
            return self
        for key in self.analysis.labelled_estimands.keys() - set(map(self._key, self.labels)):
            raise ValueError(f"`truth` has no value for the estimand {key!r}")
        for label in self.labels:
            if self.truth[label] <= 0 and self.is_ratio(label):
                raise ValueError(f"the truth of {label!r} must be the ratio itself, not its logarithm")
        if self.models is not None and [len(versions) for versions in self.models.values()] != [2, 2]:
            raise ValueError('`models` needs "outcome" and "propensity", each with "right" and "wrong" columns')
        return self

    def is_ratio(self, label: str) -> bool:
        """Whether this estimand is judged on the log scale.

        Parameters
        ----------
        label
            One of ``labels``.

        Returns
        -------
        bool
            True if its formula is a ratio of means or of odds, whatever the estimand is called.
        """
        return self._log_scale.get(label, False)

    @cached_property
    def _log_scale(self) -> dict[str, bool]:
        """By label, the scale that each estimand gives itself when it is planned, as in a fit."""
        if self._by_outcome:
            each = self._by_outcome.items()
            return {f"{name}: {label}": own.is_ratio(label) for name, own in each for label in own.labels}
        scales = {}
        for key, estimand in self.analysis.labelled_estimands.items():
            planned = {each.label: each.formula.log_scale for each in self._planned({key: estimand}) if each.requested}
            for label in self.labels:
                if self._key(label) == key:
                    scales[label] = planned.get(label, bool(planned) and all(planned.values()))
        return scales

    def _planned(self, estimands: Mapping[str, Any]) -> Sequence[Any]:
        """The quantities of a plan; none if only the user's own estimators know these estimands."""
        with warnings.catch_warnings(action="ignore"):
            for size in (PLANNING_ROWS, *(self.sizes or ())):
                # If the draw is at fault, the replicates will say so.
                with suppress(Exception):
                    return tk.plan_analysis(self.draw(size), self.analysis.replace(estimands=estimands))[1].quantities
            # A study of other estimators may have tables that tmlekit cannot read.
            with suppress(tk.TmlekitError):
                plain_roles = tk.Analysis(outcome="y", treatment="a", covariates=[], estimands=estimands)
                return tk.plan_analysis({"a": [0, 1] * 4, "y": [0, 0, 1, 1] * 2}, plain_roles)[1].quantities
        return ()

    def only(self, labels: Sequence[str]) -> Self:
        """The same scenario and draws, asking for these estimands alone.

        Parameters
        ----------
        labels
            Labels of ``truth``. One such as "ate" also stands for "ate[b vs a]".

        Returns
        -------
        Scenario
            A copy.
        """
        for label in labels:
            if label not in self.truth and label not in map(family, self.truth):
                hint = tk.did_you_mean(label, self.truth)
                raise tk.OptionError(f"The scenario {self.name!r} has no truth for {label!r}. {hint}")
        truth = {label: value for label, value in self.truth.items() if label in labels or family(label) in labels}
        if self._by_outcome:
            if truth.keys() != self.truth.keys():
                raise tk.OptionError(f"The outcomes of {self.name!r} are fitted together. Change its `roles` instead.")
            return self
        estimands = {key: self.analysis.labelled_estimands.get(key, key) for key in map(self._key, truth)}
        return self.replace(truth=truth, roles={**self.roles, "estimands": estimands})

    def draw(self, size: int, replicate: int = 0, seed: int = 0) -> pd.DataFrame:
        """The table that a study with this seed analyses in this replicate.

        Parameters
        ----------
        size
            The number of rows.
        replicate
            The replicate's index, from 0.
        seed
            The study's seed.

        Returns
        -------
        pandas.DataFrame
            The drawn table.
        """
        return as_frame(self.sample(size, self.generator(seed, size, replicate)))

    def generator(self, seed: int, size: int, replicate: int, stream: int = 0) -> np.random.Generator:
        """The random numbers of one replicate.

        Parameters
        ----------
        seed, size, replicate
            As in ``draw``.
        stream
            0 draws the table, and 1 is for estimators.

        Returns
        -------
        numpy.random.Generator
            A new generator, the same in every process.
        """
        return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(self._number, size, replicate, stream)))

    @cached_property
    def _number(self) -> int:
        return int.from_bytes(hashlib.sha256((self.stream or self.name).encode()).digest()[:8])

    def _key(self, label: str) -> str:
        return label if label in self.analysis.labelled_estimands else family(label)


def outcome_analyses(roles: Mapping[str, Any]) -> dict[str, tk.Analysis]:
    """The analysis of each of several ``outcomes``, by its label; none if the roles have one ``outcome``."""
    if "outcomes" not in roles:
        return {}
    others = dict(roles)
    outcomes, controls = others.pop("outcomes"), others.pop("negative_controls", None)
    return dict(tk.get_registry().exported("outcome_analyses")(outcomes, controls, others)[0])


def family(label: str) -> str:
    """The estimand that a label such as "ate[b vs a]" came from."""
    return label.partition("[")[0]


def as_frame(table: Any) -> pd.DataFrame:
    """A pandas copy of a drawn table."""
    if isinstance(table, pd.DataFrame):
        return table.copy()
    return pd.DataFrame(table) if isinstance(table, Mapping) else pd.DataFrame(table.to_pandas())


def get_scenario(spec: Any) -> Scenario:
    """Look up a built-in scenario, or one from a plugin.

    Parameters
    ----------
    spec
        A registered name, a ``{"name": ..., **parameters}`` dict that may also have ``sizes``, or a scenario.

    Returns
    -------
    Scenario
        The scenario, with any parameters in its name.
    """
    if isinstance(spec, Mapping):
        parameters = {key: plain(value) for key, value in spec.items() if key not in ("name", "sizes")}
        return _labelled(_registered(**spec), parameters)
    return _checked(tk.resolve("scenario", spec))


def _registered(**spec: Any) -> Scenario:
    made = _checked(tk.resolve("scenario", {key: value for key, value in spec.items() if key != "sizes"}))
    return made.replace(sizes=spec.get("sizes", made.sizes))


def grid(scenario: str | Callable[..., Scenario], /, **values: Sequence[Any]) -> list[Scenario]:
    """A scenario for each combination of parameters.

    Parameters
    ----------
    scenario
        A registered name, or a function that takes the parameters and makes a scenario.
    **values
        A list of values for each parameter. A function among them goes by its name.

    Returns
    -------
    list of Scenario
        Each has its parameters in its name, and as columns of the results.
    """
    for name, options in values.items():
        if isinstance(options, str) or not np.iterable(options) or not len(options):
            raise tk.OptionError(f"A grid needs a list of values for {name!r}, but got {options!r}.")
    points = [dict(zip(values, point, strict=True)) for point in product(*values.values())]
    labels = [dict(zip(values, point, strict=True)) for point in product(*map(_distinct, values.values()))]
    if isinstance(scenario, str):
        scenario = partial(_registered, name=scenario)
        for label in labels:
            label.pop("sizes", None)
    try:
        inspect.signature(scenario).bind(**points[0])
    except TypeError as error:
        raise tk.OptionError(f"The function that makes the scenario cannot take {list(values)}: {error}.") from None
    return [_labelled(_checked(scenario(**point)), label) for point, label in zip(points, labels, strict=True)]


def plain(value: Any) -> Plain:
    """A parameter as a number or as text that is the same in every process, and so holds no memory address."""
    if isinstance(value, np.number | np.bool_):
        return plain(value.item() if type(value.item()) in (bool, int) else float(str(value)))
    if value is None or type(value) in (bool, int, float, str):
        return cast(Plain, value)
    if callable(value) and isinstance(name := getattr(value, "__name__", None), str):
        return name.strip("<>")
    if isinstance(value, set | frozenset):
        return "{" + ", ".join(sorted(str(plain(item)) for item in value)) + "}"
    return re.sub(r" at 0x[0-9A-Fa-f]+", "", str(value))


def _distinct(options: Sequence[Any]) -> list[Plain]:
    """Objects that look alike, as lambdas do, are numbered."""
    labels = [plain(option) for option in options]
    return [
        f"{label} {position}" if labels.count(label) > 1 and not np.isscalar(option) else label
        for position, (label, option) in enumerate(zip(labels, options, strict=True), start=1)
    ]


def _checked(scenario: object) -> Scenario:
    if not isinstance(scenario, Scenario):
        raise tk.OptionError(f"{scenario!r} is not a scenario. Give a registered name or a Scenario.")
    return scenario


def _labelled(scenario: Scenario, parameters: Mapping[str, Plain]) -> Scenario:
    if not parameters:
        return scenario
    # The name seeds the draws, so it must not depend on the order of the parameters, or on 1 against 1.0.
    shown = ", ".join(f"{key}={str(value).removesuffix('.0')}" for key, value in sorted(parameters.items()))
    return scenario.replace(name=f"{scenario.name}({shown})", parameters={**scenario.parameters, **parameters})
