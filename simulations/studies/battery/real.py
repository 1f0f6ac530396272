"""The second battery: tables with gaps, sites, a survey design or thin overlap. The defaults are chosen on these."""

from typing import Any

import numpy as np
import pandas as pd
from problem import Generator, coin, normal
from recorded import Recorded, as_text, blank, in_sites
from scipy.special import expit

import tmlekit as tk

STAGE_ON_TREATMENT = np.array([-0.9, 0.5, -0.2, 0.9])
STAGE_ON_OUTCOME = np.array([0.0, 1.5, 0.5, 2.5])
STRATA, UNITS_PER_STRATUM = 10, 4


def staged(n: int, rng: Generator) -> tk.Floats:
    """A code with four levels, which depends on the second covariate, and two normal covariates."""
    w = normal(3, 0.4)(n, rng)
    return np.vstack([np.digitize(w[0], [-0.6, 0.2, 1.0]), w[1:]])


def surveyed(n: int, rng: Generator) -> tk.Floats:
    """Two covariates, then the stratum, the sampling unit within it, and that unit's effect."""
    units = UNITS_PER_STRATUM * max(STRATA, n // 1000 * STRATA)
    unit = np.arange(n) % units
    return np.vstack([normal(2)(n, rng), unit % STRATA, unit // STRATA, rng.standard_normal(units)[unit]])


def grouped(n: int, rng: Generator) -> tk.Floats:
    return np.vstack([rng.integers(3, size=n), normal(3, 0.3)(n, rng)])


def in_hospitals(table: pd.DataFrame, rng: Generator) -> pd.DataFrame:
    """Four wards to a hospital."""
    return as_text("w3")(table.assign(hospital=table["w3"] // 4), rng)


def at_site(**arguments: Any) -> dict[str, Any]:
    return {"covariates": ["w1", "w2", "w3"], **arguments}


GAPS = [
    Recorded(
        "gaps_at_random",
        800,
        normal(3, 0.3),
        lambda w: w[0] - 0.3 * w[1],
        lambda a, w: a + 2 * w[0] + 0.5 * w[1] + 0.5 * w[2],
        record=blank(w1=lambda t: -1.1),
        has_gaps=True,
    ),
    Recorded(
        "gaps_by_treatment",
        800,
        normal(3, 0.3),
        lambda w: -0.3 + 0.8 * w[0] + 0.4 * w[2],
        lambda a, w: a * (1 + 0.7 * w[0]) + w[0] + np.abs(w[1]) + 0.5 * w[2],
        record=blank(w1=lambda t: -2.2 + 1.6 * t["a"] + 0.4 * t["w2"]),
        has_gaps=True,
    ),
    Recorded(
        "gaps_by_outcome",
        800,
        normal(4, 0.3),
        lambda w: 0.7 * w[0] + 0.5 * w[1],
        lambda a, w: a + w[0] + w[1] - 0.5 * w[2],
        record=blank(w1=lambda t: -2 + 0.5 * t["y"], w2=lambda t: -2 + 0.4 * t["y"]),
        has_gaps=True,
    ),
    Recorded(
        "gaps_scattered",
        800,
        normal(8, 0.3),
        lambda w: 0.3 * w[:6].sum(axis=0),
        lambda a, w: a + 0.5 * w[:6].sum(axis=0) + 0.3 * w[0] ** 2 + 0.4 * w[6],
        record=blank(**{f"w{index}": lambda t: -2.2 for index in range(1, 9)}),
        has_gaps=True,
    ),
    Recorded(
        "gaps_in_text",
        800,
        staged,
        lambda w: STAGE_ON_TREATMENT[w[0].astype(int)] + 0.3 * w[1],
        lambda a, w: a + STAGE_ON_OUTCOME[w[0].astype(int)] + 0.5 * w[1] + 0.5 * w[2],
        record=as_text("w1", blank(w1=lambda t: -1.4 + 0.5 * t["w2"])),
        has_gaps=True,
    ),
    Recorded(
        "gaps_in_curved_confounder",
        800,
        normal(3),
        lambda w: -0.6 + 0.6 * np.minimum(w[0] ** 2, 4) + 0.3 * w[1],
        lambda a, w: a + w[0] ** 2 + 0.7 * w[1] + 0.3 * w[2],
        record=blank(w1=lambda t: -1.8 + t["a"]),
        has_gaps=True,
    ),
    Recorded(
        "gaps_binary_outcome",
        800,
        normal(3, 0.3),
        lambda w: -0.3 + 0.9 * w[0] + 0.4 * w[1],
        lambda a, w: expit(-0.8 + 0.6 * a + 1.2 * w[0] + 0.5 * w[1] - 0.4 * w[2]),
        coin,
        record=blank(w1=lambda t: -1.8 + 0.9 * t["y"]),
        has_gaps=True,
    ),
]

SITES = [
    Recorded(
        "sites_large",
        1000,
        in_sites(normal(2), 40),
        lambda w: w[3] + 0.4 * w[0],
        lambda a, w: a + w[3] + w[0] + 0.5 * np.abs(w[1]),
        arguments=at_site(cluster="w3"),
    ),
    Recorded(
        "sites_tiny",
        1000,
        in_sites(normal(2), 5, spread=0),
        lambda w: w[3] + 0.3 * w[0],
        lambda a, w: expit(-1 + 0.5 * a + 1.5 * w[3] + 0.3 * w[0] + 0.4 * w[1]),
        coin,
        record=as_text("w3"),
        arguments=at_site(),
    ),
    Recorded(
        "sites_unequal",
        1000,
        in_sites(normal(2), 16, spread=1.2),
        lambda w: -0.3 + 0.8 * w[3] + 0.5 * w[0],
        lambda a, w: a + 1.2 * w[3] + w[0] + 0.5 * w[1],
        record=as_text("w3"),
        arguments=at_site(),
    ),
    Recorded(
        "sites_nested",
        1200,
        in_sites(normal(2), 10),
        lambda w: 0.8 * w[3] + 0.4 * w[1],
        lambda a, w: a * (1 + 0.3 * w[0]) + w[3] + w[0] + 0.7 * w[1],
        record=in_hospitals,
        arguments=at_site(cluster="hospital"),
    ),
]

OTHERS = [
    Recorded(
        "stratified_survey",
        1000,
        surveyed,
        lambda w: -0.5 + 0.6 * w[0] + 0.1 * w[2],
        lambda a, w: a * (0.5 + 0.15 * w[2] + 0.3 * w[4]) + w[0] + 0.5 * w[1] + 0.2 * w[2] + 0.5 * w[4],
        arguments={"covariates": ["w1", "w2", "w3"], "weights": "weight", "cluster": "w4", "strata": "w3"},
        weight=lambda w: (1 + 0.3 * w[2]) * (1 + (w[1] > 0)),
    ),
    Recorded(
        "rare_arm_skewed_outcome",
        1500,
        normal(3),
        lambda w: -3.1 + 0.4 * w[0],
        lambda a, w: np.exp(0.2 * a + 0.3 * w[0] + 0.2 * w[1]),
        lambda mean, w, rng: mean * rng.lognormal(-0.32, 0.8, len(mean)),
    ),
    Recorded(
        "thin_overlap_att",
        1000,
        normal(3, 0.3),
        lambda w: -0.8 + 1.4 * w[0] + 0.5 * w[1],
        lambda a, w: a * (1 + 0.5 * w[0]) + w[0] + 0.5 * w[1] + 0.3 * w[2] ** 2,
        arguments={"estimands": ["att"]},
    ),
    Recorded(
        "thin_overlap_risk_ratio",
        1000,
        normal(3, 0.3),
        lambda w: -0.5 + 1.4 * w[0] + 0.5 * w[1],
        lambda a, w: expit(-1.5 + 0.5 * a + 0.8 * w[0] + 0.4 * w[2]),
        coin,
        arguments={"estimands": ["rr"]},
    ),
    Recorded(
        "thin_overlap_subgroups",
        1200,
        grouped,
        lambda w: 0.5 * (w[0] - 1) + 1.4 * w[1] + 0.4 * w[2],
        lambda a, w: a * (0.5 + 0.5 * w[0]) + w[1] + 0.5 * w[2] + 0.5 * w[3],
        arguments={"estimands": {"effect": tk.Subgroups("w1")}},
    ),
]

PROBLEMS = [*GAPS, *SITES, *OTHERS]


def unmeasured(n: int, rng: Generator) -> tk.Floats:
    """Three normal covariates, and whether the first was measured."""
    w = normal(3, 0.3)(n, rng)
    return np.vstack([w, rng.random(n) < expit(1.1 + 0.5 * w[1])])


# A value that was not measured played no part in the choice of treatment, so the indicator is the right method.
NOT_ACTED_ON = Recorded(
    "not_measured_not_acted_on",
    800,
    unmeasured,
    lambda w: w[3] * w[0] - 0.3 * w[1],
    lambda a, w: a + 2 * w[0] + 0.5 * w[1] + 0.5 * w[2],
    record=lambda table, rng: table.assign(w1=table["w1"].where(table["w4"] == 1)),
    arguments={"covariates": ["w1", "w2", "w3"]},
    has_gaps=True,
)
