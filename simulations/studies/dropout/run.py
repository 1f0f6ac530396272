"""Coverage under dropout, and of the tipping point's intervals at a known shift: python run.py [REPLICATES]"""

import sys
import warnings

import numpy as np
import pandas as pd
from scipy.special import expit

import tmlekit as tk

ROWS = 500


def draw(n: int, seed: int, *, event: bool, visits: bool, shift: float) -> tuple[pd.DataFrame, float]:
    """A table, and the effect in its rows. The missing outcomes of the treated lie `shift` from their predictions."""
    rng = np.random.default_rng(seed)
    w, luck, noise = rng.normal(size=(3, n))
    first, second, chance = rng.random((3, n))
    curved = 0.5 * w + 0.5 * np.abs(w)

    def world(a: tk.Floats) -> dict[str, tk.Floats]:
        earlier = curved + 0.3 * a + luck
        history = earlier if visits else curved
        came = first < expit(2.2 - 0.4 * w) if visits else np.ones(n, dtype=bool)
        seen = came & (second < expit(1.5 - 0.3 * a - 0.7 * a * history))
        index = 0.4 * a + 0.7 * history - 0.5 + shift * a * ~seen
        y = (chance < expit(index)) * 1.0 if event else index + noise
        return {"earlier": np.where(came, earlier, np.nan), "y": np.where(seen, y, np.nan), "truth": y}

    a = (rng.random(n) < expit(curved - 0.4)) * 1.0
    effect = (world(np.ones(n))["truth"] - world(np.zeros(n))["truth"]).mean()
    return pd.DataFrame({"w": w, "a": a, **world(a)}).drop(columns="truth"), float(effect)


def performance(replicates: int, *, event: bool, visits: bool, shift: float) -> dict[str, float]:
    truth, lines = draw(4_000_000, 0, event=event, visits=visits, shift=shift)[1], []
    outcome = tk.LastVisit("y", earlier=["earlier"]) if visits else "y"
    pair = (float(np.exp(shift)), 1.0) if event else (shift, 0.0)
    for seed in range(1, replicates + 1):
        table = draw(ROWS, seed, event=event, visits=visits, shift=shift)[0]
        result = tk.TMLE(n_jobs=1).fit(table, outcome=outcome, treatment="a", covariates=["w"], checks=False)
        lines.append(result.sensitivity.tipping_point(shifts=pair[:1]).table.loc[pair].iloc[:3])
    estimates, low, high = np.array(lines, dtype=float).T
    return {
        "truth": truth,
        "bias": estimates.mean() - truth,
        "bias_mcse": estimates.std() / np.sqrt(replicates),
        "coverage": np.mean((low <= truth) & (truth <= high)),
        "width": np.mean(high - low) / 3.92 / np.sqrt(np.mean((estimates - truth) ** 2)),
    }


if __name__ == "__main__":
    warnings.simplefilter("ignore", tk.TmlekitWarning)
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 300
    for event, visits, shift in [(False, True, 0.0), (False, True, -1.0), (False, False, -1.0), (True, False, -1.0)]:
        found = performance(count, event=event, visits=visits, shift=shift)
        print(
            f"{event=} {visits=} {shift=}", {name: round(float(value), 3) for name, value in found.items()}, flush=True
        )
