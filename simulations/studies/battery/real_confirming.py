"""Problems that are run only to confirm the defaults on gaps, sites and thin overlap, never to choose them."""

import numpy as np
from confirming import survey
from problem import coin, normal
from recorded import Recorded, as_text, blank, in_sites
from scipy.special import expit

PROBLEMS = [
    Recorded(
        "gaps_in_income_and_count",
        800,
        survey,
        lambda w: -0.5 + 0.9 * np.log(w[1] / 33) + 0.25 * w[2] - 0.5 * w[4],
        lambda a, w: 0.8 * a + 1.5 * np.log(w[1] / 33) + 0.4 * w[2] + 0.02 * w[0] + 0.6 * w[4],
        record=blank(w2=lambda t: -2.4 + 0.02 * t["w1"], w3=lambda t: -2.3 + 0.6 * t["a"], w5=lambda t: -2.2),
        has_gaps=True,
    ),
    Recorded(
        "gaps_in_product_and_outcome",
        800,
        normal(4, 0.2),
        lambda w: -0.2 + 0.5 * w[0] + 0.5 * w[0] * w[1],
        lambda a, w: a + w[0] + 0.8 * w[0] * w[1] + 0.5 * w[2] + 0.4 * w[3],
        log_odds_observed=lambda a, w: 2 - 0.4 * a + 0.5 * w[2],
        record=blank(w1=lambda t: -1.6 + 0.5 * t["w4"]),
        has_gaps=True,
    ),
    Recorded(
        "gaps_in_clusters",
        800,
        normal(3, 0.3),
        lambda w: -0.6 + 1.2 * (w[0] > 0.3) + 0.4 * w[1],
        lambda a, w: 0.5 * a + 1.5 * (w[0] > 0.3) + 0.5 * w[0] + 0.7 * w[1],
        clusters=40,
        record=blank(w1=lambda t: -2.2 + 1.4 * (t["site"] % 2)),
        has_gaps=True,
    ),
    Recorded(
        "sites_as_folds_counts",
        1000,
        in_sites(normal(2, 0.3), 33, spread=0.5),
        lambda w: -0.4 + 0.7 * w[3] + 0.5 * w[0],
        lambda a, w: np.exp(0.5 + 0.3 * a + 0.4 * w[3] + 0.3 * w[0] - 0.2 * w[1]),
        lambda mean, w, rng: rng.poisson(mean).astype(float),
        record=as_text("w3"),
        arguments={"covariates": ["w1", "w2", "w3"], "fold_column": "w3"},
    ),
    Recorded(
        "thin_overlap_att_binary",
        1200,
        survey,
        lambda w: -4.5 + 0.06 * w[0] + 0.9 * np.log(w[1] / 33) + 0.6 * w[4],
        lambda a, w: expit(-2.5 - 0.5 * a + 0.035 * w[0] + 0.2 * w[2] + 0.5 * w[4]),
        coin,
        arguments={"estimands": ["att"]},
    ),
]
