"""The built-in questions. Each truth is worked out from its definition, with no help from the estimand under test."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from types import SimpleNamespace
from typing import Any, cast

import numpy as np
import pandas as pd
from scipy.special import logit

import tmlekit as tk
from tmlekit_simulations.equations import Columns
from tmlekit_simulations.matrix import layouts
from tmlekit_simulations.matrix.layouts import HORIZONS, STRENGTH, Choice, one_treatment
from tmlekit_simulations.matrix.parts import Question
from tmlekit_simulations.matrix.world import People, World

Truth = Callable[[People], Mapping[str, float]]


def for_each_arm(contrast: Callable[[People, int], Mapping[str, float]]) -> Truth:
    """The truth of an estimand that compares each arm with the reference, under the labels that a result has.

    Parameters
    ----------
    contrast
        ``contrast(people, arm)`` gives the true values for one arm, labelled as if there were only two.
    """

    def truth(people: People) -> Mapping[str, float]:
        if people.world.arms == 2:
            return contrast(people, 1)
        values = {}
        for arm in range(1, people.world.arms or 0):
            for label, value in contrast(people, arm).items():
                name, bracket, detail = label.partition("[")
                values[f"{name}[{arm} vs 0]{bracket}{detail}"] = value
        return values

    return truth


def _gain(people: People, arm: int, outcome: str = "y") -> tk.Floats:
    return np.asarray(people.given(arm)[outcome] - people.given(0)[outcome])


def _named(world: World, name: str, value: Callable[[People, int], Any]) -> Question:
    """An estimand with a registered name and one value for each arm."""
    truth = for_each_arm(lambda people, arm: {name: value(people, arm)})
    return Question(world.with_roles(estimands=name), truth, needs=[name])


def _against_practice(world: World, policy: Any, **interventions: Any) -> Question:
    """A policy's mean, and its difference from the natural course."""

    def truth(people: People) -> dict[str, float]:
        mean = people.under(**interventions)["y"].mean()
        return {"policy": mean, "change": mean - people.natural["y"].mean()}

    return Question(
        world.with_roles(estimands={"policy": policy, "change": tk.Difference(policy, tk.Natural())}), truth
    )


def _chances(people: People) -> tk.Floats:
    return cast(Choice, people.world.equations["a"]).chances(people.natural)


def ate() -> Question:
    return replace(_named(one_treatment(), "ate", lambda people, arm: _gain(people, arm).mean()), in_pairs=True)


def trial() -> Question:
    """The effect differs with `group`, so the strata matter to the variance."""
    world = one_treatment().with_equations(a=Choice(lambda past: np.full(len(past["w1"]), 0.4)))
    return _named(
        world.with_roles(design=tk.Trial(strata=["group"])), "ate", lambda people, arm: _gain(people, arm).mean()
    )


def att() -> Question:
    return _named(one_treatment(), "att", lambda people, arm: _gain(people, arm)[people.natural["a"] == arm].mean())


def atc() -> Question:
    return _named(one_treatment(), "atc", lambda people, arm: _gain(people, arm)[people.natural["a"] == 0].mean())


def ato() -> Question:
    def value(people: People, arm: int) -> Any:
        return np.average(_gain(people, arm), weights=1 / (1 / _chances(people)).sum(axis=0))

    return _named(one_treatment(), "ato", value)


def risk_ratio() -> Question:
    def value(people: People, arm: int) -> Any:
        return people.given(arm)["y"].mean() / people.given(0)["y"].mean()

    return _named(one_treatment(event=True), "rr", value)


def odds_ratio() -> Question:
    def value(people: People, arm: int) -> Any:
        return np.exp(logit(people.given(arm)["y"].mean()) - logit(people.given(0)["y"].mean()))

    return _named(one_treatment(event=True), "or", value)


def subgroups() -> Question:
    def contrast(people: People, arm: int) -> dict[str, float]:
        gain = _gain(people, arm)
        return {f"effect[group={group}]": gain[people.natural["group"] == group].mean() for group in (0, 1)}

    return Question(one_treatment().with_roles(estimands={"effect": tk.Subgroups("group")}), for_each_arm(contrast))


def projection() -> Question:
    def contrast(people: People, arm: int) -> dict[str, float]:
        slope, intercept = np.polyfit(people.natural["w1"], _gain(people, arm), 1)
        return {"line[Intercept]": intercept, "line[w1]": slope}

    return Question(one_treatment().with_roles(estimands={"line": tk.Projection("w1")}), for_each_arm(contrast))


