"""Signs that some rows had almost no chance of following a policy."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from tmlekit._base.arrays import Floats, Indices
from tmlekit.data.features import Variable
from tmlekit.engine.nuisance import Fit
from tmlekit.engine.tracks import Track

NOTABLE_SHARE = 0.01
LARGE_HEAP = 0.1  # the share of rows on one dose
SMALLEST_HEAP = 10
MOST_CODES = 20  # whole numbers over a wider range are amounts, not strata
BY_CHANCE = 1e-4  # a stratum that was this unlikely to be empty is no accident

Strata = list[tuple[Variable, Indices, float]]  # a variable, each row's stratum, and the value of stratum 0


def positivity_problems(fit: Fit, tracks: Mapping[str, Track]) -> Iterator[str]:
    """A sentence for each sign, given each mean's track by its label."""
    strata = [] if fit.plan.depends_on_propensity else _strata(fit)
    for label, track in tracks.items():
        found = [*_small_chances(fit, track), *list(_empty_strata(track, strata))[:3]]
        if fit.sample.treatment.levels is None:
            shifts = [stage.assignment.values for stage in track.stages if stage.assignment.kind == "modified"]
            found += [doubt for natural, given in shifts for doubt in _unseen_doses(natural, given)][:1]
        yield from (f"Positivity is in doubt for {label}: {doubt}" for doubt in found)


def _small_chances(fit: Fit, track: Track) -> Iterator[str]:
    stages = track.stages
    shares = [stage.share_below(stage.threshold) for stage in stages]
    step = shares.index(max(shares))
    if shares[step] >= NOTABLE_SHARE:
        when = f" through step {fit.sample.roles.number(step)}" if len(stages) > 1 else ""
        yield (
            f"{shares[step]:.1%} of rows have a chance below {stages[step].threshold:.2g} of following the policy and "
            f"being observed{when}. For them the estimate rests on the outcome model alone, and the interval may be "
            f"too narrow.{_ways_out(fit)}"
        )


def _ways_out(fit: Fit) -> str:
    """The estimands that need no overlap, if the design allows them."""
    sample = fit.sample
    if len(sample.treatment.levels or ()) != 2 or fit.plan.depends_on_propensity:
        return ""
    if len(sample.roles.treatments) > 1:
        return " A change in the odds of treatment, tk.Incremental, needs no overlap."
    return ' The overlap effect "ato", and a change in the odds of treatment, tk.Incremental, need no overlap.'


def _strata(fit: Fit) -> Strata:
    """The first step's covariates that have levels, or a few whole values."""
    if fit.design is None:
        return []
    features, found = fit.design.features(0, with_treatment=False), []
    # A glance at the first rows rules out most measurements without a pass over the table.
    head, start = features.matrix[:16], 0
    whole = (head == np.rint(head)).all(axis=0).tolist()
    for variable in features.variables:
        if variable.width and whole[start]:
            values = variable.values(features.matrix[:, start : start + variable.width])
            lowest = values.min()
            if variable.levels or values.max() - lowest < MOST_CODES:
                found.append((variable, (values - lowest).astype(np.intp), lowest))
        start += variable.width
    return found


def _empty_strata(track: Track, strata: Strata) -> Iterator[str]:
    """A smooth propensity model can give a fair chance to a stratum in which nobody follows the policy."""
    stage = track.stages[0]
    followers = stage.followers
    for variable, stratum, lowest in strata:
        sizes = np.bincount(stratum, stage.weight_so_far > 0)
        chances = (1 - len(followers) / sizes.sum()) ** sizes
        empty = (np.bincount(stratum[followers], minlength=len(sizes)) == 0) & (chances < BY_CHANCE)
        if empty.any():
            affected = empty[stratum[track.population > 0]]
            values: list[Any] = variable.decode(empty.nonzero()[0] + lowest).tolist()
            if affected.any():
                yield (
                    f"{affected.mean():.1%} of rows have {variable.name} = {' or '.join(map(str, values[:5]))}, and "
                    "none of those follows the policy and is observed. For them the estimate is an extrapolation."
                )


def _unseen_doses(natural: Floats, given: Floats) -> Iterator[str]:
    if (share := np.mean((given < natural.min()) | (given > natural.max()))) >= NOTABLE_SHARE:
        yield (
            f"{share:.1%} of rows are given a dose outside the range observed ({natural.min():.4g} to "
            f"{natural.max():.4g}). Bound the shift, or make it smaller."
        )
    doses, counts = np.unique(given, return_counts=True)
    heap, count = doses[counts.argmax()], counts.max()
    if count >= max(SMALLEST_HEAP, LARGE_HEAP * len(given)) and np.isclose(natural, heap, atol=0).sum() < count / 20:
        yield (
            f"{count / len(given):.1%} of rows are given exactly the dose {heap:g}, which hardly anybody received. "
            "Leave a common dose, such as none at all, unchanged: tk.Modified can."
        )
