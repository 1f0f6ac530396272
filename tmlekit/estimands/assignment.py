"""What a policy does to the rows at risk at one step, as arrays."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal

import numpy as np
import pandas as pd

from tmlekit._base.arrays import Floats, Mask
from tmlekit._base.errors import DataError, OptionError, TmlekitError, listing
from tmlekit.data.sample import Sample
from tmlekit.data.table import Table
from tmlekit.data.treatment import require_reference
from tmlekit.estimands.policies import Dynamic, Modified, Natural, Policy, Shift, Static, Stochastic

CERTAIN = np.ones((1, 1))
PILE = 10  # this many rows sent to a fixed dose are no accident


@dataclass(frozen=True, eq=False)
class Assignment:
    """A policy's branches: the treatment values at which the outcome regression is needed."""

    kind: Literal["natural", "set", "modified"]
    values: Floats  # (branches, rows) doses, or positions in the levels
    probabilities: Floats  # (branches, rows or 1) the policy's chance of each branch
    received: Mask  # (branches, rows) the branch that holds the row's actual treatment, if any
    follows: Mask  # (rows,) the actual treatment is one that the policy could give
    by_natural_level: Floats | None = None  # (levels, rows) what a modified policy makes of each level

    def average(self, values: Floats) -> Floats:
        """The policy's mean over branches, for values of shape (..., branches, rows)."""
        mean: Floats = values[..., 0, :] if len(self.values) == 1 else (self.probabilities * values).sum(axis=-2)
        return mean


def assign(policy: Policy, sample: Sample, table: Table, step: int) -> Assignment:
    actual = sample.received[step]
    size = len(sample.steps[step].rows)
    if actual is None or isinstance(policy, Natural):
        everybody = np.ones((1, size), dtype=bool)
        return Assignment(
            "natural", np.zeros((1, size)) if actual is None else actual[None], CERTAIN, everybody, everybody[0]
        )
    if isinstance(policy, Shift | Modified):
        return _modify(policy, sample, table, step, actual)
    if sample.treatment.levels is None:
        require_reference(sample.treatment)
    if isinstance(policy, Stochastic):
        chances = _chances(policy, sample, table, step)
        used = np.flatnonzero(chances.any(axis=1))
        values, probabilities = np.repeat(used[:, None].astype(float), size, axis=1), chances[used]
    elif isinstance(policy, Dynamic):
        number = sample.roles.number(step)
        levels = _ask(policy, lambda history: policy.rule(history, number), _history(sample, table, step))
        values, probabilities = sample.treatment.codes(levels)[None], CERTAIN
    else:
        values, probabilities = np.broadcast_to(sample.treatment.code(_level(policy, sample, step)), (1, size)), CERTAIN
    received = values == actual
    follows = received[0] if probabilities is CERTAIN else np.asarray((received & (probabilities > 0)).any(axis=0))
    return Assignment("set", values, probabilities, received, follows)


def _level(policy: Static, sample: Sample, step: int) -> Any:
    if not isinstance(policy.level, tuple):
        return policy.level
    treatments = sample.roles.treatments
    if len(policy.level) != len(treatments):
        raise OptionError(f"{policy!r} has {len(policy.level)} levels, but there are {len(treatments)} treatments.")
    return policy.level[treatments.index(sample.roles.steps[step].treatment)]


def _history(sample: Sample, table: Table, step: int) -> pd.DataFrame:
    return table.frame(sample.roles.history(step), sample.steps[step].rows)


def _ask(policy: Policy, rule: Callable[[pd.DataFrame], Any], history: pd.DataFrame) -> Any:
    """A rule's value for each row, after checking that it depends on that row's history alone."""
    answers = []
    for part in (history, history[::2], history[:1], history[-1:]):
        try:
            answer = rule(part.copy())
            answers.append(np.broadcast_to(np.asarray(answer).T, (len(part), *np.shape(answer)[:-1])))
        except TmlekitError:
            raise
        except Exception as error:
            raise OptionError(
                f"The policy {str(policy)!r} must give one value per row, but raised {error!r}. "
                f"It sees only the past: {list(history.columns)}."
            ) from error
    whole = answers[0]
    if pd.isna(whole).any():
        raise OptionError(f"The policy {str(policy)!r} gives a missing value. Say what it does where data have gaps.")
    same = np.allclose if whole.dtype.kind == "f" else np.array_equal
    if not all(same(a, b) for a, b in zip((whole[::2], whole[:1], whole[-1:]), answers[1:], strict=True)):
        raise OptionError(
            f"The policy {str(policy)!r} treats a row differently depending on the other rows, or on chance, so the "
            "influence curve would be wrong. Fix its thresholds in advance, and use tk.Stochastic for chance."
        )
    return whole.T