def dynamic() -> Question:
    policy = tk.Dynamic(lambda history, step: (history["w1"] > 0).astype(int))
    return _against_practice(one_treatment(), policy, a=lambda past, n, rng: (past["w1"] > 0).astype(int))


def stochastic() -> Question:
    policy = tk.Stochastic({0: 0.25, 1: 0.75})
    return _against_practice(one_treatment(), policy, a=lambda past, n, rng: rng.binomial(1, 0.75, n))


def incremental() -> Question:
    tripled = Choice(lambda past: past["_tendency"] + np.log(3))
    return replace(_against_practice(one_treatment(), tk.Incremental(3), a=tripled), without=["several_arms"])


def learned_rule() -> Question:
    """Treatment clearly helps one group and harms the other, so the best rule is the one that is learned."""

    def index(past: Columns, n: int, rng: np.random.Generator) -> Any:
        return past["_prognosis"] + STRENGTH[past["a"]] * (2 * past["group"] - 1) * np.exp(0.3 * past["_effect"])

    def truth(people: People) -> dict[str, float]:
        best_if_harmed = 0 if people.world.arms == 2 else 2
        mean = people.under(a=np.where(people.natural["group"], 1, best_if_harmed))["y"].mean()
        return {"rule": mean, "gain": mean - people.given(1)["y"].mean()}

    estimands = {"rule": tk.Learned(), "gain": tk.Difference(tk.Learned(), tk.Static(1))}
    world = one_treatment().with_equations(_index=index).with_roles(estimands=estimands)
    return Question(world, truth, without=["rare_outcome"])  # too few events to be sure of learning the best rule


def conditional_effects() -> Question:
    """The effect in each half of the rows by their held-out effects. The column ``gain`` holds each row's own."""

    def truth(people: People) -> dict[str, float]:
        gain = people.natural["gain"]
        is_upper = gain > np.median(gain)
        return {"lower half": gain[~is_upper].mean(), "upper half": gain[is_upper].mean()}

    def truth_of(table: pd.DataFrame, effects: Any) -> dict[str, float]:
        weights = table["weight"].to_numpy() if "weight" in table else np.ones(len(table))
        is_upper = effects.held_out > np.quantile(effects.held_out, 0.5, weights=weights, method="inverted_cdf")
        halves = {"lower half": ~is_upper, "upper half": is_upper}
        return {label: np.average(table["gain"], weights=weights * rows) for label, rows in halves.items()}

    def read(effects: Any) -> dict[str, Any]:
        halves = zip(("lower half", "upper half"), effects.by_quantile(2).itertuples(), strict=True)
        return {label: SimpleNamespace(estimate=row.estimate, ci=(row.ci_lower, row.ci_upper)) for label, row in halves}

    world = one_treatment().adding(_effect=lambda past: 0.6 * past["w2"])
    return Question(
        world.with_equations(gain=lambda past, n, rng: past["_effect"]),
        truth,
        without=["rare_outcome"],  # `gain` is the effect only on a measurement
        is_cautious=True,
        fit=lambda estimator, table, arguments: estimator.fit_effects(table, level=1, **arguments),
        read=read,
        truth_of=truth_of,
    )


def shift() -> Question:
    return _against_practice(layouts.dose(), tk.Shift(add=0.5), a=lambda past, n, rng: past["a"] + 0.5)


def modified() -> Question:
    policy = tk.Modified(lambda dose, history, step: dose + 0.5 * history["group"])
    return _against_practice(layouts.dose(), policy, a=lambda past, n, rng: past["a"] + 0.5 * past["group"])


def dose_response() -> Question:
    doses = [-0.5, 0.5]
    world = layouts.dose().with_roles(estimands={"curve": tk.DoseResponse(doses)})
    return Question(world, lambda people: {f"curve[{dose}]": people.given(dose)["y"].mean() for dose in doses})


def mediation() -> Question:
    def contrast(people: People, arm: int) -> dict[str, float]:
        treated, untreated = people.given(arm), people.given(0)
        crossed = people.under(a=arm, m=untreated["m"])
        return {"nde": (crossed["y"] - untreated["y"]).mean(), "nie": (treated["y"] - crossed["y"]).mean()}

    world = layouts.mediated().with_roles(estimands=["nde", "nie"])
    return Question(world, for_each_arm(contrast), needs=["nde", "nie"])


