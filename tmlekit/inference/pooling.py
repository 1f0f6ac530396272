"""Combines the estimates from several splits into folds, and from several imputations."""

from collections.abc import Callable, Sequence

import numpy as np

from tmlekit._base.arrays import Floats, Mask
from tmlekit.inference.estimates import Inference, combine, mean_values


def pool_splits(splits: Sequence[Inference]) -> Inference:
    """Average the means over splits of one table, and add the spread between splits to their mean covariance."""
    if len(splits) == 1:
        return splits[0]
    plan = splits[0].plan
    values = combine(plan, np.mean([mean_values(plan, split.repeats[0].means) for split in splits], axis=0))[0]
    spread = _cross_products(splits, values) / len(splits)
    covariance = np.mean([split.covariance for split in splits], axis=0) + spread
    return Inference(
        tuple(split.repeats[0] for split in splits),
        values,
        covariance,
        np.mean([split.degrees_of_freedom for split in splits], axis=0),
        _own_intervals(splits, values, covariance),
        spread.diagonal(),
        splits[0].within_bounds,
        newcombe=_newcombe(splits),
        tested=_tested(splits, pool_splits),
    )


def pool_imputations(tables: Sequence[Inference]) -> Inference:
    """Rubin's rules over m completed tables, with Barnard and Rubin's degrees of freedom.

    With W the mean covariance within tables and B that between their estimates, the total is T = W + (1 + 1/m) B.
    With L = (1 + 1/m) B / T and v the degrees of freedom of a complete table,
    1 / freedom = L^2 / (m - 1) + (v + 3) / (v (v + 1) (1 - L)).
    """
    count = len(tables)
    if count == 1:
        return tables[0]
    values = _over_tables(tables)
    between = (1 + 1 / count) * _cross_products(tables, values) / (count - 1)
    covariance = np.mean([table.covariance for table in tables], axis=0) + between
    complete = np.mean([table.degrees_of_freedom for table in tables], axis=0)
    freedom, share = imputed_freedom(between.diagonal(), covariance.diagonal(), complete, count)
    missing = share + (1 - share) * 2 / (freedom + 3)
    return Inference(
        tuple(repeat for table in tables for repeat in table.repeats),
        values,
        covariance,
        freedom,
        _own_intervals(tables, values, covariance),
        np.mean([table.split_variance for table in tables], axis=0),
        tables[0].within_bounds,
        np.where(np.isnan(covariance.diagonal()), np.nan, missing),
        _newcombe(tables),
        tested=_tested(tables, pool_imputations),
    )


def imputed_freedom(between: Floats, total: Floats, complete: Floats, count: int) -> tuple[Floats, Floats]:
    """Barnard and Rubin's degrees of freedom, and the share of each variance that lies between imputations.

    Parameters
    ----------
    between, total
        (1 + 1/m) B, and T.
    complete
        The degrees of freedom of a complete table.
    count
        The number of imputations, m.
    """
    with np.errstate(all="ignore"):
        share = np.nan_to_num(between / total).clip(0, 1 - 1e-12)
        observed = complete * (1 - 2 / (complete + 3)) * (1 - share)
        return 1 / (share**2 / (count - 1) + 1 / observed), share


def _tested(parts: Sequence[Inference], pool: Callable[[Sequence[Inference]], Inference]) -> Inference | None:
    tested = [part.tested for part in parts if part.tested is not None]
    return pool(tested) if tested else None


def _over_tables(tables: Sequence[Inference]) -> Floats:
    """The mean of the estimates. An interval that inverts a test lies around the formula of the pooled means."""
    values, plan = np.mean([table.values for table in tables], axis=0), tables[0].plan
    if tables[0].tested is None:
        return np.asarray(values)
    means = np.mean([mean_values(plan, repeat.means) for table in tables for repeat in table.repeats], axis=0)
    is_inverted = [quantity.formula.inversion is not None for quantity in plan.quantities]
    return np.where(is_inverted, combine(plan, means)[0], values)


def _newcombe(parts: Sequence[Inference]) -> Mask | None:
    """As in most of the parts."""
    found = [part.newcombe for part in parts if part.newcombe is not None]
    return np.asarray(np.mean(found, axis=0) >= 0.5) if found else None


def _cross_products(parts: Sequence[Inference], centre: Floats) -> Floats:
    with np.errstate(all="ignore"):  # a ratio without events is infinite
        deviations = np.array([part.values for part in parts]) - centre
        return np.asarray(deviations.T @ deviations)


def _own_intervals(parts: Sequence[Inference], values: Floats, covariance: Floats) -> Floats | None:
    """A variance estimator's own intervals: their mean margins, widened as the standard error is."""
    margins = [part.intervals - part.values[:, None] for part in parts if part.intervals is not None]
    if len(margins) < len(parts):
        return None
    with np.errstate(all="ignore"):
        widening = np.sqrt(covariance.diagonal() / np.mean([part.covariance.diagonal() for part in parts], axis=0))
    return np.asarray(values[:, None] + np.mean(margins, axis=0) * np.nan_to_num(widening, nan=1.0)[:, None])
