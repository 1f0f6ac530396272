"""Finds the true value of any estimand by intervening in structural equations."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

import tmlekit as tk
from tmlekit_simulations.equations import Equation, Equations, World
from tmlekit_simulations.scenario import Scenario

BATCHES = 40  # their spread gives the Monte Carlo error, which then allows for clusters
LARGEST_BATCH = 250_000

Subgroup = tuple[tuple[Any, Any], ...]
Totals = Callable[[tk.Mean, int, Subgroup], tk.Floats]


def from_equations(
    equations: Mapping[Any, Equation], *, name: str, roles: Mapping[str, Any], draws: int = 2_000_000, **options: Any
) -> Scenario:
    """A scenario from ``{column: equation}`` in causal order, with its truth found from ``draws`` rows per policy.

    ``equation(past, n, rng)`` gives n values from a dict of the earlier columns. A column whose name starts with an
    underscore is hidden from estimators. Other options go to ``Scenario``.
    """
    sample = Equations(dict(equations), tk.Analysis(**roles))
    truth, errors = true_values(sample, draws)
    roles = {"estimands": sample.analysis.estimands, **roles}
    return Scenario(name=name, sample=sample, truth=truth, truth_mcse=errors, roles=roles, **options)


def true_values(equations: Equations, draws: int) -> tuple[dict[str, float], dict[str, float]]:
    """Each label's truth at the last horizon, and its Monte Carlo error by the jackknife over batches."""
    if draws < 1000 * BATCHES:
        raise tk.OptionError(f"draws={draws} is too few to find a truth. Use {1000 * BATCHES:,} or more.")
    count = max(BATCHES, -(-draws // LARGEST_BATCH))
    natural = equations.intervene(tk.Natural(), draws // count, seed=0)
    means = _Means(equations, draws // count, count)
    truth, errors = {}, {}
    for key, given in equations.analysis.labelled_estimands.items():
        for label, estimand, subgroup in _expand(key, given, equations, natural):
            with np.errstate(all="ignore"):
                values = _evaluate(estimand, subgroup, means.of, len(natural.outcomes))
            if not np.isfinite(values).all():
                raise tk.OptionError(f"The equations give {label!r} no finite value. Is its population empty?")
            truth[label], errors[label] = float(values[0]), float(np.sqrt((count - 1) * values[1:].var()))
    return truth, errors


@dataclass(frozen=True)
class _Means:
    equations: Equations
    size: int
    batches: int
    known: dict[Any, tk.Floats] = field(default_factory=dict)

    def of(self, mean: tk.Mean, horizon: int, subgroup: Subgroup) -> tk.Floats:
        """The mean over all batches, and then without each in turn."""
        subgroup = (*subgroup, *(mean.subgroup or {}).items())
        if (key := (mean.policy, mean.treated_with, subgroup)) not in self.known:
            worlds = (self.equations.intervene(mean.policy, self.size, seed) for seed in range(self.batches))
            sums = np.array([self._sums(world, mean.treated_with, subgroup) for world in worlds])
            totals = np.vstack([sums.sum(axis=0), sums.sum(axis=0) - sums])
            self.known[key] = totals[:, 1:] / totals[:, :1]
        return self.known[key][:, horizon]

    def _sums(self, world: World, treated_with: Any, subgroup: Subgroup) -> list[float]:
        """The population's weight, and its weighted outcomes at each horizon."""
        column = self.equations.analysis.weights
        weights = np.ones(self.size) if column is None else world.columns[column].astype(float)
        for name, value in subgroup:
            weights *= world.columns[name] == value
        if treated_with is not None:
            weights *= world.first_natural_treatment == treated_with
        return [weights.sum(), *((weights * outcome).sum() for outcome in world.outcomes)]


def _expand(label: str, given: Any, equations: Equations, natural: World) -> Iterator[tuple[str, Any, Subgroup]]:
    """Spell out names and subgroups, under the labels that a result gives them."""
    if isinstance(given, tk.Subgroups):
        for inner, estimand, subgroup in _expand(label, given.estimand, equations, natural):
            for value in np.unique(natural.columns[given.by]).tolist():
                yield f"{inner}[{given.by}={value}]", estimand, (*subgroup, (given.by, value))
    elif not isinstance(given, str):
        yield label, given, ()
    elif len(levels := equations.levels(natural.first_natural_treatment)) > 100:
        raise tk.OptionError(f"{given!r} compares levels, but the treatment is a dose. Use a policy such as tk.Shift.")
    elif given == "mean":
        yield from ((f"{label}[{level}]", tk.Static(level), ()) for level in levels)
    else:
        for level in levels[1:]:
            yield label + f"[{level} vs {levels[0]}]" * (len(levels) > 2), _contrast(given, level, levels[0]), ()


def _contrast(name: str, level: Any, reference: Any) -> Any:
    contrasts = dict.fromkeys(("ate", "att", "atc", "rmst"), tk.Difference) | {"rr": tk.Ratio, "or": tk.OddsRatio}
    if name not in contrasts:
        raise tk.OptionError(f"No estimand is named {name!r}. {tk.did_you_mean(name, contrasts)}")
    among = {"att": level, "atc": reference}.get(name)
    policies = tk.Static(level), tk.Static(reference)
    first, second = (tk.RestrictedMean(p) if name == "rmst" else tk.Mean(p, treated_with=among) for p in policies)
    return contrasts[name](first, second)


def _evaluate(estimand: Any, subgroup: Subgroup, mean: Totals, horizons: int) -> tk.Floats:
    def of(part: Any) -> tk.Floats:
        return _evaluate(part, subgroup, mean, horizons)

    if isinstance(estimand, tk.Policy):
        return of(tk.Mean(estimand))
    if isinstance(estimand, tk.Mean):
        return mean(estimand, horizons - 1, subgroup)
    if isinstance(estimand, tk.RestrictedMean):
        lengths = np.diff([0, *(range(1, horizons + 1) if estimand.times is None else estimand.times)])
        risks = [mean(tk.Mean(estimand.policy), horizon, subgroup) for horizon in range(horizons)]
        return np.asarray(lengths.sum() - np.array([*lengths[1:], 0]) @ np.array(risks))
    if isinstance(estimand, tk.Function):
        return np.array([estimand.function(*values) for values in zip(*map(of, estimand.of), strict=True)])
    if not isinstance(estimand, tk.Difference | tk.Ratio | tk.OddsRatio):
        raise tk.OptionError(f"{estimand!r} is not an estimand.")
    first, second = of(estimand.first), of(estimand.second)
    if isinstance(estimand, tk.Difference):
        return first - second
    return first / second * ((1 - second) / (1 - first) if isinstance(estimand, tk.OddsRatio) else 1)
