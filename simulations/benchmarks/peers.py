"""tmlekit against its peers: CPU time on one thread, each side in a fresh process, on the same table.

Exits with 1 if two estimates disagree.
"""

import argparse
import shutil
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from measure import Figures, duration, measure, megabytes, print_header, print_row, verdict

# How far two estimates may lie apart, in our standard errors.
SAME_MODELS, OTHER_MODELS = 0.01, 2.0
SOLVERS = ("own", "newton-cholesky", "lbfgs")
QUICK = {"rows": 20_000, "replicates": 20}
PEERS = {
    "cleverly": "cleverly",
    "doubleml": "DoubleML",
    "tmle": "R `tmle`",
    "stack": "R `tmle`",
    "lmtp": "R `lmtp`",
    "numpy": "bare NumPy",
}


@dataclass(frozen=True)
class Job:
    label: str
    peer: str  # a workload in theirs.py, or a job in peers.R
    target: float | None
    shared: dict[str, Any]  # settings of both sides
    ours: dict[str, Any] = field(default_factory=dict)
    memory_share: float | None = None
    only_when_named: bool = False

    @property
    def is_r(self) -> bool:
        return not self.peer.startswith(("cleverly", "doubleml", "numpy"))

    @property
    def has_same_models(self) -> bool:
        # Over time, cleverly regresses on each policy's followers and we on everybody.
        return self.peer in ("cleverly_fit", "cleverly_incremental", "cleverly_study", "numpy_study")


RHC = {"rhc": None}
MILLION = {"rows": 10**6, "covariates": 20, "folds": 5}
VISITS = {"rows": 5000, "visits": 5}
ONE_POLICY = {"folds": 5, "policies": ["always"]}
STACK = {"learner": {"name": "super_learner", "library": ["glm", "lasso", "lightgbm"]}, "folds": 3}
JOBS = {
    "replicate": Job("A study's replicate: 500 x 4, GLMs", "cleverly_study", 20, {"replicates": 500, "folds": 1}),
    "replicate_folds": Job("The same with 5 folds", "cleverly_study", 20, {"replicates": 500, "folds": 5}),
    "replicate_bare": Job("A replicate without folds, for scale", "numpy_study", None, {"replicates": 500, "folds": 1}),
    "million": Job("1,000,000 x 20, GLMs, 5 folds", "cleverly_fit", 6, MILLION, {}, 0.5),
    "million_unchecked": Job("The same without our checks", "cleverly_fit", 9, MILLION, {"checks": False}),
    "incremental": Job(
        "Five incremental means, 5,000 x 10, GLMs, 5 folds",
        "cleverly_incremental",
        4,
        {"rows": 5000, "covariates": 10, "folds": 5, "multipliers": [0.25, 0.5, 1, 4, 2]},
    ),
    "rhc_glm": Job("RHC, GLMs, 10 folds", "cleverly_fit", 5, RHC | {"folds": 10}),
    "rhc_lightgbm": Job("RHC, `lightgbm`", "doubleml", 2, RHC, {"learner": "lightgbm", "risks": True}),
    "rhc_default": Job("RHC, the default stack", "doubleml", 2, RHC, {"learner": None}),
    "r_tmle_default": Job("RHC, each side's defaults", "tmle_default", 300, RHC, {"learner": None}, None, True),
    "rhc_stack": Job("RHC, GLM + lasso + boosting, 3 folds", "stack", 20, RHC, STACK),
    "visits": Job(
        "5,000 people, 5 visits, GLMs, two policies",
        "cleverly_over_time",
        5,
        VISITS | {"folds": 1},
        {"policies": ["always", "never"]},
    ),
    "visits_folds": Job("The same with 5 folds, one policy", "lmtp", 100, VISITS, ONE_POLICY),
    "visits_folds_lean": Job("The same, with `lmtp`'s 10 inner folds cut to 2", "lmtp_lean", None, VISITS, ONE_POLICY),
}


@cache
def doubleml(rhc: str) -> Figures:
    return measure("theirs.doubleml", rhc=rhc)


