"""The estimands that have short names. Most compare each level of the treatment with the reference."""

from typing import Any

import tmlekit as tk


class AverageEffect(tk.AgainstReference):
    """The average treatment effect, E[Y(1)] - E[Y(0)]: for an event, the risk difference."""

    def compare(self, planner: tk.Planner, level: Any, reference: Any) -> tk.Formula:
        return _difference(planner, level, reference)


class EffectAmongTreated(tk.AgainstReference):
    """The average effect among the treated, E[Y(1) - Y(0) | A = 1]."""

    def compare(self, planner: tk.Planner, level: Any, reference: Any) -> tk.Formula:
        return _difference(planner, level, reference, treated_with=level)


class EffectAmongControls(tk.AgainstReference):
    """The average effect among the controls, E[Y(1) - Y(0) | A = 0]."""

    def compare(self, planner: tk.Planner, level: Any, reference: Any) -> tk.Formula:
        return _difference(planner, level, reference, treated_with=reference)


class OverlapEffect(tk.AgainstReference):
    """The average effect among those who could have had either treatment, E[h (Y(1) - Y(0))] / E[h].

    With two arms the overlap weight h is g (1 - g), for the propensity g. With more, it is 1 / sum(1 / g).
    """

    def compare(self, planner: tk.Planner, level: Any, reference: Any) -> tk.Formula:
        if len(planner.sample.roles.treatments) > 1:
            raise tk.OptionError("The overlap effect needs one treatment. For several over time, use tk.Incremental.")
        weights = tk.OfPropensity(_overlap, _overlap_derivative)
        return _difference(planner, level, reference, weights=weights, label="overlap")


class RiskRatio(tk.AgainstReference):
    """The risk ratio, or ratio of means, E[Y(1)] / E[Y(0)]."""

    def compare(self, planner: tk.Planner, level: Any, reference: Any) -> tk.Formula:
        return tk.Ratio(tk.Static(level), tk.Static(reference)).plan(planner)


class MarginalOddsRatio(tk.AgainstReference):
    """The odds of the event if all were treated, over its odds if none were."""

    def compare(self, planner: tk.Planner, level: Any, reference: Any) -> tk.Formula:
        return tk.OddsRatio(tk.Static(level), tk.Static(reference)).plan(planner)


class OfSurvival(tk.AgainstReference):
    """An effect that needs an event over time."""

    def example_analysis(self) -> tuple[Any, dict[str, Any]]:
        table = tk.testing.discrete_table(w=[0, 1], a=[0, 1], y1=[0, 1], y2=[0, 1])
        return table[table["y2"] >= table["y1"]], {"outcome": ["y1", "y2"], "treatment": "a", "covariates": ["w"]}


class RestrictedMeanDifference(OfSurvival):
    """The difference in restricted mean survival time: the mean time free of the event, up to each horizon."""

    def compare(self, planner: tk.Planner, level: Any, reference: Any) -> tk.Formula:
        return tk.Difference(tk.RestrictedMean(tk.Static(level)), tk.RestrictedMean(tk.Static(reference))).plan(planner)


class TimeLostDifference(OfSurvival):
    """The difference in mean time lost to the event, up to each horizon: the area between the curves of risk."""

    def compare(self, planner: tk.Planner, level: Any, reference: Any) -> tk.Formula:
        return tk.Difference(tk.TimeLost(tk.Static(level)), tk.TimeLost(tk.Static(reference))).plan(planner)


class MeanOfEachArm(tk.Options):
    """The mean outcome, or the risk, if everybody were given each level in turn."""

    def plan(self, planner: tk.Planner) -> tk.Planned:
        levels = planner.sample.treatment.levels or planner.levels
        return {str(level): planner.mean(tk.Static(level)) for level in levels}


def _difference(planner: tk.Planner, level: Any, reference: Any, **population: Any) -> tk.Formula:
    return planner.mean(tk.Static(level), **population) - planner.mean(tk.Static(reference), **population)


def _overlap(g: tk.Floats) -> tk.Floats:
    weights: tk.Floats = 1 / (1 / g).sum(axis=0)
    return weights


def _overlap_derivative(g: tk.Floats, change: tk.Floats) -> tk.Floats:
    derivative: tk.Floats = ((_overlap(g) / g) ** 2 * change).sum(axis=0)
    return derivative


ESTIMANDS: tk.Factories = {
    "ate": AverageEffect,
    "att": EffectAmongTreated,
    "atc": EffectAmongControls,
    "ato": OverlapEffect,
    "rr": RiskRatio,
    "or": MarginalOddsRatio,
    "mean": MeanOfEachArm,
    "rmst": RestrictedMeanDifference,
    "time_lost": TimeLostDifference,
    "incremental": tk.Incremental,
}
