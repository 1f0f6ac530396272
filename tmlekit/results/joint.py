"""The records of several analyses of the same rows, taken together."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import sqrt

import numpy as np
import pandas as pd

from tmlekit._base.arrays import Floats
from tmlekit._base.errors import OptionError, UnknownLabelError, did_you_mean
from tmlekit._base.findings import Finding, texts
from tmlekit.engine.nuisance import Fit
from tmlekit.inference import intervals
from tmlekit.inference.intervals import Estimate, WaldTest
from tmlekit.inference.multiplicity import Adjustment, adjusted_p_values
from tmlekit.inference.options import DEFAULT_VARIANCE, TargetingOptions
from tmlekit.inference.units import Units
from tmlekit.plugin.registry import get_registry
from tmlekit.results.record import Record
from tmlekit.results.sections import Section


@dataclass(frozen=True, eq=False, repr=False)
class JointRecord:
    """Several analyses of the same rows, folds and imputations. An estimand is labelled as in "cd4: ate"."""

    results: Mapping[str, Record]
    """Each analysis's own, by its name."""
    joint_covariance: Floats
    """Of every estimand and mean at the last horizon, in the order of ``labels``. ``covariance`` gives a frame."""
    apart: tuple[str, ...] = ()
    """The analyses that are outside the family: no adjustment or simultaneous interval counts them, or changes them."""
    own_findings: tuple[Finding, ...] = ()
    """The warnings and notes that belong to no one analysis."""
    fixed_sections: tuple[Section, ...] | None = None
    """The ``sections``, if they are not to be made by the installed plugins: those of a file, say."""

    def __getitem__(self, label: str) -> Estimate:
        name, own = self.locate(label)
        return self.results[name][own]

    def __contains__(self, label: object) -> bool:
        return label in self.labels

    def __iter__(self) -> Iterator[str]:
        return (joined(name, own) for name, record in self.results.items() for own in record)

    @cached_property
    def labels(self) -> dict[str, tuple[str, str]]:
        """For every estimand and mean, the name of its analysis and its label there."""
        return {joined(name, own): (name, own) for name, record in self.results.items() for own in _all_labels(record)}

    def locate(self, label: str) -> tuple[str, str]:
        """The name of an estimand's analysis, and its label there.

        Parameters
        ----------
        label
            Such as "cd4: ate".
        """
        if label in self.labels:
            return self.labels[label]
        hint = f"For that one's whole result, use result.results[{label!r}]. " if label in self.results else ""
        raise UnknownLabelError(f"The result has no estimand {label!r}. {hint}{did_you_mean(label, self.labels)}")

    @property
    def estimates(self) -> dict[str, Estimate]:
        """The estimands that were asked for."""
        return {label: self[label] for label in self}

    @property
    def means(self) -> dict[str, Estimate]:
        """The other means that those estimands are built from."""
        return {joined(name, own): mean for name, record in self.results.items() for own, mean in record.means.items()}

    @property
    def unadjusted(self) -> dict[str, Estimate]:
        """Every estimand and mean, without any adjustment for the covariates."""
        own = self.results.items()
        return {joined(name, label): found for name, record in own for label, found in record.unadjusted.items()}

    @property
    def first(self) -> Record:
        """The first analysis. The others have the same rows and settings."""
        return next(iter(self.results.values()))

    @property
    def confidence_level(self) -> float:
        """The coverage that the intervals aim at."""
        return self.first.confidence_level

    @cached_property
    def sections(self) -> tuple[Section, ...]:
        """What the questions say of the analyses taken together."""
        if self.fixed_sections is not None:
            return self.fixed_sections
        return tuple(get_registry().gather("tmlekit_joint_sections", self))

    @cached_property
    def findings(self) -> tuple[Finding, ...]:
        """Every warning and note, once. Unless all the analyses have it, it starts with the names of those that do."""
        owners: dict[Finding, list[str]] = {}
        for name, record in self.results.items():
            for finding in dict.fromkeys(record.findings):
                owners.setdefault(finding, []).append(name)
        found = [each if len(names) == len(self.results) else _of(names, each) for each, names in owners.items()]
        in_sections = [block for section in self.sections for block in section.blocks if isinstance(block, Finding)]
        return tuple(dict.fromkeys([*found, *in_sections, *self.own_findings]))

    @property
    def warnings(self) -> tuple[str, ...]:
        """The text of every warning, as the analyst sees it. It may quote cells of the table."""
        return texts(self.findings, "warning", include_rows=True)

    def to_frame(
        self, *, means: bool = False, simultaneous: bool = False, adjust: Adjustment | None = None
    ) -> pd.DataFrame:
        """The estimates as a table, each at its last horizon.

        Parameters
        ----------
        means
            Also show the means that the estimands are built from.
        simultaneous
            Widen the intervals so that they cover all the rows at once, but for those that are ``apart``.
        adjust
            Add the column ``p_adjusted``, by "holm", "max_t" or "fdr". It is blank for the rows that are ``apart``.

        Returns
        -------
        pandas.DataFrame
            A row for each estimand.
        """
        own = {name: _all_labels(record) if means else list(record) for name, record in self.results.items()}
        family = [joined(name, label) for name, labels in own.items() if name not in self.apart for label in labels]
        # Where correlations are unknown, independence errs on the safe side.
        covariance, seed = np.nan_to_num(self._covariance_of(family)), self.first.options["seed"]
        level = intervals.simultaneous_level(covariance, self.confidence_level, seed) if simultaneous else None
        frame = pd.concat(
            self.results[name].rows(labels, None if name in self.apart else level) for name, labels in own.items()
        )
        frame.index = pd.Index([joined(name, label) for name in own for label in own[name]], name="estimand")
        if adjust is not None:
            adjusted = adjusted_p_values(frame["p_value"][family].to_numpy(), covariance, adjust, seed)
            frame.insert(list(frame).index("p_value") + 1, "p_adjusted", pd.Series(adjusted, family))
        return frame

    def covariance(self) -> pd.DataFrame:
        """The covariance of all the estimands, with ratios on the log scale."""
        labels = list(self)
        return pd.DataFrame(self._covariance_of(labels), index=labels, columns=labels)

    def contrast(self, multiples: Mapping[str, float]) -> Estimate:
        """A sum of multiples of estimands, with its interval. Ratios are combined on the log scale, into a ratio.

        Parameters
        ----------
        multiples
            By label, as in ``{"week 8: ate": 1, "week 4: ate": -1}``.
        """
        found = [self[label] for label in multiples]
        if len({each.log_scale for each in found}) != 1:
            raise OptionError("A contrast needs one or more estimands that are all ratios, or of which none is.")
        weights, log_scale = np.array(list(multiples.values()), dtype=float), found[0].log_scale
        values = np.array([each.estimate for each in found])
        with np.errstate(all="ignore"):  # a ratio without events has no interval
            value = float(weights @ (np.log(values) if log_scale else values))
        return intervals.wald_estimate(
            value,
            sqrt(np.maximum(weights @ self._covariance_of(list(multiples)) @ weights, 0)),
            min(each.degrees_of_freedom for each in found),
            self.confidence_level,
            log_scale=log_scale,
            has_null=True,
        )

    def curve(self, label: str, *, simultaneous: bool = False) -> pd.DataFrame:
        """An estimand at every horizon, or at each point of its curve.

        Parameters
        ----------
        label
            Such as "death: ate".
        simultaneous
            Widen the intervals into a band that covers this one curve.
        """
        record, own = self._owner(label)
        return record.curve(own, simultaneous=simultaneous)

    def heterogeneity(self, label: str) -> WaldTest:
        """Test whether an estimand is the same in all its subgroups.

        Parameters
        ----------
        label
            The analysis and the subgroups, as in "cd4: by sex".
        """
        record, own = self._owner(label)
        return record.heterogeneity(own)

    def _owner(self, label: str) -> tuple[Record, str]:
        """Also for the label of a family, which is no estimand."""
        for name, record in self.results.items():
            if (own := label.removeprefix(joined(name, ""))) != label and record.family(own):
                return record, own
        name, own = self.locate(label)
        return self.results[name], own

    def _covariance_of(self, labels: Sequence[str]) -> Floats:
        positions = pd.Index(list(self.labels)).get_indexer(pd.Index(labels))
        return self.joint_covariance[np.ix_(positions, positions)]


