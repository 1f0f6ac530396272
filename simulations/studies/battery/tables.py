"""Prints the battery's tables, as Markdown, from the rows that run.py wrote."""

import sys
from pathlib import Path

import confirming
import numpy as np
import pandas as pd
import tuning
from scipy import stats

import tmlekit as tk

CLUSTERS = {problem.name: problem.clusters for problem in (*tuning.PROBLEMS, *confirming.PROBLEMS)}
PEERS = {"doubleml": "DoubleML", "bart": "BART", "balancing": "balancing", "stacked_balancing": "stacked balancing"}


def rmse(rows: pd.DataFrame) -> float:
    return float(np.sqrt(((rows["estimate"] - rows["truth"]) ** 2).mean()))


def coverage(rows: pd.DataFrame) -> float:
    """A failed replicate or a withheld interval is a miss."""
    return float(((rows["ci_lower"] <= rows["truth"]) & (rows["truth"] <= rows["ci_upper"])).mean())


def measures(name: str, rows: pd.DataFrame) -> dict[str, float]:
    ours = rows[rows["estimator"] == "tmlekit"]
    quantile = stats.t.ppf(0.975, CLUSTERS[name] - 1) if CLUSTERS.get(name) else 1.96
    found = {
        "Rows": ours["size"].iloc[0],
        "Coverage": coverage(ours),
        "Width": (ours["ci_upper"] - ours["ci_lower"]).mean() / 2 / quantile / rmse(ours),
        "Bias / RMSE": (ours["estimate"] - ours["truth"]).mean() / rmse(ours),
        "RMSE": rmse(ours),
    }
    for estimator, label in PEERS.items():
        if len(theirs := rows[rows["estimator"] == estimator]):
            # The peers have fewer replicates, so errors are compared on the tables that both saw.
            found[f"RMSE / {label}"] = rmse(ours[ours["replicate"].isin(theirs["replicate"])]) / rmse(theirs)
            found[f"{label} coverage"] = coverage(theirs)
    return found


def cell(column: str, value: float) -> str:
    form = ",.0f" if column == "Rows" else ".3g" if column == "RMSE" else ".1%" if column == "Coverage" else ".2f"
    return "" if np.isnan(value) else format(value, ".0%" if column.endswith(" coverage") else form)


def main(folder: Path) -> None:
    everything = pd.concat(pd.read_csv(path) for path in sorted(folder.glob("*.csv")))
    for problems, rows in everything.groupby("problems"):
        rows = rows[rows["scenario"].isin(rows.loc[rows["estimator"] == "tmlekit", "scenario"])]
        table = pd.DataFrame({name: measures(str(name), own) for name, own in rows.groupby("scenario", sort=False)}).T
        if len(table) > 1:
            means = {c: stats.gmean(table[c]) if c.startswith("RMSE /") else table[c].mean() for c in table}
            table.loc["mean"] = {**means, "Rows": np.nan, "RMSE": np.nan, "Bias / RMSE": np.nan}
        text = table.apply(lambda column: [cell(str(column.name), value) for value in column])
        text.insert(0, "Scenario", [str(name).replace("_", " ") for name in table.index])
        counts = rows.groupby("estimator")["replicate"].nunique().to_dict()
        print(f"\n{problems}: replicates {counts}")
        of_peers = [column for column in text if any(label in str(column) for label in PEERS.values())]
        for part in (text.drop(columns=of_peers), *([text[["Scenario", *of_peers]]] if of_peers else [])):
            print(f"\n{tk.format_table(part.reset_index(drop=True), 'markdown')}")


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "results/battery"))
