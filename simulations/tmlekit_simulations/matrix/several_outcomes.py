"""The matrix's questions about several outcomes, and about a scan of many."""

from types import SimpleNamespace
from typing import Any

import pandas as pd

import tmlekit as tk
from tmlekit_simulations.matrix.layouts import measurement, one_treatment
from tmlekit_simulations.matrix.parts import Question
from tmlekit_simulations.matrix.questions import for_each_arm
from tmlekit_simulations.matrix.world import People

SCANNED = [f"z{number}" for number in range(7)]  # enough for the outcomes to share their terms


def several_outcomes() -> Question:
    """A second measurement beside ``y``. Their difference is judged too, since its interval needs their covariance."""

    def contrast(people: People, arm: int) -> dict[str, float]:
        first, second = ((people.given(arm)[name] - people.given(0)[name]).mean() for name in ("y", "z"))
        return {"y: ate": first, "z: ate": second, "difference": second - first}

    def fit(estimator: tk.TMLE, table: pd.DataFrame, arguments: Any) -> tk.JointResult:
        others = dict(arguments)
        return estimator.fit(table, outcomes=[others.pop("outcome"), "z"], **others)

    def read(result: tk.JointResult) -> dict[str, tk.Estimate]:
        differences = {
            label.replace("ate", "difference"): result.contrast({f"z: {label}": 1, f"y: {label}": -1})
            for label in result.results["y"]
        }
        return result.estimates | differences

    world = one_treatment().with_equations(z=lambda past, n, rng: measurement(past, n, rng) + past["_index"])
    return Question(world, for_each_arm(contrast), fit=fit, read=read)


def scan() -> Question:
    """``y`` among seven more measurements, with no row refitted. Two of the rows are judged."""
    scan_type = tk.Scan  # without its plugin this is an AttributeError, which leaves the question out

    def contrast(people: People, arm: int) -> dict[str, float]:
        return {name: (people.given(arm)[name] - people.given(0)[name]).mean() for name in ("y", "z0")}

    def fit(estimator: tk.TMLE, table: pd.DataFrame, arguments: Any) -> Any:
        others = dict(arguments)
        scanned = estimator.scan(table, outcomes=[others.pop("outcome"), *SCANNED], refit=0, **others)
        assert isinstance(scanned, scan_type)
        if reason := scanned.to_frame()["reason"].iloc[0]:
            raise tk.DataError(reason)
        return scanned

    def read(scanned: Any) -> dict[str, SimpleNamespace]:
        rows = scanned.to_frame().to_dict("records")
        return {
            row["outcome"]: SimpleNamespace(estimate=row["estimate"], ci=(row["ci_lower"], row["ci_upper"]))
            for row in rows
        }

    world = one_treatment().with_equations(before=None, **dict.fromkeys(SCANNED, measurement))
    return Question(world, for_each_arm(contrast), fit=fit, read=read)
