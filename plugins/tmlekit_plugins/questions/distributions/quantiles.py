"""Effects on quantiles: where each arm's distribution function reaches a probability."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, ClassVar

import pydantic

import tmlekit as tk

from . import NAME
from .thresholds import outcome_curve
from .times import risk_curve

Probability = Annotated[float, pydantic.Field(gt=0, lt=1)]

STEPS = dict.fromkeys(
    ["influence_is_the_derivative", "influence_is_the_derivative_over_time"], "a quantile of a table moves in steps"
)


class Median(tk.AgainstReference):
    """The difference between the arms' medians; for survival, between the times at which their risks reach a half."""

    excused: ClassVar[dict[str, str]] = STEPS

    def plan(self, planner: tk.Planner) -> tk.Planned:
        return super().plan(planner) if _is_last_horizon(planner) else {}

    def compare(self, planner: tk.Planner, level: Any, reference: Any) -> tk.Formula:
        return _differences(planner, level, reference, {0.5: "median"})[0]


class Quantiles(tk.AgainstReference):
    """The differences between the arms' quantiles. Each arm's own are shown beside them.

    A quantile is the least value at which the distribution function reaches its probability.

    Examples
    --------
    >>> import tmlekit as tk
    >>> data = {"a": [0] * 50 + [1] * 50, "y": [*range(1, 51), *range(2, 102, 2)]}
    >>> wanted = {"shift": tk.Quantiles([0.1, 0.9])}
    >>> result = tk.TMLE().fit(data, outcome="y", treatment="a", covariates=[], estimands=wanted)
    >>> result["shift[0.9]"].estimate, result["quantile[0.9][1]"].estimate
    (45.0, 90.0)
    """

    excused: ClassVar[dict[str, str]] = STEPS

    probabilities: Annotated[tuple[Probability, ...], tk.Refers("numbers")] = pydantic.Field(
        (0.25, 0.5, 0.75), min_length=1, max_length=99
    )
    """Which quantiles to compare, each between 0 and 1."""

    def __init__(self, probabilities: Sequence[float] = (0.25, 0.5, 0.75), **options: Any) -> None:
        super().__init__(**options | {"probabilities": probabilities})

    def plan(self, planner: tk.Planner) -> tk.Planned:
        return super().plan(planner) if _is_last_horizon(planner) else {}

    def compare(self, planner: tk.Planner, level: Any, reference: Any) -> tk.Family:
        ordered = sorted(set(self.probabilities))
        formulas = _differences(planner, level, reference, {p: f"quantile[{p:.10g}]" for p in ordered})
        return tk.Family({f"{p:.10g}": own for p, own in zip(ordered, formulas, strict=True)}, "probability", ordered)


def _is_last_horizon(planner: tk.Planner) -> bool:
    """A quantile of a time rests on the whole follow-up, so earlier horizons have none of their own."""
    return not planner.sample.roles.survival or planner.endpoint == len(planner.sample.endpoints) - 1


def _differences(planner: tk.Planner, level: Any, reference: Any, names: Mapping[float, str]) -> list[tk.Formula]:
    if planner.coefficient is not None:
        raise tk.OptionError("A quantile is no mean, so it cannot be projected. Use tk.Subgroups.")
    if NAME in planner.sample.details and not planner.sample.details[NAME]["are_numbers"]:
        raise tk.OptionError(
            "The levels of this outcome are not numbers, so its quantiles have no difference. Use 'distribution', "
            "'win_probability' or 'win_ratio'."
        )
    curve = risk_curve if planner.sample.roles.survival else outcome_curve
    curves, differences = (curve(planner, level), curve(planner, reference)), []
    for probability, name in names.items():
        first, second = (planner.show(name, own.quantile(probability), named_after=own.chances[-1]) for own in curves)
        differences.append(first - second)
    return differences
