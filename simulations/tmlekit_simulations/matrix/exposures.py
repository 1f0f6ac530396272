"""The questions about several exposures, and about a target population."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

import tmlekit as tk
from tmlekit_simulations.matrix import layouts
from tmlekit_simulations.matrix.parts import Question
from tmlekit_simulations.matrix.world import People, World


def joint_exposures() -> Question:
    """A second exposure ``b``, which strengthens the first."""

    def truth(people: People) -> dict[str, float]:
        m00, m01, m10, m11 = (people.under(a=a, b=b)["y"].mean() for a in (0, 1) for b in (0, 1))
        own = people.under(b=1)["y"].mean() - people.under(b=0)["y"].mean()
        which = "" if people.world.arms == 2 else ": a=1, b=1"
        return {f"interaction[additive{which}]": m11 - m10 - m01 + m00, "own_effect[b]": own}

    def fit(estimator: tk.TMLE, table: pd.DataFrame, arguments: Mapping[str, Any]) -> Any:
        roles: dict[str, Any] = {**arguments, "treatment": tk.Joint(["a", "b"]), "reference": None}
        return estimator.fit(table, **roles)

    world = layouts.one_treatment().with_equations(before="_index", b=layouts.coin(lambda past: 0.5 * past["w2"]))
    world = world.adding(_index=lambda past: past["b"] * (0.3 + 0.4 * (past["a"] == 1)))
    return Question(world.with_roles(estimands=["interaction", "own_effect"]), truth, needs=["interaction"], fit=fit)


def transport() -> Question:
    """Only the covariates are known of the rows that are ``elsewhere``, and the effect is wanted there."""

    def truth(people: People) -> dict[str, float]:
        gain, arms = people.given(1)["y"] - people.given(0)["y"], people.world.arms
        return {"ate" if arms == 2 else "ate[1 vs 0]": gain[people.natural["elsewhere"] == 1].mean()}

    return Question(_in_two_places(layouts.one_treatment()), truth, fit=_fit_to_target)


def transported_risk() -> Question:
    """The same, for the risk of an event by the last horizon."""

    def truth(people: People) -> dict[str, float]:
        there = people.natural["elsewhere"] == 1
        return {"mean[1]": float(np.mean(people.given(1)["time"][there] <= layouts.HORIZONS[-1]))}

    world = _in_two_places(layouts.time_to_event()).with_roles(estimands=["mean"])
    return replace(transport(), world=world, truth=truth)


def _in_two_places(world: World) -> World:
    elsewhere = layouts.coin(lambda past: 0.6 * past["w1"] - 0.5)
    return world.with_equations(before="_prognosis", elsewhere=elsewhere).with_roles(estimands=["ate"])


def _fit_to_target(estimator: tk.TMLE, table: pd.DataFrame, arguments: Mapping[str, Any]) -> Any:
    survey = {name: arguments.get(name) for name in ("weights", "cluster", "strata")}
    target = table[table["elsewhere"] == 1]
    if survey["strata"] is not None:  # a stratified survey fixes each stratum's share, which the coin left to chance
        by_stratum = target.groupby(survey["strata"])
        target = by_stratum.head(by_stratum.size().min())
    design = tk.Transport(target, **survey)
    return estimator.fit(table[table["elsewhere"] == 0], **arguments, design=design)


QUESTIONS = {question.__name__: question for question in (joint_exposures, transport, transported_risk)}
