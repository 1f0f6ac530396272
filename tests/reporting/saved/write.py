"""Writes a saved result for every kind of question, with the numbers that it showed. Run it under a release.

python write.py FOLDER [ROWS]
"""

import json
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

import tmlekit as tk


def table(n):
    rng = np.random.default_rng(0)
    w, x, site = rng.normal(size=n), rng.normal(size=n), rng.integers(n // 8, size=n)
    a = rng.binomial(1, expit(0.5 * w))
    m = a + w + rng.normal(size=n)
    y = a * (1 + x) + w + 0.5 * m + rng.normal(size=n)
    event, other, loss = rng.exponential(size=(3, n)) / [0.3 * np.exp(0.4 * w - 0.5 * a), [0.05] * n, [0.1] * n]
    years = np.minimum.reduce([event, other, loss])
    later = w + a + rng.normal(size=n)
    first = rng.binomial(1, 0.15, n)
    return pd.DataFrame(
        {
            "w": w,
            "x": x,
            "sex": rng.choice(["f", "m"], n),
            "site": [f"s{code}" for code in site],
            "gappy": np.where(rng.random(n) < 0.1, np.nan, x),
            "weight": rng.choice([0.5, 1, 2], n),
            "a": a,
            "dose": w / 2 + rng.normal(size=n),
            "m": m,
            "y": y,
            "lost": np.where(rng.random(n) < 0.15, np.nan, y),
            "ill": rng.binomial(1, expit(y - 1)),
            "years": years,
            "status": np.select([years == event, years == other], [1, 2], 0),
            "entry": years * rng.random(n) * (rng.random(n) < 0.3),
            "later": later,
            "a2": rng.binomial(1, expit(0.5 * later - 0.3)),
            "y1": first,
            "y2": first | rng.binomial(1, expit(0.3 * later - 1)),
        }
    )


OVER_TIME = {"treatment": ["a", "a2"], "time_varying": [[], ["later"]]}


def follow_up(**options):
    return {"outcome": tk.TimeToEvent("years", "status", [1, 3], unit="years", **options)}


def plans():
    return [tk.Static((first, second)) for first in (0, 1) for second in (0, 1)]


# Each gives the arguments of fit. One that a release lacks is left out.
QUESTIONS = {
    "point": lambda: {"outcome": "ill", "estimands": ["ate", "att", "rr", "or"], "weights": "weight"},
    "missing": lambda: {"outcome": "lost", "estimands": {"ate": tk.Subgroups("sex")}},
    "shift": lambda: {"treatment": "dose", "estimands": {"more": tk.Difference(tk.Shift(add=0.3), tk.Natural())}},
    "steps": lambda: OVER_TIME | {"outcome": ["y1", "y2"], "estimands": ["ate", "rmst"]},
    "gaps": lambda: {"covariates": ["w", "gappy"]},
    "sites": lambda: {"covariates": ["w", "site"], "sites": ["site"]},
    "overlap": lambda: {"estimands": {"ato": "ato", "odds": tk.Incremental([0.5, 2])}},
    "mediation": lambda: {"mediators": ["m"], "estimands": ["ate", "nde", "nie", "share_mediated"]},
    "event": lambda: follow_up() | {"estimands": ["ate", "rr", "rmst", "time_lost"]},
    "entry": lambda: follow_up(entry="entry"),
    "doses": lambda: {"treatment": "dose", "estimands": {"curve": tk.DoseResponse([-0.5, 0, 0.5])}},
    "projection": lambda: {"estimands": {"by": tk.Projection("x + sex")}},
    "msm": lambda: OVER_TIME | {"estimands": {"model": tk.MSM("visits", plans(), {"visits": [0, 1, 1, 2]})}},
    "rule": lambda: {"estimands": {"gain": tk.Difference(tk.Learned(depth=1, learner="glm"), tk.Static(1))}},
}


def numbers(result):
    frames = {"as run": result, "retargeted": result.retarget(link="identity", propensity_bound=0.2)}
    return {
        name: own.to_frame(means=True)[["estimate", "std_error", "ci_lower", "ci_upper"]].T.to_dict("list")
        for name, own in frames.items()
    }


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    folder, data, shown = Path(sys.argv[1]), table(int(sys.argv[2]) if sys.argv[2:] else 120), {}
    folder.mkdir(exist_ok=True)
    estimator = tk.TMLE(outcome_learner="glm", propensity_learner="glm", folds=2)
    for name, question in QUESTIONS.items():
        try:
            roles = {"outcome": "y", "treatment": "a", "covariates": ["w", "x", "sex"]} | question()
            result = estimator.fit(data, **roles)
        except (AttributeError, tk.OptionError) as error:
            print(f"{name}: {error}")
            continue
        result.save(folder / f"{name}.tmle")
        shown[name] = numbers(result)
    (folder / "numbers.json").write_text(json.dumps(shown))
