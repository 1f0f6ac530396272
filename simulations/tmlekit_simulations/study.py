"""A study: scenarios x sizes x estimators x replicates."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import pandas as pd
import pydantic
from packaging.version import InvalidVersion, Version

import tmlekit as tk
from tmlekit_simulations.columns import parameter_column
from tmlekit_simulations.configuration import Configuration, folder_prefix, software
from tmlekit_simulations.estimators import bind, checked, description
from tmlekit_simulations.execution import Cell, Runner
from tmlekit_simulations.gathering import Gathered, frame, gathered, missing_shards, stored_version
from tmlekit_simulations.measures import performance
from tmlekit_simulations.precision import FIRST_REPLICATES, check_targets, needed
from tmlekit_simulations.replicates import Job
from tmlekit_simulations.runs import Runs
from tmlekit_simulations.scenario import Scenario, Sizes, get_scenario, plain
from tmlekit_simulations.store import Plan, Shelf, Store

WHOLE = (1, 1)  # the one shard of a study that is not split
MOST_REPLICATES = 10_000_000


class Study(tk.Options):
    """A simulation study: estimators, run on tables drawn from scenarios whose truth is known.

    Every estimator sees the same tables. A table depends only on the seed, the scenario, its size and its index.

    Examples
    --------
    >>> import tmlekit_simulations as sim
    >>> study = sim.Study(scenarios=["binary"], estimators={"aipw": "aipw"}, sizes=[200], replicates=10)
    >>> len(study.run(n_jobs=1).replicates)
    10
    """

    scenarios: tuple[Scenario, ...] = pydantic.Field(min_length=1)
    """Scenarios, registered names, ``{"name": ..., **parameters}`` dicts, or lists of them."""
    estimators: dict[str, Any] = pydantic.Field(min_length=1)
    """By label: a ``tk.TMLE``, a baseline or its name, a function, or an object with ``fit``."""
    sizes: Sizes | None = None
    """Sample sizes, for the scenarios that have none of their own."""
    replicates: int = pydantic.Field(default=1000, gt=0, le=MOST_REPLICATES)
    """Tables to draw for each scenario and size."""
    seed: pydantic.NonNegativeInt = 0
    """Another seed draws other tables."""
    estimands: tuple[str, ...] | None = None
    """The labels to estimate, in place of each scenario's own choice."""
    common_random_numbers: bool = False
    """Hand every scenario the same random numbers, so that differences between a grid's cells are less noisy."""

    if TYPE_CHECKING:  # what it accepts, which is wider than what it keeps

        def __init__(
            self,
            *,
            scenarios: Any,
            estimators: Mapping[str, Any],
            sizes: Sequence[int] | None = None,
            replicates: int = 1000,
            seed: int = 0,
            estimands: Sequence[str] | None = None,
            common_random_numbers: bool = False,
        ) -> None: ...

    @pydantic.field_validator("scenarios", mode="before")
    @classmethod
    def _resolve_scenarios(cls, given: Any) -> list[Scenario]:
        if not isinstance(given, list | tuple):
            return [get_scenario(given)]
        return [scenario for item in given for scenario in cls._resolve_scenarios(item)]

    @pydantic.field_validator("estimators")
    @classmethod
    def _check_estimators(cls, given: dict[str, Any]) -> dict[str, Any]:
        return {label: checked(label, estimator) for label, estimator in given.items()}

    @pydantic.model_validator(mode="after")
    def _check(self) -> Self:
        name, count = Counter(scenario.name for scenario in self.scenarios).most_common(1)[0]
        if count > 1:
            raise ValueError(f"{count} scenarios are named {name!r}; give each its own name")
        for scenario in self.scenarios:
            if not (scenario.sizes or self.sizes):
                raise ValueError(f"`sizes` is needed, as the scenario {scenario.name!r} has none of its own")
        self._jobs()
        return self

    def run(
        self,
        *,
        n_jobs: int = -1,
        store: str | Path | None = None,
        client: Any = None,
        progress: bool = True,
        shard: tuple[int, int] | None = None,
        until: Mapping[str, float] | None = None,
        retry_failures: bool = False,
    ) -> Runs:
        """Run the replicates that the store does not hold yet.

        Parameters
        ----------
        n_jobs
            Local processes; -1 for every core. The rows do not depend on it.
        store
            A folder to which rows are written as they come, and from which the study resumes.
        client
            A Dask client, or a scheduler's address, in place of local processes.
        progress
            Show progress on stderr.
        shard
            ``(i, n)`` runs only the i-th of n parts, counted from 1, as one job of an array.
        until
            A Monte Carlo error for each of some measures, such as ``{"coverage": 0.005}``. Each scenario and size
            stops once all its estimators reach them, or at ``replicates``.
        retry_failures
            Run every stored failure again, on the same table. Those for lack of memory, a file or a package always are.

        Returns
        -------
        Runs
            The rows, with any that other shards have stored.
        """
        shard = WHOLE if shard is None else self._checked_shard(shard)
        if until is not None:
            check_targets(until)
            if shard != WHOLE:
                raise tk.OptionError("A shard cannot see how precise the whole study is. Drop `until` or `shard`.")
        runner, cells = _prepared([self], n_jobs, store, client, progress)
        if until is None:
            _advance(runner, dict.fromkeys(cells, 0), shard, retry_failures)
        else:
            self._run_until(until, runner, cells, retry_failures)
        return self._runs([part for cell in cells for part in _parts(cell, shard[1])])

    def load(self, store: str | Path, *, release: str | None = None) -> Runs:
        """Read this study's stored rows as they are, even if its code has changed since. Nothing is run.

        Rows are found by scenario, size, estimator label and seed, and judged by the truth that was stored with them.

        Parameters
        ----------
        store
            The folder.
        release
            Take the rows of the latest release of tmlekit up to this one; by default, of the latest of all.

        Returns
        -------
        Runs
            The rows. If a replicate is missing, an error says which shards have yet to finish.
        """
        try:
            version = Version(tk.__version__ if release is None else str(release))
        except InvalidVersion:
            raise tk.OptionError(f'release={release!r} must be a version of tmlekit, such as "0.2.0".') from None
        opened = Store(Path(store).expanduser())
        wanted = [shelf.configuration for cell in self._cells(tk.Fingerprinter()) for shelf in cell.shelves.values()]
        shelves = opened.shelves(tuple(folder_prefix(each.scenario, each.size, each.estimator) for each in wanted))
        parts = [Gathered(stored_version(each, shelves, version), self.replicates) for each in wanted]
        for part in parts:
            if lacking := len(part.missing()):
                shards = missing_shards(gathered([each.shelf for each in parts], opened.plans()))
                named = ", ".join(f"{index}/{count}" for index, count in shards)
                raise tk.DataError(
                    f"The store lacks {lacking:,} of the {self.replicates:,} replicates of "
                    f"{part.shelf.configuration.scenario!r} at size {part.shelf.configuration.size}. "
                    + (f"Run the missing shards, {named}" if shards else "Lower `replicates`")
                    + ", or read what is there with tmlekit_simulations.load."
                )
        return self._runs(parts)

    def draw(self, scenario: str, size: int, replicate: int) -> pd.DataFrame:
        """Draw one replicate's table again, to look into a failure or an outlier.

        Parameters
        ----------
        scenario, size, replicate
            As in a row of ``runs.replicates``.

        Returns
        -------
        pandas.DataFrame
            The table that every estimator saw.
        """
        by_name = {known.name: known for known in self._scenarios()}
        if scenario not in by_name:
            raise tk.OptionError(f"The study has no scenario {scenario!r}. {tk.did_you_mean(scenario, by_name)}")
        return by_name[scenario].draw(int(size), int(replicate), self.seed)

    def __repr__(self) -> str:
        counts = f"scenarios={len(self.scenarios)}, estimators={len(self.estimators)}"
        return f"<Study: {counts}, replicates={self.replicates:,}, seed={self.seed}>"

    __str__ = __repr__

    def _checked_shard(self, shard: Any) -> tuple[int, int]:
        is_pair = isinstance(shard, tuple | list) and len(shard) == 2 and all(isinstance(n, Integral) for n in shard)
        if not is_pair or not 1 <= shard[0] <= shard[1]:
            raise tk.OptionError(f"shard={shard!r} must be (i, n), the i-th of n parts, with i from 1 to n.")
        if shard[1] > self.replicates:
            raise tk.OptionError(f"{self.replicates:,} replicates cannot be split into {shard[1]:,} shards.")
        return int(shard[0]), int(shard[1])

    def _run_until(self, targets: Mapping[str, float], runner: Runner, cells: Sequence[Cell], retry: bool) -> None:
        """Each stage looks only at the replicates before it, so where it stops does not depend on the store."""
        for cell in cells:
            cell.replicates = min(FIRST_REPLICATES, self.replicates)
        starts = dict.fromkeys(cells, 0)
        while starts:
            _advance(runner, starts, WHOLE, retry)
            unfinished = {}
            for cell in starts:
                count = needed(performance(frame(_parts(cell))), targets, cell.replicates)
                if count > cell.replicates == self.replicates:
                    warnings.warn(
                        f"{cell.job.scenario.name!r} at size {cell.size} has not reached the Monte Carlo error "
                        f"{dict(targets)} in {self.replicates:,} replicates. Raise `replicates` to go on.",
                        tk.TmlekitWarning,
                        stacklevel=3,
                    )
                elif count > cell.replicates:
                    unfinished[cell], cell.replicates = cell.replicates, min(count, self.replicates)
            starts = unfinished

    def _scenarios(self) -> Iterator[Scenario]:
        for given in self.scenarios:
            scenario = given.only(self.estimands) if self.estimands else given
            yield scenario.replace(stream="common") if self.common_random_numbers else scenario

    def _jobs(self) -> list[Job]:
        return [Job(scenario, bind(self.estimators, scenario), self.seed) for scenario in self._scenarios()]

    def _cells(self, fingerprinter: tk.Fingerprinter) -> list[Cell]:
        cells = []
        versions: dict[str, Any] = {"tmlekit_version": tk.__version__, "software": software()}
        described = {name: description(given) | versions for name, given in self.estimators.items()}
        for job in self._jobs():
            scenario, facts = job.scenario, _facts(job.scenario, self.seed)
            own_truth = [scenario.truth_of] if scenario.truth_of else []
            draws = fingerprinter.of(facts, scenario.stream, scenario.sample, scenario.analysis, *own_truth)[:24]
            prints = {
                name: fingerprinter.of_estimator(draws, name, job.estimators[name].identity) for name in described
            }
            for size in dict.fromkeys(scenario.sizes or self.sizes or ()):
                shelves = {}
                for name, digest in prints.items():
                    id_ = fingerprinter.of(digest, size)[:24]
                    shelves[name] = Shelf(
                        Configuration(id_, size=size, estimator=name, draws=draws, **facts, **described[name])
                    )
                cells.append(Cell(job, size, shelves, self.replicates))
        return cells

    def _runs(self, parts: Sequence[Gathered]) -> Runs:
        runs = Runs(parts, self)
        errors = runs.replicates.groupby(["estimator", "scenario", "size"], sort=False)["error"]
        hopeless = errors.first()[errors.count() == errors.size()].reset_index()
        for estimator, scenario, size, error in hopeless.itertuples(index=False):
            where = f"{estimator!r} failed in every replicate of {scenario!r} at size {size}"
            warnings.warn(f"{where}. {error}", tk.TmlekitWarning, stacklevel=3)
        return runs


