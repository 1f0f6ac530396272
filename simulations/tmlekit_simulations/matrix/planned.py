"""A truth for any question, found as ``from_equations`` finds it."""

from functools import partial

import tmlekit as tk
from tmlekit_simulations.equations import Equations
from tmlekit_simulations.matrix.world import People
from tmlekit_simulations.truth import FEWEST_DRAWS, true_values

OF_THE_SAMPLE = ("weights", "cluster", "strata")  # the people are the population itself


def by_planning(people: People) -> dict[str, float]:
    """A ``Question.truth`` that lets the estimands plan themselves, and finds each mean by intervening.

    It tests the estimation under every complication, but takes the estimand's own formula on trust.

    Parameters
    ----------
    people
        Their world has the ``estimands`` among its roles.
    """
    world = people.world
    roles = {name: role() if isinstance(role, partial) else role for name, role in world.roles.items()}
    if isinstance(outcome := roles.get("outcome"), tk.TimeAndStatus):
        roles["outcome"] = outcome.replace(origin=None)  # dates are only how the times are recorded
    analysis = tk.Analysis(**{name: role for name, role in roles.items() if name not in OF_THE_SAMPLE})
    return true_values(Equations(world.equations, analysis), max(people.size, FEWEST_DRAWS))[0]