def _chances(policy: Stochastic, sample: Sample, table: Table, step: int) -> Floats:
    """The probability of each level, shape (levels, rows or 1)."""

    def by_level(given: Any, size: int) -> Floats:
        if not isinstance(given, Mapping):
            levels = require_reference(sample.treatment)
            if len(levels) > 2:
                raise OptionError("With more than two arms, give tk.Stochastic a dict of {level: probability}.")
            given = {levels[0]: 1 - np.asarray(given), levels[1]: given}
        chances = np.zeros((len(sample.treatment.levels or ()), size))
        for level, chance in given.items():
            chances[int(sample.treatment.code(level))] = chance
        return chances

    if callable(rule := policy.probabilities):
        number = sample.roles.number(step)
        chances = _ask(policy, lambda past: by_level(rule(past, number), len(past)), _history(sample, table, step))
    elif all(isinstance(chance, Real) for chance in (rule.values() if isinstance(rule, Mapping) else [rule])):
        chances = by_level(rule, 1)
    else:
        raise OptionError("tk.Stochastic takes numbers. For chances that vary, pass a function of (history, step).")
    if chances.min() < 0 or not np.allclose(chances.sum(axis=0), 1, rtol=0, atol=1e-8):
        raise OptionError(f"The probabilities of the policy {str(policy)!r} must be at least 0 and sum to 1.")
    return np.asarray(chances)


def _modify(policy: Shift | Modified, sample: Sample, table: Table, step: int, actual: Floats) -> Assignment:
    levels = sample.treatment.levels

    def modified(natural: Any) -> Any:
        if isinstance(policy, Shift):
            return policy.apply(natural)
        history = _history(sample, table, step)
        return _ask(policy, lambda past: policy.rule(natural[past.index], past, sample.roles.number(step)), history)

    by_level = None
    if levels is None:
        given = np.asarray(modified(actual), dtype=float)
        if not np.isfinite(given).all():
            raise OptionError(f"The policy {str(policy)!r} gives an infinite dose.")
        if isinstance(policy, Modified):
            _refuse_piles(policy, actual, given, modified)
        follows = (actual >= given.min()) & (actual <= given.max())
    else:
        if isinstance(policy, Shift) and any(isinstance(level, str) for level in levels):
            raise OptionError("tk.Shift needs a numeric treatment. For text levels use tk.Modified.")
        changed = [modified(np.full(len(actual), level)) for level in levels]
        try:
            by_level = np.array([sample.treatment.codes(values) for values in changed])
        except DataError as error:
            raise DataError(
                f"The policy {str(policy)!r} must turn each level into one of {listing(levels, most=20)}. {error} "
                "Leave the last level unchanged, as tk.Shift(upper=...) does."
            ) from None
        given = by_level[actual.astype(np.intp), np.arange(len(actual))]
        follows = np.asarray((by_level == actual).any(axis=0))
    received = np.repeat([[True], [False]], len(actual), axis=1)
    return Assignment("modified", np.array([actual, given]), np.array([[0.0], [1.0]]), received, follows, by_level)


def _refuse_piles(policy: Modified, natural: Floats, given: Floats, modified: Callable[[Floats], Any]) -> None:
    """A rule that is flat in the dose makes a point mass, which has no density ratio unless the data have one there."""
    sources = pd.Series(natural).groupby(given).nunique()
    if sources.max() >= PILE and (natural == sources.idxmax()).sum() < PILE / 2:
        raise DataError(
            f"The policy {str(policy)!r} sends {sources.max()} different doses to {sources.idxmax():g}, which hardly "
            "anybody received, so no density ratio exists. Leave such doses unchanged, as tk.Shift(upper=...) does."
        )
    # Where the point depends on the history, each row has its own, and only trying the next dose up reveals it.
    doses, ranks = np.unique(natural, return_inverse=True)
    flat = np.asarray(modified(np.roll(doses, -1)[ranks]), dtype=float) == given
    if (count := np.count_nonzero(flat & ~np.isin(given, doses))) >= PILE:
        raise DataError(
            f"The policy {str(policy)!r} gives {count} rows a fixed dose, whatever their natural one, so no density "
            "ratio exists. Make the new dose rise or fall with the natural one, or group the doses into levels."
        )
