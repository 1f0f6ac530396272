"""Signs that some rows had almost no chance of following a policy."""

from collections.abc import Iterator, Mapping

import numpy as np

from tmlekit._base.arrays import Floats
from tmlekit.engine.nuisance import Fit
from tmlekit.engine.tracks import Track

NOTABLE_SHARE = 0.01
LARGE_HEAP = 0.1  # the share of rows on one dose
SMALLEST_HEAP = 10


def positivity_problems(fit: Fit, tracks: Mapping[str, Track]) -> Iterator[str]:
    """A sentence for each sign, given each mean's track by its label."""
    for label, track in tracks.items():
        found = list(_small_chances(fit, track))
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
