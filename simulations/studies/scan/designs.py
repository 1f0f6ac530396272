"""Tables of many outcomes under curved confounding. The first tenth of the outcomes have an effect."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, logit

COVARIATES = [f"w{index}" for index in range(10)]
DESIGNS = ("shared shapes", "skewed", "binary at 2%", "a tenth missing", "own shapes", "rare exposure", "imputed")
EFFECT, RISK, ODDS_RATIO = 0.25, 0.02, 3.5


class Drawn(NamedTuple):
    table: pd.DataFrame  # the covariates, and the treatment "a"
    outcomes: np.ndarray  # (rows, outcomes)
    effects: np.ndarray


def shapes(w: np.ndarray) -> np.ndarray:
    """Eleven functions of the covariates, each with a mean near 0 and a variance near 1."""
    curved = [(w[0] ** 2 - 1) / 1.4, w[1] * w[2], np.sin(2 * w[3]) / 0.7, (np.abs(w[4]) - 0.8) / 0.6, np.sign(w[5])]
    return np.array([*curved, *w[:6]])


def own_shapes(w: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """For each outcome, a wave, a step and a product, of covariates and with constants of its own."""
    first, second, third, fourth = rng.integers(len(w), size=(4, count))
    wave = np.sin(rng.uniform(0.5, 2.5, (count, 1)) * w[first] + rng.uniform(0, 2 * np.pi, (count, 1)))
    step = w[second] > rng.normal(size=(count, 1))
    signs = rng.choice([-1, 1], (2, count, 1))
    return wave + signs[0] * step + signs[1] * 0.5 * w[third] * w[fourth]


def draw(design: str, replicate: int, size: int = 2000, count: int = 3000) -> Drawn:
    rng = np.random.default_rng([DESIGNS.index(design), replicate])
    w = rng.normal(size=(len(COVARIATES), size))
    basis = shapes(w)
    selection = np.array([0.3, 0.3, 0.3, 0.25, 0.25, 0.2, -0.2, 0.2, 0, 0, 0]) @ basis
    treated = rng.random(size) < expit(selection - 3.5 * (design == "rare exposure"))
    has_effect = np.arange(count) < count // 10
    signal = own_shapes(w, count, rng) if design == "own shapes" else rng.normal(0, 0.3, (count, len(basis))) @ basis
    effects = has_effect * EFFECT * (4 if design == "rare exposure" else 1) * rng.choice([-1, 1], count)
    noise = rng.normal(size=signal.shape)
    if design == "binary at 2%":
        untreated, shift = logit(RISK) - 0.2 + 0.7 * signal, np.log(ODDS_RATIO) * has_effect[:, None]
        outcomes = 1.0 * (rng.random(signal.shape) < expit(untreated + shift * treated))
        effects = (expit(untreated + shift) - expit(untreated)).mean(axis=1)
    elif design in ("skewed", "rare exposure"):
        outcomes = np.exp(0.4 * signal + noise) + 2 * effects[:, None] * treated
        effects = 2 * effects
    else:
        outcomes = signal + noise + effects[:, None] * treated
    if design == "a tenth missing":
        outcomes[rng.random(signal.shape) < expit(-2.5 + 0.6 * w[rng.integers(6, size=count)] + 0.3 * treated)] = np.nan
    if design == "imputed":
        w[1, rng.random(size) < expit(-1.6 + 0.5 * w[0] + 0.3 * treated)] = np.nan
    return Drawn(pd.DataFrame(w.T, columns=COVARIATES).assign(a=1 * treated), outcomes.T, effects)


def exposures(size: int, count: int, replicate: int = 0) -> tuple[pd.DataFrame, pd.DataFrame, np.ndarray]:
    """A table with the outcome "y", exposures of 1% to 30% of the rows, and their effects. One in fifty has one."""
    rng = np.random.default_rng([len(DESIGNS), replicate])
    w = rng.normal(size=(len(COVARIATES), size))
    basis = shapes(w)
    levels = logit(np.exp(rng.uniform(np.log(0.01), np.log(0.3), (count, 1))))
    exposed = rng.random((count, size)) < expit(levels + rng.normal(0, 0.2, (count, len(basis))) @ basis)
    effects = 0.5 * (np.arange(count) % 50 == 0)
    y = np.exp(0.15 * basis.sum(axis=0) + 0.7 * rng.normal(size=size)) + effects @ exposed
    table = pd.DataFrame(w.T, columns=COVARIATES).assign(y=y)
    return table, pd.DataFrame(exposed.T, columns=[f"a{index}" for index in range(count)]), effects
