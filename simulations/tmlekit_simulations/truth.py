"""Finds the true value of any estimand: it plans itself as in a fit, and its means come from intervening."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

import tmlekit as tk
from tmlekit_simulations.equations import Equation, Equations, World
from tmlekit_simulations.outcomes import outcomes_in
from tmlekit_simulations.scenario import Scenario, outcome_analyses

BATCHES = 40  # their spread gives the Monte Carlo error, which then allows for clusters
LARGEST_BATCH = 250_000
ROWS_FOR_SHAPE = 1_000_000
FEWEST_DRAWS = 1000 * BATCHES


def from_equations(
    equations: Mapping[Any, Equation], *, name: str, roles: Mapping[str, Any], draws: int = 2_000_000, **options: Any
) -> Scenario:
    """A scenario from structural equations, with its truth found by running them under each policy.

    Parameters
    ----------
    equations
        ``{column: equation}`` in causal order. ``equation(past, n, rng)`` gives n values from a dict of the earlier
        columns. A column whose name starts with an underscore is hidden from estimators. For a time to an event,
        the time and the status are those with nobody lost, and ``_lost_at`` is the time of censoring.
    name
        What tables and figures call it.
    roles
        The arguments of ``TMLE.fit``, with any estimands.
    draws
        How many rows to draw for each policy.
    **options
        Other fields of ``Scenario``.

    Returns
    -------
    Scenario
        With each truth's Monte Carlo error in ``truth_mcse``.

    Examples
    --------
    >>> import tmlekit_simulations as sim
    >>> equations = {
    ...     "w": lambda past, n, rng: rng.random(n),
    ...     "a": lambda past, n, rng: rng.binomial(1, 0.2 + 0.6 * past["w"]),
    ...     "y": lambda past, n, rng: rng.normal(2 * past["a"] + past["w"]),
    ... }
    >>> roles = {"outcome": "y", "treatment": "a", "covariates": ["w"]}
    >>> round(sim.from_equations(equations, name="mine", roles=roles, draws=40_000).truth["ate"], 6)
    2.0
    """
    if analyses := outcome_analyses(roles):
        found = {label: true_values(Equations(dict(equations), own), draws) for label, own in analyses.items()}
        truth = {f"{label}: {key}": value for label, (own, _) in found.items() for key, value in own.items()}
        errors = {f"{label}: {key}": value for label, (_, own) in found.items() for key, value in own.items()}
        sample = followed_together(equations, list(analyses.values()))
        return Scenario(name=name, sample=sample, truth=truth, truth_mcse=errors, roles=roles, **options)
    sample = Equations(dict(equations), tk.Analysis(**roles))
    truth, errors = true_values(sample, draws)
    roles = {"estimands": sample.analysis.estimands or sample.analysis.labelled_estimands, **roles}
    return Scenario(name=name, sample=sample, truth=truth, truth_mcse=errors, roles=roles, **options)


def followed_together(equations: Mapping[Any, Equation], analyses: Sequence[tk.Analysis]) -> Equations:
    """The sampler of several outcomes, of which only one may have follow-up to apply."""
    followed = [analysis for analysis in analyses if analysis.roles.survival or analysis.observed is not None]
    if len(followed) > 1:
        raise tk.OptionError("Equations can follow up only one of several outcomes. Give a `sample` to Scenario.")
    return Equations(dict(equations), (followed or analyses)[0])


def true_values(equations: Equations, draws: int) -> tuple[dict[str, float], dict[str, float]]:
    """Each label's truth at the last horizon, and its Monte Carlo error by the jackknife over batches."""
    if draws < FEWEST_DRAWS:
        raise tk.OptionError(f"draws={draws} is too few to find a truth. Use {FEWEST_DRAWS:,} or more.")
    count = max(BATCHES, -(-draws // LARGEST_BATCH))
    size = draws // count
    sample, first = _plan(equations, size, seed=0)
    has_curves = any(each.formula.is_crossing for each in first.quantities) or any(
        endpoint.threshold for endpoint in first.endpoints
    )
    plan = _plan_with_true_shapes(equations, sample, first, min(draws, ROWS_FOR_SHAPE)) if has_curves else first
    # A population is a set of rows, so it is found afresh in each batch.
    has_populations = any(population.label for population in plan.populations)
    batches = []
    for seed in range(count):
        own = _plan(equations, size, seed)[1] if seed and has_populations else first
        if [each.label for each in own.populations] != [each.label for each in plan.populations]:
            raise tk.OptionError("The estimands differ between draws. Define them by fixed values, or raise `draws`.")
        # What is averaged stays as the first batch defined it, even if an estimand chose its thresholds from the rows.
        batches.append(_sums(equations, sample, replace(plan, populations=own.populations), size, seed))
    sums = np.array(batches)  # (batches, means, 2)
    whole, without_batch = sums.sum(axis=0), sums.sum(axis=0) - sums
    means = whole[:, 1] / whole[:, 0]
    # The jackknife's steps are stretched to the size of the means' own error, or a quantile in a heap would never move.
    replicates = means + np.sqrt(count - 1) * (without_batch[..., 1] / without_batch[..., 0] - means)

    truth, errors = {}, {}
    for quantity in {q.label: q for q in plan.quantities if q.requested}.values():
        with np.errstate(all="ignore"):
            values = np.array([quantity.formula.evaluate(own)[0] for own in (means, *replicates)])
        values = np.exp(values) if quantity.formula.log_scale else values
        if not np.isfinite(values).all():
            raise tk.OptionError(f"The equations give {quantity.label!r} no finite value. Is its population empty?")
        truth[quantity.label], errors[quantity.label] = float(values[0]), float(values[1:].std())
    return truth, errors


def _plan(equations: Equations, size: int, seed: int) -> tuple[tk.Sample, tk.Plan]:
    return tk.plan_analysis(equations.intervene(None, size, seed).seen, equations.analysis)


def _plan_with_true_shapes(equations: Equations, sample: tk.Sample, first: tk.Plan, size: int) -> tk.Plan:
    """Between its thresholds, a distribution takes its shape from each arm's rows. So draw many, unconfounded."""
    levels, received = sample.treatment.levels, sample.received[0]
    is_plain = not equations.analysis.design and all(isinstance(policy, tk.Static) for policy in first.sources)
    if not is_plain or levels is None or received is None:
        return _plan(equations, size, seed=0)[1]
    counts = [round(size * float(np.mean(received == sample.treatment.code(level)))) for level in levels]
    arms = [
        pd.DataFrame(equations.intervene(tk.Static(level), count, 0, sample.treatment).seen)
        for level, count in zip(levels, counts, strict=True)
    ]
    return tk.plan_analysis(pd.concat(arms, ignore_index=True), equations.analysis)[1]


def _sums(equations: Equations, sample: tk.Sample, plan: tk.Plan, size: int, seed: int) -> list[tuple[float, float]]:
    """For each mean, one batch's weight, and that times its mean outcome."""
    worlds = [equations.intervene(policy, size, seed, sample.treatment) for policy in plan.sources]
    sampling = np.ones(size)
    if (column := equations.analysis.roles.weights) is not None:
        sampling = equations.prepared(equations.intervene(None, size, seed).columns).column(column).values
    weights = [_weights(equations, each, sampling, worlds[0], sample.treatment, seed) for each in plan.populations]
    outcomes = [outcomes_in(world, equations, sample, plan, seed) for world in worlds]
    sums = []
    for key in plan.means:
        population, own = plan.populations[key.population], weights[key.population]
        outcome = outcomes[key.policy][key.endpoint]
        if population.basis is None:
            sums.append((float(own.sum()), float(own @ outcome)))
            continue
        weighted = population.basis.T * own
        coefficients = np.linalg.lstsq(weighted @ population.basis, weighted @ outcome)[0]
        sums.append((float(own.sum()), float(own.sum() * coefficients[population.term])))
    return sums


def _weights(
    equations: Equations,
    population: tk.Population,
    sampling: tk.Floats,
    world: World,
    treatment: tk.Treatment,
    seed: int,
) -> tk.Floats:
    """Each row's weight in a population. Baseline columns are the same under every policy."""
    weights, first = sampling, equations.analysis.roles.treatments[0]
    for factor in (population.mask, population.weights):
        weights = weights if factor is None else weights * factor
    if population.pending is not None:
        rng = np.random.default_rng([seed, len(equations.equations)])
        weights = weights * equations.at_true_propensity(population.pending, first, world.columns, treatment, rng)
    return weights
