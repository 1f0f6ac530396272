"""Writes cohort.csv: 2,000 simulated patients, of whom the sicker more often start a statin.

The statin lowers LDL cholesterol at one year by 0.8 mmol/L on average, and the risk of a cardiac event
by the amount that this script prints.
"""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit


def cohort(size: int, seed: int) -> tuple[pd.DataFrame, dict[str, float]]:
    """The table, and each outcome's average effect among its rows."""
    rng = np.random.default_rng(seed)
    age = rng.integers(40, 81, size)
    sex = rng.choice(["female", "male"], size)
    smoking = rng.choice(["never", "former", "current"], size, p=[0.5, 0.3, 0.2])
    bmi = rng.normal(27.5, 4, size).round(1)
    diabetes = rng.random(size) < expit(-1.7 + 0.12 * (bmi - 27.5))
    ldl = rng.normal(3.8, 0.8, size).round(2)
    smokes = smoking == "current"

    statin = rng.random(size) < expit(-0.7 + 0.035 * (age - 60) + 0.7 * (ldl - 3.8) + 0.9 * diabetes + 0.5 * smokes)
    ldl_change = -0.8 - 0.15 * (ldl - 3.8)
    later_ldl = 3.8 + 0.75 * (ldl - 3.8) + 0.02 * (bmi - 27.5) + statin * ldl_change + rng.normal(0, 0.45, size)
    log_odds = -1.9 + 0.05 * (age - 60) + 0.45 * (ldl - 3.8) + 0.8 * diabetes + 0.7 * smokes + 0.3 * (sex == "male")
    untreated_risk, treated_risk = expit(log_odds), expit(log_odds - 0.6)
    event = rng.random(size) < np.where(statin, treated_risk, untreated_risk)

    table = pd.DataFrame(
        {
            "patient_id": np.arange(1, size + 1),
            "age": age,
            "sex": sex,
            "smoking": smoking,
            "bmi": bmi,
            "diabetes": np.where(diabetes, "yes", "no"),
            "ldl_baseline": ldl,
            "statin": np.where(statin, "yes", "no"),
            "ldl_1y": later_ldl.round(2),
            "cardiac_event": np.where(event, "yes", "no"),
        }
    )
    return table, {"ldl_1y": ldl_change.mean(), "cardiac_event": (treated_risk - untreated_risk).mean()}


if __name__ == "__main__":
    cohort(2_000, seed=1)[0].to_csv(Path(__file__).with_name("cohort.csv"), index=False, lineterminator="\n")
    for outcome, effect in cohort(4_000_000, seed=2)[1].items():
        print(f"True average effect of statin on {outcome}: {effect:.3f}")