def run_together(studies: Sequence[Study], *, n_jobs: int, store: str | Path | None, progress: bool) -> Runs:
    """Several studies, whose scenarios have different names, on one pool of workers."""
    runner, cells = _prepared(studies, n_jobs, store, None, progress)
    _advance(runner, dict.fromkeys(cells, 0), WHOLE, retry=False)
    return Runs([part for cell in cells for part in _parts(cell)])


def _prepared(
    studies: Sequence[Study], n_jobs: int, store: str | Path | None, client: Any, progress: bool
) -> tuple[Runner, list[Cell]]:
    if not isinstance(n_jobs, int) or n_jobs == 0 or n_jobs < -1:
        raise tk.OptionError(f"n_jobs={n_jobs!r} must be a positive whole number, or -1 for every core.")
    opened, fingerprinter = None if store is None else Store(Path(store).expanduser()), tk.Fingerprinter()
    cells = [cell for study in studies for cell in study._cells(fingerprinter)]
    if opened is not None and fingerprinter.opaque:
        raise tk.OptionError(
            f"A scenario or an estimator refers to a {fingerprinter.opaque[0]} object, whose changes cannot be "
            "seen, so stored rows could go stale. Make it inside the function, or use no store."
        )
    return Runner(n_jobs, client, opened, fingerprinter.user_modules, progress), cells


