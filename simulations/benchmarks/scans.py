"""The default scan against DoubleML's loop and grf's multi-outcome forest: CPU time for each pair, on one thread.

The peers are timed on the first few outcomes or exposures of the same table.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from measure import ONE_THREAD, Call, Figures, duration, measure, megabytes, print_header, print_row, verdict

sys.path.append(str(Path(__file__).parents[1] / "studies" / "scan"))
import designs

FEW = {"DoubleML": 3, "grf": 40}
TARGETS = {("outcomes", "DoubleML"): 1000, ("outcomes", "grf"): 300, ("exposures", "DoubleML"): 50}


def _tables(job: str, rows: int, count: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The shared columns, and the scanned ones."""
    if job == "exposures":
        return designs.exposures(rows, count)[:2]
    drawn = designs.draw("shared shapes", 0, rows, count)
    return drawn.table, pd.DataFrame(drawn.outcomes).add_prefix("y")


def ours(job: str, rows: int, count: int) -> Call:
    import tmlekit as tk

    table, scanned = _tables(job, rows, count if rows > 500 else 20)
    pairs = {"outcomes": scanned, "treatment": "a"} if job == "outcomes" else {"outcome": "y", "treatments": scanned}
    estimator = tk.TMLE(n_jobs=1, progress=False)
    return lambda: {"pairs": len(estimator.scan(table, covariates=designs.COVARIATES, **pairs).to_frame())}


def doubleml(job: str, rows: int, count: int) -> Call:
    from doubleml import DoubleMLData, DoubleMLIRM
    from lightgbm import LGBMClassifier, LGBMRegressor

    table, scanned = _tables(job, rows, count)
    names = scanned.columns[: FEW["DoubleML"] if rows > 500 else 1]
    table = table.join(scanned[names])

    def call() -> Figures:
        for name in names:
            data = DoubleMLData(table, *((name, "a") if job == "outcomes" else ("y", name)), designs.COVARIATES)
            DoubleMLIRM(data, LGBMRegressor(n_jobs=1, verbose=-1), LGBMClassifier(n_jobs=1, verbose=-1)).fit()
        return {"pairs": len(names)}

    return call


def grf(job: str, rows: int, count: int) -> Figures:
    table, scanned = _tables(job, rows, count)
    with tempfile.TemporaryDirectory() as folder:
        table.join(scanned.iloc[:, : FEW["grf"]]).to_csv(path := Path(folder, "table.csv"), index=False)
        command = ["Rscript", str(Path(__file__).with_name("peers.R")), "grf_outcomes", str(path)]
        done = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True, env=os.environ | ONE_THREAD)
    return {**json.loads(done.stdout.splitlines()[-1]), "pairs": FEW["grf"]}


def from_parquet(path: str) -> Figures:
    """Times itself, since a second run would be too long."""
    import resource

    import tmlekit as tk

    table = pd.read_parquet(path, columns=[*designs.COVARIATES, "a"])
    start = time.process_time()
    scan = tk.TMLE(n_jobs=1).scan(table, outcomes=Path(path), treatment="a", covariates=designs.COVARIATES)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return {"cpu": time.process_time() - start, "peak": peak, "found": len(scan.discoveries())}


def write_parquet(path: str, rows: int, count: int) -> Figures:
    """In single precision, and a few thousand rows at a time. A tenth of the outcomes have an effect."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    table, rng = designs.draw("shared shapes", 0, rows, 1).table, np.random.default_rng(0)
    shapes = np.vstack([designs.shapes(table[designs.COVARIATES].to_numpy().T), table["a"]]).astype(np.float32)
    effects = designs.EFFECT * (np.arange(count) < count // 10)
    loadings = np.column_stack([rng.normal(0, 0.3, (count, len(shapes) - 1)), effects]).astype(np.float32)
    writer: Any = None
    for start in range(0, rows, 25_000):
        cut = slice(start, start + 25_000)
        outcomes = loadings @ shapes[:, cut]
        outcomes += rng.standard_normal(outcomes.shape, dtype=np.float32)
        columns = {name: table[name].to_numpy()[cut] for name in table}
        part = pa.table(columns | {f"y{index}": values for index, values in enumerate(outcomes)})
        writer = writer or pq.ParquetWriter(path, part.schema, use_dictionary=False, compression="none")
        writer.write_table(part)
    writer.close()
    return {}


def against_peers(sizes: dict[str, tuple[int, int]]) -> None:
    print_header("Job", "Our time", "For each pair", "Peer", "Its time for each", "Ratio", "Target", "Met")
    for job, (rows, count) in sizes.items():
        own = measure("scans.ours", job=job, rows=rows, count=count)
        for peer in (peer for scanned, peer in TARGETS if scanned == job):
            if peer == "grf" and not shutil.which("Rscript"):
                continue
            theirs = measure(f"scans.{peer.lower()}", once=peer == "grf", job=job, rows=rows, count=count)
            each, theirs_each = own["cpu"] / own["pairs"], theirs["cpu"] / theirs["pairs"]
            ratio, target = theirs_each / each, TARGETS[job, peer]
            times = [duration(own["cpu"]), duration(each), peer, duration(theirs_each)]
            print_row(
                [f"{count:,} {job}, {rows:,} rows", *times, f"{ratio:,.0f}x", f"{target}x", verdict(ratio >= target)]
            )


def at_scale(sizes: list[tuple[int, int]]) -> None:
    print_header("Rows", "Outcomes", "Time", "Peak memory", "Discoveries")
    for rows, count in sizes:
        with tempfile.TemporaryDirectory() as folder:
            path = str(Path(folder, "outcomes.parquet"))
            measure("scans.write_parquet", once=True, path=path, rows=rows, count=count)
            found = measure("scans.from_parquet", once=True, path=path)
        print_row([f"{rows:,}", f"{count:,}", duration(found["cpu"]), megabytes(found["peak"]), str(found["found"])])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parquet", action="store_true", help="scan files of up to 100,000 x 5,000 (2 GB) instead")
    parser.add_argument("--only", choices=["outcomes", "exposures"])
    parser.add_argument("--quick", action="store_true", help="tiny jobs, whose ratios do not count")
    arguments = parser.parse_args()
    if arguments.parquet:
        at_scale([(1000, 20)] if arguments.quick else [(10_000, 5000), (100_000, 500), (100_000, 5000)])
        return
    sizes = {"outcomes": (2000, 3000), "exposures": (10_000, 1000)}
    against_peers({job: (600, 20) if arguments.quick else sizes[job] for job in sizes if arguments.only in (None, job)})


if __name__ == "__main__":
    main()
