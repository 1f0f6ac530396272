"""False discoveries, the tail of the null p-values and the error of the default scan, under curved confounding.

Each replicate's rows are kept in the store, so a run resumes, and more replicates can be added.
"""

import argparse
from pathlib import Path

import designs
import numpy as np
import pandas as pd
from scipy import stats

import tmlekit as tk

ESTIMATOR = tk.TMLE(n_jobs=1, progress=False)
EXPOSURES = "many exposures"


def linear_p_values(drawn: designs.Drawn) -> np.ndarray:
    """Of the treatment in a linear regression on main terms; NaN where anything has gaps."""
    terms = np.column_stack([drawn.table[["a", *designs.COVARIATES]], np.ones(len(drawn.table))])
    inverse, freedom = np.linalg.inv(terms.T @ terms), len(terms) - terms.shape[1]
    slopes = inverse @ terms.T @ drawn.outcomes
    variances = np.square(drawn.outcomes - terms @ slopes).sum(axis=0) / freedom * inverse[0, 0]
    return 2 * stats.t.sf(np.abs(slopes[0]) / np.sqrt(variances), freedom)


def replicate(design: str, number: int, lone: int) -> pd.DataFrame:
    """The scan's rows with their true effects, and lone fits of some evenly spaced outcomes."""
    if design == EXPOSURES:
        table, exposures, effects = designs.exposures(10_000, 1000, number)
        scan = ESTIMATOR.scan(table, outcome="y", treatments=exposures, covariates=designs.COVARIATES)
        return scan.to_frame().assign(truth=effects, lone=np.nan, linear=np.nan)
    drawn = designs.draw(design, number)
    scan = ESTIMATOR.scan(drawn.table, outcomes=drawn.outcomes, treatment="a", covariates=designs.COVARIATES)
    frame = scan.to_frame().assign(truth=drawn.effects, lone=np.nan, linear=linear_p_values(drawn))
    for outcome in np.linspace(0, len(frame) - 1, lone).astype(int).tolist():
        frame.loc[outcome, "lone"] = scan.fit(outcome)["ate"].estimate
    return frame


def false_share(frame: pd.DataFrame, column: str) -> float:
    if not len(tested := frame.dropna(subset=column)):
        return np.nan
    found = stats.false_discovery_control(tested[column]) <= 0.05
    return float((found & (tested["truth"] == 0)).sum() / max(found.sum(), 1))


def figures(frames: list[pd.DataFrame]) -> dict[str, str]:
    rows = pd.concat(frames)
    null, both = rows["p_value"][rows["truth"] == 0].dropna(), rows.dropna(subset="lone")
    false = pd.Series([false_share(frame, "p_value") for frame in frames])
    linear = np.mean([false_share(frame, "linear") for frame in frames])
    errors = both[["estimate", "lone"]].sub(both["truth"], axis=0).pow(2).mean() ** 0.5
    return {
        "Tables": str(len(frames)),
        "False discoveries (SE)": f"{false.mean():.1%} ({false.sem():.1%})",
        "By linear regression": "" if np.isnan(linear) else f"{linear:.0%}",
        "Power": f"{(rows['q_value'] <= 0.05)[rows['truth'] != 0].mean():.0%}",
        "Null p < 1e-3 (expected)": f"{(null < 1e-3).sum()} ({len(null) * 1e-3:.0f})",
        "Null p < 1e-4 (expected)": f"{(null < 1e-4).sum()} ({len(null) * 1e-4:.1f})",
        "Coverage": f"{rows['truth'].between(rows['ci_lower'], rows['ci_upper']).mean():.1%}",
        "RMSE over lone fits' (fits)": f"{errors['estimate'] / errors['lone']:.2f} ({len(both)})",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store", type=Path)
    parser.add_argument("--replicates", type=int, default=40)
    parser.add_argument("--lone", type=int, default=5, help="lone fits for each table")
    parser.add_argument("--design", action="append", choices=[*designs.DESIGNS, EXPOSURES])
    arguments = parser.parse_args()
    names = arguments.design or designs.DESIGNS
    for number in range(arguments.replicates):
        for design in names:
            if not (path := arguments.store / design / f"{number:04}.parquet").exists():
                frame = replicate(design, number, arguments.lone)
                with tk.replacing(path) as file:
                    frame.to_parquet(file)
    stored = {name: sorted((arguments.store / name).glob("*.parquet")) for name in (*designs.DESIGNS, EXPOSURES)}
    table = {name: figures([pd.read_parquet(path) for path in paths]) for name, paths in stored.items() if paths}
    print(tk.format_table(pd.DataFrame(table).T.rename_axis("Design"), "markdown"))


if __name__ == "__main__":
    main()
