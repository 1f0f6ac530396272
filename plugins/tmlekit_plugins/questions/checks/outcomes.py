"""Slips in naming the outcome: a copy of it among the covariates, or a time to an event given as a measurement."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

import tmlekit as tk

from .columns import restricted

ENDS = 10  # a copy tells this many of the lowest outcomes from as many of the highest
NEARLY_ALL = 0.9
SAME_RANKS = 0.999  # Spearman's correlation with a copy that has a few slips
ROUNDED_RANKS = 0.95  # and with one that is rounded another way, but puts no two rows in the opposite order
CLEAR_EFFECT = 5.0  # standard errors
FEWEST_TIMES = 3


class TimeAndStatus:
    """Warns of a time and a status that are given as `outcome` and `observed`."""

    def check(self, task: tk.CheckTask) -> Iterator[tk.Finding]:
        """A missing outcome is blank or has one filler, whereas a censored row has a time of its own."""
        sample = task.sample
        roles, follow_up = sample.roles.steps[-1], sample.steps[-1]
        is_over_time = len(sample.steps) > 1 and not sample.roles.post_treatment
        if is_over_time or roles.observed is None or sample.outcome.kind != "continuous":
            return
        unobserved = task.column(roles.outcome, follow_up.rows[~follow_up.observed])
        times = unobserved.values[~np.isnan(unobserved.values)]
        if unobserved.labels is not None or len(times) <= NEARLY_ALL * len(unobserved.values):
            return
        events = follow_up.outcome[follow_up.observed]
        # With no losses before the end of the study, every censored row has the same time: the last.
        is_end = times.min() >= events.max() and times.max() <= 1.5 * events.max()
        if min(times.min(), events.min()) >= 0 and (is_end or len(np.unique(times)) >= FEWEST_TIMES):
            yield tk.Finding.of(
                "time and status",
                f"The outcome {roles.outcome!r} has values in ",
                tk.Private.count(len(times)),
                f" rows where {roles.observed!r} is 0, so these look like a time and a status. This fit takes those "
                "rows' outcomes as missing at random, which makes a mean time far too short. For a time to an event, "
                f"leave out `observed` and pass outcome=tk.TimeToEvent({roles.outcome!r}, {roles.observed!r}, "
                "horizons=[...]). If the values really are missing, make them gaps.",
            )


class CopiesOfOutcome:
    """Warns of a covariate that puts the rows in the same order as the outcome."""

    def check(self, task: tk.CheckTask) -> Iterator[tk.Finding]:
        named = set()
        steps = reversed(range(len(task.sample.steps)))
        outcomes = [(step, outcome) for step in steps for outcome in task.outcomes(step)]
        for step, outcome in outcomes:
            if not _varies(outcome.values):
                continue
            by_outcome = outcome.rows[np.argsort(outcome.values)]
            for covariate in task.known_at(step):
                if covariate.name in named or not _parts_the_ends(covariate, by_outcome):
                    continue
                if _is_copy(restricted(covariate, outcome.rows), outcome, _latest_treatment(task, step)):
                    named.add(covariate.name)
                    yield tk.Finding(
                        "copy of the outcome",
                        f"The covariate {covariate.name!r} looks like a copy of the outcome {outcome.name!r}, perhaps "
                        "in other units or groups: the two put the rows in the same order, or in its reverse. "
                        "Adjusting for it hides the effect. Leave it out, unless it was measured before the treatment.",
                    )


def _latest_treatment(task: tk.CheckTask, step: int) -> tk.Column:
    sample = task.sample
    latest = max(earlier for earlier in range(step + 1) if sample.received[earlier] is not None)
    return tk.Column(
        sample.roles.steps[latest].treatment, np.asarray(sample.received[latest]), sample.steps[latest].rows
    )


def _varies(values: tk.Floats) -> bool:
    """Whether enough rows differ from the commonest value for their order to be no accident."""
    return len(values) >= 2 * ENDS and int(np.count_nonzero(values != np.median(values))) >= ENDS


def _parts_the_ends(covariate: tk.Column, by_outcome: tk.Indices) -> bool:
    """A glance at the rows with the lowest and the highest outcomes, which rules out most covariates."""
    ends = np.concatenate([by_outcome[:ENDS], by_outcome[-ENDS:]])
    low, high = covariate.values[np.searchsorted(covariate.rows, ends)].reshape(2, ENDS)
    signs = np.sign(high[:, None] - low)
    signs = signs[~np.isnan(signs)]
    agreeing = abs(signs.sum()) if covariate.labels is None else np.count_nonzero(signs)
    return bool(agreeing >= NEARLY_ALL**2 * len(signs))


def _orders_often_differ(x: tk.Floats, y: tk.Floats) -> bool:
    """Whether many pairs of rows are in the same order by both, and many in the opposite. It spares ranking them."""
    half = len(x) // 2
    signs = np.sign(x[:half] - x[len(x) - half :]) * np.sign(y[:half] - y[len(y) - half :])
    fewer = min(np.count_nonzero(signs > 0), np.count_nonzero(signs < 0))
    return bool(fewer > ENDS + (1 - NEARLY_ALL) * np.count_nonzero(signs))


def _is_copy(covariate: tk.Column, outcome: tk.Column, treatment: tk.Column) -> bool:
    recorded = ~np.isnan(covariate.values)
    x, y = covariate.values[recorded], outcome.values[recorded]
    if covariate.labels is not None:
        x = pd.Series(y).groupby(x).transform("mean").to_numpy()
    if _orders_often_differ(x, y) or not (_varies(x) and _varies(y)):
        return False
    x_ranks, y_ranks = (pd.Series(values).rank().to_numpy() for values in (x, y))
    correlation = np.corrcoef(x_ranks, y_ranks)[0, 1]
    x_ranks = x_ranks * np.sign(correlation)
    order = np.lexsort((y_ranks, x_ranks))
    x_rises, y_rises = np.diff(x_ranks[order]), np.diff(y_ranks[order])
    if (y_rises >= 0).all():
        one_gives_other = not y_rises[x_rises == 0].any() or not x_rises[y_rises == 0].any()
        return bool(one_gives_other or abs(correlation) > ROUNDED_RANKS)
    if abs(correlation) < SAME_RANKS:
        return False
    # A real predictor can be this strong, but then the treatment may still explain some of what it leaves.
    received = restricted(treatment, outcome.rows[recorded]).values
    regressors = np.column_stack([np.ones(len(x)), x_ranks])
    both = np.column_stack([y_ranks, received])
    left, treated = (both - regressors @ np.linalg.lstsq(regressors, both)[0]).T
    return bool(abs(left @ treated) <= CLEAR_EFFECT * np.linalg.norm(left * treated))
