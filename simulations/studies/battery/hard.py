"""Problems found while probing for the defaults' limits. They are reported apart from the battery."""

from typing import Any

import numpy as np
from problem import Problem, coin, normal
from scipy.special import expit

import tmlekit_simulations as sim

PROBLEMS = [
    Problem(
        "sine_of_product",
        1000,
        normal(6),
        lambda w: np.sin(1.5 * w[0] * w[1]) + 0.3 * w[2],
        lambda a, w: a + 1.5 * np.sin(1.5 * w[0] * w[1]) + w[2],
    ),
    Problem(
        "hundred_covariates_binary",
        500,
        normal(100),
        lambda w: 0.35 * w[:8].sum(axis=0),
        lambda a, w: expit(-0.3 + 0.5 * a + 0.4 * w[:8].sum(axis=0)),
        coin,
    ),
]


def scenarios() -> list[Any]:
    published = sim.get_scenario("kang_schafer")
    assert published.models is not None
    distorted = {**published.roles, "covariates": list(published.models["outcome"]["wrong"])}
    return [
        *(problem.scenario() for problem in PROBLEMS),
        published.replace(name="kang_schafer_distorted", roles=distorted, sizes=[1000]),
        {"name": "luque_fernandez", "sizes": [1000]},
        {"name": "sparse_overlap", "sizes": [1000]},
    ]
