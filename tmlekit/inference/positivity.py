"""Signs that some rows had almost no chance of following a policy."""

from collections.abc import Iterator, Mapping

import numpy as np

from tmlekit._base.arrays import Floats
from tmlekit._base.disclosure import Private
from tmlekit._base.findings import POSITIVITY, Finding
from tmlekit.engine.nuisance import Fit
from tmlekit.engine.tracks import Track

NOTABLE_SHARE = 0.01
LARGE_HEAP = 0.1  # the share of rows on one dose
SMALLEST_HEAP = 10
HEAP_RATIO = 4  # of the rows on a heap to those on a dose beside it
HEAPS_TRIED = 8

Doubt = tuple[str | Private, ...]  # the parts of a sentence


def positivity_problems(fit: Fit, tracks: Mapping[str, Track]) -> Iterator[Finding]:
    """A finding for each sign, given each mean's track by its label."""
    for label, track in tracks.items():
        found = list(_small_chances(fit, track))
        if fit.sample.treatment.levels is None:
            shifts = [stage.assignment.values for stage in track.stages if stage.assignment.kind == "modified"]
            by_step = (list(_unseen_doses(natural, given)) for natural, given in shifts)
            found += next(filter(None, by_step), [])
        yield from (Finding.of(POSITIVITY, f"Positivity is in doubt for {label}: ", *doubt) for doubt in found)


def _small_chances(fit: Fit, track: Track) -> Iterator[Doubt]:
    stages = track.stages
    shares = [stage.share_below(stage.threshold) for stage in stages]
    step = shares.index(max(shares))
    if shares[step] >= NOTABLE_SHARE:
        when = f" through step {fit.sample.roles.number(step)}" if len(stages) > 1 else ""
        yield (
            Private.part(shares[step], np.count_nonzero(stages[step].weight_so_far)),
            f" have a chance below {stages[step].threshold:.2g} of following the policy and "
            f"being observed{when}. For them the estimate rests on the outcome model alone, and the interval may be "
            f"too narrow.{_ways_out(fit)}",
        )


def _ways_out(fit: Fit) -> str:
    """The estimands that need no overlap, if the design allows them."""
    sample = fit.sample
    if len(sample.treatment.levels or ()) != 2 or fit.plan.depends_on_propensity or sample.roles.post_treatment:
        return ""
    if len(sample.roles.treatments) > 1:
        return " A change in the odds of treatment, tk.Incremental, needs no overlap."
    return ' The overlap effect "ato", and a change in the odds of treatment, tk.Incremental, need no overlap.'


def _unseen_doses(natural: Floats, given: Floats) -> Iterator[Doubt]:
    if (share := np.mean((given < natural.min()) | (given > natural.max()))) >= NOTABLE_SHARE:
        yield (
            Private.part(float(share), len(given)),
            " are given a dose outside the range observed",
            Private(f" ({natural.min():.4g} to {natural.max():.4g})"),
            ". Bound the shift, or make it smaller.",
        )
    doses, counts = np.unique(given, return_counts=True)
    heap, count = doses[counts.argmax()], counts.max()
    if (share := _share_off_heaps(natural, given)) >= LARGE_HEAP and (remedy := _supported_shift(natural, given)):
        yield (f"doses are heaped on round values, and {share:.1%} of rows are given one that few received. {remedy}",)
    elif count >= max(SMALLEST_HEAP, LARGE_HEAP * len(given)) and np.isclose(natural, heap, atol=0).sum() < count / 20:
        yield (
            f"{count / len(given):.1%} of rows are given exactly ",
            Private(f"the dose {heap:g}", "one dose"),
            ", which hardly anybody received. Leave a common dose, such as none at all, unchanged: tk.Modified can.",
        )
    elif share >= LARGE_HEAP:
        yield (f"doses are heaped, and {share:.1%} of rows are moved off a common dose to one that few received.",)


def _share_off_heaps(natural: Floats, given: Floats) -> float:
    """The share of rows that go in a crowd to a dose which far fewer received, though more received doses around it.

    It uses no model, so it does not depend on the seed. Thin tails and merely rounded doses do not count.
    """
    doses, counts = np.unique(given, return_counts=True)
    doses, counts = doses[counts >= SMALLEST_HEAP], counts[counts >= SMALLEST_HEAP]
    common, sizes = np.unique(natural, return_counts=True)
    slack, totals = 1e-9 * np.abs(doses), np.r_[0, sizes.cumsum()]
    below, through = np.searchsorted(common, doses - slack), np.searchsorted(common, doses + slack, side="right")
    received = totals[through] - totals[below]
    # The commonest dose on the side where that is rarer.
    around = np.minimum(
        np.r_[0, np.maximum.accumulate(sizes)][below], np.r_[np.maximum.accumulate(sizes[::-1])[::-1], 0][through]
    )
    is_between_heaps = around > np.maximum(HEAP_RATIO * received, SMALLEST_HEAP)
    return float(counts[is_between_heaps & (counts > HEAP_RATIO * received)].sum() / len(given))


def _supported_shift(natural: Floats, given: Floats) -> str:
    """For a policy that adds one amount, the least amount in its direction that leads from heap to heap."""
    moves = (given - natural)[given != natural]
    if not np.allclose(moves, moves[0]):
        return ""
    doses, counts = np.unique(natural, return_counts=True)
    heaps = np.sort(doses[counts.argsort()[-HEAPS_TRIED:]])
    distances = np.abs(heaps[:, None] - heaps)
    for amount in np.sign(moves[0]) * np.unique(distances[distances > 0]):
        if _share_off_heaps(natural, natural + amount) < LARGE_HEAP / 2:
            return f"A shift of {amount:+g} is supported, and one of {moves[0]:+g} is not."
    return ""
