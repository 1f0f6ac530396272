"""The scenarios with a time to an event, and riskRegression's errors on the same tables."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import tmlekit as tk
import tmlekit_simulations as sim

NAMES = ("informative_loss", "competing_events", "crossing_hazards", "rare_events", "delayed_entry", "yearly_visits")
ROWS, SEED = 1500, 0


def scenarios() -> list[sim.Scenario]:
    return [sim.get_scenario(name).replace(sizes=[ROWS]) for name in NAMES]


def against_peer(scenario: sim.Scenario, rows: pd.DataFrame, folder: Path) -> float:
    """The RMSE of these replicates over riskRegression's on the same tables. Its estimates are kept in the folder."""
    path = folder / f"{scenario.name}-{len(rows)}.npy"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        np.save(path, risk_regression(scenario, len(rows)))
    truth = scenario.truth["ate"]
    return float(np.linalg.norm(rows["estimate"] - truth) / np.linalg.norm(np.load(path) - truth))


def risk_regression(scenario: sim.Scenario, replicates: int) -> tk.Floats:
    """Its estimate in each replicate, when it is told the right terms."""
    tables = [scenario.draw(ROWS, replicate, SEED).assign(replicate=replicate) for replicate in range(replicates)]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "tables.csv")
        pd.concat(tables).assign(scenario=scenario.name).to_csv(path, index=False)
        command = ["Rscript", str(Path(__file__).with_name("risk_regression.R")), str(path)]
        return np.array(subprocess.check_output(command, text=True).split(), dtype=float)
