"""How one report names policies and times, and in what unit it gives numbers."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from tmlekit._base.axes import plot_label
from tmlekit._base.disclosure import Private, is_few
from tmlekit._base.errors import OptionError, did_you_mean
from tmlekit._base.findings import Finding
from tmlekit._base.units import Unit
from tmlekit.estimands.plan import Plan
from tmlekit.results.comparisons import constant_levels
from tmlekit.results.record import Record
from tmlekit.results.report.layout import worded_table
from tmlekit.results.units import named, unit_of

IN_UNITS = ["estimate", "std_error", "ci_lower", "ci_upper", "split_sd"]
MOST_LEVELS_SPELT_OUT = 4
MOST_ON_A_LINE = 30  # characters of an axis label


def in_units(frame: pd.DataFrame, units: list[Unit], columns: list[str]) -> pd.DataFrame:
    """A table with these columns in each row's unit, and a column that names it."""
    factors, names = np.array([unit.factor for unit in units]), [unit.name for unit in units]
    scaled = frame.assign(**{name: frame[name] * factors for name in columns if name in frame})
    return scaled.assign(unit=names) if any(names) else scaled


@dataclass(frozen=True, eq=False)
class Wording:
    """A record, and what the user asked of its report."""

    record: Record
    include_rows: bool = False
    simultaneous: bool = False
    unit: str | None = None
    names: Mapping[str | int, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        roles = self.record.nuisance.sample.roles
        known = [*self.record.inference.plan.policies, *range(1, roles.number(len(roles.steps) - 1) + 1)]
        for name in self.names.keys() - set(known):
            raise OptionError(f"`names` has {name!r}, which is no policy or step. {did_you_mean(name, known)}")

    @cached_property
    def shown(self) -> Record:
        """The record with its policies in the user's words, the intervals asked for, and only the texts to be shown."""
        record, plan = self.record, self.record.inference.plan
        policies = tuple(self._policy(plan, index) for index in range(len(plan.policies)))
        if len(set(policies)) < len(policies):
            policies = plan.policies
        renamed = replace(plan, policies=policies)
        labels = {plan.mean_label(key): renamed.mean_label(key) for key in plan.means}

        def rename(own: Plan) -> Plan:
            quantities = tuple(
                q if q.requested else replace(q, label=labels.get(q.label, q.label)) for q in own.quantities
            )
            return replace(own, policies=policies, quantities=quantities)

        def reword(finding: Finding) -> Finding:
            text = finding.shown(self.include_rows)
            for old, new in labels.items():
                text = text if old in record.estimates else text.replace(old, new)
            return replace(finding, text=text, detail=None)

        repeats = tuple(replace(repeat, plan=rename(repeat.plan)) for repeat in record.inference.repeats)
        intervals = self._simultaneous_intervals() if self.simultaneous else record.inference.intervals
        return replace(
            record,
            nuisance=replace(
                record.nuisance, fits=tuple(replace(f, plan=rename(f.plan)) for f in record.nuisance.fits)
            ),
            inference=replace(record.inference, repeats=repeats, intervals=intervals),
            findings=tuple(map(reword, record.findings)),
            fixed_sections=record.sections,
        )

    def _policy(self, plan: Plan, policy: int) -> str:
        """The user's name for it; or their label for its mean; or the treatments that it gives."""
        name, sample = plan.policies[policy], self.record.nuisance.sample
        if name in self.names:
            return self.names[name]
        for quantity in plan.quantities:
            if quantity.requested and quantity.formula.operation == "mean" and "[" not in quantity.label:
                key = plan.means[quantity.formula.mean]
                if key.policy == policy and not plan.populations[key.population].label:
                    return quantity.label
        codes, treatments = constant_levels(plan, policy), sample.roles.treatments
        if codes is None or len(codes) != len(treatments) or sample.treatment.levels is None:
            return name
        levels = [sample.treatment.levels[code] for code in codes]
        if len(codes) > 1 and len(set(codes)) == 1:
            return f"always {levels[0]}"
        if len(codes) > MOST_LEVELS_SPELT_OUT:
            return name
        return ", ".join(f"{treatment} = {level}" for treatment, level in zip(treatments, levels, strict=True))

    def _simultaneous_intervals(self) -> Any:
        """Over each curve of a survival analysis; otherwise over all the rows of the table."""
        record = self.record
        ends = np.full((len(record.inference.values), 2), np.nan)
        labels = [*record, *record.means]
        if record.nuisance.sample.roles.survival:
            frames = [(record.positions(label), record.curve(label, simultaneous=True)) for label in labels]
        else:
            frames = [([record.positions(name)[-1] for name in labels], record.to_frame(means=True, simultaneous=True))]
        for positions, frame in frames:
            ends[positions] = frame[["ci_lower", "ci_upper"]]
            with np.errstate(all="ignore"):
                ends[positions] = np.where(frame[["log_scale"]], np.log(ends[positions]), ends[positions])
        return ends

    @property
    def interval(self) -> str:
        """What the intervals are called."""
        return (
            f"{100 * self.record.confidence_level:g}% {'simultaneous' if self.simultaneous else 'confidence'} interval"
        )

    @property
    def competing(self) -> str:
        """The competing events in words, or nothing if there are none."""
        sample = self.record.nuisance.sample
        if sample.times is not None and sample.times.competing:
            return f"a competing event ({' or '.join(map(str, sample.times.competing))})"
        return "a competing event" if any(step.competing is not None for step in sample.roles.steps) else ""

    def step(self, number: int) -> str:
        """A step, by the user's name for it, the time at which it starts, or the column of its treatment."""
        roles = self.record.nuisance.sample.roles
        if number in self.names:
            return self.names[number]
        if roles.grid is not None:
            return f"time {roles.grid[number - 1]:g}"
        own = [step for step in roles.steps if not step.interim][number - 1]
        column = own.outcome if own.treatment is None else own.treatment
        return f"step {number}" if column is None or roles.post_treatment else str(column)

    def horizon(self, horizon: float) -> str:
        """A horizon, by its time, the user's name for its step, or the column of its outcome."""
        sample = self.record.nuisance.sample
        if sample.times is not None:
            return sample.times.named(horizon)
        if sample.roles.grid is not None:
            return f"time {horizon:g}"
        steps = [step for step in sample.roles.steps if not step.interim]
        return self.names.get(int(horizon), str(steps[int(horizon) - 1].outcome))

    def unit_of(self, label: str | Unit) -> Unit:
        """The unit of an estimand, with the user's name for the outcome's."""
        if isinstance(label, Unit):
            return named(label, self.unit)
        # A section calls a mean by its own label, and the report's tables by the one in the user's words.
        is_own = label in self.record.estimates or label in self.record.means
        return named(unit_of(self.record if is_own else self.shown, label), self.unit)

    def in_units(self, frame: pd.DataFrame, labels: Any, columns: list[str]) -> pd.DataFrame:
        """A table whose rows belong to these estimands, in their units and with a column that names them."""
        return in_units(frame, [self.unit_of(label) for label in labels], columns)

    def drawn(self, plot: Callable[..., Any], label: str | Unit, axes: str) -> Callable[..., None]:
        """A figure whose "x" or "y" axis, or both, is in the unit of an estimand."""
        unit = self.unit_of(label)

        def draw(ax: Any) -> None:
            plot(ax=ax)
            for axis in (getattr(ax, f"{which}axis") for which in axes if unit.suffix):
                if unit.factor != 1:
                    axis.set_major_formatter(
                        lambda value, _: f"{round(unit.factor * value, 10) + 0:g}".replace("-", "\N{MINUS SIGN}")
                    )
                text = axis.label.get_text()
                gap = "\n" if len(text + unit.name) > MOST_ON_A_LINE else " "
                axis.label.set_text(f"{text}{gap}({plot_label(unit.name, 36)})")

        return draw

    def counted(self, frame: pd.DataFrame, count: str, dependent: list[str]) -> pd.DataFrame:
        """A table in which a count of a few people is given as that, and the figures that rest on them are blank."""
        if self.include_rows or not (are_few := is_few(frame[count])).any():
            return frame
        words = [Private.count(people).instead for people in frame[count]]
        return frame.assign(**{name: frame[name].astype(object).mask(are_few) for name in dependent}, **{count: words})

    def table(self, frame: pd.DataFrame, caption: str = "") -> str:
        """A table, with its steps and horizons in the user's words."""
        sample = self.record.nuisance.sample
        if "step" in frame and len(sample.steps) > 1:
            frame = frame.assign(step=frame["step"].map(self.step))
        if "horizon" in frame:
            named = frame["horizon"].map(self.horizon) if sample.roles.survival else np.nan
            frame = frame.assign(horizon=named)
        return worded_table(frame, caption)