def peer_runs(job: Job, shared: dict[str, Any]) -> dict[str, Figures]:
    """The peer's figures under each of its settings."""
    name = PEERS[job.peer.split("_")[0]]
    if job.is_r:
        return {name: measure("theirs.r", once=True, job=job.peer, **shared)}
    if job.peer == "doubleml":
        return {name: doubleml(**shared)}
    if job.peer == "numpy_study":
        return {name: measure("theirs.numpy_study", **shared)}
    return {f"{name} ({solver})": measure(f"theirs.{job.peer}", solver=solver, **shared) for solver in SOLVERS}


def compare(job: Job, shared: dict[str, Any], ours_only: bool) -> bool:
    """Print the job's row, and say whether the estimates agree."""
    workload, count = ("ours.study", shared["replicates"]) if "replicates" in shared else ("ours.fit", 1)
    ours = measure(workload, **shared, **job.ours)
    if ours_only:
        print_row([job.label, duration(ours["cpu"] / count), megabytes(ours["peak"]), f"{ours['estimate']:.5f}"])
        return True
    alike = measure(workload, **shared, as_cleverly=True) if job.has_same_models else ours
    runs = peer_runs(job, shared)
    gaps = {name: abs(run["estimate"] - alike["estimate"]) / alike["std_error"] for name, run in runs.items()}
    agreeing = [name for name in runs if gaps[name] <= (SAME_MODELS if job.has_same_models else OTHER_MODELS)]
    # A solver that stops early has not done the job, so the fastest one that agrees counts.
    name = min(agreeing or runs, key=lambda name: runs[name]["cpu"])
    peer = runs[name]
    ratio = peer["cpu"] / ours["cpu"]
    notes, also_met = other_targets(job, ours, peer)
    times = [duration(side["cpu"] / count) for side in (peer, ours)]
    target = [f"{job.target}x", verdict(ratio >= job.target and also_met)] if job.target else ["", ""]
    estimates = [f"{side['estimate']:.5f}" for side in (peer, alike)]
    agreement = f"{verdict(bool(agreeing))}: {gaps[name]:.2g} SE, {'same' if job.has_same_models else 'other'} models"
    print_row([job.label, name, *times, f"{ratio:.1f}x", *target, *estimates, agreement, notes])
    return bool(agreeing)


def other_targets(job: Job, ours: Figures, peer: Figures) -> tuple[str, bool]:
    if job.memory_share:
        met = ours["peak"] <= job.memory_share * peer["peak"]
        return f"peak {megabytes(ours['peak'])} against {megabytes(peer['peak'])}", met
    if "risks" in ours:
        risks = list(zip(("squared error", "log loss"), ours["risks"], peer["risks"], strict=True))
        notes = "; ".join(f"{name} {own:.4g} against {other:.4g}" for name, own, other in risks)
        return notes, all(own <= other for _, own, other in risks)
    return "", True


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rhc", help="the analytic table of the RHC study, with columns Y and A")
    parser.add_argument("--only", choices=JOBS, action="append", help="r_tmle_default runs only when named")
    parser.add_argument("--ours-only", action="store_true", help="skip the peers")
    parser.add_argument("--quick", action="store_true", help="smaller jobs, whose ratios do not count")
    arguments = parser.parse_args()
    titles = ["Peer", "Its time", "Our time", "Ratio", "Target", "Met", "Its estimate", "Ours", "Agree", "Also"]
    titles = ["Our time", "Peak memory", "Estimate"] if arguments.ours_only else titles
    print_header("Job", *titles)
    agreed = []
    for name in arguments.only or [name for name, job in JOBS.items() if not job.only_when_named]:
        job = JOBS[name]
        shared = {key: arguments.rhc if key == "rhc" else value for key, value in job.shared.items()}
        if arguments.quick:
            shared |= {key: min(most, shared[key]) for key, most in QUICK.items() if key in shared}
        lacks_r = job.is_r and not arguments.ours_only and not shutil.which("Rscript")
        if lacks_r or ("rhc" in shared and not arguments.rhc):
            reason = "Rscript is not on PATH" if lacks_r else "needs --rhc"
            print_row([job.label, f"skipped: {reason}", *[""] * (len(titles) - 1)])
        else:
            agreed.append(compare(job, shared, arguments.ours_only))
    raise SystemExit(not all(agreed))


if __name__ == "__main__":
    main()
