"""What ``TMLE.fit`` returns for several outcomes."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from tmlekit._base.atomic import FilePath, replacing
from tmlekit._base.errors import concerning
from tmlekit._base.findings import warnings_of
from tmlekit.result import Result, announced
from tmlekit.results import concluding
from tmlekit.results.joint import JointRecord, joint_covariance
from tmlekit.results.joint_summary import joint_summary

# The other views are imported when they are first used, so that a fit starts quickly.
if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

    from tmlekit.inference.multiplicity import Adjustment


@dataclass(frozen=True, eq=False, repr=False)
class JointResult(JointRecord):
    """What ``fit`` returns for several ``outcomes``. An estimand is labelled as in "cd4: ate".

    Examples
    --------
    >>> import tmlekit as tk
    >>> data = {"a": [0, 1] * 50, "cured": [0, 1, 0, 1, 0, 1, 1, 1, 1, 0] * 10, "days": [9, 4, 7, 6] * 25}
    >>> estimator = tk.TMLE(outcome_learner="glm", propensity_learner="glm", folds=1)
    >>> result = estimator.fit(data, outcomes=["cured", "days"], treatment="a", covariates=[])
    >>> result.to_frame(adjust="holm")["estimate"].round(2).to_dict()
    {'cured: ate': 0.4, 'days: ate': -3.0}
    """

    results: Mapping[str, Result]
    """Each analysis's own result, with its diagnostics and sensitivity, by its name."""

    @classmethod
    def of(cls, results: Mapping[str, Result], apart: Iterable[str] = (), stacklevel: int = 2) -> JointResult:
        """Join the results of the models that ``TMLE.fit_together`` gave, and raise their warnings.

        Parameters
        ----------
        results
            By name.
        apart
            The names of those that are outside the family.
        stacklevel
            As in ``warnings.warn``.
        """
        joint = cls(dict(results), joint_covariance(list(results.values())), tuple(apart))
        for caution in warnings_of(joint.findings):
            warnings.warn(caution, stacklevel=stacklevel)
        return joint

    def results_table(self, *, include_rows: bool = False) -> pd.DataFrame:
        """Every outcome's estimates, as text for a paper. ``tk.write_table`` writes it to a file.

        Parameters
        ----------
        include_rows
            Also show counts of fewer than five people.

        Returns
        -------
        pandas.DataFrame
            For each outcome and estimand: the events and people in each arm, and the unadjusted and adjusted estimates.
        """
        from tmlekit.results.results_table import results_table

        return results_table(self.results, include_rows, self.apart)

    def baseline_table(self, *, include_rows: bool = False) -> pd.DataFrame:
        """The baseline covariates in each arm, as ``Result.baseline_table`` gives them for the first outcome.

        Parameters
        ----------
        include_rows
            Also show what would reveal fewer than five people.
        """
        return next(iter(self.results.values())).baseline_table(include_rows=include_rows)

    def retarget(self, **changes: Any) -> JointResult:
        """Every analysis under other options, from the same models. No learner is refitted.

        Parameters
        ----------
        **changes
            As in ``Result.retarget``.
        """
        results = {}
        for name, result in self.results.items():
            with concerning(name):
                results[name] = announced(concluding.retarget(result, changes)[0])
        return self.of(results, self.apart, stacklevel=3)

    def plot_forest(self, labels: str | Sequence[str] | None = None, *, ax: Axes | None = None) -> Axes:
        """Draw estimates with their intervals. Each is in its own outcome's unit.

        Parameters
        ----------
        labels
            The estimands; by default the contrasts on the scale of the first.
        ax
            Where to draw; by default a new figure.
        """
        from tmlekit.results.report.joint import forest

        return forest(self, labels, ax)

    def report(
        self,
        path: FilePath,
        *,
        title: str | None = None,
        include_rows: bool = False,
        simultaneous: bool = False,
        unit: str | Mapping[str, str] | None = None,
        names: Mapping[Any, str] | None = None,
        adjust: Adjustment = "max_t",
    ) -> None:
        """Write one self-contained HTML file: the table of all the estimates, and then each analysis in full.

        Parameters
        ----------
        path, title, include_rows, names
            As in ``Result.report``.
        simultaneous
            Give that table intervals which cover the whole family at once.
        unit
            The unit of all the outcomes, or a dict of units by their labels.
        adjust
            How that table's p-values are adjusted: "holm", "max_t" or "fdr".
        """
        from tmlekit.results.report.joint import report, wordings

        page = report(self, wordings(self, include_rows, unit, names or {}), title, simultaneous, adjust)
        with replacing(path) as file:
            file.write(page.encode(errors="replace"))

    def save(self, path: FilePath) -> None:
        """Write a file for ``tk.load``. It holds each row's treatment, outcomes and predictions.

        Parameters
        ----------
        path
            The file to write.
        """
        from tmlekit.results.storage.archive import save

        save(self, path)

    if not TYPE_CHECKING:  # a checker would then pass any misspelling

        def __getattr__(self, name):
            if not name.startswith("_") and (hasattr(Result, name) or name in Result.__dataclass_fields__):
                raise AttributeError(f"Each outcome has its own `{name}`. Use result.results[label].{name}.")
            return object.__getattribute__(self, name)

    def _repr_html_(self) -> str:
        from tmlekit.results.report.joint import notebook

        return notebook(self)

    def __repr__(self) -> str:
        return joint_summary(self)
