"""The sample size that gives a stated power or width of interval, found by simulation.

A pilot and a few short rounds close in on it. Most replicates then go to sizes around it, through which a line is
fitted: the probit of power against the root of the size, or the logarithm of width against that of the size.
"""

from __future__ import annotations

import textwrap
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from math import ceil, exp, inf, sqrt
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
import pandas as pd
import pydantic
from scipy.special import ndtr, ndtri

import tmlekit as tk
from tmlekit_simulations.estimators import description
from tmlekit_simulations.measures import Estimates, mean_of
from tmlekit_simulations.scenario import Scenario, get_scenario
from tmlekit_simulations.study import Study

if TYPE_CHECKING:
    from matplotlib.axes import Axes

SMALLEST, PILOT_SIZE, PILOT_REPLICATES = 10, 200, 50
MOST_ROUNDS, LONGEST_STEP, SETTLED_STEP = 6, 4.0, 1.25
NEAR, FAR = (0.7, 0.85, 1.0, 1.2, 1.4), (0.25, 0.5, 2.0)  # as multiples of the size so far
SLOPE_DOUBT = 0.3  # theory gives the line's slope to about this share, which steadies a fit to few replicates
FEWEST_REPLICATES = 200


@dataclass(frozen=True, eq=False, repr=False)
class SampleSize:
    """What ``sample_size`` found. Printing it says so in words."""

    size: int
    """The number of rows, in all arms together."""
    interval: tuple[int, int]
    """A 95% Monte Carlo interval for that size. It allows for no doubt about the scenario itself."""
    curve: pd.DataFrame
    """A row for each size tried: its power, width, coverage and share of failures, with Monte Carlo errors."""
    measure: str
    """Either "power" or "width"."""
    target: float
    """The value that was asked of that measure."""
    coverage: float
    """Near that size, the share of intervals that held the truth. Power means little if this is low."""
    question: str
    """The scenario and the estimand, in words."""

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the curve, with the size that was found and its interval.

        Parameters
        ----------
        ax
            Where to draw; by default a new figure.

        Returns
        -------
        matplotlib.axes.Axes
            The axes.
        """
        from tmlekit_simulations.drawing import new_axes

        ax, curve = ax or new_axes(), self.curve
        reach = 1.96 * curve[f"{self.measure}_mcse"]
        ax.errorbar(curve["size"], curve[self.measure], reach, marker="o", markersize=4)
        ax.axhline(self.target, color="0.4", linewidth=0.8, linestyle=":")
        ax.axvspan(*self.interval, color="C1", alpha=0.25, linewidth=0)
        ax.axvline(self.size, color="C1", linewidth=1)
        ax.set(xlabel="Sample size", ylabel=self.measure.capitalize())
        ax.set_title(f"{tk.plot_label(self.question, 60)}: {self.size:,} rows")
        return ax

    def __str__(self) -> str:
        goal = f"{self.target:.1%} power" if self.measure == "power" else f"intervals of mean width {self.target:g}"
        smallest = self.curve.iloc[0]
        if self.size == smallest["size"] and _is_enough(self.measure, smallest[self.measure], self.target):
            found = (
                f"The smallest size tried, {self.size:,} rows in all, is enough for {goal} for {self.question}: it "
                f"gives {smallest[self.measure]:{'.1%' if self.measure == 'power' else '.3g'}}."
            )
        else:
            found = (
                f"{self.size:,} rows in all give {goal} for {self.question} (95% Monte Carlo interval "
                f"{self.interval[0]:,} to {self.interval[1]:,})."
            )
        text = f"{found} Near that size, {self.coverage:.1%} of intervals held the truth."
        shown = self.curve[["size", "replicates", "power", "power_mcse", "width", "coverage", "failure_rate"]]
        return f"{textwrap.fill(text, 100)}\n\n{shown.to_string(index=False, float_format='{:.3f}'.format, na_rep='')}"

    def __repr__(self) -> str:
        return f"SampleSize(size={self.size}, interval={self.interval}, {self.measure}={self.target:g})"


def _is_enough(measure: str, value: float, target: float) -> bool:
    return bool(value >= target if measure == "power" else value <= target)


def sample_size(
    estimator: Any,
    scenario: Any,
    *,
    power: float | None = None,
    width: float | None = None,
    estimand: str | None = None,
    replicates: int = 5000,
    largest: int = 100_000,
    seed: int = 0,
    n_jobs: int = -1,
    store: str | Path | None = None,
    progress: bool = True,
) -> SampleSize:
    """Find how many rows an analysis needs, by running it on tables of several sizes.

    Parameters
    ----------
    estimator
        Anything that a study takes. Its ``confidence_level`` sets the level of the two-sided test.
    scenario
        A scenario, a registered name, or a dict of a name and parameters.
    power
        The share of tables whose interval should exclude no effect, on the side of the truth. A table on which the
        estimator fails counts against it. It is 0.8 unless ``width`` is given.
    width
        The mean width that intervals should have, in place of a power. For a ratio, it is on the log scale.
    estimand
        Its label; by default the scenario's first.
    replicates
        About how many tables to analyse in all. 5,000 give the size for a power to about 3%.
    largest
        Refuse, rather than simulate, if more rows than this are needed.
    seed
        Another seed draws other tables.
    n_jobs, store, progress
        As in ``Study.run``.

    Returns
    -------
    SampleSize
        The size, its Monte Carlo interval, and the curve.
    """
    if power is not None and width is not None:
        raise tk.OptionError("Give either `power` or `width`, not both.")
    goal = Goal(**({"power": 0.8 if power is None else power} if width is None else {"width": width}))
    if replicates < FEWEST_REPLICATES:
        raise tk.OptionError(f"replicates={replicates} is too few to find a size. Use {FEWEST_REPLICATES} or more.")
    chosen = get_scenario(scenario)
    chosen = chosen.only([estimand or chosen.labels[0]]).replace(sizes=None)
    if len(chosen.labels) > 1:
        raise tk.OptionError(f"A size is found for one estimand at a time. Choose among {list(chosen.labels)}.")
    study = Study(scenarios=[chosen], estimators={"estimator": estimator}, sizes=[PILOT_SIZE], seed=seed)
    level = description(study.estimators["estimator"]).get("confidence_level", 0.95)

    with tk.Progress(replicates, "tables", show=progress) as bar:

        def run(size: int, count: int) -> pd.DataFrame:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", ".* failed in every replicate", tk.TmlekitWarning)
                runs = study.replace(sizes=[size], replicates=count).run(n_jobs=n_jobs, store=store, progress=False)
            bar.advance(min(count, replicates - bar.done))
            return runs.replicates

        return _Search(goal, chosen, level, largest, run, {}).find(replicates)


class Goal(tk.Options):
    power: Annotated[float, pydantic.Field(ge=0.2, le=0.999)] | None = None
    width: pydantic.PositiveFloat | None = None


@dataclass(frozen=True)
class _Search:
    goal: Goal
    scenario: Scenario
    level: float
    largest: int
    run: Callable[[int, int], pd.DataFrame]
    points: dict[int, dict[str, float]]  # the rows of the curve, by size

    def find(self, replicates: int) -> SampleSize:
        centre = self._allowed(self._pilot())
        for _ in range(MOST_ROUNDS):
            self._measure(centre, max(PILOT_REPLICATES, replicates // 25))
            step = self._solve(centre, [centre])[0] / centre
            centre = self._allowed(centre * min(max(step, 1 / LONGEST_STEP), LONGEST_STEP))
            if not 1 / SETTLED_STEP < step < SETTLED_STEP and centre > SMALLEST:
                continue
            near = sorted({max(round(centre * factor), SMALLEST) for factor in NEAR})
            for size in near:
                self._measure(size, ceil(0.85 * replicates / len(near)))
            found, low, high = self._solve(centre, near)
            if self._is_smallest_clearly_enough():
                # No line through sizes that all pass the target can say where it is met.
                return self._result([SMALLEST] * 3, near)
            if NEAR[0] <= max(found, SMALLEST) / centre <= NEAR[-1]:
                for factor in FAR:
                    self._measure(max(round(centre * factor), SMALLEST), replicates // 40)
                return self._result([max(ceil(size), SMALLEST) for size in (found, low, high)], near)
        raise tk.DataError(
            f"The {self._measure_name} does not approach its target as tables grow, up to {max(self.points):,} rows. "
            "The estimator may be biased towards no effect, or often fail: try it in a Study."
        )

    def _is_smallest_clearly_enough(self) -> bool:
        if SMALLEST not in self.points:
            return False
        name, point = self._measure_name, self.points[SMALLEST]
        ends = (point[name] + multiple * point[f"{name}_mcse"] for multiple in (-1.96, 1.96))
        return all(_is_enough(name, end, self._target) for end in ends)

    def _pilot(self) -> float:
        """A first guess, taking intervals and errors to shrink as 1 / sqrt(size)."""
        label = self.scenario.labels[0]
        if self.goal.power and abs(self.scenario.truth[label] - self.scenario.is_ratio(label)) < 1e-12:
            raise tk.OptionError(f"The scenario has no effect on {label!r}, so no size gives power. Give it one.")
        for size in (PILOT_SIZE, 5 * PILOT_SIZE, 25 * PILOT_SIZE):
            rows = self.run(size, PILOT_REPLICATES)
            every = Estimates.of(rows)
            given = every.take(every.has_interval & np.isfinite(every.width))
            if len(given.width) > PILOT_REPLICATES / 2:
                break
            if not every.failed.any() and not every.has_interval.any():
                raise tk.OptionError("The estimator gives no intervals, so it has neither power nor width.")
        else:
            raise tk.DataError(
                f"Most tables of {size:,} rows gave no finite interval. {rows['error'].fillna('').max()}"
            )
        width = float(np.median(given.width))
        if self.goal.power is None:
            return size * (width / self._target) ** 2
        if not given.has_null:
            raise tk.OptionError(f"{label!r} is a mean, which has no value for no effect. Ask for a `width`.")
        detectable = width / 2 + ndtri(self.goal.power) * given.errors.std()
        return float(size * (detectable / given.truth[0]) ** 2)

    def _measure(self, size: int, count: int) -> None:
        if self.points.get(size, {}).get("replicates", 0) >= count:
            return
        every = Estimates.of(self.run(size, count))
        given = every.take(every.has_interval)
        found = every.has_interval & np.where(every.truth > 0, every.ci_lower > 0, every.ci_upper < 0)
        values = {"power": found if given.has_null else found[:0], "width": given.width, "coverage": given.covers()}
        point: dict[str, float] = {"size": size, "replicates": count}
        with np.errstate(invalid="ignore"):
            for name, each in values.items():
                point[name], point[f"{name}_mcse"] = mean_of(each.astype(float))
        self.points[size] = point | {"failure_rate": float(every.failed.mean())}

    def _solve(self, centre: int, sizes: list[int]) -> list[float]:
        """Where the line through these sizes meets the target, and the ends of a 95% interval by the delta method."""
        points = pd.DataFrame([self.points[size] for size in sizes])
        if self.goal.power is None:
            points = points[np.isfinite(points["width"])]
            slope, places = -0.5, np.log(points["size"] / centre)
            excess = np.log(points["width"] / self._target)
            errors = (points["width_mcse"] / points["width"]).clip(lower=1e-6).fillna(1)
        else:
            counts, wanted = points["replicates"], ndtri(self.goal.power)
            slope, places = ndtri((1 + self.level) / 2) + wanted, np.sqrt(points["size"] / centre) - 1
            excess = ndtri((points["power"] * counts + 0.5) / (counts + 1)) - wanted
            # From the power expected there, since weights from the power found would favour lucky sizes.
            probits = wanted + slope * places
            errors = np.sqrt(2 * np.pi * ndtr(probits) * ndtr(-probits) / counts) * np.exp(probits**2 / 2)
        if points.empty:
            return [inf] * 3
        design = np.vstack([np.column_stack([1 / errors, places / errors]), [0, 1 / (SLOPE_DOUBT * slope)]])
        covariance = np.linalg.inv(design.T @ design)
        intercept, slope = covariance @ design.T @ [*(excess / errors), 1 / SLOPE_DOUBT]
        gradient = np.array([1, place := -intercept / slope]) / slope
        ends = place + 1.96 * sqrt(gradient @ covariance @ gradient) * np.array([0, -1, 1])
        return [centre * (exp(min(end, 50)) if self.goal.power is None else max(1 + end, 0) ** 2) for end in ends]

    def _allowed(self, size: float) -> int:
        if size > self.largest:
            raise tk.OptionError(
                f"That {self._measure_name} needs about {size:,.0f} rows or more, past the limit of {self.largest:,}. "
                "Raise `largest` to simulate tables that large."
            )
        return max(round(size), SMALLEST)

    def _result(self, sizes: list[int], near: list[int]) -> SampleSize:
        curve = pd.DataFrame([self.points[size] for size in sorted(self.points)])
        coverage, label = float(curve["coverage"][curve["size"].isin(near)].mean()), self.scenario.labels[0]
        if coverage < self.level - 0.03 - 2 * sqrt(self.level * (1 - self.level) / curve["replicates"].sum()):
            warnings.warn(
                f"Only {coverage:.0%} of intervals held the truth, so this {self._measure_name} is partly an illusion "
                "of bias or of intervals that are too narrow. Choose another estimator before you rely on the size.",
                tk.TmlekitWarning,
                stacklevel=4,
            )
        question = (
            f"{'log ' if self.goal.width and self.scenario.is_ratio(label) else ''}{label} in {self.scenario.name}"
        )
        return SampleSize(sizes[0], (sizes[1], sizes[2]), curve, self._measure_name, self._target, coverage, question)

    @property
    def _measure_name(self) -> str:
        return "width" if self.goal.power is None else "power"

    @property
    def _target(self) -> float:
        return float(getattr(self.goal, self._measure_name))
