"""Questions about the outcome's whole distribution."""

from typing import Any

import numpy as np
from scipy.stats import mannwhitneyu

import tmlekit as tk
from tmlekit_simulations.matrix import layouts
from tmlekit_simulations.matrix.layouts import HORIZONS, one_treatment
from tmlekit_simulations.matrix.parts import Question
from tmlekit_simulations.matrix.questions import for_each_arm
from tmlekit_simulations.matrix.world import People


def quantiles() -> Question:
    def contrast(people: People, arm: int) -> dict[str, float]:
        treated, untreated = people.given(arm)["y"], people.given(0)["y"]
        return {f"shift[{p}]": float(np.quantile(treated, p) - np.quantile(untreated, p)) for p in (0.25, 0.5)}

    world = one_treatment().with_roles(estimands={"shift": tk.Quantiles([0.25, 0.5])})
    return Question(world, for_each_arm(contrast), without=["rare_outcome"])  # its quartiles would all be 0


def ordinal_outcome() -> Question:
    def grade(past: Any, n: int, rng: np.random.Generator) -> Any:
        return np.digitize(layouts.measurement(past, n, rng), [-0.5, 0.5, 1.5])

    def contrast(people: People, arm: int) -> dict[str, float]:
        treated, untreated = people.given(arm)["y"], people.given(0)["y"]
        return {"win_probability": float(mannwhitneyu(treated, untreated).statistic) / len(treated) / len(untreated)}

    world = one_treatment().with_equations(y=grade)
    return Question(
        world.with_roles(outcome=tk.Ordinal("y", range(4)), estimands="win_probability"), for_each_arm(contrast)
    )


def quantile_of_time() -> Question:
    def contrast(people: People, arm: int) -> dict[str, float]:
        treated, untreated = (
            np.quantile(people.given(level)["time"], 0.2, method="inverted_cdf") for level in (arm, 0)
        )
        return {"delay[0.2]": float(treated - untreated)}

    world = layouts.time_to_event().with_roles(estimands={"delay": tk.Quantiles([0.2])})
    return Question(world, for_each_arm(contrast), without=["rare_outcome"])  # the risk would never reach a fifth


def average_hazard() -> Question:
    def contrast(people: People, arm: int) -> dict[str, float]:
        times = [people.given(level)["time"] for level in (arm, 0)]
        treated, untreated = (np.mean(own <= HORIZONS[-1]) / np.minimum(own, HORIZONS[-1]).mean() for own in times)
        return {"average_hazard_ratio": float(treated / untreated)}

    world = layouts.time_to_event().with_roles(estimands="average_hazard_ratio")
    return Question(world, for_each_arm(contrast), needs=["average_hazard_ratio"])


QUESTIONS = {question.__name__: question for question in (quantiles, ordinal_outcome, quantile_of_time, average_hazard)}
