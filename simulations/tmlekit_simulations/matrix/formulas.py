"""The questions of an instrument, two periods and a rate. Each truth is worked out from its definition."""

from collections.abc import Callable
from typing import Any

import numpy as np

import tmlekit as tk
from tmlekit_simulations.equations import Columns
from tmlekit_simulations.matrix.layouts import STRENGTH, one_treatment
from tmlekit_simulations.matrix.parts import Question
from tmlekit_simulations.matrix.questions import for_each_arm
from tmlekit_simulations.matrix.world import People


def compliers() -> Question:
    """A hidden willingness decides who takes the treatment, and bears on the outcome."""

    def took(past: Columns, n: int, rng: np.random.Generator) -> Any:
        return (past["_willingness"] + 0.4 * past["w1"] + 3 * (past["a"] > 0) > 1.5).astype(int)

    def index(past: Columns, n: int, rng: np.random.Generator) -> Any:
        return past["_prognosis"] + 0.15 * past["_willingness"] + past["took"] * past["_effect"]

    def contrast(people: People, arm: int) -> dict[str, float]:
        offered, not_offered = people.given(arm), people.given(0)
        return {"compliers": (offered["y"] - not_offered["y"])[offered["took"] > not_offered["took"]].mean()}

    world = one_treatment().with_equations(before="_index", _willingness=lambda past, n, rng: rng.logistic(size=n))
    world = world.with_equations(before="_index", took=took).with_equations(_index=index)
    return Question(world.with_roles(estimands={"compliers": tk.Compliers("took")}), for_each_arm(contrast))


def difference_in_differences() -> Question:
    def contrast(people: People, arm: int) -> dict[str, float]:
        return {"att": (people.given(arm)["y"] - people.given(0)["y"])[people.natural["a"] == arm].mean()}

    world = one_treatment().with_baseline(first=lambda past, n, rng: 0.3 * past["w2"] + rng.normal(0, 0.2, n))
    return Question(world.with_roles(outcome=tk.Change("y", before="first")), for_each_arm(contrast))


def rates() -> Question:
    """The treatment changes the time at risk too."""

    def years(past: Columns, n: int, rng: np.random.Generator) -> Any:
        return rng.uniform(1, 3, n) + 0.5 * STRENGTH[past["a"]] + 0.2 * past["w1"]

    def count(past: Columns, n: int, rng: np.random.Generator) -> Any:
        return rng.poisson(past["years"] * np.logaddexp(0, 3 + past["_index"]))

    def contrast(people: People, arm: int) -> dict[str, float]:
        treated, untreated = (rows["y"].mean() / rows["years"].mean() for rows in map(people.given, (arm, 0)))
        return {"ate": treated - untreated, "rr": treated / untreated}

    world = one_treatment().with_equations(before="y", years=years).with_equations(y=count)
    return Question(world.with_roles(outcome=tk.Rate("y", time="years")), for_each_arm(contrast))


QUESTIONS: dict[str, Callable[[], Question]] = {
    question.__name__: question for question in (compliers, difference_in_differences, rates)
}
