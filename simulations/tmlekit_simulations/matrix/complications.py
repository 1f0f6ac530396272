"""The built-in complications. Each is made so that ignoring it gives a wrong answer."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, cast

import numpy as np
import pandas as pd
from scipy.special import expit

from tmlekit_simulations.equations import Columns
from tmlekit_simulations.matrix.layouts import END_OF_STUDY, EVENT, Choice, coin, spread_evenly
from tmlekit_simulations.matrix.parts import Complication
from tmlekit_simulations.matrix.world import World

CLUSTER_ROWS, SITE_ROWS, STRATA = 10, 40, 8


def _with_gaps(world: World, columns: Sequence[str], log_odds: Callable[[pd.DataFrame], Any]) -> World:
    """The columns are blank together."""

    def blanked(table: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
        is_blank = rng.random(len(table)) < expit(log_odds(table))
        return table.assign(**{name: table[name].mask(is_blank) for name in columns})

    return world.recording(blanked)


def _at_random(table: pd.DataFrame) -> Any:
    """About a fifth of the rows, by a covariate that is always recorded."""
    return -1.6 + 0.5 * table["w2"]


def _filled_with_means(world: World) -> World:
    return world.recording(lambda table, rng: table.fillna(table.mean(numeric_only=True)))


def _complete_rows(world: World) -> World:
    return world.recording(lambda table, rng: table.dropna())


def _for_each_unit(past: Columns, n: int, rng: np.random.Generator) -> Any:
    return spread_evenly(past, n, rng)[past["_unit"]]


def _leaving(past: Any, treatment: str) -> Any:
    """Treated rows go missing for stronger reasons, so a model that pools the arms is wrong."""
    return past["_absence"] * (0.5 + (past[treatment] > 0))


def _with_follow_up(world: World, **options: Any) -> World:
    return world.with_roles(outcome=partial(world.roles["outcome"], **options))


def baseline_gaps() -> Complication:
    """The strongest confounder, which rules and projections read too."""
    return Complication(lambda world: _with_gaps(world, ["w1"], _at_random), _filled_with_means)


def gaps_in_blocks() -> Complication:
    """Two readings of one confounder, which correlate at 0.98."""

    def apply(world: World) -> World:
        world = world.with_baseline(
            reading=spread_evenly, repeat=lambda past, n, rng: past["reading"] + 0.2 * rng.standard_normal(n)
        )
        world = world.adding(
            _prognosis=lambda past: 0.8 * past["reading"], _tendency=lambda past: 0.7 * past["reading"]
        )
        return _with_gaps(world, ["reading", "repeat"], _at_random)

    return Complication(apply, _filled_with_means)


def gaps_by_design() -> Complication:
    """Only smokers are asked how much they smoke."""

    def apply(world: World) -> World:
        world = world.with_baseline(
            smoker=coin(lambda past: 0.0), packs=lambda past, n, rng: past["smoker"] * rng.uniform(0.2, 2, n)
        ).adding(
            _prognosis=lambda past: 0.8 * (past["packs"] - 0.5),
            _tendency=lambda past: 0.7 * (past["packs"] - 0.5),
            _effect=lambda past: 0.4 * (past["smoker"] - 0.5),
        )
        return world.recording(lambda table, rng: table.assign(packs=table["packs"].where(table["smoker"] == 1)))

    return Complication(apply, _complete_rows)


def gaps_over_time() -> Complication:
    def apply(world: World) -> World | None:
        markers = [columns for columns in world.roles.get("time_varying", ()) if columns]
        for columns in markers:
            world = _with_gaps(world, columns, lambda table: 0.4 + _at_random(table))
        return world if markers else None

    return Complication(apply, _filled_with_means, shown_by="over_time")


def gaps_in_treatment() -> Complication:
    def apply(world: World) -> World:
        world = _with_gaps(world, world.treatments[:1], lambda table: -2.6 + 2 * table["group"])
        return world.adding(_effect=lambda past: 0.6 * (past["group"] - 0.5)).with_options(impute_treatment=True)

    return Complication(apply, _complete_rows)


def missing_outcomes() -> Complication:
    def apply(world: World) -> World | None:
        if "y" not in world.equations:
            return None
        # Drawn as an equation, since it depends on values that another complication may blank.
        first = world.treatments[0]
        world = world.with_equations(
            _is_missing=coin(lambda past: -1.2 + _leaving(past, first) + 0.3 * past.get("l2", 0))
        )
        return world.recording(lambda table, rng: table.assign(y=table["y"].mask(table["_is_missing"] == 1)))

    return Complication(apply, _complete_rows)


def informative_loss() -> Complication:
    def lost_at(past: Columns, n: int, rng: np.random.Generator) -> Any:
        return np.minimum(END_OF_STUDY, rng.standard_exponential(n) / np.exp(-2.2 + _leaving(past, "a")))

    def staying(step: int, past: Columns) -> Any:
        return 1.8 - _leaving(past, f"a{step}") - 0.3 * past.get(f"l{step}", 0)

    def apply(world: World) -> World | None:
        world = world.with_baseline(frailty=spread_evenly).adding(
            _absence=lambda past: 0.4 * past["frailty"], _effect=lambda past: 0.5 * past["frailty"]
        )
        if "_lost_at" in world.equations:
            return world.with_equations(_lost_at=lost_at)
        if "time_varying" not in world.roles:
            return None
        observed: list[str | None] = [f"seen{step}" for step, _ in enumerate(world.treatments, start=1)]
        if "y" in world.equations:
            observed[-1] = None  # a loss at the last step is a missing outcome
        seen = {name: coin(partial(staying, step)) for step, name in enumerate(observed, start=1) if name}
        return world.with_equations(before=None, **seen).with_roles(observed=observed)

    return Complication(apply, _complete_rows, shown_by="dynamic_over_time")


def delayed_entry() -> Complication:
    def apply(world: World) -> World | None:
        if "_lost_at" not in world.equations:
            return None
        world = world.with_equations(entry=lambda past, n, rng: rng.uniform(-1, 2, n).clip(0))
        return _with_follow_up(world, entry="entry")

    return Complication(apply, partial(_with_follow_up, entry=None), shown_by="risk_by_horizon")


def weights() -> Complication:
    """A fifth of the population is half of the sample, and only the weights say who they are."""

    def apply(world: World) -> World:
        world = world.with_baseline(_oversampled=coin(lambda past: 0.0))
        world = world.adding(
            _prognosis=lambda past: 0.3 * past["_oversampled"], _effect=lambda past: 0.5 * past["_oversampled"]
        )
        world = world.with_equations(weight=lambda past, n, rng: np.where(past["_oversampled"], 100, 400))
        in_population = {**world.in_population, "_oversampled": coin(lambda past: -np.log(4))}
        return replace(world, in_population=in_population).with_roles(weights="weight")

    return Complication(apply, lambda world: world.with_roles(weights=None), is_design=True)


def clusters() -> Complication:
    """The effect differs between clusters. Where there are sites, those are the clusters."""

    def apply(world: World) -> World:
        if "site" not in world.equations:
            world = world.with_equations(_unit=lambda past, n, rng: np.arange(n) // CLUSTER_ROWS)
        world = world.with_baseline(_cluster_level=_for_each_unit).adding(
            _prognosis=lambda past: 0.15 * past["_cluster_level"], _effect=lambda past: 0.4 * past["_cluster_level"]
        )
        return world.with_equations(cluster=lambda past, n, rng: past["_unit"]).with_roles(cluster="cluster")

    return Complication(apply, lambda world: world.with_roles(cluster=None), harms_intervals=True, is_design=True)


def strata() -> Complication:
    """Each stratum has a fixed share of the sample, so the effect's variation between strata adds no error."""

    def apply(world: World) -> World:
        world = world.with_baseline(latitude=lambda past, n, rng: np.linspace(-1, 1, STRATA)[past["_unit"] % STRATA])
        world = world.adding(
            _prognosis=lambda past: 0.3 * past["latitude"], _effect=lambda past: 1.5 * past["latitude"]
        )
        return world.with_equations(stratum=lambda past, n, rng: past["_unit"] % STRATA).with_roles(strata="stratum")

    return Complication(apply, lambda world: world.with_roles(strata=None), harms_intervals=True, is_design=True)


