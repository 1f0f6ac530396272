"""An outcome on an ordered scale, and the estimands that need only its order."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Annotated, Any

import numpy as np
import pydantic

import tmlekit as tk

from . import NAME
from .thresholds import MOST_VALUES, Curve, outcome_curve


class Ordinal(tk.Layout):
    """An outcome whose levels have an order. An ordered categorical of over two levels is read as one by itself.

    Examples
    --------
    >>> import tmlekit as tk
    >>> data = {"a": [0, 1] * 60, "pain": ["none", "mild", "mild", "severe", "severe", "severe"] * 20}
    >>> pain = tk.Ordinal("pain", ["none", "mild", "severe"])
    >>> round(tk.TMLE().fit(data, outcome=pain, treatment="a", covariates=[])["win_probability"].estimate, 3)
    0.722
    """

    outcome: tk.ColumnName
    """The column."""
    levels: tuple[Annotated[Any, tk.Refers("level", of="outcome")], ...] = pydantic.Field(min_length=2)
    """The levels of an ordinal outcome, from the lowest to the highest. The higher of two outcomes wins."""

    def __init__(self, outcome: tk.Name, levels: Sequence[Any], **options: Any) -> None:
        super().__init__(**options | {"outcome": outcome, "levels": levels})

    @pydantic.field_validator("levels")
    @classmethod
    def _each_once(cls, levels: tuple[Any, ...]) -> tuple[Any, ...]:
        if len(set(map(str, levels))) < len(levels):
            raise ValueError("each level must be given once")
        return levels

    @property
    def column(self) -> tk.Name:
        return self.outcome

    @property
    def default_estimands(self) -> Mapping[str, Any]:
        names = ["win_probability", "win_ratio"]
        if self._are_numbers:
            names.append("ate")
        if len(self.levels) <= MOST_VALUES:
            names.append("distribution")
        return {name: name for name in names}

    @property
    def _are_numbers(self) -> bool:
        are_numbers = all(isinstance(level, int | float | np.number) for level in self.levels)
        return are_numbers and all(lower < higher for lower, higher in pairwise(self.levels))

    @property
    def _scores(self) -> list[float]:
        return [float(score) for score in (self.levels if self._are_numbers else range(len(self.levels)))]

    def arrange(self, roles: tk.Roles, arguments: Mapping[str, Any]) -> tk.Roles:
        for name in ("event", "outcome_kind", "outcome_bounds"):
            if arguments[name] is not None:
                raise tk.OptionError(f"The levels of an ordinal outcome say all about it, so leave out `{name}`.")
        return roles

    def prepare(self, table: tk.Table, roles: tk.Roles) -> tk.Table:
        table.require([self.outcome])
        column = table.column(self.outcome, verbatim=isinstance(self.levels[0], str))
        known = ~np.isnan(column.values)
        found, positions = np.unique(column.values[known], return_inverse=True)
        labels = found.tolist() if column.labels is None else [column.labels[int(code)] for code in found]
        score_of = dict(zip(self.levels, self._scores, strict=True))
        if unknown := [label for label in labels if label not in score_of]:
            raise tk.DataError(
                f"The outcome {self.outcome!r} has {tk.listing(unknown)}, which `levels` does not list. Give every "
                "level its place, or make these missing."
            )
        scores = np.full(len(known), np.nan)
        scores[known] = np.array([score_of[label] for label in labels])[positions]
        return table.with_columns({self.outcome: scores})

    def follow(self, table: tk.Table, roles: tk.Roles, usual: Callable[[], tk.Course]) -> tk.Course:
        course = usual()
        return replace(course, outcome=replace(course.outcome, called="ordinal"))

    def complete(self, reading: tk.Reading) -> tk.Reading:
        levels = [str(level) for level in self.levels]
        return reading.keeping(NAME, {"levels": levels, "scores": self._scores, "are_numbers": self._are_numbers})

    def review(self, sample: tk.Sample, plan: tk.Plan) -> tk.Plan:
        if not self._are_numbers and any(not plan.endpoints[key.endpoint].measure for key in plan.means):
            raise tk.OptionError(
                f"The levels of {self.outcome!r} have an order but no mean. Use 'win_probability', 'win_ratio' or "
                "'distribution'; or, for a mean, give each level a number."
            )
        return plan

    @staticmethod
    def example_options() -> dict[str, Any]:
        return {"outcome": "y", "levels": [0, 1, 2]}

    def example_analysis(self) -> tuple[Any, dict[str, Any]]:
        table = tk.testing.discrete_table(w=[0, 1], a=[0, 1], y=self.levels)
        return table, {"outcome": self, "treatment": "a", "covariates": ["w"]}


class Distribution(tk.Options):
    """The share of rows at each level of the outcome, if everybody were given each treatment in turn."""

    def plan(self, planner: tk.Planner) -> tk.Planned:
        curves = {
            str(level): outcome_curve(planner, level) for level in planner.sample.treatment.levels or planner.levels
        }
        last = planner.sample.steps[-1]
        counted = (
            last.observed if planner.sample.weights is None else last.observed & (planner.sample.weights[last.rows] > 0)
        )
        if len(values := np.unique(last.outcome[counted]).tolist()) > MOST_VALUES:
            raise tk.OptionError(
                f"'distribution' gives the share of each level, but the outcome has {len(values):,} values, and the "
                f"limit is {MOST_VALUES}. Use tk.Quantiles, or group the values."
            )
        scale = planner.sample.details.get(NAME, {"scores": [], "levels": []})
        names = dict(zip(scale["scores"], scale["levels"], strict=True))
        levels = [names.get(value, f"{value:.10g}") for value in values]
        return {
            arm: tk.Family(
                {level: share.as_chance() for level, share in zip(levels, curve.shares, strict=False)},
                details={NAME: {"arm": arm, "levels": levels}},
                tested=(),
            )
            for arm, curve in curves.items()
        }

    def example_analysis(self) -> tuple[Any, dict[str, Any]]:
        table = tk.testing.discrete_table(w=[0, 1], a=[0, 1], y=[0, 1, 2])
        return table, {"outcome": "y", "treatment": "a", "covariates": ["w"]}


class WinProbability(tk.AgainstReference):
    """The chance that a treated row has a higher outcome than an unrelated control, with ties counted as a half.

    Without covariates it is Mann and Whitney's statistic over the number of pairs. No effect is 0.5.
    """

    def compare(self, planner: tk.Planner, level: Any, reference: Any) -> tk.Formula:
        wins, losses = _wins_and_losses(planner, level, reference)
        return (0.5 + (wins - losses) / 2).as_chance(no_effect=0.5)


class WinRatio(tk.AgainstReference):
    """The chance that a treated row has a higher outcome than an unrelated control, over that of a lower one."""

    def compare(self, planner: tk.Planner, level: Any, reference: Any) -> tk.Formula:
        wins, losses = _wins_and_losses(planner, level, reference)
        return wins.ratio_to(losses)


def _wins_and_losses(planner: tk.Planner, level: Any, reference: Any) -> tuple[tk.Formula, tk.Formula]:
    if planner.coefficient is not None:
        raise tk.OptionError("The chance of a win is no mean, so it cannot be projected. Use tk.Subgroups.")
    first, second = outcome_curve(planner, level), outcome_curve(planner, reference)
    return _higher(first, second), _higher(second, first)


def _higher(first: Curve, second: Curve) -> tk.Formula:
    """P(Y > Y'): the sum over cells of P(Y in it) x (P(Y' below it) + P(Y' in it) x P(Y > Y' | both in it))."""
    cells, masses = first.thresholds.searchsorted(first.values), np.diff(first.crude, prepend=0)
    count = len(first.thresholds) + 1
    beaten = np.bincount(cells, masses * second.within_cell(first.values, "left"), count)
    within = beaten / np.maximum(np.bincount(cells, masses, count), 1e-300)
    below: list[tk.Formula | float] = [0.0, *second.chances]
    terms = [
        own * (other * float(chance) + lower)
        for own, other, chance, lower in zip(first.shares, second.shares, within, below, strict=True)
    ]
    return tk.Formula("sum", tuple(terms), coefficients=(1.0,) * count)
