"""A scenario: a way to draw tables, the question to ask of them, and its true answer."""

from __future__ import annotations

import hashlib
import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from itertools import product
from typing import Annotated, Any, Literal, Self

import numpy as np
import pandas as pd
import pydantic

import tmlekit as tk

Model = Literal["outcome", "propensity"]
Specification = Literal["right", "wrong"]
Sizes = Annotated[tuple[pydantic.PositiveInt, ...], pydantic.Field(min_length=1)]


class Scenario(tk.Options):
    """A data-generating process with a known truth."""

    name: str = pydantic.Field(min_length=1)
    sample: Callable[[int, np.random.Generator], Any]
    """``sample(n, rng)`` gives a data frame or a dict of arrays, and takes all its randomness from ``rng``."""
    truth: dict[str, float] = pydantic.Field(min_length=1)
    """The true value under each label that a result would have."""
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

    @cached_property
    def analysis(self) -> tk.Analysis:
        return tk.Analysis(**{"estimands": list(dict.fromkeys(map(family, self.truth))), **self.roles})

    @cached_property
    def labels(self) -> tuple[str, ...]:
        """The labels of ``truth`` that the analysis estimates."""
        return tuple(label for label in self.truth if self._key(label) in self.analysis.labelled_estimands)

    @pydantic.model_validator(mode="after")
    def _check(self) -> Self:
        for key in self.analysis.labelled_estimands.keys() - set(map(self._key, self.labels)):
            raise ValueError(f"`truth` has no value for the estimand {key!r}")
        for label in self.labels:
            if self.is_ratio(label) and self.truth[label] <= 0:
                raise ValueError(f"the truth of {label!r} must be the ratio itself, not its logarithm")
        if self.models is not None and [len(versions) for versions in self.models.values()] != [2, 2]:
            raise ValueError('`models` needs "outcome" and "propensity", each with "right" and "wrong" columns')
        return self

    def is_ratio(self, label: str) -> bool:
        """Whether this estimand is judged on the log scale."""
        estimand = self.analysis.labelled_estimands[self._key(label)]
        while isinstance(estimand, tk.Subgroups):
            estimand = estimand.estimand
        return estimand in ("rr", "or") or isinstance(estimand, tk.Ratio | tk.OddsRatio)

    def only(self, labels: Sequence[str]) -> Self:
        """The same scenario and draws, asking for these estimands alone."""
        for label in labels:
            if label not in self.truth and label not in map(family, self.truth):
                hint = tk.did_you_mean(label, self.truth)
                raise tk.OptionError(f"The scenario {self.name!r} has no truth for {label!r}. {hint}")
        truth = {label: value for label, value in self.truth.items() if label in labels or family(label) in labels}
        estimands = {key: self.analysis.labelled_estimands.get(key, key) for key in map(self._key, truth)}
        return self.replace(truth=truth, roles={**self.roles, "estimands": estimands})

    def draw(self, size: int, replicate: int = 0, seed: int = 0) -> pd.DataFrame:
        """The table that a study with this seed analyses in this replicate."""
        return as_frame(self.sample(size, self.generator(seed, size, replicate)))

    def generator(self, seed: int, size: int, replicate: int, stream: int = 0) -> np.random.Generator:
        """Stream 0 draws the table, and stream 1 is for estimators."""
        return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(self._number, size, replicate, stream)))

    @cached_property
    def _number(self) -> int:
        return int.from_bytes(hashlib.sha256(self.name.encode()).digest()[:8])

    def _key(self, label: str) -> str:
        return label if label in self.analysis.labelled_estimands else family(label)


def family(label: str) -> str:
    """The estimand that a label such as "ate[b vs a]" came from."""
    return label.partition("[")[0]


def as_frame(table: Any) -> pd.DataFrame:
    """A pandas copy of a drawn table."""
    if isinstance(table, pd.DataFrame):
        return table.copy()
    return pd.DataFrame(table) if isinstance(table, Mapping) else pd.DataFrame(table.to_pandas())


def get_scenario(spec: Any) -> Scenario:
    """The scenario that a name or a ``{"name": ..., **parameters}`` dict stands for. ``sizes`` may be among them."""
    if isinstance(spec, Mapping):
        parameters = {key: value for key, value in spec.items() if key not in ("name", "sizes")}
        made = _checked(tk.resolve("scenario", {key: value for key, value in spec.items() if key != "sizes"}))
        return _labelled(made, parameters).replace(sizes=spec.get("sizes", made.sizes))
    return _checked(tk.resolve("scenario", spec))


def grid(scenario: str | Callable[..., Scenario], /, **values: Sequence[Any]) -> list[Scenario]:
    """A scenario for each combination of parameters, from a registered name or a function that makes one."""
    for name, options in values.items():
        if isinstance(options, str) or not np.iterable(options) or not len(options):
            raise tk.OptionError(f"A grid needs a list of values for {name!r}, but got {options!r}.")
    points = [dict(zip(values, point, strict=True)) for point in product(*values.values())]
    if isinstance(scenario, str):
        return [get_scenario({"name": scenario, **point}) for point in points]
    try:
        inspect.signature(scenario).bind(**points[0])
    except TypeError as error:
        raise tk.OptionError(f"The function that makes the scenario cannot take {list(values)}: {error}.") from None
    return [_labelled(_checked(scenario(**point)), point) for point in points]


def _checked(scenario: object) -> Scenario:
    if not isinstance(scenario, Scenario):
        raise tk.OptionError(f"{scenario!r} is not a scenario. Give a registered name or a Scenario.")
    return scenario


def _labelled(scenario: Scenario, parameters: Mapping[str, Any]) -> Scenario:
    if not parameters:
        return scenario
    # The name seeds the draws, so it must not depend on the order of the parameters, or on 1 against 1.0.
    shown = ", ".join(f"{key}={str(value).removesuffix('.0')}" for key, value in sorted(parameters.items()))
    return scenario.replace(name=f"{scenario.name}({shown})", parameters={**scenario.parameters, **parameters})