def small_sites() -> Complication:
    """Sites differ in whom they treat, in how their rows do, and in whom they lose."""

    def apply(world: World) -> World:
        world = world.with_equations(_unit=lambda past, n, rng: np.arange(n) // SITE_ROWS)
        world = world.with_baseline(_site_level=_for_each_unit, site=lambda past, n, rng: past["_unit"]).adding(
            _prognosis=lambda past: 0.4 * past["_site_level"],
            _tendency=lambda past: 0.5 * past["_site_level"],
            _absence=lambda past: 0.5 * past["_site_level"],
        )
        return world.recording(lambda table, rng: table.assign(site="site " + table["site"].astype(str)))

    def ignore(world: World) -> World:
        return world.with_roles(covariates=[name for name in world.roles["covariates"] if name != "site"])

    return Complication(apply, ignore)


def several_arms() -> Complication:
    def apply(world: World) -> World | None:
        choices = {name: world.equations[name] for name in world.treatments}
        if not all(isinstance(choice, Choice) for choice in choices.values()):
            return None
        wider = {name: replace(cast(Choice, choice), arms=3) for name, choice in choices.items()}
        return replace(world, arms=3).with_equations(before=None, **wider).with_roles(reference=0)

    def ignore(world: World) -> World:
        return world.recording(lambda table, rng: table.assign(a=table["a"].clip(upper=1)))

    return Complication(apply, ignore, shown_by="dynamic")


def rare_outcome() -> Complication:
    """The event is rare, and commonest where treatment is rarest. A measurement becomes an event."""

    def apply(world: World) -> World:
        world = world.adding(_commonness=lambda past: -4 - 1.4 * past["w1"], _tendency=lambda past: -1.3)
        return world.with_equations(y=EVENT) if "y" in world.equations else world

    return Complication(apply, lambda world: world.with_options(variance="influence"), harms_intervals=True)


def dates() -> Complication:
    """Events are found at a visit on each anniversary, and all times are written as dates."""

    def as_dates(table: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
        month = np.datetime64("2010-01") + rng.integers(96, size=len(table))
        day = rng.integers(28, size=len(table))

        def after(years: Any) -> Any:
            whole, part = np.divmod(np.asarray(years), 1)
            return (month + 12 * whole.astype(int)).astype("datetime64[D]") + day + (365 * part).astype(int)

        return table.assign(
            start=after(0.0), **{name: after(table[name]) for name in ("time", "entry") if name in table}
        )

    def apply(world: World) -> World | None:
        if "_lost_at" not in world.equations:
            return None
        exact = world.equations["_stroke_at"]
        world = world.with_equations(_stroke_at=lambda past, n, rng: np.ceil(exact(past, n, rng)))
        return _with_follow_up(world.recording(as_dates), origin="start")

    def ignore(world: World) -> World:
        world = world.recording(lambda table, rng: table.assign(time=(table["time"] - table["start"]).dt.days / 365.25))
        return _with_follow_up(world, origin=None)

    return Complication(apply, ignore, shown_by="risk_by_horizon")


COMPLICATIONS: dict[str, Callable[[], Complication]] = {
    complication.__name__: complication
    for complication in (
        *(baseline_gaps, gaps_in_blocks, gaps_by_design, gaps_over_time, gaps_in_treatment),
        *(missing_outcomes, informative_loss, delayed_entry),
        *(weights, clusters, strata, small_sites, several_arms, rare_outcome, dates),
    )
}
