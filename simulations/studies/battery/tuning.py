"""The problems on which the defaults are chosen. All are expected to support an interval."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from problem import Generator, Problem, coin, normal, uniform
from scipy.special import expit

import tmlekit as tk

DECAY = 1 / np.arange(1, 101)


def mixed(n: int, rng: Generator) -> tk.Floats:
    """Four normal, two skewed and four binary covariates."""
    w = normal(10, 0.3)(n, rng)
    return np.vstack([w[:4], np.exp(w[4:6] / 2), w[6:] > [[0], [0.5], [1], [-0.5]]])


def costs(mean: tk.Floats, w: tk.Floats, rng: Generator) -> Any:
    """One row in five costs nothing, and the rest are log-normal."""
    return mean * (rng.random(len(mean)) < 0.8) / 0.8 * rng.lognormal(-0.5, 1, len(mean))


PROBLEMS = [
    Problem(
        "linear",
        500,
        normal(6, 0.3),
        lambda w: 0.5 * w[0] - 0.4 * w[1] + 0.3 * w[2] + 0.2 * w[3],
        lambda a, w: a + w[0] - 0.7 * w[1] + 0.5 * w[2] + 0.3 * w[4],
    ),
    Problem(
        "hundred_rows",
        100,
        normal(4),
        lambda w: 0.6 * w[0] - 0.4 * w[1],
        lambda a, w: a + w[0] - 0.5 * w[1] + 0.3 * w[0] ** 2 + 0.5 * w[2],
    ),
    Problem(
        "curved",
        1000,
        normal(8),
        lambda w: 0.8 * np.sin(2 * w[0]) + 0.7 * np.abs(w[1]) - 0.6 + 0.4 * w[2],
        lambda a, w: a + 1.5 * np.sin(2 * w[0]) + 0.7 * w[1] ** 2 + np.exp(w[2] / 2) + 0.5 * w[3],
    ),
    Problem(
        "stepped",
        1000,
        normal(8),
        lambda w: -0.8 + 1.1 * (w[0] > 0.37) + 0.9 * (np.abs(w[1]) < 0.6) - 0.8 * (w[2] > 0) * (w[3] < -0.2),
        lambda a, w: a + 2 * (w[0] > 0.37) + 1.5 * (np.abs(w[1]) < 0.6) - 1.5 * (w[2] > 0) * (w[3] < -0.2),
    ),
    Problem(
        "product",
        1000,
        normal(10),
        lambda w: 0.7 * w[0] * w[1] + 0.4 * w[2],
        lambda a, w: a + 1.2 * w[0] * w[1] + 0.6 * w[2] + 0.5 * w[3] * w[4],
    ),
    Problem(
        "non_additive",
        2000,
        uniform(10),
        lambda w: 1.6 * np.sin(np.pi * w[0] * w[1]) + 2 * np.maximum(w[2], w[3]) - 2.2,
        lambda a, w: a + 4 * np.sin(np.pi * w[0] * w[1]) + 3 * np.maximum(w[2], w[3]) + 4 * (w[4] - 0.5) ** 2,
    ),
    Problem(
        "oblique",
        1000,
        normal(6),
        lambda w: 0.9 * np.tanh(w[0] + w[1] - w[2]) + 0.5 * np.hypot(w[3], w[4]) - 0.6,
        lambda a, w: a + 1.5 * np.tanh(w[0] + w[1] - w[2]) + np.hypot(w[3], w[4]) + 0.5 * np.abs(w[0] - w[5]),
    ),
    Problem(
        "hundred_covariates",
        500,
        normal(100, 0.3),
        lambda w: 0.6 * DECAY @ w,
        lambda a, w: a + DECAY @ w + 0.4 * w[0] * w[1],
    ),
    Problem(
        "rare_outcome",
        3000,
        mixed,
        lambda w: -0.5 + 0.5 * w[0] + 0.3 * w[4] - 0.5 * w[6],
        lambda a, w: expit(-4.5 + 0.5 * a + 0.6 * w[0] + 0.4 * w[4] - 0.5 * w[6] + 0.2 * w[1] ** 2),
        coin,
    ),
    Problem(
        "rare_treatment",
        2000,
        mixed,
        lambda w: -3.5 + 0.5 * w[0] - 0.3 * w[1] + 0.5 * w[7],
        lambda a, w: a * (1 + 0.3 * w[0]) + w[0] - 0.5 * w[1] + w[7] + np.log(w[4]),
    ),
    Problem(
        "thin_overlap",
        1000,
        normal(5),
        lambda w: 1.5 * w[0] + w[1] - 0.8 * w[2],
        lambda a, w: a + w[0] + 0.8 * w[1] - 0.5 * w[2] + 0.4 * np.maximum(w[0], 0) + 0.2 * a * w[1],
    ),
    Problem(
        "skewed_costs",
        1000,
        mixed,
        lambda w: -0.5 + 0.5 * w[0] + 0.3 * w[4] + 0.4 * w[7],
        lambda a, w: 1000 * np.exp(0.3 * a + 0.4 * w[0] + 0.3 * np.log(w[4]) + 0.4 * w[7] - 0.2 * w[1]),
        costs,
    ),
    Problem(
        "heterogeneous",
        1000,
        mixed,
        lambda w: 0.6 * w[0] - 0.4 * w[1] + 0.5 * w[6] - 0.3,
        lambda a, w: a * (1 + w[0] + 1.5 * (w[1] > 0) * w[6] - 0.5 * w[2] ** 2) + w[0] + np.cos(w[1]) + w[4],
    ),
    Problem(
        "instruments",
        1000,
        normal(8),
        lambda w: 0.4 * w[0] + 0.3 * w[1] + 1.0 * w[2] - 0.8 * w[3],
        lambda a, w: a + w[0] + np.abs(w[1]) + 0.7 * w[4],
    ),
    Problem(
        "trial",
        200,
        mixed,
        lambda w: 0 * w[0],
        lambda a, w: expit(-0.8 + 0.6 * a + w[0] + 0.6 * w[6] - 0.4 * w[1] * w[2]),
        coin,
    ),
    Problem(
        "twelve_clusters",
        600,
        normal(4),
        lambda w: 0.5 * w[0] - 0.4 * w[1],
        lambda a, w: a + w[0] - 0.5 * w[1] + 0.3 * w[2] ** 2,
        clusters=12,
    ),
    Problem(
        "missing_outcomes",
        1000,
        normal(6),
        lambda w: 0.5 * w[0] - 0.4 * w[1],
        lambda a, w: a * (1 + 0.5 * w[2]) + w[0] + np.maximum(w[1], 0) + w[2],
        log_odds_observed=lambda a, w: 1.2 - 0.4 * a + 0.6 * w[2] - 0.3 * w[0] * a,
    ),
    Problem(
        "five_thousand_binary",
        5000,
        mixed,
        lambda w: -0.4 + 0.5 * w[0] * w[6] + 0.6 * (w[4] > 1.5) + 0.5 * np.cos(2 * w[1]) - 0.3 * w[2],
        lambda a, w: expit(-1 + 0.5 * a + 0.8 * w[0] * w[6] + 0.9 * (w[4] > 1.5) + 0.7 * np.cos(2 * w[1]) - 0.4 * w[2]),
        coin,
    ),
    Problem(
        "three_way",
        2000,
        normal(8, 0.2),
        lambda w: -0.3 + 0.6 * np.sign(w[0] * w[1]) * (w[2] > 0) + 0.5 * w[3],
        lambda a, w: a + np.sign(w[0] * w[1]) * (w[2] > 0) + w[3] * expit(2 * w[4]) + 0.5 * w[5],
    ),
]


def rhc_plasmode(path: Path) -> Problem:
    """Patients drawn from the right heart catheterization study, with treatment and outcome from known models."""
    table = pd.read_csv(path, keep_default_na=False).drop(columns=["Y", "A"])
    encoded = pd.get_dummies(table, drop_first=True, dtype=float)
    matrix = ((encoded - encoded.mean()) / encoded.std()).to_numpy().T
    names = ("APACHE.score", "blood.pressure", "PaO2vs.FIO2", "Creatinine", "Heart.rate", "Albumin")
    apache, pressure, oxygen, creatinine, pulse, albumin = map(list(encoded).index, names)
    on_treatment, own = np.random.default_rng(0).normal(0, 0.06, (2, len(matrix)))

    def log_odds(w: tk.Floats) -> Any:
        sick = 0.4 * w[apache] - 0.4 * w[oxygen] + 0.6 * (w[pressure] < -0.4) + 0.2 * w[pulse]
        return -0.8 + sick + on_treatment @ w.clip(-4, 4)

    def mean(a: Any, w: tk.Floats) -> Any:
        sick = 0.5 * w[apache] - 0.3 * w[oxygen] + 0.5 * (w[pressure] < -0.4) + 0.4 * np.tanh(w[creatinine])
        rest = (0.5 * on_treatment + own) @ w.clip(-4, 4) - 0.2 * w[apache] * w[albumin].clip(-3, 3)
        return a * (0.5 + 0.2 * w[apache]) + sick + rest

    return Problem("rhc_plasmode", 2000, lambda n, rng: matrix[:, rng.integers(len(table), size=n)], log_odds, mean)