def joined(name: str, label: str) -> str:
    return f"{name}: {label}"


def _all_labels(record: Record) -> list[str]:
    return [*record, *record.means]


def _of(names: Sequence[str], finding: Finding) -> Finding:
    start = ", ".join(names)
    return replace(finding, text=joined(start, finding.text), detail=finding.detail and joined(start, finding.detail))


def joint_covariance(records: Sequence[Record]) -> Floats:
    """Each analysis keeps its own covariance. Between two, it has the parts that a variance has.

    Within a fit, it is the correlation of their influence values under the design, times the standard errors that
    their variance estimator gave. To that is added how they move together over splits and over imputations.
    """
    from scipy.linalg import block_diag

    nuisance = records[0].nuisance
    components = TargetingOptions(**records[0].options).components
    covariance_of_mean = getattr(components.variance, "covariance_of_mean", _under_sampling)
    chosen = [(record.inference, [record.positions(label)[-1] for label in _all_labels(record)]) for record in records]
    blocks = [inference.covariance[np.ix_(at, at)] for inference, at in chosen]
    own, is_own = block_diag(*blocks), block_diag(*map(np.ones_like, blocks)) > 0
    if getattr(components.method, "variance", DEFAULT_VARIANCE) is None:
        return np.where(is_own, own, np.nan)  # the method has no valid influence values
    within, values = np.zeros_like(own), []
    with np.errstate(all="ignore"):  # an estimate without an interval gives NaN in its own row and column
        for fit in range(len(nuisance.fits)):
            influence = np.hstack([inference.repeats[fit].influence[:, at] for inference, at in chosen])
            within += covariance_of_mean(influence, nuisance.fits[fit])
            values.append(np.concatenate([inference.repeats[fit].values[at] for inference, at in chosen]))
        between = _between(np.reshape(values, (nuisance.imputations, nuisance.splits, -1)))
        scale = np.sqrt((own - between).diagonal().clip(0) / within.diagonal())
        scale[within.diagonal() == 0] = 0
        return np.where(is_own, own, within * np.outer(scale, scale) + between)


def _under_sampling(influence: Floats, fit: Fit) -> Floats:
    return Units(fit.sample.size, fit.sample.clusters, fit.sample.strata).covariance_of_mean(influence)


def _between(values: Floats) -> Floats:
    """What pooling adds to the covariance of values of shape (imputations, splits, estimates)."""
    imputations, splits, count = values.shape
    by_table = values.mean(axis=1)
    of_splits, of_tables = (values - by_table[:, None]).reshape(-1, count), by_table - by_table.mean(axis=0)
    rubin = (1 + 1 / imputations) / max(imputations - 1, 1)
    return np.asarray(of_splits.T @ of_splits / (imputations * splits) + rubin * of_tables.T @ of_tables)
