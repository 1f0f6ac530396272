"""The question of an outcome at the last visit, where dropout depends on an earlier one."""

from typing import Any

import numpy as np

import tmlekit as tk
from tmlekit_simulations.equations import Columns
from tmlekit_simulations.matrix.layouts import NOISE, coin, one_treatment
from tmlekit_simulations.matrix.parts import Question
from tmlekit_simulations.matrix.questions import for_each_arm
from tmlekit_simulations.matrix.world import People


def last_visit() -> Question:
    """Those of the treated who did well at the earlier visit leave."""

    def last(past: Columns, n: int, rng: np.random.Generator) -> Any:
        return past["earlier"] + NOISE * rng.standard_normal(n)

    def contrast(people: People, arm: int) -> dict[str, float]:
        return {"ate": (people.given(arm)["y"] - people.given(0)["y"]).mean()}

    world = one_treatment().with_equations(
        before="y", earlier=lambda past, n, rng: past["_index"] + 0.5 * rng.standard_normal(n)
    )
    world = world.with_equations(y=last, _leaves=coin(lambda past: -2.0 + 0.6 * (past["a"] > 0) * past["earlier"]))
    world = world.recording(lambda table, rng: table.assign(y=table["y"].mask(table["_leaves"] == 1)))
    return Question(world.with_roles(outcome=tk.LastVisit("y", earlier=["earlier"])), for_each_arm(contrast))


QUESTIONS = {"last_visit": last_visit}