def _advance(runner: Runner, starts: Mapping[Cell, int], shard: tuple[int, int], retry: bool) -> None:
    """Run each cell from a first replicate up to its ``replicates``."""
    shelves = [shelf for cell in starts for shelf in cell.shelves.values()]
    if runner.store:
        runner.store.refresh(shelves)
    for cell, first in starts.items():
        cell.plan(shard, retry, first)
    if not (due := [cell for cell in starts if cell.due.any()]):
        return
    for cell in {cell.job: cell for cell in reversed(due)}.values():
        _require_repeatable_draws(cell.job.scenario, cell.size, cell.job.seed)
    if runner.store:
        tk.check_outputs({}, folders={"store": runner.store.folder})
        planned = {shelf.configuration.id: cell.replicates for cell in starts for shelf in cell.shelves.values()}
        runner.store.note_plan(Plan(planned, shard[1]))
    runner.complete(due)
    if runner.store:
        runner.store.refresh(shelves)  # other shards may have finished meanwhile
        runner.store.note_columns(shelves)


def _facts(scenario: Scenario, seed: int) -> dict[str, Any]:
    """What is stored about a scenario."""
    return {
        "scenario": scenario.name,
        "seed": seed,
        "parameters": {parameter_column(name): plain(value) for name, value in sorted(scenario.parameters.items())},
        "truth": {label: scenario.truth[label] for label in scenario.labels},
        "truth_mcse": scenario.truth_mcse,
        "ratios": [label for label in scenario.labels if scenario.is_ratio(label)],
    }


def _parts(cell: Cell, shards: int = 1) -> list[Gathered]:
    return [Gathered(shelf, cell.replicates, shards) for shelf in cell.shelves.values()]


def _require_repeatable_draws(scenario: Scenario, size: int, seed: int) -> None:
    try:
        with warnings.catch_warnings(action="ignore"):
            first, second = (scenario.draw(size, 0, seed) for _ in range(2))
    except Exception:
        return  # the replicate records it
    if not first.equals(second):
        raise tk.OptionError(
            f"The scenario {scenario.name!r} drew two different tables from one seed. Its `sample(n, rng)` must take "
            "all its randomness from `rng`, and none from np.random or another generator."
        )
