"""Runs the chains."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pydantic

import tmlekit as tk
from tmlekit_plugins.imputers.chained.blocks import later_partners
from tmlekit_plugins.imputers.chained.model import Model
from tmlekit_plugins.imputers.chained.terms import MOST_LEVELS, Encoded, Terms, group_means


class Chained(tk.Options):
    """Multiple imputation by chained equations. Each gap takes a value that a similar row has.

    Rows are similar if regressions on the other covariates, the treatment and the outcome predict the same mean and
    spread for them. Each imputation fits those to its own Bayesian bootstrap of the rows or clusters.
    """

    indicator: tuple[Any, ...] = ()
    """Covariates whose gaps are marked and not imputed, as where a gap means "not measured, so not acted on"."""
    sweeps: pydantic.PositiveInt = 3
    """How often each imputation draws every column in turn, after as many sweeps that all imputations share."""
    donors: pydantic.PositiveInt = 10
    """From how many of the nearest rows a value is drawn."""

    @property
    def description(self) -> str:
        """For the methods paragraph."""
        return "chained equations with predictive mean matching"

    @property
    def supports(self) -> tk.Supports:
        """The covariates that it names."""
        return tk.Supports(weights=True, covariates=self.indicator)

    def impute(self, task: tk.ImputationTask) -> Sequence[Mapping[tk.Name, tk.Floats]]:
        """Draw the gaps of every column that is not named in ``indicator``."""
        wanted = [name for name in task.to_fill if name not in self.indicator]
        if not wanted:
            return []
        size = len(task.columns[0].values)
        weights = np.ones(size) if task.weights is None else task.weights / task.weights.mean()
        groupings = _groupings(task)
        columns = [Encoded.of(column) for column in self._predictors(task, groupings)]
        incomplete = [index for index, column in enumerate(columns) if len(column.gaps)]
        sweeps = self.sweeps if len(incomplete) > 1 else 1
        shared, *streams = np.random.default_rng(task.seed).spawn(task.count + 1)

        start = Terms.of(columns, size)

        def choose(search: bool) -> _Chain:
            models = {index: Model.choose(columns, index, start, weights, groupings, search) for index in incomplete}
            return _Chain(models, self.donors)

        if len(incomplete) > 1:
            # Main terms give the first draws, on which the search for curves and products then runs.
            choose(search=False).run(start, weights, sweeps, shared)
        chain = choose(search=True)
        # Each imputation first draws a block afresh: its first column without the rest, the next given that, and so on.
        partners = later_partners(chain.models, start)
        opening = {
            index: Model.choose(columns, index, start, weights, groupings, True, hidden)
            if hidden
            else chain.models[index]
            for index, hidden in partners.items()
        }

        def impute_once(rng: np.random.Generator) -> dict[tk.Name, tk.Floats]:
            units = np.arange(size) if task.clusters is None else task.clusters
            bootstrap = rng.exponential(size=units.max() + 1)[units]
            filled, terms = {}, start.copy()
            if any(partners.values()):
                _Chain(opening, self.donors).run(terms, weights * bootstrap, 1, rng)
            for index, donors in chain.run(terms, weights * bootstrap, sweeps, rng).items():
                encoded, column = columns[index], columns[index].column
                if column.name in wanted:
                    filled[column.name] = column.values.copy()
                    filled[column.name][encoded.gaps] = column.values[encoded.known[donors]]
            return filled

        return task.workers.map(impute_once, streams)

    def _predictors(self, task: tk.ImputationTask, groupings: list[tk.Indices]) -> list[tk.ImputationColumn]:
        """The task's columns as the analysis will see them, with the weight and each group's treatment and outcome."""
        columns, derived = [], []
        for column in task.columns:
            gaps = column.gaps
            if column.name in self.indicator and gaps.any():
                derived.append(gaps.astype(float))
                column = replace(
                    column, values=np.where(gaps, np.sort(column.values)[(~gaps).sum() // 2], column.values)
                )
            if column.role in ("treatment", "outcome"):
                centred = column.values - np.nanmean(column.values)
                derived += [group_means(centred, groups, ~gaps) for groups in groupings]
            columns.append(column)
        if task.weights is not None:
            derived.append(np.log(task.weights / task.weights.mean() + 0.01))
        return [*columns, *(tk.ImputationColumn(None, values, "auxiliary") for values in derived)]


def _groupings(task: tk.ImputationTask) -> list[tk.Indices]:
    """The clusters, and the columns that have too many levels for an indicator each."""
    groupings = [] if task.clusters is None else [task.clusters]
    for column in task.columns:
        if len(column.levels or ()) > MOST_LEVELS and not column.gaps.any():
            groupings.append(column.values.astype(np.intp))
    return groupings


@dataclass(frozen=True, eq=False)
class _Chain:
    models: dict[int, Model]  # by column
    donors: int

    def run(self, terms: Terms, weights: tk.Floats, sweeps: int, rng: np.random.Generator) -> dict[int, tk.Indices]:
        """Draw each column in turn, writing to ``terms``. Gives each column's last donors."""
        drawn = {}
        for _ in range(sweeps):
            for index, model in self.models.items():
                drawn[index] = model.draw(terms, weights, self.donors, rng)
                terms.write(index, model.column, model.column.gaps, drawn[index])
        return drawn
