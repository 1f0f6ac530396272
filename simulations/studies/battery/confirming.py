"""Problems that are run only to confirm the defaults, never to choose them. All should support an interval."""

import numpy as np
from problem import Generator, Problem, coin, normal, uniform
from scipy.special import expit

import tmlekit as tk

SPARSE = np.r_[0.8, -0.6, 0.5, 0.4, -0.3, np.full(10, 0.12), np.zeros(35)]


def survey(n: int, rng: Generator) -> tk.Floats:
    """Age, income, a count, a five-point scale and two yes-or-no answers."""
    age = rng.uniform(20, 80, n)
    income = rng.lognormal(3 + 0.01 * age, 0.6)
    return np.array([age, income, rng.poisson(age / 30), rng.integers(1, 6, n), *(rng.random((2, n)) < 0.35)])


PROBLEMS = [
    Problem(
        "survey_counts",
        1500,
        survey,
        lambda w: -0.6 + ((w[0] - 50) / 30) ** 2 + 0.5 * np.log(w[1] / 33) + 0.4 * w[4] - 0.4 * (w[3] == 3),
        lambda a, w: np.exp(
            0.25 * a + 0.6 * ((w[0] - 50) / 30) ** 2 + 0.3 * np.log(w[1] / 33) + 0.1 * w[2] + 0.3 * w[4]
        ),
        lambda mean, w, rng: rng.poisson(mean).astype(float),
    ),
    Problem(
        "hill",
        1000,
        uniform(6),
        lambda w: -0.7 + 1.8 * np.exp(-8 * ((w[0] - 0.4) ** 2 + (w[1] - 0.6) ** 2)) + 0.6 * (w[2] - 0.5),
        lambda a, w: a * (0.5 + w[2]) + 3 * np.exp(-8 * ((w[0] - 0.4) ** 2 + (w[1] - 0.6) ** 2)) + 2 * np.sqrt(w[3]),
    ),
    Problem(
        "corners",
        1500,
        uniform(8),
        lambda w: -0.6 + 1.2 * ((w[0] > 0.3) ^ (w[1] > 0.6)) + 0.8 * (w[2] - 0.5),
        lambda a, w: a + 1.2 * ((w[0] > 0.3) ^ (w[1] > 0.6)) + 2 * w[2] * w[3] * (w[4] < 0.7) + w[5],
    ),
    Problem(
        "wave_and_ratio",
        1000,
        normal(7, 0.2),
        lambda w: 0.6 * np.cos(w[0] + w[1]) + 0.7 * w[2] / (1 + w[3] ** 2) - 0.3,
        lambda a, w: a * (1 + 0.3 * w[4]) + np.cos(w[0] + w[1]) + 1.2 * w[2] / (1 + w[3] ** 2) + 0.5 * w[5],
    ),
    Problem(
        "fifty_covariates_binary",
        1000,
        normal(50, 0.5),
        lambda w: 0.7 * SPARSE @ w,
        lambda a, w: expit(-0.7 + 0.5 * a + SPARSE @ w),
        coin,
    ),
    Problem(
        "heavy_tails",
        300,
        normal(5, 0.4),
        lambda w: -0.5 + 0.7 * w[0] - 0.3 * w[1],
        lambda a, w: 2 * a + np.logaddexp(0, 2 * w[0]) - w[1] + 0.5 * w[2] * w[3],
        lambda mean, w, rng: mean + (0.7 + 0.4 * np.abs(w[0])) * rng.standard_t(4, len(mean)),
    ),
    Problem(
        "cluster_trial",
        800,
        normal(3),
        lambda w: 0 * w[0],
        lambda a, w: 0.5 * a + w[0] + 0.5 * np.sin(2 * w[1]),
        clusters=20,
        by_cluster=True,
    ),
    Problem(
        "missing_binary",
        800,
        survey,
        lambda w: -1.5 + 0.02 * w[0] + 0.5 * w[5],
        lambda a, w: expit(-2.5 - 0.6 * a + 0.03 * w[0] + 0.7 * (w[2] > 2) + 0.6 * w[5] + 0.4 * a * w[4]),
        coin,
        log_odds_observed=lambda a, w: 2.5 - 0.02 * w[0] - 0.5 * (w[2] > 2) + 0.3 * a,
    ),
]
