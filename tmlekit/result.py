"""What ``TMLE.fit`` returns."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import sqrt
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from tmlekit._base.errors import OptionError, UnknownLabelError, did_you_mean
from tmlekit.engine.nuisance import Nuisance
from tmlekit.engine.recursion import recurse
from tmlekit.inference.estimates import Inference, combine, mean_values
from tmlekit.inference.intervals import Estimate, WaldTest, equality_test, simultaneous_level, wald_estimate
from tmlekit.learning.contract import Predictor
from tmlekit.results.comparisons import null_value

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from tmlekit._base.atomic import FilePath
    from tmlekit.results.diagnostics import Diagnostics
    from tmlekit.results.sensitivity import Sensitivity


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """Estimates with their intervals, and every step that led to them. ``result[label]`` is the last horizon."""

    nuisance: Nuisance
    inference: Inference
    options: Mapping[str, Any]  # those of Targeting, as they were given
    settings: dict[str, Any]  # every option of the estimator and its components, as plain data
    clip: float | None  # the prediction clip, if the link needed one
    warnings: tuple[str, ...]
    plugins: Mapping[str, str]  # qualified name: version

    def __getitem__(self, label: str) -> Estimate:
        return self._estimate(self._positions(label)[-1])

    def __contains__(self, label: object) -> bool:
        return label in self._labels

    def __iter__(self) -> Iterator[str]:
        return iter(self.estimates)

    @property
    def estimates(self) -> dict[str, Estimate]:
        """The estimands that were asked for."""
        return {label: self[label] for label in self._requested(True)}

    @property
    def means(self) -> dict[str, Estimate]:
        """The other means that those estimands are built from."""
        return {label: self[label] for label in self._requested(False)}

    @property
    def confidence_level(self) -> float:
        return float(self.options["confidence_level"])

    @property
    def models(self) -> dict[str, list[Predictor]]:
        """Each model's predictor for each fold, if ``fit`` was given ``keep_models=True``."""
        return self.nuisance.repeats[0].models

    @cached_property
    def diagnostics(self) -> Diagnostics:
        from tmlekit.results.diagnostics import Diagnostics

        return Diagnostics(self)

    @property
    def sensitivity(self) -> Sensitivity:
        from tmlekit.results.sensitivity import Sensitivity

        return Sensitivity(self)

    @cached_property
    def fingerprint(self) -> str:
        """A SHA-256 digest of the values that the analysis used."""
        from tmlekit.results.storage.record import fingerprint

        return fingerprint(self.nuisance)

    @cached_property
    def untargeted(self) -> dict[str, float]:
        """The G-computation estimates: the initial predictions, averaged without targeting."""
        plan = self.inference.plan
        means = [
            mean_values(plan, [recurse([track])[0] for track in repeat.tracks]) for repeat in self.inference.repeats
        ]
        values = combine(plan, np.mean(means, axis=0))[0]
        return {
            q.label: float(np.exp(v) if q.formula.log_scale else v)
            for q, v in zip(plan.quantities, values, strict=True)
        }

    def to_frame(self, *, means: bool = False, simultaneous: bool = False) -> pd.DataFrame:
        """A row per estimand. Simultaneous intervals cover all the rows at once."""
        labels = [*self._requested(True), *(self._requested(False) if means else ())]
        positions = [self._positions(label)[-1] for label in labels]
        return self._frame(positions, pd.Index(labels, name="estimand"), simultaneous)

    def curve(self, label: str, *, simultaneous: bool = False) -> pd.DataFrame:
        """An estimand at every horizon. Simultaneous intervals form a band that covers the whole curve."""
        positions = self._positions(label)
        horizons = [self.inference.plan.quantities[position].horizon for position in positions]
        return self._frame(positions, pd.Index(horizons, name="horizon"), simultaneous)

    def covariance(self) -> pd.DataFrame:
        """The covariance of the estimands, with ratios on the log scale."""
        labels = self._requested(True)
        positions = [self._positions(label)[-1] for label in labels]
        return pd.DataFrame(self.inference.covariance[np.ix_(positions, positions)], index=labels, columns=labels)

    def heterogeneity(self, label: str) -> WaldTest:
        """Test whether the estimand given to ``Subgroups`` is the same in all of them."""
        quantities = self.inference.plan.quantities
        positions = list({q.label: index for index, q in enumerate(quantities) if q.family == label}.values())
        if not positions:
            families = self.inference.plan.families
            raise UnknownLabelError(f"No subgroups are labelled {label!r}. {did_you_mean(label, families)}")
        covariance = self.inference.covariance[np.ix_(positions, positions)]
        freedom = float(self.inference.degrees_of_freedom[positions].min())
        return equality_test(self.inference.values[positions], covariance, freedom)

    def retarget(self, **changes: Any) -> Result:
        """The result under another link, fluctuation, bound, clip, variance or level. No learner is refitted."""
        from tmlekit.estimator import TMLE, Targeting

        for name in changes.keys() & (TMLE.model_fields.keys() - Targeting.model_fields.keys()):
            raise OptionError(f"Changing {name!r} needs new fits. Use estimator.replace({name}=...).fit(...).")
        return Targeting(**{**self.options, **changes}).target(self.nuisance)

    def plot_forest(self, labels: str | Sequence[str] | None = None, *, ax: Axes | None = None) -> Axes:
        """Estimates with their intervals: by default those on the scale of the first contrast."""
        from tmlekit.results.diagnostics.estimates import forest

        return forest(self, ax, labels)

    def plot_curves(
        self, labels: str | Sequence[str] | None = None, *, simultaneous: bool = False, ax: Axes | None = None
    ) -> Axes:
        """Estimands at every horizon, with their intervals: by default the risk under each policy."""
        from tmlekit.results.diagnostics.estimates import curves

        return curves(self, ax, labels, simultaneous)

    def report(self, path: FilePath, *, title: str | None = None, include_rows: bool = False) -> None:
        """Write one self-contained HTML file. It shows single rows only with ``include_rows``."""
        from tmlekit._base.atomic import replacing
        from tmlekit.results.report.results import report

        with replacing(path) as file:
            file.write(report(self, title, include_rows).encode(errors="replace"))

    def save(self, path: FilePath) -> None:
        """Write a file for ``tk.load``. It holds each row's treatment, outcome and predictions."""
        from tmlekit.results.storage.archive import save

        save(self, path)

    def _repr_html_(self) -> str:
        from tmlekit.results.report.results import notebook

        return notebook(self)

    def __repr__(self) -> str:
        from tmlekit.results.summary import summary

        return summary(self)

    @cached_property
    def _labels(self) -> dict[str, list[int]]:
        labels: dict[str, list[int]] = {}
        for position, quantity in enumerate(self.inference.plan.quantities):
            labels.setdefault(quantity.label, []).append(position)
        return labels

    def _requested(self, requested: bool) -> list[str]:
        quantities = self.inference.plan.quantities
        return [label for label, positions in self._labels.items() if quantities[positions[0]].requested == requested]

    def _positions(self, label: str) -> list[int]:
        if label not in self._labels:
            raise UnknownLabelError(f"The result has no estimand {label!r}. {did_you_mean(label, self._labels)}")
        return self._labels[label]

    def _estimate(self, position: int, level: float | None = None) -> Estimate:
        inference = self.inference
        quantity = inference.plan.quantities[position]
        return wald_estimate(
            float(inference.values[position]),
            sqrt(inference.covariance[position, position]),
            float(inference.degrees_of_freedom[position]),
            level or self.confidence_level,
            log_scale=quantity.formula.log_scale,
            has_null=null_value(quantity) is not None,
            interval=None if level or inference.intervals is None else inference.intervals[position],
        )

    def _frame(self, positions: Sequence[int], index: pd.Index[Any], simultaneous: bool) -> pd.DataFrame:
        level = None
        if simultaneous:
            covariance = self.inference.covariance[np.ix_(positions, positions)]
            level = simultaneous_level(covariance, self.confidence_level, self.options["seed"])
        estimates = [self._estimate(position, level) for position in positions]
        rows = [(e.estimate, e.std_error, *e.ci, e.p_value, e.log_scale) for e in estimates]
        frame = pd.DataFrame(rows, index, ["estimate", "std_error", "ci_lower", "ci_upper", "p_value", "log_scale"])
        if len(self.inference.repeats) > 1:
            frame["split_sd"] = np.sqrt(self.inference.split_variance[positions])
        return frame
