"""One model of treatment, or of staying observed, for many steps.

A step on its own may have few switches or losses, too few to show how they depend on the history. The errors of such
models add up along the cumulative weight, and bias the estimate.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np
from scipy import special

from tmlekit._base.arrays import Floats, Mask
from tmlekit._base.errors import OptionError
from tmlekit.data.aligned import AlignedDesign, has_equal_visits, has_recurring_names
from tmlekit.data.design import BASELINE, MOST_CELLS
from tmlekit.data.features import Features
from tmlekit.data.sample import Sample
from tmlekit.engine.models import Models
from tmlekit.learning.contract import Learner, Supports, TargetKind
from tmlekit.learning.crossfit import CrossFit
from tmlekit.plugin.describing import name_of

Process = Literal["treatment", "observed"]

FEWEST_TREATMENTS = 3  # with fewer, steps are pooled only on request
MOST_AUTO_CELLS = 100_000_000  # in a larger table each step has rows enough of its own
FALSE_ALARMS = 0.01  # the chance that any step leaves a pooled model that is right


class StepModel(NamedTuple):
    """A fitted model, and what it sees of the rows at risk at one step."""

    model: CrossFit
    features: Features


def fit_process(models: Models, process: Process, step: int, features: Features) -> StepModel:
    """The model of a step's treatment or loss: the pooled one if there is one and it fits, or else the step's own."""
    sample = models.sample
    if step in (steps := _pooled_steps(models, process, step)):
        pooled = _pooled_model(models, process, steps)[step]
        if sample.pooled is True or _fits(models, process, step, pooled, features, FALSE_ALARMS / len(steps)):
            if step != steps[-1]:  # progress counts a model for each step, and the last step's was the pooled fit
                models.workers.begin(f"{process}, step {sample.roles.number(step)}")
            return pooled
    modelled = sample.treatment if process == "treatment" else process
    targets = _target(sample, process, step)[None]
    return StepModel(models.fit(process, step, modelled, features, targets, _kind(sample, process)), features)


def check_pooling(sample: Sample, learner: Learner) -> None:
    """Refuse ``pooled=True`` where one model could not stand for every step."""
    needs, roles = Supports.of(learner), sample.roles
    if sample.treatment.levels is None and len(roles.treatments) > 1:
        raise OptionError("A dose has a model for each step and shift, which cannot be `pooled`.")
    if not has_equal_visits(roles):
        raise OptionError(
            "To be `pooled`, each step after the first needs the same `time_varying` covariates, in order."
        )
    if (
        needs.extra_columns
        or set(needs.covariates) - set(roles.covariates)
        or not getattr(learner, "pools_steps", True)
    ):
        raise OptionError(f"The learner {name_of(learner)} refers to particular steps, so it cannot be `pooled`.")


def _pooled_steps(models: Models, process: Process, step: int) -> tuple[int, ...]:
    """The steps of this one's kind that share a model; none if each has its own."""
    sample, roles = models.sample, models.sample.roles
    learner = models.learners.propensity if process == "treatment" else models.learners.observation
    if process == "treatment":
        # The first treatment follows no other, so it is a different kind of choice.
        steps = [at for at, received in enumerate(sample.received) if at > 0 and received is not None]
    else:
        steps = [at for at, follow_up in enumerate(sample.steps) if not follow_up.observed.all()]
        steps = [at for at in steps if roles.steps[at].interim == roles.steps[step].interim]
    if sample.pooled is True:
        check_pooling(sample, learner)
    elif sample.pooled is False or not _is_suited(models, learner, steps):
        return ()
    return tuple(steps) if len(steps) > 1 else ()


def _is_suited(models: Models, learner: Learner, steps: list[int]) -> bool:
    roles = models.sample.roles
    if len(roles.treatments) < FEWEST_TREATMENTS or not getattr(learner, "pools_steps", False):
        return False
    return has_recurring_names(roles) and _cells(models, steps) <= MOST_AUTO_CELLS


def _cells(models: Models, steps: Sequence[int]) -> int:
    """About how large the stacked features would be."""
    design, history = models.design, models.sample.history
    widths = np.bincount(np.array(design.measured_at) - BASELINE, [variable.width for variable in design.variables])
    visits = 3 if history is None else min(history + 1, len(steps))
    return int(sum(len(design.at_risk[step]) for step in steps) * (widths[0] + visits * widths[1:].max()))


def _pooled_model(models: Models, process: Process, steps: tuple[int, ...]) -> dict[int, StepModel]:
    """Stack the steps' rows and fit once. A person's rows all lie in that person's fold."""
    if (process, steps) not in models.shared:
        sample = models.sample
        if _cells(models, steps) > MOST_CELLS:
            raise OptionError(f"The `pooled` steps would have over {MOST_CELLS:,} cells. Limit the `history`.")
        aligned = AlignedDesign(models.design, sample.roles, sample.history)
        parts = [aligned.features(step, with_treatment=process == "observed") for step in steps]
        matrix = np.concatenate([part.matrix.T for part in parts], axis=1).T
        stacked = replace(parts[0], matrix=matrix, rows=np.concatenate([part.rows for part in parts]))
        targets = np.concatenate([_target(sample, process, step) for step in steps])[None]
        modelled = sample.treatment if process == "treatment" else process
        model = models.fit(process, steps, modelled, stacked, targets, _kind(sample, process))
        models.shared[process, steps] = {step: StepModel(model, part) for step, part in zip(steps, parts, strict=True)}
    by_step: dict[int, StepModel] = models.shared[process, steps]
    return by_step


def _target(sample: Sample, process: Process, step: int) -> Floats:
    return np.asarray(sample.received[step] if process == "treatment" else sample.steps[step].observed, dtype=float)


def _kind(sample: Sample, process: Process) -> TargetKind:
    return "categorical" if process == "treatment" and len(sample.treatment.levels or ()) > 2 else "binary"


def _fits(models: Models, process: Process, step: int, pooled: StepModel, history: Features, level: float) -> bool:
    """Whether the step's whole history leaves the pooled model's held-out residuals unexplained."""
    target = _target(models.sample, process, step)
    predicted = pooled.model.predict_by_fold(pooled.features, models.folds_of(history))[0]
    weights = np.ones(len(target)) if models.sample.weights is None else models.sample.weights[history.rows]
    by_level = {1: predicted} if predicted.ndim == 1 else dict(enumerate(predicted.T))
    p_values = [_score_test(history.matrix, target == code, chances, weights) for code, chances in by_level.items()]
    return min(p_values) * len(p_values) >= level


def _score_test(matrix: Floats, happened: Mask, chances: Floats, weights: Floats) -> float:
    """The p-value for adding an intercept and these columns to a logistic model: all at once, or the strongest."""
    columns = np.column_stack([np.ones(len(matrix)), matrix - matrix.mean(axis=0)])
    residuals = happened - chances
    # Averaging the model's variance with the observed one keeps a single rare event from deciding the test.
    scaled = columns * (weights * np.sqrt((chances * (1 - chances) + residuals**2) / 2))[:, None]
    covariance, scores = scaled.T @ scaled, (weights * residuals) @ columns
    units = np.sqrt(covariance.diagonal()).clip(1e-150)
    inverse = np.linalg.inv(covariance / np.outer(units, units) + 1e-6 * np.eye(len(units)))
    slopes = inverse @ (scores / units)
    together = special.chdtrc(len(units), slopes @ (scores / units))
    strongest = special.chdtrc(1, (slopes**2 / inverse.diagonal()).max()) * len(units)
    return float(2 * min(together, strongest))
