"""A scan in words."""

from collections.abc import Sequence

import tmlekit as tk

from .ground import Ground
from .question import Question

CONTRASTS = {"ate": "average effect", "rr": "ratio of means", "or": "odds ratio"}
ASSUMPTIONS = (
    "Each row is a causal effect only if the covariates hold every common cause of its treatment and outcome, both "
    "arms are possible for everybody, and the outcome is missing at random given the treatment and the covariates."
)
TEST = (
    "P-values come from a score test, with a saddlepoint approximation over the draws of treatment. Unless the outcome "
    "is binary and the rows are a simple random sample, a row shows the larger of that p-value and the t test's. "
    "Q-values are Benjamini and Hochberg's. Intervals hold for one row at a time, and do not allow for selection."
)
REFITS = "A refitted row shows its full fit's estimate and interval, and the larger of that fit's p-value and its own."


def methods_of(question: Question, grounds: Sequence[Ground]) -> str:
    """The methods paragraph."""
    ground, learners, options = grounds[0], question.estimator.learners, question.options
    outcomes, treatments = tk.description_of(learners.outcome, "outcome"), tk.description_of(learners.propensity)
    shared = "on main terms, on hinges and products that predict the treatment, and on shared terms"
    if ground.outcome_terms is not None:
        outcomes = (
            f"least squares {shared}: the logit of the propensity, and held-out predictions of the outcomes' principal "
            f"components by {outcomes}"
        )
    if ground.exposure_terms is not None:
        treatments = f"ridge logistic regression {shared}"
    folds = int(ground.folds.max()) + 1
    design = [f"{role} in {name!r}" for role, name in _design(question).items() if name is not None]
    sentences = [
        f"Each {CONTRASTS[options.estimands]} was estimated by TMLE from {len(ground.folds):,} rows, adjusting for "
        f"{len(options.analysis('(outcome)', '(treatment)').roles.covariates):,} covariates, "
        + (f"with cross-fitting in {folds} folds." if folds > 1 else "without cross-fitting."),
        f"Outcomes were modelled by {outcomes}.",
        f"Treatment was modelled by {treatments}.",
        "Rows that lack an outcome were weighted for by a model of their being observed.",
    ]
    if design:
        sentences.append(f"The analysis allows for the {tk.in_words(design)}.")
    if len(grounds) > 1:
        sentences.append(f"Gaps in covariates were imputed {len(grounds)} times, and pooled by Rubin's rules.")
    return " ".join([*sentences, TEST])


def _design(question: Question) -> dict[str, tk.Name | None]:
    options = question.options
    return {"weights": options.weights, "clusters": options.cluster, "strata": options.strata}
