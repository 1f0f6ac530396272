"""Refuses an analysis whose many means would not fit in memory."""

from tmlekit._base.errors import OptionError
from tmlekit.data.sample import Sample
from tmlekit.estimands.plan import Plan

MANY_MEANS = 200  # with fewer, memory is in proportion to the table that the user already holds
MOST_VALUES = 50_000_000
BYTES_PER_VALUE = 55


def check_size(sample: Sample, plan: Plan, fits: int) -> None:
    """Each mean keeps its predictions and an influence value for every row, in every split and imputation."""
    values = sample.size * len(plan.means) * fits
    if len(plan.means) > MANY_MEANS and values > MOST_VALUES:
        in_fits = f", in each of {fits} `repeats` or `imputations`," if fits > 1 else ""
        raise OptionError(
            f"The analysis is too large: {len(plan.means):,} means of {sample.size:,} rows{in_fits} would take about "
            f"{values * BYTES_PER_VALUE / 1e9:.1f} GB. There is a mean for each policy, subgroup and horizon, and "
            f"{max(MOST_VALUES // (sample.size * fits), MANY_MEANS):,} are allowed here. Ask for fewer `horizons` or "
            "`estimands`, or for some of them at a time."
        )
