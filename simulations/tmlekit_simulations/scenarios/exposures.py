"""Two exposures at once, and a study whose effects are wanted in another population. Truths are by quadrature."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import pydantic
from scipy.special import expit, softmax

import tmlekit as tk
from tmlekit_simulations.scenario import Scenario
from tmlekit_simulations.scenarios.draws import Overlap, coin, logistic_coin, same_models
from tmlekit_simulations.scenarios.point import COVARIATES

NAMES = list(COVARIATES)
LARGEST_INDEX = 2.5
POINTS = 400  # of the midpoint rule, in each of w1 and w2


def joint_exposures(synergy: float = 0.5, overlap: Overlap = 1.0, curved: bool = False, event: bool = True) -> Scenario:
    """Exposures ``a`` and ``b`` that go together. ``synergy`` is their product's term, in the log odds of an event."""

    def chances(table: pd.DataFrame) -> tk.Floats:
        """Of the combinations 00, 01, 10 and 11."""
        log_odds = np.outer([0, -0.3, 0.4, 0.6], _index(table, curved)) / overlap + np.array([[0], [-0.3], [-0.3], [0]])
        return np.asarray(softmax(log_odds, axis=0))

    def mean(table: pd.DataFrame, a: Any, b: Any) -> Any:
        index = 0.7 * _index(table, curved) + 0.5 * a + 0.3 * b + synergy * a * b
        return expit(index - 0.8) if event else 6 + index

    def sample(n: int, rng: np.random.Generator) -> pd.DataFrame:
        table = covariates(n, rng)
        a, b = np.divmod((rng.random(n) > chances(table).cumsum(axis=0)[:-1]).sum(axis=0), 2)
        return table.assign(a=a, b=b, y=_outcome(mean(table, a, b), event, rng))

    grid = _grid()
    g00, g01, g10, g11 = chances(grid)
    m00, m01, m10, m11 = (mean(grid, a, b) for a in (0, 1) for b in (0, 1))
    truth = {
        "interaction[additive]": np.mean(m11 - m10 - m01 + m00),
        "interaction[ratio]": m11.mean() * m00.mean() / (m10.mean() * m01.mean()),
        "own_effect[a]": np.mean((g00 + g10) * (m10 - m00) + (g01 + g11) * (m11 - m01)),
        "own_effect[b]": np.mean((g00 + g01) * (m01 - m00) + (g10 + g11) * (m11 - m10)),
        "ate[a=0, b=1 vs a=0, b=0]": np.mean(m01 - m00),
        "ate[a=1, b=0 vs a=0, b=0]": np.mean(m10 - m00),
        "ate[a=1, b=1 vs a=0, b=0]": np.mean(m11 - m00),
    }
    roles = {"outcome": "y", "treatment": tk.Joint(["a", "b"]), "covariates": NAMES}
    models = None if curved else same_models(NAMES, ["w3"])
    return Scenario(name="joint_exposures", sample=sample, truth=truth, roles=roles, models=models)


def transport(shift: float = 0.7, curved: bool = False, target_rows: pydantic.PositiveInt = 2000) -> Scenario:
    """Effects in one fixed target, whose density is the study's times exp(``shift`` x the index of prognosis)."""
    target = target_covariates(target_rows, np.random.default_rng(0), shift, curved)
    return Scenario(
        name="transport",
        sample=study(curved, event=True),
        truth=_effects(target, None, curved, event=True),
        roles={"outcome": "y", "treatment": "a", "covariates": NAMES, "design": tk.Transport(target)},
        models=None if curved else same_models(NAMES, ["w3"]),
    )


def study(curved: bool, event: bool) -> Callable[[int, np.random.Generator], pd.DataFrame]:
    """Draws the study of ``transport``."""

    def sample(n: int, rng: np.random.Generator) -> pd.DataFrame:
        table = covariates(n, rng)
        a = logistic_coin(0.5 * _index(table, curved), n, rng)
        return table.assign(a=a, y=_outcome(_study_mean(table, a, curved, event), event, rng))

    return sample


def effects_in_target(shift: float, curved: bool, event: bool) -> dict[str, float]:
    """The truth in the population from which ``target_covariates`` draws."""
    grid = _grid()
    return _effects(grid, np.exp(shift * _index(grid, curved)), curved, event)


def target_covariates(n: int, rng: np.random.Generator, shift: float, curved: bool) -> pd.DataFrame:
    """A sample of the target population, by rejection."""
    kept: list[pd.DataFrame] = []
    while sum(map(len, kept)) < n:
        table = covariates(10 * n, rng)
        chances = np.exp(shift * _index(table, curved) - abs(shift) * LARGEST_INDEX)
        kept.append(table[rng.random(len(table)) < chances])
    return pd.concat(kept, ignore_index=True).head(n)


def covariates(n: int, rng: np.random.Generator) -> pd.DataFrame:
    return pd.DataFrame({name: equation({}, n, rng) for name, equation in COVARIATES.items()})


def _index(table: pd.DataFrame, curved: bool) -> tk.Floats:
    w1, w2, w3 = table[NAMES].to_numpy(float).T
    return np.asarray((np.sin(np.pi * w1) + 1.5 * (w2**2 - 1 / 3) if curved else w1 + w2) + 0.5 * (w3 - 0.5))


def _study_mean(table: pd.DataFrame, a: Any, curved: bool, event: bool) -> Any:
    index = _index(table, curved)
    return expit(index - 1.5 + a) if event else index + a * (1 + 0.7 * index)


def _effects(table: pd.DataFrame, weights: tk.Floats | None, curved: bool, event: bool) -> dict[str, float]:
    untreated, treated = (float(np.average(_study_mean(table, a, curved, event), weights=weights)) for a in (0, 1))
    return {"ate": treated - untreated, "mean[0]": untreated, "mean[1]": treated}


def _outcome(mean: tk.Floats, event: bool, rng: np.random.Generator) -> tk.Floats:
    return coin(mean, len(mean), rng) if event else mean + rng.uniform(-2, 2, len(mean))


def _grid() -> pd.DataFrame:
    points = (2 * np.arange(POINTS) + 1) / POINTS - 1
    return pd.MultiIndex.from_product([points, points, [0, 1]], names=NAMES).to_frame(index=False)
