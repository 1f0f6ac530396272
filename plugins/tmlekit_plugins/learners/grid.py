"""One learner under several settings, as candidates of a stack."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import product
from math import prod
from typing import Annotated, Any, Self

import pydantic

import tmlekit as tk
from tmlekit_plugins.learners.stack import SuperLearner
from tmlekit_plugins.learners.wrappers import SharingWrapper

MOST_CANDIDATES = 200


class GridPoint(SharingWrapper):
    label: str


class Grid(tk.Options):
    """A candidate for each combination of options. In a library they join the others; alone, they form a stack."""

    learner: Any
    """A name, an option dict, a built-in learner or a scikit-learn estimator."""
    options: dict[str, Annotated[tuple[Any, ...], pydantic.Field(min_length=1)]] = pydantic.Field(min_length=1)
    """The values to try for each option."""

    @staticmethod
    def example_options() -> dict[str, Any]:
        return {"learner": "glm", "options": {"interactions": ["none", "treatment"]}}

    @cached_property
    def candidates(self) -> list[GridPoint]:
        points = []
        for values in product(*self.options.values()):
            options = dict(zip(self.options, values, strict=True))
            point = GridPoint(learner=self._with(options), label="")
            settings = ", ".join(f"{option}={value!r}" for option, value in options.items())
            points.append(point.replace(label=f"{tk.name_of(point.learner)}({settings})"))
        return points

    @pydantic.model_validator(mode="after")
    def _check(self) -> Self:
        if (count := prod(map(len, self.options.values()))) > MOST_CANDIDATES:
            raise ValueError(f"it has {count:,} combinations, past the limit of {MOST_CANDIDATES}")
        _ = self.candidates
        return self

    def _with(self, options: dict[str, Any]) -> Any:
        if isinstance(self.learner, str | Mapping):
            return {**({"name": self.learner} if isinstance(self.learner, str) else self.learner), **options}
        if isinstance(self.learner, tk.Options):
            return self.learner.replace(**options)
        if not hasattr(self.learner, "set_params"):
            raise ValueError(f"the options of {self.learner!r} cannot be changed; register it, and pass its name")
        from sklearn.base import clone

        return clone(self.learner).set_params(**options)

    @property
    def supports(self) -> tk.Supports:
        return tk.Supports.of(*self.candidates)

    def fit(self, task: tk.Task) -> tk.Predictor:
        return SuperLearner(library=(self,)).fit(task)

    def fit_folds(self, folded: tk.FoldedTask) -> Sequence[tk.Predictor]:
        return SuperLearner(library=(self,)).fit_folds(folded)
