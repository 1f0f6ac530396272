"""``from_trial``: a scenario of any size, for planning a trial like an earlier one."""

from __future__ import annotations

from dataclasses import dataclass
from math import ceil
from typing import Any

import numpy as np
import pandas as pd

import tmlekit as tk
from tmlekit_simulations.rehearsal.fitting import Modeller
from tmlekit_simulations.rehearsal.real import read_real
from tmlekit_simulations.rehearsal.rehearsing import check_effect, world_scenario
from tmlekit_simulations.scenario import Scenario


def from_trial(
    data: Any,
    *,
    outcome: Any,
    treatment: Any,
    covariates: Any,
    effect: float,
    design: tk.Trial | None = None,
    seed: int = 0,
    **roles: Any,
) -> Scenario:
    """New trials among people like those of an earlier one, whose covariates predict the outcome as well as there.

    They are drawn as in a rehearsal's kernel world, and so have two arms and a binary or continuous outcome.

    Parameters
    ----------
    data, outcome, treatment, covariates
        The earlier trial, as in ``TMLE.fit``.
    effect
        The true value of the first estimand in the new trials.
    design
        How the new trials are randomised; by default simply. The arms are equal unless it has ``chances``.
    seed
        Another seed fits the earlier table again.
    **roles
        Other arguments of ``TMLE.fit``, such as ``cluster`` and ``estimands``.

    Returns
    -------
    Scenario
        For ``sample_size``, or any study.
    """
    check_effect(effect)
    design = tk.Trial() if design is None else design
    analysis = tk.Analysis(outcome=outcome, treatment=treatment, covariates=covariates, design=design, **roles)
    scenario = world_scenario(Modeller(read_real(data, analysis, (), usual_chance=0.5), seed), "kernel", True, effect)
    assert scenario.sizes is not None
    trials = _OfAnySize(scenario.sample, scenario.sizes[0], analysis.cluster)
    return scenario.replace(name="a trial like the earlier one", sample=trials, sizes=None)


@dataclass(frozen=True, eq=False)
class _OfAnySize:
    """The first people to arrive, in as many trials of the earlier one's size as it takes."""

    draw: Any
    size: int
    cluster: tk.Name | None

    def __call__(self, n: int, rng: np.random.Generator) -> pd.DataFrame:
        tables = [self.draw(self.size, rng) for _ in range(ceil(n / self.size))]
        if self.cluster is not None:
            for number, table in enumerate(tables):
                table[self.cluster] = number * self.size + pd.factorize(table[self.cluster])[0]
        joined: pd.DataFrame = pd.concat(tables, ignore_index=True)
        return joined.head(n)
