"""The record of an analysis: plain data, which every view reads."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from tmlekit._base.arrays import Bounds, Floats
from tmlekit._base.errors import UnknownLabelError, did_you_mean
from tmlekit._base.findings import Finding, texts
from tmlekit.engine.nuisance import Nuisance
from tmlekit.engine.recursion import recurse
from tmlekit.engine.tracks import Track
from tmlekit.estimands.formulas import Formula
from tmlekit.estimands.plan import Quantity
from tmlekit.inference import intervals
from tmlekit.inference.estimates import Inference, combine, mean_values
from tmlekit.inference.freedom import combined_freedom
from tmlekit.inference.heterogeneity import subgroup_test
from tmlekit.inference.intervals import Estimate, WaldTest
from tmlekit.inference.multiplicity import Adjustment, adjusted_p_values
from tmlekit.inference.reported import Reported
from tmlekit.learning.contract import Predictor
from tmlekit.plugin.registry import get_registry
from tmlekit.results.provenance import fingerprint
from tmlekit.results.sections import Section
from tmlekit.results.unadjusted import without_covariates


@dataclass(frozen=True, eq=False, repr=False)
class Record:
    """Estimates with their intervals, and every step that led to them."""

    nuisance: Nuisance
    """The fitted models' predictions."""
    inference: Inference
    """The estimates and their covariance, as arrays."""
    options: Mapping[str, Any]
    """The options that ``retarget`` can change, as they were given."""
    settings: dict[str, Any]
    """Every option of the estimator and its components, as plain data."""
    clip: float | None
    """The prediction clip, if the link needed one."""
    findings: tuple[Finding, ...]
    """Every warning and note, each with a text to share and one for the analyst."""
    plugins: Mapping[str, str]
    """The version of each registered component that was used."""
    descriptions: Mapping[str, str]
    """Each component in words, for the methods paragraph."""
    alternative: Record | None = None
    """The same analysis under the other assumption about gaps, if they are many."""
    saved_untargeted: Mapping[str, float] | None = None
    """From a file, which cannot hold the code of a ``tk.Function`` to work them out again."""
    fixed_sections: tuple[Section, ...] | None = None
    """The ``sections``, if they are not to be made by the installed plugins: those of a file, say."""
    saved_unadjusted: Mapping[str, Estimate] | None = None
    """From a file, whose models cannot be fitted again."""

    def __getitem__(self, label: str) -> Estimate:
        return self._estimate(self.positions(label)[-1])

    def __contains__(self, label: object) -> bool:
        return label in self._labels

    def __iter__(self) -> Iterator[str]:
        return iter(self._requested(True))

    @property
    def warnings(self) -> tuple[str, ...]:
        """The text of every warning, as the analyst sees it. It may quote cells of the table."""
        return texts(self.findings, "warning", include_rows=True)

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
        """The coverage that the intervals aim at."""
        return float(self.options["confidence_level"])

    @property
    def models(self) -> dict[str, list[Predictor]]:
        """Each model's predictor for each fold, if ``fit`` was given ``keep_models=True``."""
        return self.nuisance.fits[0].predictions.models

    @property
    def rules(self) -> dict[str, pd.DataFrame]:
        """By the name of each policy that learns its rule, who is given what, in the first split and imputation."""
        reports, names = self.nuisance.fits[0].predictions.reports, self.inference.plan.policies
        return {n: pd.DataFrame(list(reports[f"rule[{n}]"].candidates)) for n in names if f"rule[{n}]" in reports}

    @cached_property
    def sections(self) -> tuple[Section, ...]:
        """What the questions add to the summary and the report."""
        if self.fixed_sections is not None:
            return self.fixed_sections
        return tuple(get_registry().gather("tmlekit_sections", self))

    @property
    def tracks(self) -> dict[str, Track]:
        """By the label of each mean, its weights and predictions at the last horizon, in the first fit."""
        return self.inference.last_tracks

    @cached_property
    def fingerprint(self) -> str:
        """A SHA-256 digest of the values that the analysis used."""
        return fingerprint(self.nuisance.fits[0])

    @cached_property
    def untargeted(self) -> dict[str, float]:
        """The G-computation estimates: the initial predictions, averaged without targeting."""
        if self.saved_untargeted is not None:
            return dict(self.saved_untargeted)
        plan, repeats = self.inference.plan, self.inference.repeats
        means = [mean_values(plan, [recurse([track])[0] for track in repeat.tracks]) for repeat in repeats]
        values = combine(plan, np.mean(means, axis=0))[0]
        return {
            quantity.label: float(np.exp(value) if quantity.formula.log_scale else value)
            for quantity, value in zip(plan.quantities, values, strict=True)
        }

    @cached_property
    def unadjusted(self) -> dict[str, Estimate]:
        """The estimands and their means without any covariate. The standard errors still allow for the design."""
        if self.saved_unadjusted is not None:
            return dict(self.saved_unadjusted)
        nuisance, inference = without_covariates(self.nuisance, self.options)
        crude = Record(nuisance, inference, self.options, {}, None, (), {}, {})
        return crude.estimates | crude.means

    def to_frame(
        self, *, means: bool = False, simultaneous: bool = False, adjust: Adjustment | None = None
    ) -> pd.DataFrame:
        """The estimates as a table, at the last horizon.

        Parameters
        ----------
        means
            Also show the means that the estimands are built from.
        simultaneous
            Widen the intervals so that they cover all the rows at once.
        adjust
            Add the column ``p_adjusted``, which allows for all the rows' tests: by "holm", "max_t" or "fdr".

        Returns
        -------
        pandas.DataFrame
            A row for each estimand. After imputation, ``missing_information`` is the fraction that gaps cost.
        """
        labels = [*self._requested(True), *(self._requested(False) if means else ())]
        positions = [self.positions(label)[-1] for label in labels]
        frame = self.rows(labels, self._simultaneous_level(positions) if simultaneous else None)
        if adjust is not None:
            covariance = self.inference.covariance[np.ix_(positions, positions)]
            adjusted = adjusted_p_values(frame["p_value"].to_numpy(), covariance, adjust, self.options["seed"])
            frame.insert(list(frame).index("p_value") + 1, "p_adjusted", adjusted)
        return frame

    def rows(self, labels: Sequence[str], level: float | None = None) -> pd.DataFrame:
        """Some rows of ``to_frame``, with intervals at any level.

        Parameters
        ----------
        labels
            Estimands or means.
        level
            The coverage of each interval; by default the result's own.
        """
        return self._frame([self.positions(label)[-1] for label in labels], pd.Index(labels, name="estimand"), level)

    def curve(self, label: str, *, simultaneous: bool = False) -> pd.DataFrame:
        """An estimand at every horizon; or, if it is a curve along something else, at each of its points.

        Parameters
        ----------
        label
            The estimand.
        simultaneous
            Widen the intervals into a band that covers the whole curve.

        Returns
        -------
        pandas.DataFrame
            A row for each horizon or point.
        """
        plan = self.inference.plan
        if label in plan.curves:
            positions = self.family(label)
            index = pd.Index([plan.quantities[at].position for at in positions], name=plan.curves[label])
        else:
            positions = self.positions(label)
            index = pd.Index([plan.quantities[at].horizon for at in positions], name="horizon")
        return self._frame(positions, index, self._simultaneous_level(positions) if simultaneous else None)

    def interval(self, label: str, level: float) -> Bounds:
        """An estimand's interval at another confidence level, from the same variance.

        Parameters
        ----------
        label
            The estimand.
        level
            Such as 0.9.
        """
        return self._estimate(self.positions(label)[-1], level).ci

    def covariance(self) -> pd.DataFrame:
        """The covariance of the estimands, with ratios on the log scale."""
        labels = self._requested(True)
        positions = [self.positions(label)[-1] for label in labels]
        return pd.DataFrame(self.inference.covariance[np.ix_(positions, positions)], index=labels, columns=labels)

    def heterogeneity(self, label: str) -> WaldTest:
        """Test whether an estimand is the same in all its subgroups, or at all points of its curve.

        For coefficients, the test is that those which say how it varies are all 0.

        Parameters
        ----------
        label
            What the subgroups, the curve or the coefficients were called.

        Returns
        -------
        WaldTest
            Its ``statistic``, ``degrees_of_freedom`` and ``p_value``; and the labels that were ``left_out``, for having
            no interval or fewer than five rows in an arm.
        """
        if not (positions := self.family(label)):
            families = {quantity.family: None for quantity in self.inference.plan.quantities if quantity.family}
            raise UnknownLabelError(f"No subgroups are labelled {label!r}. {did_you_mean(label, families)}")
        if label in self.inference.plan.coefficients:
            return self._zero_test([at for at in positions if self.inference.plan.quantities[at].null == "zero"])
        return subgroup_test(self.inference, positions)

    def _zero_test(self, positions: list[int]) -> WaldTest:
        inference = self.inference
        freedom = float(combined_freedom(self.nuisance, inference, positions, np.eye(len(positions))[None])[0])
        covariance = inference.covariance[np.ix_(positions, positions)]
        return intervals.hotelling_test(inference.values[positions], covariance, freedom)

    def combinations(self, label: str, multiples: Floats, *, simultaneous: bool = False) -> pd.DataFrame:
        """Sums of multiples of some coefficients, with their intervals.

        Parameters
        ----------
        label
            What the coefficients were called.
        multiples
            Shape (sums, coefficients).
        simultaneous
            Widen the intervals so that they cover all the sums at once.
        """
        inference, positions, level = self.inference, self.family(label), self.confidence_level
        values = multiples @ inference.values[positions]
        covariance = multiples @ inference.covariance[np.ix_(positions, positions)] @ multiples.T
        if simultaneous:
            level = intervals.simultaneous_level(covariance, level, self.options["seed"])
        errors = np.sqrt(covariance.diagonal().clip(0))
        freedom = combined_freedom(self.nuisance, inference, positions, multiples[:, None])
        margins = np.array([intervals.quantile(level, own) for own in freedom.tolist()]) * errors
        return pd.DataFrame(
            {"estimate": values, "std_error": errors, "ci_lower": values - margins, "ci_upper": values + margins}
        )

    def value_of(self, formula: Formula) -> float:
        """The estimate of any formula of the result's means, without an interval.

        Parameters
        ----------
        formula
            Such as a part of an estimand's.
        """
        value = formula.evaluate(self._mean_values)[0]
        return float(np.exp(value) if formula.log_scale else value)

    @cached_property
    def _mean_values(self) -> Floats:
        each = [mean_values(self.inference.plan, repeat.means) for repeat in self.inference.repeats]
        return np.asarray(np.mean(each, axis=0))

    def quantity(self, label: str) -> Quantity:
        """An estimand's ``formula``, ``family`` and ``horizon``, at the last horizon.

        Parameters
        ----------
        label
            The estimand.
        """
        return self.inference.plan.quantities[self.positions(label)[-1]]

    def positions(self, label: str) -> list[int]:
        """Where an estimand lies among the plan's quantities, at each horizon.

        Parameters
        ----------
        label
            The estimand.
        """
        if label not in self._labels:
            raise UnknownLabelError(f"The result has no estimand {label!r}. {did_you_mean(label, self._labels)}")
        return self._labels[label]

    @cached_property
    def _labels(self) -> dict[str, list[int]]:
        labels: dict[str, list[int]] = {}
        for position, quantity in enumerate(self.inference.plan.quantities):
            labels.setdefault(quantity.label, []).append(position)
        return labels

    def _requested(self, requested: bool) -> list[str]:
        quantities = self.inference.plan.quantities
        return [label for label, positions in self._labels.items() if quantities[positions[0]].requested == requested]

    def family(self, label: str) -> list[int]:
        """Where the members of a set of subgroups, a curve or some coefficients lie, at the last horizon.

        Parameters
        ----------
        label
            What the set was called.
        """
        quantities = self.inference.plan.quantities
        return [positions[-1] for positions in self._labels.values() if quantities[positions[0]].family == label]

    def _estimate(self, position: int, level: float | None = None) -> Estimate:
        return Reported(self.inference, self.nuisance.sample.outcome, self.confidence_level).estimate(position, level)

    def _simultaneous_level(self, positions: Sequence[int]) -> float:
        covariance = self.inference.covariance[np.ix_(positions, positions)]
        return intervals.simultaneous_level(covariance, self.confidence_level, self.options["seed"])

    def _frame(self, positions: Sequence[int], index: pd.Index[Any], level: float | None) -> pd.DataFrame:
        inference = self.inference
        estimates = [self._estimate(position, level) for position in positions]
        rows = [(e.estimate, e.std_error, *e.ci, e.p_value, e.log_scale) for e in estimates]
        frame = pd.DataFrame(rows, index, ["estimate", "std_error", "ci_lower", "ci_upper", "p_value", "log_scale"])
        if self.nuisance.splits > 1:
            frame["split_sd"] = np.sqrt(inference.split_variance[positions])
        if inference.missing_information is not None:
            frame["missing_information"] = inference.missing_information[positions]
        return frame