def over_time() -> Question:
    return replace(_named(layouts.visits(), "ate", lambda people, arm: _gain(people, arm).mean()), in_pairs=True)


def dynamic_over_time() -> Question:
    """Treat at first, and again only if the marker is high."""
    policy = tk.Dynamic(lambda history, step: (history["l2"] > 0).astype(int) if step == 2 else [1] * len(history))
    return _against_practice(layouts.visits(), policy, a1=1, a2=lambda past, n, rng: (past["l2"] > 0).astype(int))


def marginal_structural_model() -> Question:
    courses = [[0, 0], [1, 0], [1, 1]]
    treated = [sum(course) for course in courses]

    def truth(people: People) -> dict[str, float]:
        means = [people.under(a1=first, a2=second)["y"].mean() for first, second in courses]
        slope, intercept = np.polyfit(treated, means, 1)
        return {"course[Intercept]": intercept, "course[visits]": slope}

    model = tk.MSM("visits", [tk.Static(course) for course in courses], {"visits": treated})
    return Question(layouts.visits().with_roles(estimands={"course": model}), truth)


def survival_in_steps() -> Question:
    world = layouts.survival_in_steps(3).with_roles(horizons=[3])
    return _named(world, "ate", lambda people, arm: _gain(people, arm, "y3").mean())


def competing_in_steps() -> Question:
    world = layouts.survival_in_steps(2, competing=True)
    return _named(world, "ate", lambda people, arm: _gain(people, arm, "y2").mean())


def _risks(people: People) -> dict[str, float]:
    """Each arm's risk by the last horizon, and their differences."""
    arms = [people.given(arm) for arm in range(people.world.arms or 0)]
    risks = [np.mean((arm["time"] <= HORIZONS[-1]) & (arm["status"] == "stroke")) for arm in arms]
    differences = for_each_arm(lambda people, arm: {"ate": risks[arm] - risks[0]})(people)
    return {**differences, **{f"mean[{arm}]": risk for arm, risk in enumerate(risks)}}


def risk_by_horizon() -> Question:
    return Question(layouts.time_to_event().with_roles(estimands=["ate", "mean"]), _risks, in_pairs=True)


def competing_events() -> Question:
    return Question(layouts.time_to_event(competing=True).with_roles(estimands=["ate", "mean"]), _risks)


def restricted_mean() -> Question:
    def value(people: People, arm: int) -> Any:
        treated, untreated = (np.minimum(people.given(level)["time"], HORIZONS[-1]) for level in (arm, 0))
        return np.mean(treated - untreated)

    return _named(layouts.time_to_event(), "rmst", value)


def _by_method(method: str, **fields: Any) -> Question:
    plain = ate()
    return Question(plain.world.with_options(method=method), plain.truth, needs=["ate", method], **fields)


def _with_intervals_of_tmle(result: Any) -> dict[str, Any]:
    """G-computation has no interval without refitting, so it is measured against the width of TMLE's."""
    targeted = result.retarget(method="tmle")
    moved = {label: result[label].estimate - targeted[label].estimate for label in result}
    return {
        label: SimpleNamespace(estimate=result[label].estimate, ci=np.add(targeted[label].ci, by))
        for label, by in moved.items()
    }


QUESTIONS: dict[str, Callable[[], Question]] = {
    question.__name__: question
    for question in (
        *(ate, att, atc, ato, risk_ratio, odds_ratio, subgroups, projection),
        *(dynamic, stochastic, incremental, learned_rule, conditional_effects),
        *(shift, modified, dose_response, mediation),
        *(over_time, dynamic_over_time, marginal_structural_model, survival_in_steps, competing_in_steps),
        *(risk_by_horizon, restricted_mean, competing_events, trial),
    )
} | {
    "by_aipw": partial(_by_method, "aipw"),
    "by_ipw": partial(_by_method, "ipw", is_cautious=True),
    "by_g_computation": partial(_by_method, "g_computation", read=_with_intervals_of_tmle, has_intervals=False),
    "by_dr_tmle": partial(_by_method, "dr_tmle"),
    "by_collaborative": partial(_by_method, "collaborative"),
}
