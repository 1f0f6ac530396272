"""A study: scenarios x sizes x estimators x replicates."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

import pandas as pd
import pyarrow as pa
import pydantic
from packaging.version import InvalidVersion, Version

import tmlekit as tk
from tmlekit_simulations.estimators import bind, checked, unwrapped
from tmlekit_simulations.execution import Cell, complete
from tmlekit_simulations.fingerprint import Fingerprinter
from tmlekit_simulations.replicates import Job
from tmlekit_simulations.runs import Runs
from tmlekit_simulations.scenario import Scenario, Sizes, get_scenario
from tmlekit_simulations.store import Shelf

MOST_REPLICATES = 10_000_000


class Study(tk.Options):
    """Every estimator sees the same tables. A table depends only on the seed, the scenario, its size and its index."""

    scenarios: tuple[Scenario, ...] = pydantic.Field(min_length=1)
    """Scenarios, registered names, ``{"name": ..., **parameters}`` dicts, or lists of them."""
    estimators: dict[str, Any] = pydantic.Field(min_length=1)
    """By label: a ``tk.TMLE``, a baseline or its name, a function, or an object with ``fit``."""
    sizes: Sizes | None = None
    """Sample sizes, for the scenarios that have none of their own."""
    replicates: int = pydantic.Field(default=1000, gt=0, le=MOST_REPLICATES)
    seed: pydantic.NonNegativeInt = 0
    estimands: tuple[str, ...] | None = None
    """The labels to estimate, in place of each scenario's own choice."""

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
        self, *, n_jobs: int = -1, store: str | Path | None = None, client: Any = None, progress: bool = True
    ) -> Runs:
        """Run on ``n_jobs`` local processes, or on a Dask ``client`` or scheduler address.

        Rows are written to the folder ``store`` as they come, and those already there are not run again.
        """
        if not isinstance(n_jobs, int) or n_jobs == 0 or n_jobs < -1:
            raise tk.OptionError(f"n_jobs={n_jobs!r} must be a positive whole number, or -1 for every core.")
        folder = None if store is None else Path(store).expanduser()
        if folder is not None:
            if folder.is_file():
                raise tk.OptionError(f"The store {folder} is a file. Name a folder.")
            folder.mkdir(parents=True, exist_ok=True)
        jobs, fingerprinter = self._jobs(), Fingerprinter()
        cells = [cell for job in jobs for cell in self._cells(job, folder, fingerprinter)]
        for cell in {cell.job: cell for cell in reversed(cells) if cell.missing(self.replicates).any()}.values():
            _require_repeatable_draws(cell.job.scenario, cell.size, self.seed)
        complete(cells, self.replicates, n_jobs, client, fingerprinter.user_modules, progress)
        return self._runs(cells)

    def load(self, store: str | Path, *, release: str = tk.__version__) -> Runs:
        """The stored rows as they are, from the latest release of tmlekit up to ``release``. Nothing is run.

        Rows are matched by scenario, size and estimator label alone, so the study must be the one that wrote them.
        """
        try:
            folder, version = Path(store).expanduser(), Version(str(release))
        except InvalidVersion:
            raise tk.OptionError(f'release={release!r} must be a version of tmlekit, such as "0.1.0".') from None

        def shelves(job: Job, size: int) -> dict[str, Shelf]:
            return {name: Shelf(folder, job.scenario.name, size, name, "").latest(version) for name in job.estimators}

        cells = [Cell(job, size, shelves(job, size)) for job in self._jobs() for size in self._sizes(job.scenario)]
        for cell in cells:
            if lacking := int(cell.missing(self.replicates).any(axis=1).sum()):
                raise tk.DataError(
                    f"The store lacks {lacking:,} of the {self.replicates:,} replicates of {cell.job.scenario.name!r} "
                    f"at size {cell.size}. Lower `replicates` to load the first of them."
                )
        return self._runs(cells)

    def draw(self, scenario: str, size: int, replicate: int) -> pd.DataFrame:
        """One replicate's table, drawn again."""
        by_name = {known.name: known for known in self.scenarios}
        if scenario not in by_name:
            raise tk.OptionError(f"The study has no scenario {scenario!r}. {tk.did_you_mean(scenario, by_name)}")
        return by_name[scenario].draw(int(size), int(replicate), self.seed)

    def confidence_level(self, estimator: str) -> float:
        """The level that an estimator's intervals claim; 95% for a user's function."""
        given = unwrapped(self.estimators[estimator])
        return given.confidence_level if isinstance(given, tk.TMLE) else 0.95

    def _jobs(self) -> list[Job]:
        scenarios = [scenario.only(self.estimands) if self.estimands else scenario for scenario in self.scenarios]
        return [Job(scenario, bind(self.estimators, scenario), self.seed) for scenario in scenarios]

    def _cells(self, job: Job, store: Path | None, fingerprinter: Fingerprinter) -> Iterator[Cell]:
        scenario = job.scenario
        drawn = fingerprinter.of(self.seed, scenario.name, scenario.sample, scenario.truth, scenario.analysis)
        prints = {
            name: fingerprinter.of_estimator(drawn, name, bound.identity) for name, bound in job.estimators.items()
        }
        if store is not None and fingerprinter.opaque:
            raise tk.OptionError(
                f"The scenario {scenario.name!r} or an estimator refers to a {fingerprinter.opaque[0]} object, whose "
                "changes cannot be seen, so stored rows could go stale. Make it inside the function, or use no store."
            )
        for size in self._sizes(scenario):
            shelves = {name: Shelf(store, scenario.name, size, name, prints[name]) for name in prints if store}
            yield Cell(job, size, shelves)

    def _sizes(self, scenario: Scenario) -> list[int]:
        return list(dict.fromkeys(scenario.sizes or self.sizes or ()))

    def _runs(self, cells: list[Cell]) -> Runs:
        return Runs(
            self, pd.concat([self._rows(cell, name) for cell in cells for name in cell.rows], ignore_index=True)
        )

    def _rows(self, cell: Cell, estimator: str) -> pd.DataFrame:
        scenario = cell.job.scenario
        rows: pd.DataFrame = pa.concat_tables(cell.rows[estimator]).to_pandas()
        rows["order"] = rows["estimand"].map({label: index for index, label in enumerate(scenario.labels)})
        # Two runs that shared a store at the same time may both have written a replicate.
        rows = rows[rows["replicate"] < self.replicates].drop_duplicates(["order", "replicate"])
        rows = rows.sort_values(["order", "replicate"]).drop(columns="order")
        for name, value in (("estimator", estimator), ("size", cell.size), ("scenario", scenario.name)):
            rows.insert(0, name, value)
        rows.insert(5, "truth", rows["estimand"].map(scenario.truth))
        rows.insert(
            6, "log_scale", rows["estimand"].map({label: scenario.is_ratio(label) for label in scenario.labels})
        )
        if rows["error"].notna().all():
            where = f"{estimator!r} failed in every replicate of {scenario.name!r} at size {cell.size}"
            warnings.warn(f"{where}. {rows['error'].iloc[0]}", tk.TmlekitWarning, stacklevel=5)
        return rows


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
